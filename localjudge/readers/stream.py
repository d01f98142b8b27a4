"""A source's bytes, unpacked and seekable, and its text in whatever encoding it has."""

import codecs
import gzip
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from localjudge.errors import InputError
from localjudge.readers.rows import MAX_ROW, check_unpacked_size
from localjudge.system.progress import notice

STDIN = Path("-")

_CHUNK = 1 << 20
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def spool(folder: Path | None) -> IO[bytes]:
    """In memory while it is small; then a file with no name, which only we can read."""
    return tempfile.SpooledTemporaryFile(32_000_000, dir=str(folder) if folder else None)


@contextmanager
def open_bytes(path: Path, spool_folder: Path | None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        stream: IO[bytes] = (
            sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        )
        if path == STDIN or not stream.seekable():
            pipe, stream = stream, stack.enter_context(spool(spool_folder))
            shutil.copyfileobj(pipe, stream)
            stream.seek(0)
        if peek(stream, 2) == b"\x1f\x8b":
            packed = stream
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=packed, mode="rb")))
            while stream.read(_CHUNK):  # which also finds a damaged file before any row is read
                check_unpacked_size(stream.tell(), packed.tell())
        yield stream


def peek(stream: IO[bytes], size: int) -> bytes:
    stream.seek(0)
    start = stream.read(size)
    stream.seek(0)
    return start


@dataclass(frozen=True)
class Text:
    """Can be read any number of times. Bytes that are not text become lone surrogates."""

    stream: IO[bytes]
    encoding: str

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        self.stream.seek(0)
        text = io.TextIOWrapper(self.stream, self.encoding, "surrogateescape", newline="")
        try:
            yield text
        finally:
            if not self.stream.closed:
                text.detach()

    def start(self, size: int) -> str:
        with self.open() as text:
            return text.read(size)

    def lines(self) -> Iterator[str]:
        with self.open() as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_ROW + 1), ""), start=1):
                if len(line) > MAX_ROW:
                    raise InputError(f"line {number} is past the limit of {MAX_ROW:,} characters")
                yield line


def decode(stream: IO[bytes], encoding: str | None) -> Text:
    if encoding:
        try:
            "".encode(encoding)
            name = codecs.lookup(encoding).name
        except LookupError:
            raise InputError(f"there is no encoding called '{encoding}'") from None
        return Text(stream, "utf-8-sig" if name == "utf-8" else name)
    start = peek(stream, 4096)
    for bom, name in _BOMS.items():
        if start.startswith(bom):
            return Text(stream, name)
    even, odd = start[:64:2].count(0), start[1:64:2].count(0)
    if max(even, odd) > len(start[:64]) // 4 and min(even, odd) < 4:
        return Text(stream, "utf-16-be" if even > odd else "utf-16-le")
    if b"\0" in start[:16]:
        raise InputError("it is not text, nor any format that localjudge reads")
    return Text(stream, _utf8_or_windows(stream))


def _utf8_or_windows(stream: IO[bytes]) -> str:
    valid = invalid = in_runs = 0
    with Text(stream, "utf-8").open() as text:
        while chunk := text.read(_CHUNK):
            if not chunk.isascii():
                strays = len(chunk) - len(chunk.encode(errors="ignore").decode())
                valid += len(chunk) - len(chunk.encode("ascii", "ignore")) - strays
                invalid += strays
                if strays:
                    in_runs += sum(map(len, re.findall("[^\0-\x7f]{3,}", chunk)))
    if invalid <= 2 * valid:  # a few stray bytes in UTF-8 spoil their own rows only
        return "utf-8"
    if invalid > 8 and in_runs > invalid / 2:  # whole words: not a western language
        raise InputError(
            "it is not UTF-8, and does not look like Windows-1252. Save it as UTF-8, or name its "
            "encoding, as in --encoding cp1251"
        )
    notice("The file is not UTF-8, so it is read as Windows-1252. --encoding says otherwise.")
    return "cp1252"
