"""The scores that a rubric can give."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Scale:
    """A run of whole numbers. Intervals, gates, labels and charts take their bounds from it."""

    lowest: int
    highest: int

    def __str__(self) -> str:
        return f"{self.lowest} to {self.highest}"

    def __contains__(self, score: float) -> bool:
        return self.lowest <= score <= self.highest

    @property
    def width(self) -> int:
        return self.highest - self.lowest

    @property
    def middle(self) -> float:
        return (self.lowest + self.highest) / 2

    @property
    def points(self) -> range:
        """Each whole score, from worst to best."""
        return range(self.lowest, self.highest + 1)

    @property
    def answers(self) -> tuple[str, ...]:
        """How a judge, a labeller or a rubric file writes each point."""
        return tuple(map(str, self.points))

    @property
    def differences(self) -> "Scale":
        """The scale of one score minus another."""
        return Scale(-self.width, self.width)

    def nearest_point(self, score: float) -> int:
        """Round a mean of several samples. Halves go up, as people round them."""
        return math.floor(score + 0.5)


FIVE_POINTS = Scale(1, 5)
SHARE = Scale(0, 1)
"""For win rates and accuracies."""
