"""Read a source into the store."""

from dataclasses import asdict
from itertools import islice
from typing import Any

from localjudge.readers import Reading
from localjudge.records import record_fields
from localjudge.store.database import Store
from localjudge.store.datasets import get_dataset, record_of, rows_in_order
from localjudge.store.importing import import_records
from localjudge.system.progress import count_of, notice


def import_source(
    store: Store, reading: Reading, name: str | None, *, append: bool
) -> dict[str, Any]:
    """Gives what was done, as JSON."""
    with reading.records() as records:
        imported = import_records(
            store,
            name or reading.source.default_name,
            reading.source.identity,
            records,
            named=bool(name),
            append=append,
            reject=reading.reject,
        )
    if reading.empty_responses:
        notice(f"{count_of(reading.empty_responses, 'empty response')}: graded like any other.")
    if imported.purged:
        notice(
            f"{count_of(imported.purged, 'row')} left out as purged; see `localjudge purge --help`."
        )
    if imported.repeated:
        notice(f"{count_of(imported.repeated, 'row')} repeated an earlier one, id and all.")
    used = set(reading.mapping.values())
    return asdict(imported) | {
        "mapping": reading.mapping,
        "metadata": [name for name in reading.columns if name not in used],
        "empty_responses": reading.empty_responses,
        "skipped": reading.skipped,
    }


def preview(store: Store, name: str) -> list[dict[str, Any]]:
    dataset = get_dataset(store, name)
    rows = islice(rows_in_order(store, dataset, {dataset.revision}), 3)
    return [record_fields(record_of(row)) for row in rows]
