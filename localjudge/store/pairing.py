"""Match the records of two revisions: by id, or by instruction where they had none."""

from collections import defaultdict, deque
from dataclasses import dataclass

from localjudge.records import derived_id
from localjudge.store.database import Store
from localjudge.store.datasets import Dataset, rows_in_order


@dataclass(frozen=True, slots=True)
class Sketch:
    """A record with hashes in place of its text. They hold within this process only."""

    row_id: int
    key: str
    has_own_id: bool
    instruction: int
    reference: int
    context: int
    own_rubric: int


@dataclass(frozen=True)
class Pairing:
    pairs: list[tuple[Sketch, Sketch]]
    only_first: int
    only_second: int


def pair_records(store: Store, first: tuple[Dataset, int], second: tuple[Dataset, int]) -> Pairing:
    """Each side is a dataset and one of its revisions."""
    left, right = _sketches(store, *first), _sketches(store, *second)
    by_key = {sketch.key: sketch for sketch in right}
    partners = {one.row_id: by_key.pop(one.key) for one in left if one.key in by_key}
    # Two records with different ids of their own are different, whatever they ask.
    waiting: dict[tuple[int, bool], deque[Sketch]] = defaultdict(deque)
    for sketch in by_key.values():
        waiting[sketch.instruction, sketch.has_own_id].append(sketch)
    for sketch in left:
        for has_own_id in (False,) if sketch.has_own_id else (False, True):
            queue = waiting.get((sketch.instruction, has_own_id))
            if queue and sketch.row_id not in partners:
                partners[sketch.row_id] = queue.popleft()
    pairs = [(sketch, partners[sketch.row_id]) for sketch in left if sketch.row_id in partners]
    return Pairing(pairs, len(left) - len(pairs), len(right) - len(pairs))


def _sketches(store: Store, dataset: Dataset, revision: int) -> list[Sketch]:
    return [
        Sketch(
            row["id"],
            row["key"],
            # Once its text is purged, a record has only its id to be known by.
            not (row["content_hash"] and row["key"].startswith(derived_id(row["content_hash"]))),
            *(hash(row[field]) for field in ("instruction", "reference", "context", "own_rubric")),
        )
        for row in rows_in_order(store, dataset, {revision})
    ]
