"""Which encoding a user's file is in."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from typing import IO

import chardet

from localjudge.errors import InputError

_BLOCK = 32
_CHUNK = 1 << 16
_STRAY = "[\udc80-\udcff]"
_LONE_CHARACTER = re.compile(f"(?<!{_STRAY})[^\0-\x7f\udc80-\udcff](?!{_STRAY})")


def detect_encoding(stream: IO[bytes]) -> str:
    """Return the name of the codec that reads the stream."""
    guess = chardet.detect(
        _sample(stream),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    if guess and guess.startswith(("utf-16", "utf-32")):
        return guess
    if _is_utf8(stream):
        return "utf-8-sig"
    if guess is None:
        raise InputError("it is not text, nor any format that localjudge reads")
    return guess


def is_unicode(encoding: str) -> bool:
    return encoding.startswith("utf")


def _chunks(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    return iter(partial(stream.read, _CHUNK), b"")


def _sample(stream: IO[bytes]) -> bytes:
    """Return the start and the parts that are not ASCII.

    chardet reads only the start of what it is given, and much English there drowns the rest.
    """
    sample, keep_next = bytearray(), True
    for chunk in _chunks(stream):
        if keep_next or not chunk.isascii():
            for start in range(0, len(chunk), _BLOCK):
                block = chunk[start : start + _BLOCK]
                if keep_next or not block.isascii():
                    sample += block
                keep_next = not block.isascii()  # its last character may end in the next
        if len(sample) > chardet.DEFAULT_MAX_BYTES:
            break
    return bytes(sample)


def _is_utf8(stream: IO[bytes]) -> bool:
    """Return whether it is UTF-8, but for a few stray bytes.

    For one stray byte chardet names a code page, which would garble every other accent.
    """
    stream.seek(0)
    if stream.read(3) == codecs.BOM_UTF8:
        return True
    strays = characters = intact = 0
    for text in codecs.iterdecode(_chunks(stream), "utf-8", "surrogateescape"):
        found = len(text) - len(text.encode(errors="ignore").decode())
        valid = len(text) - len(text.encode("ascii", "ignore")) - found
        strays += found
        characters += valid
        # In GBK and its like, characters turn up by chance, but with stray bytes beside them.
        intact += _LONE_CHARACTER.subn("", text)[1] if found else valid
    return strays <= 2 * intact or strays == 1 <= characters
