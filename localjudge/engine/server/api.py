"""What we ask of a server and what it answers, whichever API it speaks."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from localjudge.engine import Request
from localjudge.engine.server.endpoint import Endpoint, MalformedError
from localjudge.errors import LocalJudgeError

TOP_LOGPROBS = 20
"""The most that Ollama and vLLM give."""

# A server takes these spellings for control tokens wherever they stand.
_CONTROL = re.compile(
    r"<(?=/?s>|unk>|\|\w+\|>|[be]os>|(start|end)_of_turn>|\N{FULLWIDTH VERTICAL LINE})"
)


@dataclass(frozen=True)
class Query:
    """One call: the server continues the reply to a request from `reply_start`."""

    request: Request
    max_tokens: int
    reply_start: str = ""
    choices: Sequence[str] = ()
    """If there are any, the server is asked to write one of them and nothing else."""
    logprobs: bool = False

    @property
    def prompt(self) -> str:
        """The whole text to continue, wrapper included."""
        parts = (p.text if p.is_template else escape(p.text) for p in self.request.segments)
        return "".join(parts) + escape(self.reply_start)

    @property
    def seed(self) -> int:
        # A forced verdict must not repeat the draw that began the feedback.
        return (self.request.seed + bool(self.reply_start)) % 2**31


@dataclass(frozen=True)
class Reply:
    text: str
    finish_reason: str
    prompt_tokens: int
    """0 if the server does not say."""
    output_tokens: int
    first_tokens: Mapping[str, float]
    """The probabilities of the likeliest first tokens, if the server gave them."""

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == "length"

    @property
    def aborted(self) -> bool:
        return self.finish_reason not in ("stop", "length", "eos", "eos_token", "stop_sequence")


class Api(Protocol):
    name: str
    """As `--api` spells it."""
    has_grammar: bool
    """Whether the server can be held to `Query.choices` exactly as they are spelled."""
    endpoint: Endpoint
    model: str

    def complete(self, query: Query) -> Reply: ...


def escape(text: str) -> str:
    """Return the text with a zero-width space in each spelling of a control token."""
    return _CONTROL.sub("<\N{ZERO WIDTH SPACE}", text)


@contextmanager
def parsing() -> Iterator[None]:
    """Raise MalformedError if the block trips over the shape of a server's JSON."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        raise MalformedError from None


def valid_text(text: str) -> str:
    """Return the text without lone surrogates, which JSON can hold and a store cannot."""
    return text.encode(errors="replace").decode()


def token_probabilities(top_logprobs: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """Return each token's probability. Tokens that read the same count as one."""
    probabilities: dict[str, float] = {}
    for entry in top_logprobs:
        # JSON has no minus infinity, so llama-server writes null.
        if entry["logprob"] is not None and math.isfinite(entry["logprob"]):
            token = str(entry["token"])
            probabilities[token] = probabilities.get(token, 0) + math.exp(entry["logprob"])
    return probabilities


def require_same_model(reply: Mapping[str, Any], model: str) -> None:
    """Raise LocalJudgeError if the reply came from another model."""
    if reply.get("model", model) != model:
        raise LocalJudgeError(f"The server now has a different judge from {model}.")
