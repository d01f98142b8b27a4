"""How fast this machine has run each model, from which to say how long a run will take."""

import contextlib
import json
import socket
from pathlib import Path

from localjudge.engine import Options
from localjudge.errors import InputError
from localjudge.hashing import hash_value
from localjudge.system.files import home, replacing


class Speed:
    """The remembered speed of one model on this machine, with these options."""

    def __init__(self, model_hash: str, options: Options) -> None:
        key = [
            socket.gethostname(),
            model_hash,
            options.threads,
            options.gpu_layers,
            options.kernel,
        ]
        self._path: Path = home() / "speeds" / f"{hash_value(key)[:32]}.json"

    @property
    def tokens_per_second(self) -> float | None:
        tokens, seconds = self._read()
        return tokens / seconds if tokens and seconds else None

    def add(self, tokens: float, seconds: float) -> None:
        """Record a run. Each earlier run counts half as much as the one after it."""
        old_tokens, old_seconds = self._read()
        with contextlib.suppress(OSError, InputError):  # a read-only home only costs the estimate
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as stream:
                json.dump([old_tokens / 2 + tokens, old_seconds / 2 + seconds], stream)

    def _read(self) -> tuple[float, float]:
        with contextlib.suppress(OSError, ValueError, TypeError):
            tokens, seconds = json.loads(self._path.read_bytes())
            return float(tokens), float(seconds)
        return 0, 0
