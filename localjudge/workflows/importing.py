"""Read a file into the store."""

from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from localjudge.conversations.turns import Turns
from localjudge.errors import InputError
from localjudge.readers import Reading, Source
from localjudge.readers.mapping import parse_overrides
from localjudge.records import record_fields
from localjudge.report.imports import ImportResult
from localjudge.store.database import Store
from localjudge.store.datasets import get_dataset, record_of, rows_in_order
from localjudge.store.importing import import_records
from localjudge.store.opening import open_store
from localjudge.system.progress import count_of, notice

_PREVIEW_RECORDS = 3


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    dataset: str | None = None
    table: str | None = None
    sql: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    join: Path | None = None
    turns: Turns | None = None
    conversation_id: str | None = None
    strip_thinking: bool | None = None
    maps: Sequence[str] = ()
    append: bool = False
    skip_bad: bool = False

    @property
    def need_a_file(self) -> bool:
        return bool(self.maps or self.sql or self.table or self.append)


def import_file(
    db: Path, file: Path, options: ImportOptions, *, dry_run: bool = False
) -> ImportResult:
    """Bring a dataset up to date with a file. A dry run stores nothing, and adds a preview."""
    with open_store(db, create=True) as store, store.dry_run() if dry_run else nullcontext():
        result = import_into(store, file, options)
        if not dry_run:
            return result
        dataset = get_dataset(store, result.counts.dataset)
        rows = islice(rows_in_order(store, dataset, {dataset.revision}), _PREVIEW_RECORDS)
        return replace(result, preview=[record_fields(record_of(store, row)) for row in rows])


def import_into(store: Store, file: Path, options: ImportOptions) -> ImportResult:
    """Import a file into an open store, and print what a user should know of the reading."""
    reading = _reading(file, store.path, options)
    try:
        with reading.records() as records:
            counts = import_records(
                store,
                options.dataset or reading.source.default_name,
                reading.source.identity,
                records,
                named=bool(options.dataset),
                append=options.append,
                reject=reading.reject,
            )
    finally:  # a guess at the encoding may explain an error
        for message in reading.notices:
            notice(message)
    if reading.empty_responses:
        notice(f"{count_of(reading.empty_responses, 'empty response')}: graded like any other.")
    if counts.purged:
        notice(
            f"{count_of(counts.purged, 'row')} left out as purged; see `localjudge purge --help`."
        )
    if counts.repeated:
        notice(f"{count_of(counts.repeated, 'row')} repeated an earlier one, id and all.")
    used = reading.used_columns
    return ImportResult(
        counts=counts,
        mapping=reading.mapping,
        metadata=[name for name in reading.columns if name not in used],
        empty_responses=reading.empty_responses,
        skipped=reading.skipped,
        notices=reading.notices,
    )


def check_file(db: Path, file: Path, options: ImportOptions) -> None:
    """Read a file through and store nothing, to raise any error in it early."""
    if file.is_file() and not options.skip_bad:
        with _reading(file, db, options).records() as records:
            deque(records, maxlen=0)


def _reading(file: Path, db: Path, options: ImportOptions) -> Reading:
    if options.table and options.sql:
        raise InputError("Give --table or --sql, not both.")
    if file.exists() and db.exists() and file.samefile(db):
        raise InputError(f"{file} is the store itself. Name a dataset, or give another --db.")
    source = Source(
        path=file,
        table=options.table,
        sql=options.sql,
        encoding=options.encoding,
        delimiter=options.delimiter,
        conversation_id=options.conversation_id,
        join=options.join,
        spool_folder=db.parent,
    )
    return Reading(
        source,
        parse_overrides(options.maps),
        options.skip_bad,
        options.turns or "last",
        bool(options.strip_thinking),
    )
