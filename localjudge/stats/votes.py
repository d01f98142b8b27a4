"""Several people's labels of one record, as one."""

from collections.abc import Sequence
from statistics import fmean


def consensus(labels: Sequence[str], pairwise: bool) -> str:
    """Return the mean of scores or, for pairs, the side with over half the votes, or a tie."""
    if pairwise:
        return next((side for side in "AB" if 2 * labels.count(side) > len(labels)), "tie")
    return str(fmean(map(float, labels)))
