"""The mean score that people would have given: PPI++ (Angelopoulos, Duchi and Zrnic, 2023)."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import covariance, fmean

from localjudge.stats.means import Counts, Estimate, bounded_mean, mean_and_variance, padded_mean

LEAST_LABELS = 30


def powered_mean(labels: Sequence[float], judged: Sequence[float], unlabelled: Counts) -> Estimate:
    """`judged` are the judge's scores of the labelled records, which must be a random sample."""
    from scipy.special import stdtrit

    n, others = len(labels), sum(unlabelled.values())
    everything = Counter(judged)
    everything.update(unlabelled)
    _, judge_variance = mean_and_variance(everything)
    if not others or judge_variance < 1e-12:
        return bounded_mean(Counter(labels), 1, 5)
    trust = covariance(labels, judged) / ((1 + n / others) * judge_variance)
    trust = min(max(trust, 0), 1)

    others_mean, others_variance = mean_and_variance(unlabelled)
    residuals = [label - trust * score for label, score in zip(labels, judged, strict=True)]
    estimate = trust * others_mean + fmean(residuals)
    # As for any bounded mean, the interval allows for labels at either end that were not drawn.
    shift = trust * fmean(judged)
    centre, error = padded_mean(Counter(residuals), 1 - shift, 5 - shift, 1)
    centre += trust * others_mean
    margin = float(stdtrit(n - 1, 0.975)) * math.sqrt(
        trust**2 * others_variance / others + error**2
    )
    bounds = (estimate, min(centre - margin, estimate), max(centre + margin, estimate))
    return Estimate(*(min(max(bound, 1.0), 5.0) for bound in bounds))
