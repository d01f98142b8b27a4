import json
import re
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "rag.jsonl"
COMMAND = [sys.executable, "-m", "localjudge"]


def rows(count, **fields):
    return [
        {"id": f"r{n}", "instruction": f"Question {n}?", "response": f"Answer {n}.", **fields}
        for n in range(count)
    ]


def write_jsonl(path, records):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def terse(name):
    """Options for a rubric of few words. Scripted models read a byte at a time, which adds up."""
    scores = "".join(f'{score} = "."\n' for score in "12345")
    path = Path(f"{name}.toml").absolute()
    path.write_text(f'criteria = "{name}?"\n[scores]\n{scores}', encoding="utf-8")
    return ["-r", path]


def query(sql, *parameters, db="localjudge.db"):
    with closing(sqlite3.connect(db, timeout=30)) as connection, connection:
        return connection.execute(sql, parameters).fetchall()


def count(table):
    """Return a table's number of rows, which is 0 until the store has been created."""
    if Path("localjudge.db").exists() and query("select 1 from sqlite_master"):
        return query(f"select count(*) from {table}")[0][0]
    steps = "".join(path.read_text("utf-8") for path in ROOT.glob("localjudge/store/*.sql"))
    assert re.search(rf"create (table|view) {table}\b", steps), f"no such table: {table}"
    return 0


def contents(db="localjudge.db"):
    """Return a store's format, its schema, and each table's rows without their times."""
    with closing(sqlite3.connect(db)) as store:
        found = {
            "format": store.execute("pragma user_version").fetchall(),
            "schema": dict(store.execute("select name, sql from sqlite_master")),
        }
        for (table,) in store.execute("select name from sqlite_master where type = 'table'"):
            names = [row[1] for row in store.execute(f"pragma table_info({table})")]
            columns = ", ".join(f'"{name}"' for name in names if not name.endswith("_at"))
            found[table] = Counter(store.execute(f"select {columns or 1} from {table}"))
        return found


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def finish(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def wait_until(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def spoiled(records, bad):
    """The same, with the first few responses made such that the `reader` judge gives them 1."""
    return [row | {"response": row["response"] + "☂" * (n < bad)} for n, row in enumerate(records)]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
