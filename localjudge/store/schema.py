"""The store's format, and the steps from each version to the next."""

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlite_utils import Database

APPLICATION_ID = 0x4C4A5544  # "LJUD", in the file's header

# Step n makes version n. A released step is never edited: add another.
STEPS = ("001_first.sql", "002_batches.sql")
VERSION = len(STEPS)


def migrate(connection: sqlite3.Connection) -> None:
    """Apply the missing steps, inside the caller's transaction."""
    # Imported here because it loads numpy, and pandas if there is one: up to a second.
    from sqlite_utils import Database, Migrations

    migrations = Migrations("localjudge")
    for step in STEPS:

        @migrations(name=step)
        def apply(database: "Database", /, step: str = step) -> None:
            database.executescript(Path(__file__).with_name(step).read_text(encoding="utf-8"))

    migrations.apply(Database(connection, execute_plugins=False))
    connection.execute(f"pragma application_id = {APPLICATION_ID}")
    connection.execute(f"pragma user_version = {VERSION}")
