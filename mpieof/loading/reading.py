"""Reading sources into the stores of the ranks that own their points."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpieof.errors import InputError
from mpieof.loading.checked import read_checked
from mpieof.loading.field import Field
from mpieof.loading.loaded import Loaded
from mpieof.matrix.store import RowStore
from mpieof.parallel.pieces import Indices, Piece, as_array, as_index
from mpieof.parallel.team import Team
from mpieof.readers.source import Input, Source


class Room(NamedTuple):
    """What a rank has for reading."""

    rows: int  # bytes; the rows beyond them go to a scratch file
    piece: int  # bytes
    scratch: Path | None


def read_input(team: Team, data: Input, room: Room) -> Loaded:
    """Read every variable, and leave out the samples in which none has a value. Collective."""
    count, sizes = data.samples.size, [s.grid.size * s.dtype.itemsize for s in data.sources]
    fields, has_data = [], np.zeros(count, np.int64)
    for source, size in zip(data.sources, sizes, strict=True):
        share = room._replace(rows=room.rows * size // sum(sizes))
        fields.append(read_field(team, source, share, has_data))
    if not team.sum(has_data).any():
        raise InputError(f"{data.name} has no valid value. Check the region and fill values.")
    loaded = Loaded(team, data, fields, data.samples, np.arange(count), room.piece)
    loaded.keep(np.flatnonzero(has_data))
    loaded.counts["steps_without_data"] = count - loaded.samples.size
    for field in fields:
        field.row_gaps -= count - loaded.samples.size
    return loaded


def read_field(team: Team, source: Source, room: Room, has_data: np.ndarray) -> Field:
    """A source's values at this rank's points. Marks in `has_data` the columns that have any."""
    about = source.name, source.attrs, source.dtype, source.grid, source.owners(team), team.rank
    field, columns = Field(*about, packing=source.packing), len(has_data)
    capacity = max(len(field.points), -(-source.grid.size // team.size))  # room for lent rows
    field.store = RowStore(capacity, columns, source.dtype, room.rows, room.scratch)
    receiver, total = _Receiver(source, field, has_data), source.grid.size * field.store.row_bytes
    read_checked(team, source, field.owners, receiver.receive, room.piece, total)

    stored = np.flatnonzero(receiver.rows >= 0)
    points = np.empty(len(stored), np.int64)
    points[receiver.rows[stored]] = stored
    field.row_points, field.row_gaps = (
        points + field.points.start,
        columns - receiver.counts[points],
    )
    return field


class _Receiver:
    """Gives a point a row of the store with its first valid value, so land takes no room."""

    def __init__(self, source: Source, field: Field, has_data: np.ndarray) -> None:
        self._source, self._field, self._has_data = source, field, has_data
        self.counts = np.zeros(len(field.points), np.int64)  # of each point's valid values
        self.rows = np.full(len(field.points), -1)

    def receive(self, piece: Piece) -> None:
        points, columns, values = piece
        missing = self._missing_in(piece)
        counts = self.counts[as_index(points)] + len(columns)
        if missing is None:
            self._has_data[as_index(columns)] = 1
        else:
            self._has_data[as_index(columns)] |= ~missing.all(axis=0)
            counts -= missing.sum(axis=1, dtype=np.int32)
        self.counts[as_index(points)] = counts
        if not counts.all():
            live = np.flatnonzero(counts)
            points = as_array(points)[live]
            time_first = values.strides[0] < values.strides[1]
            values = values.T.take(live, axis=1).T if time_first else values[live]
        if len(points):
            self._field.store.put(Piece(self._rows_for(points, len(columns)), columns, values))

    def _missing_in(self, piece: Piece) -> np.ndarray | None:
        """Where a piece has no value, or None if nowhere. An infinity is an error."""
        finite = np.isfinite(piece.values)
        if finite.all():
            return None
        if (infinite := np.isinf(piece.values)).any():
            i, j = np.unravel_index(infinite.argmax(), infinite.shape)
            point = self._field.points.start + int(piece.rows[i])
            where = self._source.origin(point, int(piece.columns[j]))
            raise InputError(
                f"{where}: the value is infinite. Mend it, or mark it as missing (NaN)."
            )
        return np.logical_not(finite, out=finite)

    def _rows_for(self, points: Indices, columns: int) -> np.ndarray:
        store, rows = self._field.store, self.rows[as_index(points)]
        if count := np.count_nonzero(new := rows < 0):
            rows[new] = np.arange(store.count, store.count + count)
            self.rows[as_index(points)] = rows
            store.grow(int(count), blank=columns < store.width)
        return rows
