"""How well two raters agree."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Scores = NDArray[np.float64]

LEAST_FOR_INTERVALS = 30
_RESAMPLES = 1000


def confusion(first: Scores, second: Scores) -> NDArray[np.int64]:
    """Rows are the first rater's scores from 1 to 5, columns the second's. Halves round up."""
    rows, columns = (np.floor(scores - 0.5).astype(int) for scores in (first, second))
    return np.bincount(5 * rows + columns, minlength=25).reshape(5, 5)


def weighted_kappa(first: Scores, second: Scores) -> float:
    """With quadratic weights."""
    seen = confusion(first, second)
    by_chance = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    weights = np.subtract.outer(np.arange(5), np.arange(5)) ** 2
    return float(1 - (weights * seen).sum() / (weights * by_chance).sum())


MEASURES: dict[str, Callable[[Scores, Scores], float]] = {
    "pearson": lambda first, second: np.corrcoef(first, second)[0, 1],
    "spearman": lambda first, second: np.corrcoef(*map(stats.rankdata, (first, second)))[0, 1],
    "kendall": lambda first, second: stats.kendalltau(first, second).statistic,
    "kappa": weighted_kappa,
}


def measure_agreement(
    first: Sequence[float], second: Sequence[float]
) -> dict[str, tuple[float | None, list[float] | None]]:
    """Each measure and its 95% interval. A measure is None where it is undefined."""
    ours, theirs = np.array(first, float), np.array(second, float)
    results: dict[str, tuple[float | None, list[float] | None]] = {}
    with warnings.catch_warnings(action="ignore"):  # a constant rater gives NaN, and says so
        for name, measure in MEASURES.items():
            value = float(measure(ours, theirs)) if len(ours) > 1 else math.nan
            if math.isnan(value):
                results[name] = (None, None)
            elif len(ours) < LEAST_FOR_INTERVALS:
                results[name] = (value, None)
            else:
                low, high = _bootstrap(measure, ours, theirs)
                results[name] = (value, [min(low, value), max(high, value)])
    return results


def _bootstrap(
    measure: Callable[[Scores, Scores], float], first: Scores, second: Scores
) -> list[float]:
    """On average one pair in each resample is mismatched. Otherwise a small sample with no
    disagreement in it would claim that there can be none."""
    random, n = np.random.default_rng(0), len(first)
    values = []
    for _ in range(_RESAMPLES):
        picks, strays = random.integers(n, size=(2, n))
        partners = np.where(random.random(n) < 1 / n, strays, picks)
        values.append(measure(first[picks], second[partners]))
    return [float(bound) for bound in np.quantile(np.nan_to_num(values), [0.025, 0.975])]
