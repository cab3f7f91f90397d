"""What the steps share that give a field another grid."""

from collections.abc import Iterator

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.loading.field import Field, Map
from mpieof.loading.loaded import Loaded
from mpieof.parallel.pieces import slices

# The map that says which point of the next grid each point goes into, or NaN.
NEXT_POINT = "next_point"


def set_next_points(field: Field, points: np.ndarray) -> None:
    """Record where this rank's points go, so that `project` can do the same. -1 is nowhere."""
    used = (points >= 0) & ~np.isnan(field["weights"])
    meaning = "number of the point of the next grid that this one goes into"
    field.maps[NEXT_POINT] = Map((), np.where(used, points, np.nan), meaning)


def stored_successor(field: Field) -> Field | None:
    """For new data, the result's field on the grid that follows this one."""
    stage = field.like
    while stage and stage.earlier:
        if _depth(stage.earlier) == _depth(field):
            return stage
        stage = stage.earlier
    return None


def _depth(field: Field) -> int:
    return 1 + _depth(field.earlier) if field.earlier else 0


def successor(loaded: Loaded, field: Field, grid: Grid) -> Field:
    """The variable on another grid, with no rows yet. New data gets its result's maps there."""
    team, stored = loaded.team, stored_successor(field)
    about = field.name, field.attrs, field.dtype, grid, team.split(grid.size), team.rank
    new = Field(*about, dict(stored.maps) if stored else {}, field.label, field, field.like)
    new.store = field.store.alike(-(-grid.size // team.size))
    new.row_points = new.row_gaps = np.empty(0, np.int64)
    return new


def stored_rows(field: Field, values: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows, about so many values at a time, each time after their places among `points`."""
    points = field.row_places
    for first, panel in field.store.panels():
        for part in slices(len(panel), values // panel.shape[1]):
            yield points[first + part.start : first + part.stop], panel[part]


def statistics_of(field: Field) -> Iterator[tuple[str, Map, np.ndarray]]:
    """The maps that earlier steps have found, each with its values as (points, layers) rows."""
    for name, each in field.maps.items():
        if name not in ("weights", NEXT_POINT):
            layers = int(np.prod(each.layers.shape[:-1]))
            yield name, each, each.values.reshape(layers, len(field.points)).T


def as_map(like: Map, rows: np.ndarray) -> Map:
    """A map like another, from (points, layers) rows."""
    layers = np.ascontiguousarray(rows.T).reshape(*like.layers.shape[:-1], len(rows))
    return Map(like.dims, layers, like.meaning, like.units, like.precise)
