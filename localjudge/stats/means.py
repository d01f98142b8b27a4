"""Means of bounded values, with intervals that hold when the values pile up at one end."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)
_POWER = NormalDist().inv_cdf(0.8)

Counts = Mapping[float, float]
"""How often each value occurred."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def ci(self) -> list[float]:
        return [self.low, self.high]


def nearest_score(value: float) -> int:
    """Halves go up, as people round them."""
    return math.floor(value + 0.5)


def mean_and_variance(counts: Counts) -> tuple[float, float]:
    """The variance is that of the values themselves, with no correction for the sample's size."""
    n = sum(counts.values())
    mean = sum(value * count for value, count in counts.items()) / n
    return mean, sum((value - mean) ** 2 * count for value, count in counts.items()) / n


def bounded_mean(counts: Counts, lowest: float, highest: float) -> Estimate:
    """The mean, with a 95% interval.

    This is Agresti and Coull's interval for a proportion, carried over to any bounded value: about
    two imaginary observations at each bound stand for what a small sample may have missed.
    """
    return _padded_interval(counts, lowest, highest, Z**2 / 2)


def mean_difference(counts: Counts, largest: float) -> Estimate:
    """The mean of paired differences. As in Bonett and Price's interval, one observation is added
    at each bound."""
    return _padded_interval(counts, -largest, largest, 1)


def records_needed(differences: Counts, largest: float) -> int | None:
    """About how many pairs would show a difference of this size, four times out of five."""
    mean, _ = mean_and_variance(differences)
    have = needed = sum(differences.values())
    while abs(mean) > 1e-9 and needed < 1e7:
        needed = math.ceil(needed * 1.1)
        scaled = {value: count * needed / have for value, count in differences.items()}
        centre, error = padded_mean(scaled, -largest, largest, 1)
        if abs(centre) > (Z + _POWER) * error:
            return int(round(needed, 1 - int(math.log10(needed))))  # two digits are plenty
    return None


def padded_mean(
    counts: Counts, lowest: float, highest: float, weight: float
) -> tuple[float, float]:
    """The mean and its standard error, with `weight` observations added at each bound."""
    padded = dict(counts)
    for bound in (lowest, highest):
        padded[bound] = padded.get(bound, 0) + weight
    centre, variance = mean_and_variance(padded)
    return centre, math.sqrt(variance / (sum(padded.values()) - 1))


def _padded_interval(counts: Counts, lowest: float, highest: float, weight: float) -> Estimate:
    centre, error = padded_mean(counts, lowest, highest, weight)
    mean, _ = mean_and_variance(counts)
    low, high = max(lowest, centre - Z * error), min(highest, centre + Z * error)
    return Estimate(mean, min(low, mean), max(high, mean))
