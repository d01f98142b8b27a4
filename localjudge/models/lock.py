"""The lock file: the models known by name, and where they come from."""

import tomllib
from dataclasses import dataclass

from localjudge.system.files import bundled


@dataclass(frozen=True)
class RemoteFile:
    name: str
    size: int | None = None
    sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry:
    name: str
    description: str
    repo: str
    licence: str
    files: tuple[RemoteFile, ...]
    revision: str | None = None
    wrapper: str | None = None
    convert: bool = False
    """The files are a checkpoint in Hugging Face's format, to be made into a GGUF."""
    max_tokens: int | None = None
    notice: str | None = None

    @property
    def sha256(self) -> str | None:
        """The GGUF's hash. None for a converted one, whose bytes depend on the converter."""
        return None if self.convert else self.files[0].sha256


def read_lock() -> dict[str, Entry]:
    entries = {}
    for name, table in tomllib.loads(bundled("models.lock").read_text(encoding="utf-8")).items():
        files = tuple(RemoteFile(file, **facts) for file, facts in table.pop("files").items())
        entries[name] = Entry(name=name, files=files, **table)
    return entries
