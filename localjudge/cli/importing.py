"""`import`, and the options that `grade` shares with it."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from localjudge.cli.common import db_option, emit, options, output_options
from localjudge.errors import InputError
from localjudge.readers import Reading, Source
from localjudge.readers.mapping import parse_overrides
from localjudge.report.terminal import format_import
from localjudge.store.database import open_store
from localjudge.workflows.importing import import_source, preview

source_options = options(
    click.option("--table", metavar="NAME", help="A database's table, or a workbook's sheet."),
    click.option("--sql", metavar="SELECT", help="A query of a SQLite database."),
    click.option("--encoding", metavar="NAME", help="Such as cp1251.  [default: detected]"),
    click.option(
        "--map", "maps", metavar="FIELD=COLUMN", multiple=True, help="Say which is which."
    ),
)
import_options = options(
    click.option("--dataset", metavar="NAME", help="To import into.  [default: the file's stem]"),
    source_options,
    click.option("--append", is_flag=True, help="Keep records that have left the source."),
    click.option("--skip-bad", is_flag=True, help="Leave out bad rows, and list them."),
    click.option("--dry-run", is_flag=True, help="Say what would happen, and store nothing."),
)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    dataset: str | None
    table: str | None
    sql: str | None
    encoding: str | None
    maps: Sequence[str]
    append: bool
    skip_bad: bool
    dry_run: bool

    def reading(self, file: Path, db: Path) -> Reading:
        if self.table and self.sql:
            raise InputError("Give --table or --sql, not both.")
        if file.exists() and db.exists() and file.samefile(db):
            raise InputError(f"{file} is the store itself. Name a dataset, or give another --db.")
        source = Source(
            path=file,
            table=self.table,
            sql=self.sql,
            encoding=self.encoding,
            spool_folder=db.parent,
        )
        return Reading(source, parse_overrides(self.maps), self.skip_bad)


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path, allow_dash=True))
@options(import_options, db_option, output_options)
def import_(file: Path, db: Path, **settings: Any) -> None:
    """Put records in the store.

    FILE is CSV, JSON, xlsx, Parquet or SQLite, or - for standard input.

    \b
    localjudge import results.csv --dry-run
    localjudge import logs.jsonl --map response=output.text
    localjudge import app.db --sql "select id, question, answer from chats"
    """
    chosen = ImportOptions(**settings)
    with (
        open_store(db, create=True) as store,
        store.rehearsal() if chosen.dry_run else nullcontext(),
    ):
        result = import_source(
            store, chosen.reading(file, db), chosen.dataset, append=chosen.append
        )
        if chosen.dry_run:
            result["preview"] = preview(store, result["dataset"])
    emit(result, format_import(result))
