"""Where a value is in a row or a document: a column, a dotted path, or columns joined with +."""

import re
from collections.abc import Iterator
from typing import Any

from localjudge.readers.cells import structure_in
from localjudge.readers.rows import is_blank

ABSENT = object()

_SEARCH_DEPTH = 5


class Joined(str):
    """Columns that make one field, as in `instruction+input`. A column's own name may hold a +."""

    __slots__ = ()


def columns_in(path: str) -> list[str]:
    return path.split("+") if isinstance(path, Joined) else [path]


def follow(row: Any, path: str) -> Any:
    """Return the value at a column or a dotted path, even in a text cell's JSON, or ABSENT."""
    if isinstance(row, dict) and path in row:
        return row[path]
    if isinstance(row, list) and re.fullmatch(r"-?\d+", path):
        return row[int(path)] if -len(row) <= int(path) < len(row) else ABSENT
    for dot in re.finditer(r"\.", path) if isinstance(row, dict | list) else ():
        inner = follow(row, path[: dot.start()])
        if inner is not ABSENT:
            found = None if is_blank(inner) else follow(structure_in(inner), path[dot.end() :])
            if found is not ABSENT:
                return found
    return ABSENT


def walk(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each nested value with the keys that lead to it. A list's first item stands for all."""
    if len(keys) < _SEARCH_DEPTH and isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield (*keys, str(key)), inner
            yield from walk(inner, (*keys, str(key)))
