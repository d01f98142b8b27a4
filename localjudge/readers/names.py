"""What other tools call our fields. Case, spaces, punctuation and a plural's s do not matter."""

import re
from functools import lru_cache

_NAMES = {
    "id": "id",
    "instruction": "instruction question input user_input prompt query queries user_query "
    "user_prompt user_message user_question request",
    "response": "response answer predicted_answer rag_answer rag_response generated_answer "
    "actual_output output completion prediction reply model_output model_response model_answer "
    "response_a response_1 chosen preferred_output",
    "reference": "reference reference_answer ground_truth ground_truth_answer expected_output "
    "expected_answer expected_response expected gold_answer ideal_answer correct_answer",
    "context": "context retrieval_context retrieved_context retrieved_document passage",
    "response_b": "response_b response_2 rejected non_preferred_output",
    "own_rubric": "own_rubric score_rubric rubric",
    "conversation": "message conversation",
}
_RESPONSE_WORDS = {
    "response",
    "answer",
    "output",
    "completion",
    "prediction",
    "reply",
    "generation",
}
FIELD_WORDS = frozenset(re.findall("[a-z]+", " ".join(_NAMES.values())))
_GOLD_WORDS = {
    *("gt", "gold", "golden", "truth", "groundtruth", "true", "ref", "reference", "target"),
    *("right", "correct", "expected", "ideal"),
}
_PREFIX = re.compile(r"(?:inputs|outputs)\.(?=[^.]+$)")
_QUALIFIER = re.compile(r"v|\d+|[a-d]|text|content|new|old|final|raw|copy")


@lru_cache(4096)
def key_of(name: str) -> str:
    """Return the name without case, punctuation, a plural's s, or the number of a repeat."""
    name = re.sub(r"( \(\d+\)|(?<=[a-z])\.\d)$", "", name.lower())
    return re.sub(r"[\W_]+", "", name).removesuffix("s")


_FIELD_OF = {key_of(name): field for field, names in _NAMES.items() for name in names.split()}


def field_of(name: str) -> str | None:
    return _FIELD_OF.get(key_of(name)) if len(name) < 100 else None


def words_of(name: str) -> list[str]:
    """Split a name in snake_case or camelCase into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def stem_of(name: str) -> list[str]:
    """Return a name's words, without those such as `v2` or `text` at its end, or a plural's s."""
    words = words_of(name)
    while words and _QUALIFIER.fullmatch(words[-1]):
        words.pop()
    counts_or_flags = ("has", "is", "n", "num", "max")
    return [] if words and words[0] in counts_or_flags else [w.removesuffix("s") for w in words]


def is_named_like_a_response(name: str) -> bool:
    """Return True for `llm_answer` or `response_v2`, but not `response_time` or `has_answer`."""
    return not _RESPONSE_WORDS.isdisjoint(stem_of(name)[-1:])


def is_named_like_a_reference(name: str) -> bool:
    """Return True for `gt_answer` or `truth`, but not `target_language`."""
    words = stem_of(name)
    return not _GOLD_WORDS.isdisjoint(words if is_named_like_a_response(name) else words[-1:])


def without_prefix(name: str) -> str:
    """Return `query` for Azure's `inputs.query`. An evaluator's `outputs.f1.score` stays."""
    prefix = _PREFIX.match(name)
    return name[prefix.end() :] if prefix else name


def is_conversation_column(name: str) -> bool:
    """Return whether text in this column is read as a conversation. Elsewhere it stays text."""
    key = key_of(name.rpartition(".")[2])
    return key in ("message", "conversation", "chosen", "rejected") or key.endswith(
        "preferredoutput"
    )
