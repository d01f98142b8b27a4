"""Logits in, a token out, as vLLM does it: repetition penalty, temperature, top-p."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from localjudge.engine import Sampling

Floats = NDArray[np.float32]

_BLOCK = 256


class Sampler:
    """One sequence's random stream, and the tokens that it has seen."""

    def __init__(self, settings: Sampling, seed: int, prompt: Sequence[int]) -> None:
        self._settings = settings
        self._random = np.random.Generator(np.random.PCG64(seed))
        self._seen = np.unique(np.asarray(prompt, dtype=np.intp))

    def observe(self, token: int) -> None:
        if token not in self._seen:
            self._seen = np.append(self._seen, token)

    def choose(self, logits: Floats, allowed: Sequence[int] | None = None) -> int:
        scores = logits.copy()
        penalty = self._settings.repetition_penalty
        seen = scores[self._seen]
        scores[self._seen] = np.where(seen > 0, seen / penalty, seen * penalty)
        if allowed is None:
            return self._choose_index(scores)
        return allowed[self._choose_index(scores[list(allowed)])]

    def choose_answer(self, probabilities: Mapping[str, float]) -> str:
        """Draw an answer by its probability. No penalty: a prompt names the answers it allows."""
        scores = np.log(np.maximum(list(probabilities.values()), 1e-300)).astype(np.float32)
        return list(probabilities)[self._choose_index(scores)]

    def _choose_index(self, scores: Floats) -> int:
        if self._settings.temperature < 1e-5:
            return int(scores.argmax())
        scores -= scores.max()
        scores /= self._settings.temperature
        # Below this, exp gives denormal numbers: no use, and very slow.
        weights = np.exp(np.maximum(scores, -80, out=scores), out=scores)
        blocks = np.add.reduceat(weights, np.arange(0, len(weights), _BLOCK)).cumsum(dtype=float)
        nucleus = self._settings.top_p * blocks[-1]
        # Drawing from everything, and rejecting what lies outside the nucleus, gives top-p's
        # distribution exactly without sorting the vocabulary. At least top_p of draws pass.
        while True:
            index = self._draw(weights, blocks)
            ahead = weights > weights[index]
            ahead[:index] |= weights[:index] == weights[index]
            if (weights * ahead).sum() < nucleus:
                return index

    def _draw(self, weights: Floats, blocks: NDArray[np.float64]) -> int:
        """Pick a block, then a token in it: a running sum of the whole vocabulary is slow."""
        start = self._pick(blocks) * _BLOCK
        return start + self._pick(weights[start : start + _BLOCK].cumsum(dtype=float))

    def _pick(self, running_sum: NDArray[np.float64]) -> int:
        return int(running_sum.searchsorted(self._random.random() * running_sum[-1]))


def answer_probabilities(logits: Floats, spellings: dict[int, str]) -> dict[str, float]:
    """Return each answer's share of the raw probability, summed over its spellings."""
    scores = logits[list(spellings)].astype(float)
    weights = np.exp(scores - scores.max())
    shares = dict.fromkeys(sorted(spellings.values()), 0.0)
    for answer, share in zip(spellings.values(), weights / weights.sum(), strict=True):
        shares[answer] += float(share)
    return shares
