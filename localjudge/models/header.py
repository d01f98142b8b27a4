"""A GGUF's header.

The gguf package takes seconds over a vocabulary, and imports whatever optional packages it finds,
some of which open a socket as they load.
"""

import math
import os
import struct
from pathlib import Path
from typing import IO, Any

_NUMBERS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
_STRING, _ARRAY = 8, 9
# Bytes for 256 weights, by tensor type. llama.cpp itself notices if one of another type is short.
_TYPE_SIZES = {
    0: 1024,
    1: 512,
    2: 144,
    3: 160,
    6: 176,
    7: 192,
    8: 272,
    12: 144,
    13: 176,
    14: 210,
    30: 512,
}


class DamagedError(Exception):
    """The file lacks what its header promises."""


def read_header(path: Path) -> dict[str, Any]:
    """Its keys and values, once it is known that the tensors are all there."""
    with path.open("rb") as stream:
        reader = _Reader(stream)
        reader.take(4)  # the magic
        _version, tensors, keys = reader.unpack("IQQ")
        fields = {reader.text(): reader.value(*reader.unpack("I")) for _ in range(keys)}
        data_size = max((reader.end_of_tensor() for _ in range(tensors)), default=0)
        padding = -stream.tell() % (fields.get("general.alignment") or 32)
        if padding + data_size > reader.left:
            raise DamagedError
    return fields


class _Reader:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.left = os.fstat(stream.fileno()).st_size

    def take(self, size: int) -> bytes:
        if size > min(self.left, 1 << 28):
            raise DamagedError
        self.left -= size
        return self._stream.read(size)

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def text(self) -> str:
        return self.take(*self.unpack("Q")).decode(errors="replace")

    def value(self, kind: int) -> Any:
        if kind in _NUMBERS:
            return self.unpack(_NUMBERS[kind])[0]
        if kind == _STRING:
            return self.text()
        item_kind, count = self.unpack("IQ")
        if kind != _ARRAY or item_kind == _ARRAY or count > 1 << 24:
            raise DamagedError
        return [self.value(item_kind) for _ in range(count)]

    def end_of_tensor(self) -> int:
        self.text()
        (dimensions,) = self.unpack("I")
        *shape, kind, offset = self.unpack(f"{dimensions}QIQ")
        return int(offset + math.prod(shape) * _TYPE_SIZES.get(kind, 0) // 256)
