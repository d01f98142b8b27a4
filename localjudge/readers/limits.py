"""How large a source may be, whatever its format."""

from dataclasses import dataclass
from typing import Any

from localjudge.errors import InputError

MAX_FIELD = 16_000_000
"""Characters in one cell."""
MAX_ROW = 64_000_000
"""Characters in one row, or one line."""
MAX_NESTING = 64
MAX_DOCUMENT = 1_000_000_000
"""For what has to be in memory whole: a JSON object of columns, or a piped database."""

ROW_TOO_LARGE = f"it is past the limit of {MAX_ROW:,} characters in a row"

_ALWAYS_UNPACKED = 256_000_000
_MAX_RATIO = 500
_MAX_UNPACKED = 100_000_000_000


def check_unpacked_size(unpacked: int, packed: int) -> None:
    if unpacked > _MAX_UNPACKED or unpacked > max(_ALWAYS_UNPACKED, _MAX_RATIO * packed):
        raise InputError(
            f"it unpacks to over {_MAX_RATIO} times its size or over {_MAX_UNPACKED // 10**9} GB, "
            "which is past the limit. If it is genuine, save it as plain JSON Lines"
        )


@dataclass
class SizeCounter:
    """Adds up what a file's rows hold. Most formats can keep a value once, for many rows."""

    file_size: int
    total: int = 0

    def add(self, row: Any) -> int:
        """Return the row's size in characters, or raise if the total is now past the limit."""
        size, waiting = 0, [row]
        while waiting:
            value = waiting.pop()
            if isinstance(value, (str, bytes)):
                size += len(value) or 1
            elif isinstance(value, dict):
                waiting += value.keys()
                waiting += value.values()
            elif isinstance(value, (list, tuple)):
                waiting += value
            else:
                size += 1
        self.total += size
        check_unpacked_size(self.total, self.file_size)
        return size
