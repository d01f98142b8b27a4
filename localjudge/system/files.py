"""Where localjudge's own files are, and how it writes a file safely."""

import codecs
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

import platformdirs

from localjudge.errors import InputError

SQLITE_MAGIC = b"SQLite format 3\0"


def home() -> Path:
    """The folder for models and what is known about them."""
    chosen = os.environ.get("LOCALJUDGE_HOME")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("localjudge", appauthor=False)


def bundled(name: str) -> Path:
    """A file that ships inside the wheel, and lies at the top of a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "bundled" / name
    return installed if installed.exists() else package.parent / name


def read_text(path: Path) -> str:
    """A file that a person wrote, in any editor."""
    data = path.read_bytes()
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a text file that appears whole or not at all, readable by its owner alone."""
    if path.is_dir() or not path.parent.is_dir():
        reason = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise InputError(f"Cannot write {path}: {reason}.")
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    target = path.resolve()
    handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with os.fdopen(handle, "w", encoding="utf-8", newline="") as stream:
            yield stream
            stream.flush()
            os.fsync(handle)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)


def output_file(path: Path) -> AbstractContextManager[TextIO]:
    """As `replacing`, for a path that a user typed: a slip must not cost them a database."""
    path = path.expanduser()
    if path.is_file():
        with path.open("rb") as existing:
            if existing.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC:
                raise InputError(
                    f"{path} is a database, and was left untouched. Name another file."
                )
    return replacing(path)


def format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
