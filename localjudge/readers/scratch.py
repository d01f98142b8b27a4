"""A private database for rows that must be grouped or looked up, and may not fit in memory."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path


@contextmanager
def scratch_database(folder: Path | None) -> Iterator[sqlite3.Connection]:
    """Yield an empty database in the folder or, with none, in memory. It leaves no file."""
    if folder is None:
        with closing(_connect(":memory:")) as connection:
            yield connection
        return
    handle, name = tempfile.mkstemp(dir=folder, prefix=".localjudge-")
    os.close(handle)
    try:
        with closing(_connect(name)) as connection:
            with suppress(PermissionError):  # Windows removes no open file
                Path(name).unlink()  # now, so that even a kill leaves no text behind
            yield connection
    finally:
        Path(name).unlink(missing_ok=True)


def _connect(name: str) -> sqlite3.Connection:
    connection = sqlite3.connect(name, isolation_level=None)
    connection.executescript(
        """pragma journal_mode = off; pragma synchronous = off; pragma temp_store = memory;
        pragma cache_size = -16384; begin"""
    )
    return connection
