"""Look a value up in nested dicts."""

from collections.abc import Mapping
from typing import Any


def value_at(data: object, name: str) -> Any:
    """Return the value at a key, or at a dotted path of keys, or None if there is none."""
    if not isinstance(data, Mapping):
        return None
    if name in data:
        return data[name]
    head, dot, rest = name.partition(".")
    return value_at(data.get(head), rest) if dot else None
