"""One request, token by token, from its prompt to its verdict."""

import codecs

import numpy as np

from localjudge.engine import CONTEXT_TOKENS, Answer, Failure, Outcome, Request, Sampling
from localjudge.engine.sampling import Floats, Sampler, answer_probabilities
from localjudge.engine.tokenizer import Tokenizer

# Prometheus's feedback usually takes 125 to 300 tokens.
_LEAST_FEEDBACK = 512
_MARKER_ROOM = 16


def longest_prompt(sampling: Sampling) -> int:
    """Return the most tokens that a prompt may have, and still leave room for feedback."""
    return CONTEXT_TOKENS - _MARKER_ROOM - min(sampling.max_tokens, _LEAST_FEEDBACK)


class Generation:
    """Grows `tokens`, one call of `advance` for each set of logits, until it has an outcome."""

    def __init__(
        self, request: Request, prompt: list[int], tokenizer: Tokenizer, sampling: Sampling
    ) -> None:
        self.tokens = list(prompt)
        self.prompt_tokens = len(prompt)
        self.max_tokens = min(sampling.max_tokens, CONTEXT_TOKENS - _MARKER_ROOM - len(prompt))
        self._request = request
        self._tokenizer = tokenizer
        self._sampler = Sampler(sampling, request.seed, prompt)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._text = ""
        self._output_tokens = 0
        self._probabilities: dict[str, float] | None = None
        self._forced_choices: dict[int, str] | None = None

    def advance(self, logits: Floats) -> Outcome | None:
        """Choose the next token. Return the outcome if that ends the request."""
        if not np.isfinite(logits.max()):
            return Failure("the model's output was not a number")
        if self._forced_choices:
            answer = self._forced_choices[self._sampler.choose(logits, list(self._forced_choices))]
            self._probabilities = answer_probabilities(logits, self._forced_choices)
            self._text += self._request.marker + answer
            return self._answer(answer, forced=True)

        token = self._sampler.choose(logits)
        if token in self._tokenizer.vocabulary.endings:
            if verdict := self._request.find_verdict(self._text):
                return self._answer(verdict[0], forced=False)
            self._force()
        else:
            self._write(token, logits)
            # A verdict just at the limit may be a quotation that was cut short.
            if self._output_tokens >= self.max_tokens:
                self._force()
        return None

    def _write(self, token: int, logits: Floats) -> None:
        self._append(token)
        self._output_tokens += 1
        start = len(self._text)
        self._text += self._decoder.decode(self._tokenizer.vocabulary.pieces[token])
        verdict = self._request.find_verdict(self._text)
        if verdict and (index := verdict[1]) >= start:
            # This token holds the answer, should the text end here.
            like = f"{self._text[start:index]}\0{self._text[index + 1 :]}".encode()
            spellings = self._tokenizer.spellings(self._request.answers, like)
            self._probabilities = answer_probabilities(logits, spellings | {token: verdict[0]})

    def _force(self) -> None:
        request = self._request
        marker, self._forced_choices = self._tokenizer.forcing(request.marker, request.answers)
        for token in marker:
            self._append(token)

    def _append(self, token: int) -> None:
        self.tokens.append(token)
        self._sampler.observe(token)

    def _answer(self, answer: str, *, forced: bool) -> Answer:
        known = self._probabilities
        return Answer(
            text=self._text,
            answer=answer,
            forced=forced,
            probabilities=known and {key: known.get(key, 0.0) for key in self._request.answers},
            prompt_tokens=self.prompt_tokens,
            output_tokens=self._output_tokens,
        )
