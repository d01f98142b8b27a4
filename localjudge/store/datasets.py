"""Datasets, and reading their records."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from localjudge.errors import InputError
from localjudge.records import Record
from localjudge.rubrics import OWN, parse_rubric
from localjudge.store.database import PAGE_ROWS, Store

IN_REVISION = """
    records.dataset_id = :dataset and added_in <= :revision
    and (removed_in is null or removed_in > :revision)
"""
RECORDS_WITH_TEXT = "records left join texts on texts.record_id = records.id"


@dataclass(frozen=True)
class Dataset:
    id: int
    name: str
    revision: int
    """The current one."""
    source: dict[str, str]

    @property
    def current(self) -> dict[str, int]:
        """The parameters of IN_REVISION."""
        return {"dataset": self.id, "revision": self.revision}


def all_datasets(store: Store) -> dict[str, Dataset]:
    rows = store.rows(
        """select id, name, source,
            (select coalesce(max(number), 0) from revisions where dataset_id = id) as revision
        from datasets order by id"""
    )
    return {
        row["name"]: Dataset(row["id"], row["name"], row["revision"], json.loads(row["source"]))
        for row in rows
    }


def get_dataset(store: Store, name: str | None) -> Dataset:
    """With no name, the store's only dataset."""
    datasets = all_datasets(store)
    if name in datasets:
        return datasets[name]
    if not datasets:
        raise InputError(f"{store.path} has no records. Run `localjudge grade FILE` first.")
    imported = [dataset for dataset in datasets.values() if "path" in dataset.source]
    if name is None and len(imported) == 1:  # the pairs that `compare` makes do not count
        return imported[0]
    problem = "Name a dataset" if name is None else f"There is no dataset '{name}'"
    raise InputError(f"{problem}. {store.path} has: {', '.join(datasets)}.")


def record_of(row: sqlite3.Row) -> Record:
    """From a row of RECORDS_WITH_TEXT."""
    return Record(
        id=row["key"],
        instruction=row["instruction"] or "",
        response=row["response"] or "",
        reference=row["reference"],
        context=row["context"] and json.loads(row["context"]),
        response_b=row["response_b"],
        own_rubric=row["own_rubric"] and parse_rubric(OWN, json.loads(row["own_rubric"])),
        metadata=json.loads(row["metadata"] or "{}"),
    )


def record_at(store: Store, row_id: int) -> Record:
    (row,) = store.rows(f"select * from {RECORDS_WITH_TEXT} where id = ?", (row_id,))
    return record_of(row)


def rows_in_order(store: Store, dataset: Dataset, revisions: set[int]) -> Iterator[sqlite3.Row]:
    """The records that belong to any of these revisions, in the order of their source."""
    in_any = " or ".join(
        f"(added_in <= {number:d} and (removed_in is null or removed_in > {number:d}))"
        for number in revisions
    )
    after = (-1, -1)
    while page := store.rows(
        f"""select * from {RECORDS_WITH_TEXT}
        where dataset_id = ? and (position, id) > (?, ?) and ({in_any or "false"})
        order by position, id limit {PAGE_ROWS}""",
        (dataset.id, *after),
    ):
        yield from page
        after = (page[-1]["position"], page[-1]["id"])


def find_record(store: Store, dataset: Dataset, key: str, revision: int) -> sqlite3.Row | None:
    return store.row(
        f"""select * from records indexed by records_by_key
        left join texts on texts.record_id = records.id where {IN_REVISION} and key = :key""",
        {"dataset": dataset.id, "revision": revision, "key": key},
    )


def any_record(store: Store, dataset: Dataset, field: str, *, has: bool = True) -> bool:
    """Whether some current record has (or lacks) a field."""
    test = f"trim(coalesce({field}, ''), char(9, 10, 13, 32)) {'!=' if has else '='} ''"
    sql = f"select 1 from {RECORDS_WITH_TEXT} where {IN_REVISION} and {test} limit 1"
    return bool(store.value(sql, dataset.current))


def metadata_names(store: Store, dataset: Dataset, revisions: set[int]) -> list[str]:
    rows = rows_in_order(store, dataset, revisions)
    return list({name: None for row in rows for name in json.loads(row["metadata"] or "{}")})


def count_records(store: Store, dataset: Dataset) -> int:
    return int(store.value(f"select count(*) from records where {IN_REVISION}", dataset.current))
