"""What every format's reader yields, and the limits that they share."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from localjudge.errors import InputError

MAX_FIELD = 16_000_000
"""Characters."""
MAX_ROW = 64_000_000
MAX_NESTING = 64
MAX_DOCUMENT = 1_000_000_000
"""For what has to be in memory whole: a JSON object of columns, or a piped database."""

_ALWAYS_UNPACKED = 256_000_000
_MAX_RATIO = 500
_MAX_UNPACKED = 100_000_000_000

Recogniser = Callable[[Iterable[str]], int]
"""Counts how many of these names would be fields: it tells a header from a title or from data."""


class BadRowError(Exception):
    """What is wrong with one row. It never quotes the row."""


@dataclass(slots=True)
class Row:
    place: str
    values: dict[str, Any]
    problem: str | None = None


def check_unpacked_size(unpacked: int, packed: int) -> None:
    if unpacked > _MAX_UNPACKED or unpacked > max(_ALWAYS_UNPACKED, _MAX_RATIO * packed):
        raise InputError(
            f"it unpacks to over {_MAX_RATIO} times its size or over {_MAX_UNPACKED // 10**9} GB, "
            "which is past the limit. If it is genuine, unpack it yourself"
        )


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats, so that no column hides another."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
