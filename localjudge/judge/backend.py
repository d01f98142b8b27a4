"""What a grader needs to know of its model, wherever that runs."""

from collections.abc import Callable
from dataclasses import dataclass

from localjudge import models
from localjudge.engine import CONTEXT_TOKENS, Engine, Options, Sampling
from localjudge.prompts.wrapper import Wrapper


@dataclass(frozen=True, kw_only=True)
class Backend:
    """A model, and the way to open an engine for it."""

    model: str
    """Its sha256, or a server's name for it."""
    name: str
    wrapper: Wrapper
    open: Callable[[Sampling], Engine]
    notice: str | None = None
    max_tokens: int | None = None
    context_size: int = CONTEXT_TOKENS
    """The window in force: the one asked for, or the model's own if that is smaller."""
    local: tuple[models.Model, Options] | None = None
    """Set if it runs in this process."""
