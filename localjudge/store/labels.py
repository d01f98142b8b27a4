"""People's labels. One belongs to a record's text, so it serves every dataset with that text."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from localjudge.store.database import Store, now
from localjudge.store.datasets import IN_REVISION, Dataset
from localjudge.store.runs import RubricChoice


@dataclass(frozen=True)
class Label:
    labeller: str
    value: str
    drawn_from: str | None


def subject_of(row: sqlite3.Row, choice: RubricChoice) -> str:
    """Return a hash of what a rater reads of this row of records.

    One text may come under several rubrics of its own, and is then a subject for each. A record
    whose text was purged is like no other.
    """
    return (not choice.rubric and row["own_hash"]) or row["text_hash"] or f"row {row['id']}"


def population(dataset: Dataset, revision: int) -> str:
    """Name the records that a random sample is drawn from. It speaks only for those."""
    return f"{dataset.id}:{revision}"


def save_labels(
    store: Store, rubric_id: int, pairwise: bool, labels: Iterable[tuple[str, Label]]
) -> None:
    """Keep labels, each with its subject. A label replaces the same labeller's last."""
    with store.transaction():
        for subject, label in labels:
            store.execute(
                """insert or replace into labels (
                    subject, rubric_id, pairwise, labeller, value, drawn_from, created_at)
                values (?, ?, ?, ?, ?, ?, ?)""",
                (
                    subject,
                    rubric_id,
                    pairwise,
                    label.labeller,
                    label.value,
                    label.drawn_from,
                    now(),
                ),
            )


def labels_for(store: Store, rubric_id: int, pairwise: bool) -> dict[str, list[Label]]:
    """Return a rubric's labels, by subject."""
    found = defaultdict(list)
    for subject, *label in store.rows(
        """select subject, labeller, value, drawn_from from labels
        where rubric_id = ? and pairwise = ?""",
        (rubric_id, pairwise),
    ):
        found[subject].append(Label(*label))
    return dict(found)


def in_random_order(store: Store, dataset: Dataset, choice: RubricChoice) -> list[tuple[int, str]]:
    """Return each current record's row and subject, in a fixed order, so a sample can resume."""
    sql = f"select * from records where {IN_REVISION} order by content_hash, key"
    return [(row["id"], subject_of(row, choice)) for row in store.execute(sql, dataset.current)]
