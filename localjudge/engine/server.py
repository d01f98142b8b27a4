"""The engine's interface over an OpenAI-compatible completions endpoint."""

import re
import threading
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from localjudge.engine import (
    CONTEXT_TOKENS,
    STEP_SECONDS,
    Answer,
    Failure,
    Outcome,
    Request,
    Sampling,
    Ticket,
    TooLong,
)
from localjudge.engine.endpoint import Endpoint, RefusedError
from localjudge.engine.generation import longest_prompt
from localjudge.errors import InputError, LocalJudgeError
from localjudge.system.progress import notice

# A server takes these spellings for control tokens wherever they stand.
_CONTROL = re.compile(r"<(?=/?s>|unk>|\|\w+\|>)")
_TOO_LONG = re.compile(
    r"context (size|length|window)|must (be <=|have less than) \d+", re.IGNORECASE
)
# In characters. A server does not tell us its vocabulary, so this is far more than Mistral's 16.
_LONGEST_TOKEN = 1024


def served_model(endpoint: Endpoint, wanted: str | None) -> str:
    """Return the name of the server's model to use: the one wanted, or its only one."""
    with closing(endpoint):
        try:
            names = [str(model["id"]) for model in endpoint.call("models", patient=False)["data"]]
        except (RefusedError, KeyError, TypeError):
            raise endpoint.not_compatible("it does not list its models") from None
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise InputError(f"Choose one of the server's models with --model: {', '.join(names)}.")


@dataclass(frozen=True)
class _Completion:
    text: str
    cut_off: bool
    prompt_tokens: int
    output_tokens: int


class ServerEngine:
    def __init__(
        self, endpoint: Endpoint, model: str, sampling: Sampling, concurrency: int
    ) -> None:
        self._endpoint, self._model, self._sampling = endpoint, model, sampling
        self._concurrency = concurrency
        self._waiting: deque[tuple[Ticket, Request]] = deque()
        self._in_flight = 0
        self._finished: SimpleQueue[tuple[Ticket, Outcome | Exception]] = SimpleQueue()
        notice(f"Sending records to {endpoint.url}, for its model {model}.")

    @property
    def has_room(self) -> bool:
        return len(self._waiting) < self._concurrency

    def submit(self, request: Request) -> Ticket:
        # Stripped, because a control token may swallow the whitespace beside it.
        least = sum(len(segment.text.strip()) for segment in request.segments) // _LONGEST_TOKEN
        if least > (limit := longest_prompt(self._sampling)):
            return Ticket(TooLong(least, limit, at_least=True))
        self._waiting.append((ticket := Ticket(), request))
        return ticket

    def cancel(self, ticket: Ticket) -> None:
        self._waiting = deque(entry for entry in self._waiting if entry[0] is not ticket)

    def step(self) -> None:
        while self._waiting and self._in_flight < self._concurrency:
            self._in_flight += 1
            # Daemons, so that a run that is stopped need not wait for the server.
            threading.Thread(target=self._work, args=self._waiting.popleft(), daemon=True).start()
        with suppress(Empty):
            ticket, outcome = self._finished.get(timeout=STEP_SECONDS)
            self._in_flight -= 1
            if isinstance(outcome, Exception):
                raise outcome
            ticket.outcome = outcome

    def describe(self) -> dict[str, Any]:
        return {"server": self._endpoint.url, "concurrency": self._concurrency}

    def close(self) -> None:
        self._endpoint.close()

    def _work(self, ticket: Ticket, request: Request) -> None:
        outcome: Outcome | Exception
        try:
            outcome = self._answer(request)
        except RefusedError as refusal:
            too_long = refusal.status == 413 or _TOO_LONG.search(refusal.body)
            outcome = (
                TooLong(None, None)
                if too_long
                else Failure(f"the server answered {refusal.status}")
            )
        except Exception as error:  # for the thread that steps to raise
            outcome = error
        self._finished.put((ticket, outcome))

    def _answer(self, request: Request) -> Outcome:
        prompt = "".join(
            part.text if part.is_template else _escape_control_tokens(part.text)
            for part in request.segments
        )
        written = self._complete(prompt, request.seed, self._sampling.max_tokens)
        if written.prompt_tokens > (limit := longest_prompt(self._sampling)):
            return TooLong(written.prompt_tokens, limit)
        counts = written.prompt_tokens, written.output_tokens
        if not written.cut_off and (verdict := request.find_verdict(written.text)):
            return Answer(written.text, verdict[0], False, None, *counts)

        lead = request.marker.rstrip()
        choices = [request.marker[len(lead) :] + answer for answer in request.answers]
        chosen = self._complete(
            prompt + _escape_control_tokens(written.text) + lead,
            request.seed + 1,
            max_tokens=4,
            grammar="root ::= " + " | ".join(f'"{choice}"' for choice in choices),  # llama-server
            structured_outputs={"choice": choices},  # vLLM
        )
        if not (verdict := request.find_verdict(lead + chosen.text)):
            return Failure("the server gave no verdict, even when asked for one")
        return Answer(written.text + request.marker + verdict[0], verdict[0], True, None, *counts)

    def _complete(
        self, prompt: str, seed: int, max_tokens: int, **constraints: object
    ) -> _Completion:
        """Ask the server to continue a prompt."""
        # Each server ignores the others' names. Every default that would differ is set.
        sampling = self._sampling
        reply = self._endpoint.call(
            "completions",
            {
                "model": self._model,
                "prompt": prompt,
                "max_tokens": max_tokens,
                "temperature": sampling.temperature,
                "top_p": sampling.top_p,
                "top_k": 0,
                "min_p": 0,
                "seed": seed % 2**31,
                "repetition_penalty": sampling.repetition_penalty,  # vLLM and TGI
                "repeat_penalty": sampling.repetition_penalty,  # the rest are llama-server's
                "repeat_last_n": CONTEXT_TOKENS,
                "samplers": ["penalties", "temperature", "top_p"],
                **constraints,
            },
        )
        try:
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            completion = _Completion(
                choice["text"].encode(errors="replace").decode(),
                choice.get("finish_reason") == "length",
                int(usage.get("prompt_tokens", 0)),
                int(usage.get("completion_tokens", 0)),
            )
        except (LookupError, TypeError, AttributeError):
            raise self._endpoint.not_compatible("its answer holds no completion") from None
        if reply.get("model", self._model) != self._model:
            raise LocalJudgeError(
                f"The server now has {reply['model']}, a different judge from {self._model}."
            )
        return completion


def _escape_control_tokens(text: str) -> str:
    return _CONTROL.sub("<\N{ZERO WIDTH SPACE}", text)
