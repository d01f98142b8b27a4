"""Users' files in, records out. Every format yields the same rows, and fields are mapped once."""

import gzip
import io
import os
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from localjudge.errors import InputError
from localjudge.readers import delimited, json_text, parquet, promptfoo, sqlite
from localjudge.readers.building import Builder
from localjudge.readers.mapping import choose_columns
from localjudge.readers.names import field_of
from localjudge.readers.rows import BadRowError, Recogniser, Row
from localjudge.readers.stream import STDIN, decode, open_bytes, peek
from localjudge.records import Record
from localjudge.system.files import SQLITE_MAGIC
from localjudge.system.progress import notice

_SAMPLE_ROWS = 200


@dataclass(frozen=True, kw_only=True)
class Source:
    path: Path
    table: str | None = None
    sql: str | None = None
    encoding: str | None = None
    spool_folder: Path | None = None
    """Where a large pipe or query is held meanwhile."""

    @property
    def label(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    @property
    def default_name(self) -> str:
        return "stdin" if self.path == STDIN else Path(self.path.name.removesuffix(".gz")).stem

    @property
    def identity(self) -> dict[str, str]:
        # Not resolved: a link such as latest.csv stays the same source when it is moved on.
        path = self.label if self.path == STDIN else os.path.normpath(self.path.absolute())
        parts = {"path": path, "table": self.table, "sql": self.sql}
        return {name: value for name, value in parts.items() if value}


@dataclass
class Reading:
    """The records of one source, and what was found out on the way."""

    source: Source
    overrides: Mapping[str, str] = field(default_factory=dict)
    skip_bad: bool = False
    mapping: dict[str, str] = field(default_factory=dict)
    columns: dict[str, None] = field(default_factory=dict)
    empty_responses: int = 0
    skipped: list[str] = field(default_factory=list)

    @contextmanager
    def records(self) -> Iterator[Iterator[tuple[str, Record]]]:
        """Each record, with its place. The mapping is chosen on entry, from the first rows."""
        with closing(read_rows(self.source, self._recognise)) as rows:
            sample = [row for _, row in zip(range(_SAMPLE_ROWS), rows, strict=False)]
            good = [row.values for row in sample if not row.problem]
            if good:
                self._choose(good)
            yield self._build(chain(sample, rows), good)

    def reject(self, place: str, cause: str) -> None:
        if not self.skip_bad:
            raise InputError(
                f"{self.source.label}, {place}: {cause}.\n"
                "Nothing was stored. Mend it, or leave such rows out with --skip-bad."
            )
        self.skipped.append(f"{place}: {cause}")
        notice(f"Left out {place}: {cause}.")

    def _build(
        self, rows: Iterable[Row], sample: list[dict[str, Any]]
    ) -> Iterator[tuple[str, Record]]:
        builder, built = Builder(self.mapping, self.columns), 0
        for row in rows:
            try:
                if row.problem:
                    raise BadRowError(row.problem)
                if not (self.mapping and row.values.keys() <= self.columns.keys()):
                    self._choose_again(row, sample)
                    builder = Builder(self.mapping, self.columns)
                record = builder.record(row.values)
            except BadRowError as error:
                self.reject(row.place, str(error))
                continue
            built += 1
            self.empty_responses += not record.response.strip()
            yield row.place, record
        if self.skipped and not built:
            raise InputError(f"{self.source.label}: every row was left out.")

    def _choose(self, sample: list[dict[str, Any]]) -> None:
        self.columns.update(dict.fromkeys(name for values in sample for name in values))
        try:
            self.mapping = choose_columns(list(self.columns), sample, self.overrides)
        except (InputError, BadRowError) as error:
            raise InputError(f"{self.source.label}: {error}.") from error

    def _choose_again(self, row: Row, sample: list[dict[str, Any]]) -> None:
        """In JSON, a column may first appear far down."""
        new = row.values.keys() - self.columns.keys()
        before = self.mapping
        self._choose([*sample, row.values])
        if any(self.mapping.get(name) != column for name, column in before.items()):
            raise InputError(
                f"{self.source.label}, {row.place}: new columns ({', '.join(sorted(new))}) change "
                "what the earlier ones mean. Name the fields with --map FIELD=COLUMN."
            )
        if self.mapping != before:
            sample.append(row.values)

    def _recognise(self, names: Iterable[str]) -> int:
        mapped = {part for path in self.overrides.values() for part in (path, path.split(".")[0])}
        return sum(
            bool(field_of(name)) or name.strip() in mapped for name in set(names) if name.strip()
        )


def read_rows(source: Source, recognise: Recogniser) -> Generator[Row, None, None]:
    try:
        for row in _rows(source, recognise):
            row.values = promptfoo.flatten(row.values)
            yield row
    except InputError as error:
        joint = ", " if str(error).startswith("line ") else ": "
        raise InputError(f"{source.label}{joint}{error}.") from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{source.label}: the compressed data is damaged or cut off.") from error
    except UnicodeError as error:
        raise InputError(f"{source.label}: its text is damaged or cut off.") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {source.label}: {error.strerror}.") from error


def _rows(source: Source, recognise: Recogniser) -> Iterator[Row]:
    """The format is told from the content, since extensions mislead."""
    with open_bytes(source.path, source.spool_folder) as stream:
        magic = peek(stream, 16)
        if magic == SQLITE_MAGIC:  # where no rows is an answer, not a fault
            database = source.path if isinstance(stream, io.BufferedReader) else stream
            yield from sqlite.read(
                database, source.table, source.sql, recognise, source.spool_folder
            )
            return
        if source.sql or (source.table and not magic.startswith(b"PK\3\4")):
            raise InputError("it is not a SQLite database, so --sql and --table do not apply")
        if magic.startswith(b"PK\3\4"):
            from localjudge.readers import xlsx  # slow to import

            rows = xlsx.read(stream, source.table, recognise)
        elif magic.startswith(b"PAR1"):
            rows = parquet.read(stream)
        elif magic.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("it is an old or password-protected workbook. Save it as plain xlsx")
        elif magic.startswith((b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")):
            raise InputError("it is compressed, and not with gzip. Unpack it, or pipe it to `-`")
        else:
            text = decode(stream, source.encoding)
            is_json = json_text.looks_like_json(text.start(1 << 16), source.path.suffixes)
            rows = (json_text if is_json else delimited).read(text, recognise)
        first = next(rows, None)
        if first is None:
            raise InputError("it has no records")
        yield first
        yield from rows
