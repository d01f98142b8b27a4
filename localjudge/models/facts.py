"""What a GGUF says of itself, and its hash: read once, and remembered until the file changes."""

import contextlib
import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from localjudge.errors import InputError
from localjudge.hashing import hash_value
from localjudge.system.files import home, replacing
from localjudge.system.progress import Progress


@dataclass(frozen=True, kw_only=True)
class Facts:
    sha256: str
    title: str
    chat_template: str
    bos_text: str
    eos_text: str
    bytes_per_cell: int
    """What one token takes in the cache."""


def facts_of(path: Path) -> Facts:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        remembered = json.loads(_note_path(path).read_text(encoding="utf-8"))
        if remembered["stamp"] == _stamp(path):
            return Facts(**remembered["facts"])
    return remember(path, read_facts(path))


def remember(path: Path, facts: Facts) -> Facts:
    note = _note_path(path)
    with contextlib.suppress(OSError, InputError):  # a read-only home only costs time
        note.parent.mkdir(parents=True, exist_ok=True)
        with replacing(note) as stream:
            json.dump({"stamp": _stamp(path), "facts": asdict(facts)}, stream)
    return facts


def read_facts(path: Path, sha256: str | None = None) -> Facts:
    """Refuses what is not a whole GGUF. Pass `sha256` if the file has just been hashed."""
    from localjudge.models.header import read_header

    header = read_header(path)
    return Facts(sha256=sha256 or hash_file(path), **header)


def hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream, Progress("Hashing", path.stat().st_size, "bytes") as progress:
        while chunk := stream.read(1 << 22):
            digest.update(chunk)
            progress.show(stream.tell())
    return digest.hexdigest()


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ino]


def _note_path(path: Path) -> Path:
    return home() / "facts" / f"{hash_value(str(path.resolve()))[:32]}.json"
