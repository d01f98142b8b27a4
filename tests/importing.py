"""Write a table, import it, and look at what was stored."""

import json
import re
import shlex
from pathlib import Path

from tests.writers import WRITERS


def save(name, rows, form="jsonl"):
    content = WRITERS[form](rows)
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    Path(name).write_bytes(content)
    return name


def stored(run, dataset, *fields):
    """Return a dataset's records, or a tuple of some fields for each."""
    records = run("export", dataset, "--records").lines
    return [tuple(record[name] for name in fields) for record in records] if fields else records


def advice(error):
    """Return the options that an error says to add, up to the first alternative."""
    typed = re.search(r"[Aa]dd (--.*?)(?: or |, |\. |\.?$)", error, re.MULTILINE)
    return shlex.split(typed[1])
