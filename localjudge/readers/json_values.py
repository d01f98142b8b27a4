"""Decode one JSON value, keeping numbers as they are spelt."""

import json
from typing import Any, Self

from localjudge.readers.limits import MAX_NESTING
from localjudge.readers.rows import BadRowError


class WrittenNumber(float):
    """A number that remembers its spelling: as a response, 1.50 is not 1.5."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def _object_without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs) and any(
        result[key] is not v and result[key] != v for key, v in pairs
    ):
        raise BadRowError("an object has the same key twice, with different values")
    return result


decoder = json.JSONDecoder(
    parse_float=WrittenNumber, object_pairs_hook=_object_without_conflicts, strict=False
)


def parse(text: str) -> Any:
    try:
        return decoder.decode(text)
    except (ValueError, RecursionError) as error:
        raise BadRowError(cause_of(error)) from error


def cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        fault = error.msg.removesuffix(" at").lower()
        return f"it is not valid JSON ({fault} at column {error.colno})"
    if isinstance(error, RecursionError):
        return f"it is nested past the limit of {MAX_NESTING} levels"
    return str(error) if isinstance(error, BadRowError) else "a number has too many digits"
