"""People's labels. One belongs to a record's text, so it serves every dataset with that text."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from localjudge.store.database import Store, now
from localjudge.store.datasets import IN_REVISION, Dataset


@dataclass(frozen=True)
class Label:
    labeller: str
    value: str
    drawn_from: str | None


def population(dataset: Dataset, revision: int) -> str:
    """A random sample speaks only for the records that it was drawn from."""
    return f"{dataset.id}:{revision}"


def save_labels(
    store: Store, rubric_id: int, pairwise: bool, labels: Iterable[tuple[str, Label]]
) -> None:
    """Each comes with the hash of its record's text, and replaces that labeller's last."""
    with store.transaction():
        for text_hash, label in labels:
            store.execute(
                "insert or replace into labels values (?, ?, ?, ?, ?, ?, ?)",
                (
                    text_hash,
                    rubric_id,
                    pairwise,
                    label.labeller,
                    label.value,
                    label.drawn_from,
                    now(),
                ),
            )


def labels_for(store: Store, rubric_id: int, pairwise: bool) -> dict[str, list[Label]]:
    """By the hash of the record's text."""
    found = defaultdict(list)
    for text_hash, *label in store.rows(
        """select text_hash, labeller, value, drawn_from from labels
        where rubric_id = ? and pairwise = ?""",
        (rubric_id, pairwise),
    ):
        found[text_hash].append(Label(*label))
    return dict(found)


def in_random_order(store: Store, dataset: Dataset) -> list[tuple[int, str]]:
    """Each current record's row and text hash. The order is fixed, so a sample can be resumed."""
    sql = f"select id, text_hash from records where {IN_REVISION} order by content_hash, key"
    return [(row["id"], row["text_hash"]) for row in store.rows(sql, dataset.current)]
