"""The records that the benchmark grades."""

import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from localjudge import Record, Rubric, load_rubric, prompts
from localjudge.prompts.wrapper import MISTRAL

OUTPUT_TOKENS = 196
"""The mean length of real Prometheus feedback."""

_RAG_RUBRICS = ("correctness", "relevance", "logical-robustness")
_SECTION = re.compile(
    r"###(?:The instruction to evaluate|Response to evaluate|Reference Answer \(Score 5\)"
    r"|Score Rubrics|Feedback):"
)


@dataclass(frozen=True)
class Workload:
    records: list[Record]
    rubrics: tuple[str, ...]
    output_tokens: int = OUTPUT_TOKENS

    @property
    def prompts(self) -> list[str]:
        """In the order that suits a prefix cache best: like forms together, then by record."""
        texts = (
            prompts.render(record, load_rubric(rubric), MISTRAL).text
            for record in self.records
            for rubric in self.rubrics
        )
        return sorted(texts)


def workload(name: str, sample: int | None = None) -> Workload:
    chosen = {
        "rag": lambda: Workload(_cookbook(), _RAG_RUBRICS),
        "long": lambda: Workload(_long(), ("correctness",)),
        "one": lambda: Workload(_cookbook()[:1], ("correctness",)),
        "prompt": lambda: Workload(_long()[:4], ("correctness",), output_tokens=1),
        "scale": lambda: Workload(_ten_times(_cookbook()), _RAG_RUBRICS),
    }[name]()
    return replace(chosen, records=chosen.records[:sample])


def data_file(name: str) -> Path:
    folder = os.environ.get("LOCALJUDGE_TEST_DATA")
    if not folder:
        sys.exit(f"Skipped: set LOCALJUDGE_TEST_DATA to the folder that holds {name}.")
    return Path(folder) / name


def bench_records(path: Path) -> Iterator[Record]:
    """Vicuna Bench and MT Bench, which the Prometheus project publishes as whole prompts."""
    for number, item in enumerate(json.loads(path.read_bytes())):
        _, instruction, response, reference, rubric, _ = _SECTION.split(item["instruction"])
        criteria, *scores = re.split(r"\nScore [1-5]: ", rubric.strip())
        yield Record(
            id=str(number),
            instruction=instruction.strip(),
            response=response.strip(),
            reference=reference.strip(),
            own_rubric=Rubric(name="own", criteria=criteria.strip()[1:-1], scores=tuple(scores)),
            metadata={key: value for key, value in item.items() if "score" in key},
        )


def _cookbook() -> list[Record]:
    columns = json.loads(data_file("gemma_2b_rag_results.json").read_bytes())
    names = ("questions", "rag_answers", "ground_truth_answers")
    return [
        Record(instruction=question, response=answer, reference=reference)
        for question, answer, reference in zip(*(columns[name] for name in names), strict=True)
    ]


def _long() -> list[Record]:
    """Sixteen different questions, whose prompts come nearest to 1,000 tokens."""
    by_question = {one.instruction: one for one in bench_records(data_file("vicuna_eval.json"))}

    def distance(record: Record) -> int:
        return abs(len(Workload([record], ("correctness",)).prompts[0]) - 4400)

    return sorted(by_question.values(), key=distance)[:16]


def _ten_times(records: list[Record]) -> list[Record]:
    """The same questions with their words rotated, so that no copy shares with another."""

    def rotated(record: Record, by: int) -> Record:
        words = record.instruction.split()
        return replace(record, id="", instruction=" ".join(words[by:] + words[:by]))

    return [rotated(record, by) for by in range(10) for record in records]
