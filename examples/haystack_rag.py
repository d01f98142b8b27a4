"""Build a small RAG system with Haystack, answer some questions with it, and grade the answers.

    pip install ".[haystack]" sentence-transformers-haystack
    python examples/haystack_rag.py --generator some-chat-model.gguf

--data is JSON Lines. Each line gives documents as `context` (a text or a list), a question as
`instruction`, and the right answer as `reference`, or as `response`, which is PubMedQA's name.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from haystack import Document, Pipeline, component
from haystack.components.retrievers.in_memory import InMemoryEmbeddingRetriever
from haystack.components.writers import DocumentWriter
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.document_stores.types import DuplicatePolicy
from haystack.evaluation import EvaluationRunResult
from haystack_integrations.components.embedders.sentence_transformers import (
    SentenceTransformersDocumentEmbedder,
    SentenceTransformersTextEmbedder,
)
from llama_cpp import Llama

from localjudge.integrations.haystack import LocalJudgeEvaluator

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RUBRICS = ("correctness", "relevance", "logical-robustness")


@component
class Answerer:
    def __init__(self, gguf: str) -> None:
        self.llama = Llama(gguf, n_ctx=4096, verbose=False)

    @component.output_types(answer=str)
    def run(self, question: str, documents: list[Document]) -> dict[str, str]:
        passages = "\n\n".join(document.content or "" for document in documents)
        prompt = f"{passages}\n\nUsing only the passages above, answer briefly: {question}"
        reply: Any = self.llama.create_chat_completion(
            [{"role": "user", "content": prompt}], max_tokens=128, temperature=0
        )
        return {"answer": reply["choices"][0]["message"]["content"]}


def index(texts: list[str]) -> InMemoryDocumentStore:
    store, pipeline = InMemoryDocumentStore(), Pipeline()
    pipeline.add_component("embed", SentenceTransformersDocumentEmbedder(model=EMBEDDER))
    pipeline.add_component("write", DocumentWriter(store, policy=DuplicatePolicy.SKIP))
    pipeline.connect("embed.documents", "write.documents")
    pipeline.run({"documents": [Document(content=text) for text in texts]})
    return store


def answer(questions: list[str], store: InMemoryDocumentStore, gguf: str) -> list[str]:
    answerer, pipeline = Answerer(gguf), Pipeline()
    pipeline.add_component(
        "embed", SentenceTransformersTextEmbedder(model=EMBEDDER, progress_bar=False)
    )
    pipeline.add_component("retrieve", InMemoryEmbeddingRetriever(store, top_k=3))
    pipeline.add_component("answer", answerer)
    pipeline.connect("embed.embedding", "retrieve.query_embedding")
    pipeline.connect("retrieve.documents", "answer.documents")
    answers = [
        pipeline.run({"text": one, "question": one})["answer"]["answer"] for one in questions
    ]
    answerer.llama.close()  # to leave its memory to the judge
    return answers


def grade(inputs: dict[str, list[str]], judge: str) -> EvaluationRunResult:
    pipeline = Pipeline()
    for rubric in RUBRICS:
        pipeline.add_component(rubric, LocalJudgeEvaluator(rubric=rubric, model=judge))
    return EvaluationRunResult("rag", inputs, pipeline.run(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--generator", required=True, help="the GGUF that answers")
    parser.add_argument("--judge", default="prometheus-7b", help="a name, or a GGUF")
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("rag.jsonl"))
    parser.add_argument("--questions", type=int, default=10, help="how many to ask")
    arguments = parser.parse_args()

    rows = [json.loads(line) for line in arguments.data.read_bytes().splitlines() if line.strip()]
    contexts = (
        [row["context"]] if isinstance(row["context"], str) else row["context"] for row in rows
    )
    store = index([text for context in contexts for text in context])
    asked = rows[: arguments.questions]
    questions = [row["instruction"] for row in asked]
    inputs = {
        "questions": questions,
        "predicted_answers": answer(questions, store, arguments.generator),
        "ground_truth_answers": [row.get("reference") or row["response"] for row in asked],
    }
    result = grade(inputs, arguments.judge)

    print(
        f"Judged by {arguments.judge}"
        + ", whose scores mean nothing" * (arguments.judge == "smoke")
    )
    report, table = result.aggregated_report(), result.detailed_report()
    for rubric, score in zip(report["metrics"], report["score"], strict=True):
        print(f"{rubric:20}", "-" if score is None else f"{score:.2f}")
    print("\n" + "  ".join(RUBRICS), " question, and answer")
    for row, question in enumerate(questions):
        scores = "  ".join(str(table[rubric][row]).ljust(len(rubric)) for rubric in RUBRICS)
        print(f"{scores}  {question[:50]} {table['predicted_answers'][row][:60]!r}")


if __name__ == "__main__":
    main()
