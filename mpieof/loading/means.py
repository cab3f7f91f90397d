"""A source of another's means over periods, which are summed up while it is read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mpieof.climate.time.periods import Shares
from mpieof.matrix.kernels.choice import kernels_for
from mpieof.matrix.kernels.summing import group_sums
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import Indices, Piece, as_array, as_index
from mpieof.parallel.team import Team
from mpieof.readers.source import Source

_ROUNDING = 1e-9  # of a sum of shares


@dataclass
class _Open:
    """A mean of some rows, of which some steps are still to come."""

    rows: Indices
    sums: np.ndarray  # (2, rows): of the valid values times their shares, and of those shares
    steps: int


class MeanSource(Source):
    """A mean is missing where more than `max_missing` of its period is.

    A rank gives each mean as soon as it has read all of its steps. The few whose steps are read by
    several ranks are put together by the owners of their points, in `regroup`.
    """

    def __init__(self, given: Source, shares: Shares, max_missing: float) -> None:
        self.wrapped = self._given = given
        self.name, self.attrs, self.grid = given.name, given.attrs, given.grid
        # Means vary less than their steps do, so float32 would round them more coarsely.
        self.dtype, self.excluded = np.dtype(np.float64), given.excluded
        # A rank with files of its own holds two open means: its first, and the one at hand.
        self.reading_bytes = given.reading_bytes + 2 * 16 * given.grid.size
        self._means, self._least = shares.mean, max(1 - max_missing - _ROUNDING, _ROUNDING)
        scale, offset = given.packing or (1, 0)
        self._terms = np.stack([shares.share * scale, shares.share * offset, shares.share])
        self._steps = np.bincount(shares.mean[shares.mean >= 0])
        self._open: dict[tuple[object, int], _Open] = {}
        self._regrouped: dict[int, np.ndarray] | None = None

    def owners(self, team: Team) -> np.ndarray:
        return self._given.owners(team)

    def origin(self, point: int, column: int) -> str:
        return self._given.origin(point, int(np.argmax(self._means == column)))

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        if (regrouped := self._regrouped) is not None:
            self._regrouped, mine = None, range(*self.owners(team)[team.rank :][:2].tolist())
            for mean in sorted(regrouped):
                sums = regrouped.pop(mean)
                rows = np.flatnonzero(~np.isnan(sums[1]))
                yield Piece(rows + mine.start, np.array([mean]), self._divided(sums[:, None, rows]))
            return
        self._open = {}
        values = self.grid.size * len(self._means) // team.size
        with team.blas_threads(1), kernels_for(values, team.threads):
            for piece in self._given.read(team, limit):
                if piece.values.size and (finished := self._add(piece)):
                    yield finished

    def regroup(self, team: Team, limit: int) -> bool:
        if not team.sum(len(self._open)):
            return False
        owners, regrouped = self.owners(team), dict[int, np.ndarray]()
        count = int(owners[team.rank + 1] - owners[team.rank])

        def unfinished() -> Iterator[Piece]:
            while self._open:
                (_, mean), each = self._open.popitem()
                # Rows that are listed, and no range, are not joined with others on arrival.
                yield Piece(as_array(each.rows), np.array([mean, mean]), each.sums.T)

        def add(piece: Piece) -> None:
            if (mean := int(piece.columns[0])) not in regrouped:
                regrouped[mean] = np.full((2, count), np.nan)
            sums, rows = regrouped[mean], as_index(piece.rows)
            sums[:, rows] = np.nan_to_num(sums[:, rows]) + piece.values.T

        deliver(team, unfinished(), owners, add, limit)
        self._regrouped = regrouped
        return True

    def _add(self, piece: Piece) -> Piece | None:
        """Take in a piece, and return the means that it completes."""
        rows, targets = piece.rows, self._means[as_index(piece.columns)]
        means, steps = np.unique(targets[targets >= 0], return_counts=True)
        groups = np.where(targets < 0, -1, np.searchsorted(means, targets))
        terms = self._terms.take(as_array(piece.columns), axis=1)
        sums = group_sums(piece.values, groups, terms, len(means))
        if not np.isfinite(sums[0]).all():
            self._refuse_infinity(piece, targets >= 0)
        tile = rows if isinstance(rows, range) else rows.tobytes()
        for i in np.flatnonzero(steps < self._steps[means]).tolist():
            key = tile, int(means[i])
            if before := self._open.pop(key, None):
                sums[:, i] += before.sums
                steps[i] += before.steps
            if steps[i] < self._steps[means[i]]:
                own = rows if isinstance(rows, range) else rows.copy()
                self._open[key] = _Open(own, sums[:, i].copy(), steps[i])
        if not len(done := np.flatnonzero(steps == self._steps[means])):
            return None
        return Piece(rows, means[done], self._divided(sums[:, as_index(done)]))

    def _refuse_infinity(self, piece: Piece, counts: np.ndarray) -> None:
        for i, j in np.argwhere(np.isinf(piece.values) & counts)[:1]:
            raise self._given.infinity_at(int(piece.rows[i]), int(piece.columns[j]))

    def _divided(self, sums: np.ndarray) -> np.ndarray:
        """(rows, means) values from (2, means, rows) sums."""
        return (sums[0] / np.where(sums[1] >= self._least, sums[1], np.nan)).T
