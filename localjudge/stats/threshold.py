"""How well a judge's probability of a pass tells passes from failures, and where to cut it."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from localjudge.stats.agreement import Scores

FOLDS = 5


def auc(probabilities: Scores, passed: Scores) -> float:
    """Return the chance that a pass has a higher probability than a failure. Ties count half."""
    passes, failures = passed.sum(), (1 - passed).sum()
    if not (passes and failures):
        return math.nan
    ranks = stats.rankdata(probabilities)[passed == 1].sum()
    return float((ranks - passes * (passes + 1) / 2) / (passes * failures))


def best_threshold(probabilities: Sequence[float], passed: Sequence[float]) -> float | None:
    """Return the cut with the best balanced accuracy, or None if all probabilities are the same.

    Plain accuracy would pass everything where failures are rare.
    """
    values, places = np.unique(probabilities, return_inverse=True)
    if len(values) < 2:
        return None
    passes = np.bincount(places, weights=passed)
    failures = np.bincount(places) - passes
    # For a cut above each value: the share of failures caught, minus that of passes lost.
    gains = failures.cumsum() * passes.sum() - passes.cumsum() * failures.sum()
    best = int(gains[:-1].argmax())
    return _short_number_between(float(values[best]), float(values[best + 1]))


def held_out_passes(probabilities: Sequence[float], passed: Sequence[float]) -> list[float]:
    """Return whether each record passes, at a threshold chosen without its fold's labels."""
    chances, truth = np.array(probabilities), np.array(passed)
    shuffled = np.random.default_rng(0).permutation(len(truth))
    folds = np.empty(len(truth), int)
    # Dealt out failures first, so that each fold has its share of them.
    folds[shuffled[truth[shuffled].argsort(kind="stable")]] = np.arange(len(truth)) % FOLDS
    result = np.empty(len(truth))
    for fold in range(FOLDS):
        held = folds == fold
        cut = best_threshold(chances[~held].tolist(), truth[~held].tolist())
        result[held] = chances[held] >= (cut or 0)
    return [float(outcome) for outcome in result]


def _short_number_between(low: float, high: float) -> float:
    """Return a number near the middle, with no more digits than it needs: a user will type it."""
    middle = (low + high) / 2
    rounded = (round(middle, digits) for digits in range(1, 17))
    return next((n for n in rounded if abs(n - middle) < (high - low) / 4), high)
