"""The rows that every format's reader yields."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Recogniser = Callable[[Iterable[str]], int]
"""Counts how many of these names would be fields: it tells a header from a title or from data."""

Notify = Callable[[str], None]
"""Is given each choice that a reader made for the user, as a sentence with no record text."""

BROKEN_CHARACTER = (
    "has a broken character: a stray byte, half of an emoji, or text that needs --encoding NAME"
)


class BadRowError(Exception):
    """What is wrong with one row. It never quotes the row."""


@dataclass(slots=True)
class Row:
    place: str
    """Where it is, by number: never by a key or an id, which may be record text."""
    values: dict[str, Any]
    problem: str | None = None
    has_own_names: bool = False
    """Whether the format names each value, so that we did not have to guess at a header."""


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats, so that no column hides another."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.isspace()))
