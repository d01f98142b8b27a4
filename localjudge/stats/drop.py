"""Whether scores have really fallen."""

import math

from localjudge.stats.means import Counts, mean_and_variance, padded_mean

FALSE_ALARMS = 0.0075
"""The share of nights on which chance alone may raise the alarm, over all rubrics together."""


def has_dropped(baseline: Counts, tonight: Counts, rubrics: int) -> bool:
    """Welch's test, one-sided. The padding keeps a handful of equal scores from seeming certain."""
    from scipy.special import stdtr

    fall = mean_and_variance(baseline)[0] - mean_and_variance(tonight)[0]
    sides = [
        (padded_mean(one, 1, 5, 0.5)[1] ** 2, sum(one.values())) for one in (baseline, tonight)
    ]
    variance = sum(squared_error for squared_error, _ in sides)
    freedom = variance**2 / sum(squared_error**2 / n for squared_error, n in sides)
    return bool(stdtr(freedom, -fall / math.sqrt(variance)) < FALSE_ALARMS / rubrics)
