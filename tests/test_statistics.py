"""Seeded simulations of what the intervals promise."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from localjudge.stats.agreement import measure_agreement
from localjudge.stats.means import bounded_mean, mean_difference, records_needed
from localjudge.stats.powered import powered_mean

TRIALS = 5000
SHAPES = {
    "uniform": [0.2] * 5,
    "mostly fives": [0.1, 0, 0, 0, 0.9],
    "ones and fives": [0.5, 0, 0, 0, 0.5],
}
sizes = pytest.mark.parametrize("n", [10, 30, 200])
shapes = pytest.mark.parametrize("shape", SHAPES)


def draw(shape, n, seed):
    return np.random.default_rng([seed, n]).choice(np.arange(1, 6), (TRIALS, n), p=SHAPES[shape])


def check(trials, interval, truth):
    """Gives the share of intervals that cover the truth."""
    bounds = np.array([interval(Counter(trial)).ci for trial in trials.tolist()])
    coverage = np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))
    n = trials.shape[1]
    t_width = 2 * stats.t.ppf(0.975, n - 1) * trials.std(axis=1, ddof=1).mean() / n**0.5
    assert coverage >= 0.93
    assert n < 200 or np.diff(bounds).mean() <= 1.25 * t_width
    return coverage


def mean_of(shape):
    return np.dot(SHAPES[shape], np.arange(1, 6))


@sizes
@shapes
def test_means(shape, n):
    check(draw(shape, n, 0), lambda counts: bounded_mean(counts, 1, 5), mean_of(shape))


@sizes
@shapes
@pytest.mark.parametrize("other", SHAPES)
def test_differences(shape, other, n):
    truth = mean_of(shape) - mean_of(other)
    coverage = check(draw(shape, n, 1) - draw(other, n, 2), lambda c: mean_difference(c, 4), truth)
    assert shape != other or 1 - coverage <= 0.06  # how often equals are called different


@sizes
@shapes
def test_win_rates(shape, n):
    outcomes = np.array([0, 0, 0.5, 1, 1])
    truth = np.dot(SHAPES[shape], outcomes)
    check(outcomes[draw(shape, n, 3) - 1], lambda counts: bounded_mean(counts, 0, 1), truth)


def test_ten_fives_are_not_certainty():
    low, high = bounded_mean({5: 10}, 1, 5).ci
    assert (3.5 < low < 4, high) == (True, 5)


def test_the_records_needed_would_tell():
    changes = {-1: 6, 0: 15, 1: 9}
    needed = records_needed(changes, 4)
    trials = np.random.default_rng(0).multinomial(needed, [0.2, 0.5, 0.3], 1000)
    told = np.mean([mean_difference(dict(zip(changes, t, strict=True)), 4).low > 0 for t in trials])
    assert 0.7 < told < 0.9
    assert records_needed({-1: 5, 1: 5}, 4) is None


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("labels", [30, 100])
@pytest.mark.parametrize("judge", ["good", "biased", "constant"])
def test_the_prediction_powered_mean(shape, labels, judge):
    random = np.random.default_rng(labels)
    covered, widths, own_widths = [], [], []
    for _ in range(1000):
        people = random.choice(np.arange(1.0, 6), 600, p=SHAPES[shape])
        noise = random.choice([-1, 0, 1], 600, p=[0.1, 0.8, 0.1])
        scores = np.clip(people + noise + {"good": 0, "biased": 1.0, "constant": 9}[judge], 1, 5)
        sample = people[:labels].tolist()
        mean = powered_mean(sample, scores[:labels].tolist(), Counter(scores[labels:].tolist()))
        covered.append(mean.low <= mean_of(shape) <= mean.high)
        widths.append(mean.high - mean.low)
        own_widths.append(np.diff(bounded_mean(Counter(sample), 1, 5).ci))
    assert np.mean(covered) >= 0.93
    assert judge != "good" or np.mean(widths) < 0.8 * np.mean(own_widths)


def test_agreement_gets_intervals_from_thirty_labels():
    scores = [1, 2, 3, 4, 5] * 6
    assert measure_agreement(scores[:29], scores[:29])["pearson"] == (pytest.approx(1), None)
    for value, (low, high) in measure_agreement(scores, scores).values():
        assert 0.5 < low < 0.99 < value <= high
    assert measure_agreement([4] * 30, scores)["spearman"] == (None, None)
