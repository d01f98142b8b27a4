"""Open the store, refuse what is not ours, and wait while it is busy."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from localjudge.errors import InputError, LocalJudgeError
from localjudge.store import schema
from localjudge.system.files import SQLITE_MAGIC
from localjudge.system.progress import notice

Parameters = Sequence[Any] | Mapping[str, Any]

PAGE_ROWS = 200
"""Long reads go page by page, so that no lock is held while the caller works or prints."""

to_json = json.JSONEncoder(ensure_ascii=False).encode


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Store:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection

    def execute(self, sql: str, parameters: Parameters = ()) -> sqlite3.Cursor:
        """Waits as long as another process has the store, in short turns that let Ctrl-C in."""
        complain_at = time.monotonic() + 10
        while True:
            try:
                return self.connection.execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            if time.monotonic() > complain_at:
                notice(f"Waiting for another program to let go of {self.path}.")
                complain_at = float("inf")
            time.sleep(0.01)

    def rows(self, sql: str, parameters: Parameters = ()) -> list[sqlite3.Row]:
        return self.execute(sql, parameters).fetchall()

    def row(self, sql: str, parameters: Parameters = ()) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, parameters)), None)

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        row = self.row(sql, parameters)
        return row[0] if row else None

    def insert(self, table: str, **values: Any) -> int:
        marks = ", ".join("?" * len(values))
        sql = f"insert into {table} ({', '.join(values)}) values ({marks})"
        return self.execute(sql, tuple(values.values())).lastrowid or 0

    def find_or_insert(self, table: str, key: dict[str, Any], **rest: Any) -> int:
        match = " and ".join(f"{column} = :{column}" for column in key)
        found: int | None = self.value(f"select id from {table} where {match}", key)
        return found or self.insert(table, **key, **rest)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. Inside another transaction, it is part of that one."""
        if self.connection.in_transaction:
            yield
            return
        try:
            self.execute("begin immediate")
            yield
            self.execute("commit")
        except BaseException:
            self.connection.rollback()
            raise

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """A transaction that is always rolled back."""
        self.execute("begin immediate")
        try:
            yield
        finally:
            self.connection.rollback()


@contextmanager
def open_store(path: Path, *, create: bool = False) -> Iterator[Store]:
    """A store that is created here is removed again if nothing ends up in it."""
    if path.is_dir():
        raise InputError(f"The store must be a file, and {path} is a folder.")
    created = not path.exists()
    if created and not create:
        raise InputError(f"There is no store at {path}. Run `localjudge grade FILE`, or give --db.")
    if created:
        if not path.parent.is_dir():
            raise InputError(f"Cannot create {path}: there is no folder {path.parent}.")
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    _check_header(path)
    try:
        connection = sqlite3.connect(path, timeout=0.5, isolation_level=None)
        try:
            connection.row_factory = sqlite3.Row
            store = Store(path, connection)
            _prepare(store, create)
            yield store
        finally:
            unused = created and _holds_nothing(connection)
            connection.close()
            if unused:
                path.unlink()
    except sqlite3.Error as error:
        raise _explain(path, error) from error


def _holds_nothing(connection: sqlite3.Connection) -> bool:
    anything = "select 1 from datasets union all select 1 from purges"
    try:
        is_blank = not connection.execute("select 1 from sqlite_master").fetchall()
        return is_blank or not connection.execute(anything).fetchall()
    except sqlite3.Error:  # when in doubt, keep it
        return False


def _check_header(path: Path) -> None:
    """From the bytes, because SQLite may write to a database merely on opening it."""
    with path.open("rb") as stream:
        header = stream.read(100)
    if not header:
        return
    if not header.startswith(SQLITE_MAGIC):
        raise InputError(f"{path} is not a localjudge store. Give --db another path.")
    if int.from_bytes(header[68:72]) != schema.APPLICATION_ID:
        raise InputError(
            f"{path} is another program's database, and was left untouched. Give --db another path."
        )


def _prepare(store: Store, create: bool) -> None:
    version = store.value("pragma user_version")
    if version > schema.VERSION:
        raise InputError(
            f"{store.path} was written by a newer localjudge (store format {version}; this one "
            f"knows up to {schema.VERSION}), and was left untouched. Upgrade localjudge."
        )
    if version == 0 and not create:
        raise InputError(f"{store.path} is empty. Run `localjudge grade FILE` first.")
    store.execute("pragma foreign_keys = on")
    store.execute("pragma secure_delete = on")  # old text must not linger in free pages
    store.execute("pragma cache_size = -65536")
    if version < schema.VERSION:
        with store.transaction():
            schema.migrate(store.connection)


def _explain(path: Path, error: sqlite3.Error) -> LocalJudgeError:
    advice = {
        sqlite3.SQLITE_FULL: "Make room and run the command again; what was stored is safe.",
        sqlite3.SQLITE_IOERR: "Check that the disk works and has room; what was stored is safe.",
        sqlite3.SQLITE_READONLY: "The file and its folder must both be writable.",
        sqlite3.SQLITE_CANTOPEN: "The file and its folder must both be writable.",
        sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or try sqlite3's .recover on a copy.",
    }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
    return LocalJudgeError(f"Cannot use the store {path}: {error}. {advice}".strip())
