"""How a source's points are weighted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpieof.parallel.team import Team

# Given a rank's points and which of them have data, it says which of them count. It is collective,
# and raises InputError on every rank if the data belies the grid.
Review = Callable[[Team, range, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Weighting:
    """Each point's w², and what that measures.

    `measure` is the unit of w²: "sr" for areas on the unit sphere, and "sr m" or "sr Pa" for areas
    times thickness. The w² of variables with the same measure can be compared, so they are scaled
    by one factor to a mean of 1. Where the unit is unknown, `measure` is a text that no unrelated
    variable has. Without a measure, w² is used as it is.
    """

    description: str  # for the summary: "√(cell area from bounds × layer thickness)"
    squares: Callable[[range], np.ndarray] | None = None  # not collective; None if all are 1
    measure: str = ""
    reviews: tuple[Review, ...] = ()

    @property
    def normalized(self) -> bool:
        """Whether w² is scaled to mean 1 over the points in use."""
        return bool(self.measure)

    def squares_at(self, team: Team, points: range, has_data: np.ndarray) -> np.ndarray:
        """w² at this rank's points, and 0 or NaN where a point does not count. Collective."""
        with team.agreed():
            squares = self.squares(points) if self.squares else np.ones(len(points))
        for review in self.reviews:
            squares = np.where(review(team, points, has_data), squares, 0)
        return squares
