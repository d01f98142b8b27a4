"""Open, create or migrate the store, and refuse a file that is not ours."""

import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from localjudge.errors import InputError, LocalJudgeError
from localjudge.store import schema
from localjudge.store.database import Store
from localjudge.system.files import SQLITE_MAGIC

_UNWRITABLE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
_ADVICE = {
    sqlite3.SQLITE_FULL: "Make room and run the command again; what was stored is safe.",
    sqlite3.SQLITE_IOERR: "Check that the disk works and has room; what was stored is safe.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup, or try sqlite3's .recover on a copy.",
    **dict.fromkeys(_UNWRITABLE, "The file and its folder must both be writable."),
}


@contextmanager
def open_store(path: Path, *, create: bool = False, deadline: float = math.inf) -> Iterator[Store]:
    """Open the store. One that is created here is removed again if nothing ends up in it."""
    if path.is_dir():
        raise InputError(f"The store must be a file, and {path} is a folder.")
    if not (create or path.exists()):
        raise InputError(f"There is no store at {path}. Run `localjudge grade FILE`, or give --db.")
    created = create and _create_file(path)
    _check_header(path)
    store, file = Store(path, deadline), path.stat()
    try:
        store.connection = _connect(path)
        try:
            if create:
                store.on_first_write = partial(_reopen_if_removed, store, file)
            _prepare(store, create)
            if create:  # a migration may have used up the first check
                store.on_first_write = partial(_reopen_if_removed, store, file)
            yield store
        finally:
            if created:
                _remove_if_empty(store)
            store.connection.close()
    except sqlite3.Error as error:
        advice = _ADVICE.get(_code_of(error), "")
        raise LocalJudgeError(f"Cannot use the store {path}: {error}. {advice}".strip()) from error


def _create_file(path: Path) -> bool:
    """Create an empty file that only its owner can read. Return False if there was one."""
    if path.exists():
        return False
    if not path.parent.is_dir():
        raise InputError(f"Cannot create {path}: there is no folder {path.parent}.")
    try:
        os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        return False
    return True


def _connect(path: Path | str) -> sqlite3.Connection:
    # Some builds of SQLite would take a relative name that starts with "file:" for a URI.
    name = path.absolute() if isinstance(path, Path) else path
    connection = sqlite3.connect(name, timeout=0.5, isolation_level=None)
    connection.row_factory = sqlite3.Row
    return connection


def _remove_if_empty(store: Store) -> None:
    """Remove the file while holding its write lock, so that nobody is writing to it."""
    connection = store.connection
    anything = "select 1 from datasets union all select 1 from purges"
    with suppress(sqlite3.Error):  # when in doubt, keep it
        connection.execute("begin exclusive")
        has_tables = connection.execute("select 1 from sqlite_master").fetchall()
        if has_tables and connection.execute(anything).fetchall():
            return
        if os.name == "nt":  # which removes no open file, so the lock is not needed
            connection.close()
        with suppress(OSError):
            store.path.resolve().unlink()


def _reopen_if_removed(store: Store, opened: os.stat_result) -> None:
    """Start again on a new file, if the process that made this one has removed it as empty."""
    while not (store.path.exists() and os.path.samestat(store.path.stat(), opened)):
        store.connection.close()
        _create_file(store.path)
        opened, store.connection = store.path.stat(), _connect(store.path)
        _prepare(store, create=True)
        store.execute("begin immediate")


def _check_header(path: Path) -> None:
    """Read the bytes ourselves, because SQLite may write to a database merely on opening it."""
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
    store.execute("pragma temp_store = memory")  # nor reach the system's temporary folder
    store.execute("pragma cache_size = -32768")  # KiB; much of a large job's peak memory
    if version == schema.VERSION:
        return
    try:
        with store.transaction():
            schema.migrate(store.connection)
    except sqlite3.Error as error:
        if _code_of(error) not in _UNWRITABLE:
            raise
        _migrate_a_copy(store)


def _migrate_a_copy(store: Store) -> None:
    """Read an older store on read-only media through a migrated copy in memory."""
    with closing(store.connection) as original:
        store.connection = _connect(":memory:")
        original.backup(store.connection)
    _prepare(store, create=True)
    store.execute("pragma query_only = on")  # a write must fail, not vanish with the copy


def _code_of(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
