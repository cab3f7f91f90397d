"""A source whose grid has dimensions, such as an ensemble's members, that are to give columns."""

from collections.abc import Iterator

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.parallel.pieces import Piece, as_array, as_index, groups_of
from mpieof.parallel.team import Team
from mpieof.readers.source import Source


class FoldedSource(Source):
    """`stored` with those dimensions of its grid that `grid` lacks turned into columns.

    `columns[i, j]` is the column that entry i of those dimensions has at column j of `stored`, or
    -1 if it has none.
    """

    def __init__(self, stored: Source, grid: Grid, columns: np.ndarray) -> None:
        self._stored, self._columns, self.grid = stored, columns, grid
        self._folded = tuple(dim for dim in stored.grid.dims if dim not in grid.dims)
        self.name, self.attrs, self.dtype = stored.name, stored.attrs, stored.dtype
        self.reading_bytes, self.excluded = stored.reading_bytes, stored.excluded // len(columns)
        used = np.flatnonzero(columns >= 0)
        self._member, self._step = np.divmod(used[np.argsort(columns.flat[used])], columns.shape[1])
        if stored.packing:
            self.packing = stored.packing[0][self._step], stored.packing[1][self._step]

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        stored = self._stored
        stored.range_check, stored.rejected = self.range_check, 0
        for rows, steps, values in stored.pieces(team, limit):
            self.rejected, stored.rejected = self.rejected + stored.rejected, 0
            members = stored.grid.places_along(self._folded, as_array(rows))
            points = stored.grid.places_along(self.grid.dims, as_array(rows))
            for own in groups_of(members):
                columns = self._columns[members[own[0]], as_index(steps)]
                if len(wanted := np.flatnonzero(columns >= 0)):
                    part = values[_evenly(own)][:, as_index(wanted)]
                    run = as_index(points[own])
                    at = range(run.start, run.stop) if isinstance(run, slice) else run
                    yield Piece(at, columns[wanted], part)

    def origin(self, point: int, column: int) -> str:
        whole = self._stored.grid
        row = whole.offsets_of(self._folded, self._member[column])
        row += whole.offsets_of(self.grid.dims, np.array(point))
        return self._stored.origin(int(row), int(self._step[column]))


def _evenly(rows: np.ndarray) -> slice | np.ndarray:
    """Ascending rows as a slice if they are evenly spaced, since that takes no copy."""
    step = int(rows[1] - rows[0]) if len(rows) > 1 else 1
    return slice(rows[0], rows[-1] + 1, step) if (np.diff(rows) == step).all() else rows
