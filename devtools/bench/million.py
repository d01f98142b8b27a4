"""Importing a million rows, and finding the few that are pending among them."""

import csv
import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from devtools import ggufs
from devtools.bench.measure import Measured, measure
from devtools.ggufs import END, START

ROWS = 1_000_000
_NAMES = ("id", "question", "answer", "team")


def report_million() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        db = folder / "store.db"
        for suffix in ("jsonl", "sqlite", "csv"):
            seconds = []
            for rows in (ROWS // 10, ROWS):
                db.unlink(missing_ok=True)
                run = _localjudge("import", _write(folder / f"rows.{suffix}", rows), "--db", db)
                seconds.append(run.seconds)
            print(
                f"import {suffix}: {ROWS:,} rows in {run.seconds:.0f} s and "
                f"{run.peak_bytes / 1e6:.0f} MB; {seconds[1] / seconds[0]:.1f} times a tenth",
                flush=True,
            )
        run = _grade_the_last_hundred(folder, db)
        print(
            f"grade: {json.loads(run.output)['graded']} pending among {ROWS:,}, found, graded "
            f"and summarised in {run.seconds:.1f} s and {run.peak_bytes / 1e6:.0f} MB"
        )


def _grade_the_last_hundred(folder: Path, db: Path) -> Measured:
    """The other grades are copied in with SQL: generating them would take hours."""
    script = {START: {" [RESULT] 4": 1.0}, " [RESULT] 4": {END: 1.0}}
    grade = ["grade", "-r", "relevance", "--model", ggufs.scripted(folder / "m.gguf", script)]
    _localjudge(*grade, "--db", db, "--limit", 1, expect=4)
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(
            """insert or ignore into grades (setup_id, record_id, status, score, run_id, reused)
            select 1, id, 'ok', 4, 1, 0 from records where id % ? != 0""",
            (ROWS // 100,),
        )
    return _localjudge(*grade, "--db", db, "--json")


def _localjudge(*arguments: object, expect: int = 0) -> Measured:
    return measure("-m", "localjudge", *arguments, expect=expect)


def _rows(count: int) -> Iterator[tuple[str, str, str, str]]:
    for n in range(count):  # ids in no order, which is the hard case for an index
        answer = f"The answer to number {n}, at about the length of a short reply. " * 3
        yield f"{n * 2654435761 % 2**32:08x}", f"What is number {n}?", answer, f"team {n % 7}"


def _write(path: Path, count: int) -> Path:
    path.unlink(missing_ok=True)
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"create table chats ({', '.join(_NAMES)})")
            connection.executemany("insert into chats values (?, ?, ?, ?)", _rows(count))
        return path
    with path.open("w", newline="") as stream:
        if path.suffix == ".csv":
            csv.writer(stream).writerow(_NAMES)
            csv.writer(stream).writerows(_rows(count))
        else:
            for row in _rows(count):
                stream.write(json.dumps(dict(zip(_NAMES, row, strict=True))) + "\n")
    return path
