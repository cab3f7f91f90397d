"""Sources that present another source's data on a wanted grid."""

from collections.abc import Iterator

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.matching import Lookup, match, positions
from mpieof.climate.weights.areas import are_axes
from mpieof.climate.weights.edges import HOLE
from mpieof.errors import InputError
from mpieof.loading.reading import Room, read_field
from mpieof.parallel.pieces import Piece, as_array, as_index, shifted, slices
from mpieof.parallel.team import Team
from mpieof.readers.source import Source


class _OnGrid(Source):
    """What `given` holds, on `grid`, whose points the ranks own between the bounds `owners`."""

    def __init__(self, given: Source, grid: Grid, owners: np.ndarray) -> None:
        self._given, self._owners, self.grid = given, owners, grid
        self.name, self.attrs = given.name, given.attrs
        self.dtype, self.packing = given.dtype, given.packing

    def owners(self, team: Team) -> np.ndarray:
        return self._owners


class Rearranged(_OnGrid):
    """Each point takes the values of the given point that some lookups name.

    With several lists of lookups, the matrices that they make stand side by side. With none, the
    points stay as they are.
    """

    def __init__(
        self, given: Source, grid: Grid, owners: np.ndarray, steps: int, *layers: list[Lookup]
    ) -> None:
        super().__init__(given, grid, owners)
        self._steps, self._layers, self.wrapped = steps, layers, given

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        if not self._layers:
            yield from self._given.read(team, limit)
            return
        given = self._given.grid
        layers = [[_Takers(each, self.grid, given) for each in layer] for layer in self._layers]
        for piece in self._given.read(team, limit):
            rows = as_array(piece.rows)
            for number, layer in enumerate(layers):
                picks, points = np.arange(len(rows)), np.zeros(len(rows), np.int64)
                for takers in layer:
                    which, offsets = takers.of(rows[picks])
                    picks, points = picks[which], points[which] + offsets
                order = np.argsort(points)
                columns = shifted(piece.columns, number * self._steps)
                for part in slices(len(order), limit // (len(columns) * self.dtype.itemsize or 1)):
                    values = piece.values[as_index(picks[order[part]])]
                    yield Piece(points[order[part]], columns, values)

    def origin(self, point: int, column: int) -> str:
        if not self._layers:
            return self._given.origin(point, column)
        (number, step), given = divmod(column, self._steps), self._given.grid
        source_point = sum(
            given.offsets_of(each.given_dims, each.places[self.grid.places_along(each.dims, point)])
            for each in self._layers[number]
        )
        return self._given.origin(int(source_point), step)


class _Takers:
    """A lookup turned round: the wanted places, none or several, that take each given place."""

    def __init__(self, lookup: Lookup, wanted: Grid, given: Grid) -> None:
        self._given, self._dims = given, lookup.given_dims
        self._counts = np.bincount(lookup.places, minlength=given.along(self._dims).size)
        self._starts = np.cumsum(self._counts) - self._counts
        self._offsets = wanted.offsets_of(lookup.dims, np.argsort(lookup.places, kind="stable"))

    def of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each taker of these given points: which of them it takes, and its offset."""
        places = self._given.places_along(self._dims, points)
        counts = self._counts[places]
        which = np.repeat(np.arange(len(points)), counts)
        firsts = self._starts[places] - (np.cumsum(counts) - counts)
        return which, self._offsets[firsts[which] + np.arange(len(which))]


class Interpolated(_OnGrid):
    """Bilinear interpolation from a latitude-longitude grid, over the neighbours that are valid.

    Making it is collective: the four neighbours of each point go to the point's owner, which
    streams them from disk if they do not fit its `room`.
    """

    def __init__(
        self,
        team: Team,
        given: Source,
        grid: Grid,
        owners: np.ndarray,
        steps: int,
        room: Room,
    ) -> None:
        super().__init__(given, grid, owners)
        lat, lon = given.grid.latitude, given.grid.longitude
        if not (lat and lon and are_axes(lat, lon)):
            raise InputError(f"--regrid: {given.name} needs axes of latitude and of longitude.")
        if not (grid.latitude and grid.longitude):
            raise InputError("--regrid: the result has no latitudes and longitudes.")
        self._dims = grid.horizontal_dims
        north, east = positions(grid, self._dims)
        rows, self._north = _neighbours(lat.values, north, circular=False)
        columns, self._east = _neighbours(lon.values, east, circular=True)
        corners = [row * lon.values.size + column for row in rows for column in columns]
        lookups = [Lookup(self._dims, (*lat.dims, *lon.dims), places) for places in corners]
        others = match(grid, given.grid, lookups[0])[1:]
        self._corners = Rearranged(given, grid, owners, steps, *([x, *others] for x in lookups))
        self._raw = read_field(team, self._corners, room, np.zeros(4 * steps, np.int64))
        self._steps, self.dtype = steps, np.dtype(np.float64)

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Which of these points lie within the given grid."""
        places = self.grid.places_along(self._dims, points)
        return ~np.isnan(self._north[places] + self._east[places])

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        stored = self._raw.row_points
        for first, panel in self._raw.store.panels():
            for part in slices(len(panel), 2**16 // self._steps):
                points = stored[first + part.start : first + part.stop]
                order = np.argsort(points)
                corners = panel[part][order].reshape(len(order), 4, self._steps)
                yield Piece(points[order], range(self._steps), self._blend(points[order], corners))

    def _blend(self, points: np.ndarray, corners: np.ndarray) -> np.ndarray:
        places = self.grid.places_along(self._dims, points)
        north, east = self._north[places], self._east[places]
        shares = np.stack([y * x for y in (1 - north, north) for x in (1 - east, east)], axis=1)
        weights = shares[:, :, None] * ~np.isnan(corners)
        with np.errstate(invalid="ignore"):
            return (weights * np.nan_to_num(corners)).sum(axis=1) / weights.sum(axis=1)

    def origin(self, point: int, column: int) -> str:
        return self._corners.origin(point, column)


def _neighbours(
    axis: np.ndarray, wanted: np.ndarray, circular: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (2, wanted) places on an axis below and above each value, and the upper one's share.

    Beside an end of the axis or a hole in it, the last place serves for half a step. Beyond that
    the share is NaN.
    """
    axis = axis.astype(np.float64)
    nodes, places = np.unique(axis % 360 if circular else axis, return_index=True)
    if len(nodes) < 2:
        raise InputError("--regrid needs at least two latitudes and two longitudes.")
    if circular:
        nodes, places = np.r_[nodes - 360, nodes, nodes + 360], np.tile(places, 3)
        wanted = wanted % 360
    else:
        nodes, places = np.r_[-1e30, nodes, 1e30], np.r_[places[0], places, places[-1]]
    steps = np.diff(nodes)
    before, after = np.r_[0, steps[:-1]], np.r_[steps[1:], 0]
    below = (np.searchsorted(nodes, wanted, "right") - 1).clip(0, len(steps) - 1)
    past, short = wanted - nodes[below], nodes[below + 1] - wanted
    hole = (steps > HOLE * np.maximum(before, after)) | (steps > 720)
    half = 0.5001
    beside = [past <= half * before[below], short <= half * after[below]]
    share = np.where(hole[below], np.select(beside, [0.0, 1.0], np.nan), past / steps[below])
    return np.stack([places[below], places[below + 1]]), share
