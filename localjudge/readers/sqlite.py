"""Someone else's SQLite database, which their application may be writing to."""

import marshal
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

from localjudge.errors import InputError
from localjudge.readers.rows import MAX_DOCUMENT, MAX_ROW, Recogniser, Row, distinct_names
from localjudge.readers.stream import spool
from localjudge.system.progress import notice

_BUSY_SECONDS = 60

# Simon Willison's llm has logged to two sets of tables, and one file may hold both.
_LLM_LOGS = {
    frozenset({"_llm_migrations", "responses"}): """
        select id, prompt, response, model, conversation_id, datetime_utc from responses
        where trim(prompt) != ''""",
    frozenset({"_llm_migrations", "turns", "turn_search"}): """
        select turns.id as id, prompt, response, model, thread_id as conversation_id, datetime_utc
        from turns join turn_search on turn_id = turns.id where trim(prompt) != ''""",
}


def read(
    source: Path | IO[bytes],
    table: str | None,
    sql: str | None,
    recognise: Recogniser,
    spool_folder: Path | None,
) -> Iterator[Row]:
    """The rows are copied out first, so that the database is not held while they are stored."""
    with spool(spool_folder) as copy:
        batches = 0
        try:
            with closing(_connect(source)) as connection:
                connection.text_factory = lambda data: data.decode(errors="surrogateescape")
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 4 * MAX_ROW)
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # also stops VACUUM INTO
                connection.execute("pragma query_only = on")
                cursor = connection.execute(sql or _query_for(connection, table, recognise))
                if cursor.description is None:
                    raise InputError("--sql must be a SELECT")
                names = distinct_names([column[0] for column in cursor.description])
                while batch := cursor.fetchmany(100):
                    data = marshal.dumps(batch)
                    copy.write(len(data).to_bytes(8) + data)
                    batches += 1
        except sqlite3.Error as error:
            raise InputError(f"SQLite says: {error}") from error
        copy.seek(0)
        rows = (
            row
            for _ in range(batches)
            for row in marshal.loads(copy.read(int.from_bytes(copy.read(8))))
        )
        for number, row in enumerate(rows, start=1):
            yield Row(f"row {number}", dict(zip(names, row, strict=True)))


def _connect(source: Path | IO[bytes]) -> sqlite3.Connection:
    if not isinstance(source, Path):
        data = bytearray(source.read(MAX_DOCUMENT + 1))
        if len(data) > MAX_DOCUMENT:
            raise InputError("a database this large must be a plain file, not piped or packed")
        data[18:20] = b"\1\1"  # not WAL, which a database in memory cannot be
        connection = sqlite3.connect(":memory:")
        connection.deserialize(data)
        return connection
    path = source.resolve()
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=_BUSY_SECONDS)
    try:
        connection.execute("select count(*) from sqlite_master").fetchall()
    except sqlite3.OperationalError as error:
        connection.close()
        # In a folder that we cannot write to, WAL mode has nowhere to put its index. With no log
        # there, no program has the database open, and the file alone is the whole of it.
        read_only = error.sqlite_errorcode & 0xFF in (
            sqlite3.SQLITE_READONLY,
            sqlite3.SQLITE_CANTOPEN,
        )
        if not read_only or any(Path(f"{path}-{end}").exists() for end in ("wal", "journal")):
            raise
        return sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
    return connection


def _query_for(connection: sqlite3.Connection, table: str | None, recognise: Recogniser) -> str:
    listing = """select name from sqlite_master
        where type in ('table', 'view') and name not like 'sqlite_%' """
    tables = [name for (name,) in connection.execute(listing)]
    if table is None:
        if parts := [sql for needed, sql in _LLM_LOGS.items() if needed <= set(tables)]:
            return f"select * from ({' union all '.join(parts)}) group by id order by id"
        likely = [name for name in tables if recognise(_columns(connection, name)) >= 2] or tables
        if len(likely) == 1:
            table = likely[0]
            if len(tables) > 1:
                notice(f"Reading the table '{table}'. --table chooses another.")
    if table is None or table.lower() not in map(str.lower, tables):
        raise InputError(
            f"choose a table with --table NAME, or use --sql. It has: {', '.join(tables)}"
        )
    return 'select * from "{}"'.format(table.replace('"', '""'))


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    try:
        return [
            name
            for (name,) in connection.execute("select name from pragma_table_info(?)", (table,))
        ]
    except sqlite3.OperationalError:  # a virtual table whose extension is not loaded
        return []
