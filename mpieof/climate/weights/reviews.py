"""Checks of a grid against where its data is: cells stored twice, and stations in a table."""

from functools import partial
from math import prod

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.region import Region
from mpieof.climate.weights.areas import angles, are_axes
from mpieof.climate.weights.cells import known_centres
from mpieof.climate.weights.edges import is_even, places
from mpieof.climate.weights.weighting import Review
from mpieof.errors import InputError
from mpieof.parallel.team import Team

Cells = dict[str, np.ndarray]  # positions along some dimensions
_RIM = 4  # halos, and the cells that they repeat, lie within this many cells of a grid's edge
_MOST_COPIES = 6  # more cells than this at one place are a placeholder or a pole


def counting_copies_once(region: Region) -> tuple[Review, ...]:
    """A review that keeps one of the cells at each place, if any cell is stored twice.

    It keeps the innermost copy that has data: models often mask their halos or leave zeros there.
    """
    lat, lon = angles(region.whole)
    if lon is None:
        return ()
    is_a_dimension = any(region.whole.coords.get(dim) is lon for dim in lon.dims)
    if len(lon.dims) == 1 and (are_axes(lat, lon) if lat and lat.dims else is_a_dimension):
        cells = {lon.dims[0]: np.arange(lon.values.size)}
        place = places(lon.values, "longitude")[1]
        if 2 * (place.max() + 1) <= len(place):  # an axis that was never written
            return ()
    elif lat and lat.values.ndim == 2 and set(lat.dims) == set(lon.dims):
        if _too_coarse(lat.values, lon.spread_over(lat.dims)):
            return ()
        cells, place = _places_on_the_rim(lat, lon)
    else:
        return ()
    grid, sizes = region.grid, dict(zip(region.whole.dims, region.whole.shape, strict=True))
    offsets, depth = np.zeros((2, len(place)), np.int64)
    chosen = np.bincount(place)[place] <= _MOST_COPIES
    for dim, at in cells.items():
        in_region = region.positions_along(dim)[at]
        chosen &= in_region >= 0
        offsets += grid.offsets_of((dim,), in_region)
        depth += np.minimum(np.minimum(at, sizes[dim] - 1 - at), _RIM)
    chosen &= np.bincount(place, chosen)[place] > 1
    if not chosen.any():
        return ()
    order = np.flatnonzero(chosen)[np.lexsort((-depth[chosen], place[chosen]))]
    others = tuple(dim for dim in grid.dims if dim not in cells)
    layers = grid.offsets_of(others, np.arange(grid.along(others).size))
    return (partial(_first_with_data, layers, offsets[order], place[order]),)


def _too_coarse(lat: np.ndarray, lon: np.ndarray) -> bool:
    """Whether positions are so rounded that neighbours in the middle row or column share them."""
    for line in np.s_[lat.shape[0] // 2, 1:-1], np.s_[1:-1, lat.shape[1] // 2]:
        north, east = known_centres(lat[line], lon[line]), lon[line]
        if ((np.diff(north) == 0) & (np.diff(east) == 0)).sum() > 1:
            return True
    return False


def _places_on_the_rim(lat: Array, lon: Array) -> tuple[Cells, np.ndarray]:
    """The cells near the edge of a 2-D grid, and for each a number that its copies share."""
    east = lon.spread_over(lat.dims)
    north, rim = known_centres(lat.values, east), np.ones(east.shape, bool)
    rim[_RIM:-_RIM, _RIM:-_RIM] = False
    y, x = np.nonzero(rim)
    a, b = (np.radians(angle[y, x], dtype=np.float64) for angle in (north, east))
    # Unlike points on the sphere, these keep apart the cells that meet at a pole.
    keys = np.stack([a, np.cos(b), np.sin(b)], axis=1)
    steps = np.linalg.norm(np.diff(keys, axis=0), axis=1)
    slack = min(2e-6, 0.01 * np.median(steps[steps > 0])) if (steps > 0).any() else 0
    # Sorted along a slanting line, copies come next to each other, or nearly so.
    order, place = np.argsort(keys @ np.sqrt([2, 3, 5])), np.arange(len(keys))
    for shift in (1, 2, 3):
        same = np.linalg.norm(keys[order[shift:]] - keys[order[:-shift]], axis=1) <= slack
        place[order[shift:][same]] = place[order[:-shift][same]]
    for _ in range(_MOST_COPIES):
        place = place[place]
    return dict(zip(lat.dims, (y, x), strict=True)), place


def _first_with_data(
    layers: np.ndarray,
    offsets: np.ndarray,
    place: np.ndarray,
    team: Team,
    points: range,
    has_data: np.ndarray,
) -> np.ndarray:
    copies = np.add.outer(layers - points.start, offsets)
    mine = (copies >= 0) & (copies < len(points))
    filled = np.zeros(copies.shape, np.int32)
    filled[mine] = has_data[copies[mine]]
    filled = team.sum(filled)
    before = np.cumsum(filled, axis=1) - filled
    repeats = before > before[:, np.searchsorted(place, place)]
    counts = np.ones(len(points), bool)
    counts[copies[mine & repeats]] = False
    return counts


def refusing_stations(region: Region, refusal: str) -> tuple[Review, ...]:
    """A review that stops if uneven axes are only a table of the places of some stations."""
    lat, lon = angles(region.whole)
    if not (lat and lon and are_axes(lat, lon)):
        return ()
    if is_even(lat.values, "latitude") or is_even(lon.values, "longitude"):
        return ()
    return (partial(_require_a_field, region.grid, (*lat.dims, *lon.dims), refusal),)


def _require_a_field(
    grid: Grid, dims: tuple[str, ...], refusal: str, team: Team, points: range, has_data: np.ndarray
) -> np.ndarray:
    at = np.unravel_index(np.flatnonzero(has_data) + points.start, grid.shape)
    counts = {
        dim: team.sum(np.bincount(positions, minlength=size))
        for dim, size, positions in zip(grid.dims, grid.shape, at, strict=True)
    }
    lines = [np.count_nonzero(counts[dim]) for dim in dims]
    layers = prod(np.count_nonzero(counts[dim]) for dim in grid.dims if dim not in dims)
    filled = counts[dims[0]].sum() / max(1, layers)
    if min(lines) >= 3 and filled <= 1.5 * max(lines):
        raise InputError(refusal)
    return np.ones(len(points), bool)
