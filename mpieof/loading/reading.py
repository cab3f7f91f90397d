"""Reading a source into the stores of the ranks that own its points."""

from pathlib import Path

import numpy as np

from mpieof.errors import InputError
from mpieof.loading.checked import read_checked
from mpieof.matrix.store import RowStore
from mpieof.parallel.pieces import Indices, Piece, as_array, as_index
from mpieof.parallel.team import Team
from mpieof.readers.source import Source


def missing_in(piece: Piece, source: Source, first_point: int) -> np.ndarray | None:
    """Where a delivered piece has no value, or None if nowhere. An infinity is an error."""
    finite = np.isfinite(piece.values)
    if finite.all():
        return None
    if (infinite := np.isinf(piece.values)).any():
        i, j = np.unravel_index(infinite.argmax(), infinite.shape)
        where = source.origin(first_point + int(piece.rows[i]), int(piece.columns[j]))
        raise InputError(f"{where}: the value is infinite. Mend it, or mark it as missing (NaN).")
    return np.logical_not(finite, out=finite)


class Collection:
    """One variable's values at this rank's points, as they were read.

    A point gets a row of the store with its first valid value, so land never takes any room.
    """

    def __init__(
        self, team: Team, source: Source, steps: int, memory: int, scratch: Path | None
    ) -> None:
        self._team, self.source = team, source
        self.owners = source.owners(team)
        self.points = range(*self.owners[team.rank : team.rank + 2].tolist())
        capacity = max(len(self.points), -(-source.grid.size // team.size))  # room for balancing
        self.store = RowStore(capacity, steps, source.dtype, memory, scratch)
        self.valid_counts = np.zeros(len(self.points), np.int64)
        self.steps_with_data = np.zeros(steps, np.int64)
        self._rows = np.full(len(self.points), -1)

    def read(self, limit: int) -> None:
        """Read the source, in pieces of about `limit` bytes."""
        total = self.source.grid.size * self.store.row_bytes
        read_checked(self._team, self.source, self.owners, self._receive, limit, total)

    def stored_points(self) -> np.ndarray:
        """The point of each row of the store, counted from this rank's first."""
        points = np.empty(self.store.count, np.int64)
        points[self._rows[self._rows >= 0]] = np.flatnonzero(self._rows >= 0)
        return points

    def _receive(self, piece: Piece) -> None:
        points, columns, values = piece
        missing = missing_in(piece, self.source, self.points.start)
        counts = self.valid_counts[as_index(points)] + len(columns)
        if missing is None:
            self.steps_with_data[as_index(columns)] = 1
        else:
            self.steps_with_data[as_index(columns)] |= ~missing.all(axis=0)
            counts -= missing.sum(axis=1, dtype=np.int32)
        self.valid_counts[as_index(points)] = counts
        if not counts.all():
            live = np.flatnonzero(counts)
            points = as_array(points)[live]
            time_first = values.strides[0] < values.strides[1]
            values = values.T.take(live, axis=1).T if time_first else values[live]
        if len(points):
            self.store.put(Piece(self._rows_for(points, len(columns)), columns, values))

    def _rows_for(self, points: Indices, columns: int) -> np.ndarray:
        store, rows = self.store, self._rows[as_index(points)]
        if count := np.count_nonzero(new := rows < 0):
            rows[new] = np.arange(store.count, store.count + count)
            self._rows[as_index(points)] = rows
            store.grow(int(count), blank=columns < store.width)
        return rows
