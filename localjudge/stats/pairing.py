"""Match the records of two sets: by id, or by instruction where they had none."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Protocol, TypeVar


class Pairable(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def has_own_id(self) -> bool: ...

    @property
    def instruction(self) -> str: ...


Row = TypeVar("Row", bound=Pairable)


def pair_up(first: Sequence[Row], second: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Return the records that have a partner, in the first set's order. Ids must be distinct."""
    by_key = {row.key: row for row in second}
    partners = {row.key: by_key.pop(row.key) for row in first if row.key in by_key}
    # Two records with different ids of their own are different, whatever they ask.
    waiting: dict[tuple[str, bool], deque[Row]] = defaultdict(deque)
    for row in by_key.values():
        waiting[row.instruction, row.has_own_id].append(row)
    for row in first:
        for has_own_id in (False,) if row.has_own_id else (False, True):
            queue = waiting.get((row.instruction, has_own_id))
            if queue and row.key not in partners:
                partners[row.key] = queue.popleft()
    return [(row, partners[row.key]) for row in first if row.key in partners]
