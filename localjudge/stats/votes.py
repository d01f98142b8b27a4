"""Several people's labels of one record, as one."""

from collections.abc import Sequence
from statistics import fmean


def consensus(labels: Sequence[str], pairwise: bool) -> str:
    """The mean of scores; of "A", "B" and "tie", whichever has more than half, or else a tie."""
    if pairwise:
        return next((side for side in "AB" if 2 * labels.count(side) > len(labels)), "tie")
    return str(fmean(map(float, labels)))
