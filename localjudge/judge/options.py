"""The settings that choose a judge and say where it runs."""

import math
import os
from dataclasses import dataclass
from typing import Literal

from localjudge import models, prompts
from localjudge.engine import CONTEXT_TOKENS
from localjudge.errors import InputError


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    """The arguments of `Judge`, checked. The command line's options have the same names."""

    model: str | os.PathLike[str] | None = None
    max_tokens: int | None = None
    temperature: float = 1.0
    seed: int = 0
    threads: int | None = None
    gpu_layers: int | Literal["all"] = 0
    kernel: bool = True
    offline: bool = False
    template: str | None = None
    server: str | None = None
    concurrency: int = 8
    cluster: str | None = None
    profile: str | os.PathLike[str] | None = None
    context_size: int = CONTEXT_TOKENS
    api: Literal["completions", "chat", "ollama"] | None = None
    """None means whichever suits the server."""

    def __post_init__(self) -> None:
        for name in ("max_tokens", "threads", "concurrency", "context_size"):
            require_count(name, getattr(self, name))
        prompts.checked_template(self.template)
        if not (math.isfinite(self.temperature) and self.temperature >= 0):
            raise InputError("temperature must be 0 or more.")
        layers = self.gpu_layers
        if layers != "all" and not (isinstance(layers, int) and layers >= 0):
            raise InputError('gpu_layers must be 0 or more, or "all".')

    @property
    def model_to_pull(self) -> str | None:
        """The model's name, if making this judge would download it first."""
        name = self.model or models.DEFAULT
        return str(name) if not self.server and models.needs_pull(name) else None


def require_count(name: str, value: int | None) -> None:
    """Raise InputError unless the value is None or a whole number from 1 up."""
    if value is not None and not (isinstance(value, int) and value >= 1):
        raise InputError(f"{name} must be a whole number, 1 or more.")
