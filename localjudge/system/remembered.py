"""Timings of this machine, kept between runs. Losing one only means measuring it again."""

import contextlib
import json
from pathlib import Path
from typing import Any

from localjudge.errors import InputError
from localjudge.system.files import home, replacing


class Remembered:
    """One JSON value. Its name should be a hash of everything that it depends on."""

    def __init__(self, name: str) -> None:
        self._path: Path = home() / "speeds" / f"{name}.json"

    def read(self) -> Any:
        """Return the value, or None if it is missing or damaged."""
        with contextlib.suppress(OSError, ValueError):
            return json.loads(self._path.read_bytes())
        return None

    def write(self, value: object) -> None:
        with contextlib.suppress(OSError, InputError):  # the home may be read-only
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as stream:
                json.dump(value, stream)
