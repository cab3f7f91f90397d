"""A source of another's means over periods, which are summed up while it is read."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mpieof.climate.time.periods import Shares
from mpieof.errors import InputError
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.exchange import deliver
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import Indices, Piece, as_array, as_index, slices
from mpieof.parallel.team import Team
from mpieof.readers.source import Source

# One product sums this many means at most, since its work grows with their number.
_MEANS_AT_ONCE = 8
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
        self.columns_read = len(shares.mean)
        self._shares, self._least = shares, max(1 - max_missing - _ROUNDING, _ROUNDING)
        self._steps = np.bincount(shares.mean[shares.mean >= 0])
        self._open: dict[tuple[object, int], _Open] = {}
        self._regrouped: dict[int, np.ndarray] | None = None

    def owners(self, team: Team) -> np.ndarray:
        return self._given.owners(team)

    def origin(self, point: int, column: int) -> str:
        return self._given.origin(point, int(np.argmax(self._shares.mean == column)))

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        if (regrouped := self._regrouped) is not None:
            self._regrouped, mine = None, range(*self.owners(team)[team.rank :][:2].tolist())
            for mean in sorted(regrouped):
                sums = regrouped.pop(mean)
                rows = np.flatnonzero(~np.isnan(sums[1]))
                yield Piece(rows + mine.start, np.array([mean]), self._divided(sums[:, None, rows]))
            return
        self._open = {}
        with team.blas_threads(1):
            for piece in self._given.read(team, limit):
                if piece.values.size and (finished := self._add(piece, team.threads)):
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

    def _add(self, piece: Piece, threads: int) -> Piece | None:
        """Take in a piece, and return the means that it completes."""
        rows, targets = piece.rows, self._shares.mean[as_index(piece.columns)]
        means, steps = np.unique(targets[targets >= 0], return_counts=True)
        sums = np.empty((2, len(means), len(rows)))
        for some in slices(len(means), _MEANS_AT_ONCE):
            chosen = np.flatnonzero((targets >= means[some][0]) & (targets <= means[some][-1]))
            columns = as_array(piece.columns)[chosen]
            shares = (targets[chosen] == means[some, None]) * self._shares.share[columns]
            add_up = partial(self._add_up, piece, chosen, shares, sums[:, some])
            list(threaded_map(add_up, list(slices(len(rows), -(-len(rows) // threads))), threads))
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

    def _add_up(
        self, piece: Piece, chosen: np.ndarray, shares: np.ndarray, out: np.ndarray, rows: slice
    ) -> None:
        """Set the (2, means, rows) sums of some `chosen` columns, from (means, chosen) shares."""
        columns, picks = as_array(piece.columns)[chosen], as_index(chosen)
        packing = self._given.packing
        factors = shares * packing[0][columns] if packing else shares
        shifts = shares * packing[1][columns] if packing else np.zeros(shares.shape)
        whole, shift = shares.sum(axis=1)[:, None], shifts.sum(axis=1)[:, None]
        for part in slices(rows.stop, max(16, CACHED_VALUES // len(columns)), rows.start):
            stored = piece.values[part, picks].T
            sums, valid = out[:, :, part]
            with np.errstate(invalid="ignore"):
                np.add(factors @ stored.astype(float, copy=False), shift, out=sums)
            valid[...] = whole
            if not (gappy := ~np.isfinite(sums).all(axis=0)).any():
                continue
            sums[:, gappy] = valid[:, gappy] = 0
            # Most such points are land, and need no more work.
            if len(partly := np.flatnonzero(gappy & ~np.isnan(np.fmax.reduce(stored)))):
                values = stored[:, partly].astype(float)
                for step, i in np.argwhere(np.isinf(values))[:1]:
                    point = int(piece.rows[part.start + partly[i]])
                    raise InputError(
                        f"{self._given.origin(point, int(columns[step]))}: the value is infinite. "
                        "Mend it, or mark it as missing (NaN)."
                    )
                present = ~np.isnan(values)
                sums[:, partly] = factors @ np.where(present, values, 0) + shifts @ present
                valid[:, partly] = shares @ present

    def _divided(self, sums: np.ndarray) -> np.ndarray:
        """(rows, means) values from (2, means, rows) sums."""
        return (sums[0] / np.where(sums[1] >= self._least, sums[1], np.nan)).T
