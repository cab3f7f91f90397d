"""Reading sources into the stores of the ranks that own their points."""

from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from mpieof.errors import InputError
from mpieof.loading.checks import read_checked
from mpieof.loading.field import Field
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.choice import kernels_for
from mpieof.matrix.kernels.moving import NO_ROW, count_valid
from mpieof.matrix.store import RowStore
from mpieof.parallel.pieces import Piece, as_index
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
    source.landing = field.store.landing
    with kernels_for(source.grid.size * columns // team.size, team.threads):
        read_checked(team, source, field.owners, receiver.receive, room.piece, total)
    source.landing = None  # the source may outlive the store

    stored = np.flatnonzero(receiver.rows != NO_ROW)
    if (receiver.received[stored] != columns).any():
        raise RuntimeError(f"the pieces of {source.name} do not hold each entry once")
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
        self.rows = np.full(len(field.points), NO_ROW)
        self.received = np.zeros(len(field.points), np.int64)  # valid or not

    def receive(self, piece: Piece) -> None:
        points, store = as_index(piece.rows), self._field.store
        by_point, by_column, infinite = count_valid(piece.values)
        if infinite:
            self._refuse_infinity(piece)
        self._has_data[as_index(piece.columns)] |= by_column > 0
        self.counts[points] += by_point
        rows = self.rows[points]
        if len(new := np.flatnonzero((rows == NO_ROW) & (by_point > 0))):
            rows[new] = np.arange(store.count, store.count + len(new))
            self.rows[points] = rows
            store.grow(len(new))
            late = new[self.received[points][new] > 0]
            store.blank(rows[late])  # their earlier gaps were not stored
        self.received[points] += len(piece.columns)
        store.put(piece._replace(rows=rows))

    def _refuse_infinity(self, piece: Piece) -> NoReturn:
        i, j = np.unravel_index(np.isinf(piece.values).argmax(), piece.values.shape)
        point = self._field.points.start + int(piece.rows[i])
        raise self._source.infinity_at(point, int(piece.columns[j]))
