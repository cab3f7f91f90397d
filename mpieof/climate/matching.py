"""Where each point of one grid lies in another that holds the same points in another order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpieof.climate.base_units import pascals
from mpieof.climate.grid import ROUNDING, Array, Grid, is_latitude, is_longitude, is_vertical
from mpieof.climate.sphere import unit_vectors
from mpieof.errors import InputError


class Lookup(NamedTuple):
    """For each place along `dims` of the wanted grid, its place along `given_dims` of the given.

    Places along several dimensions are numbered in C order.
    """

    dims: tuple[str, ...]
    given_dims: tuple[str, ...]
    places: np.ndarray


class Mismatch(InputError):
    """Two grids do not hold the same points."""


def check_level(wanted: Grid, given: Grid) -> None:
    """Refuse grids that have one level each, and not the same."""
    mine, theirs = wanted.vertical, given.vertical
    if mine and theirs and mine.values.size == theirs.values.size == 1:
        _places(wanted.name_of(is_vertical) or "", mine, theirs)


def match(wanted: Grid, given: Grid, horizontal: Lookup | None = None) -> list[Lookup]:
    """Lookups that cover both grids, beginning with `horizontal` if that is already known."""
    if horizontal is None and _is_scattered(wanted) and _is_scattered(given):
        horizontal = _by_position(wanted, given)
    lookups = [horizontal] if horizontal else []
    mine = [dim for dim in wanted.dims if not (horizontal and dim in horizontal.dims)]
    theirs = [dim for dim in given.dims if not (horizontal and dim in horizontal.given_dims)]
    for dim, name, given_dim, given_name in _paired(wanted, mine, given, theirs):
        ours, others = wanted.coords.get(name), given.coords.get(given_name)
        size, given_size = _size(wanted, dim), _size(given, given_dim)
        if dim == "row":  # the rows of a plain matrix without an index count from 0
            ours = ours or Array((dim,), np.arange(size))
            others = others or Array((given_dim,), np.arange(given_size))
        if ours and others:
            places = _places(name, ours, others)
        elif size == given_size:
            places = np.arange(size)
        else:
            raise Mismatch(f"{size} of {dim} against {given_size} of {given_dim}")
        lookups.append(Lookup((dim,), (given_dim,), places))
    return lookups


def positions(grid: Grid, dims: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The latitude and longitude of each place along a grid's horizontal `dims`."""
    angles = [a.spread_over(dims).astype(np.float64) for a in (grid.latitude, grid.longitude) if a]
    lat, lon = np.broadcast_arrays(*angles)
    return lat.ravel(), lon.ravel()


def _size(grid: Grid, dim: str) -> int:
    return grid.shape[grid.dims.index(dim)]


def _is_scattered(grid: Grid) -> bool:
    """Whether each cell has its own position, as on curvilinear grids, meshes and at stations."""
    lat, lon = grid.latitude, grid.longitude
    return bool(lat and lon and set(lat.dims) & set(lon.dims))


def _paired(
    wanted: Grid, mine: list[str], given: Grid, theirs: list[str]
) -> Iterator[tuple[str, str, str, str]]:
    """Dimensions that correspond, each with its coordinate: by meaning, name, and then order."""
    for test in (is_latitude, is_longitude, is_vertical):
        name, given_name = wanted.name_of(test), given.name_of(test)
        if name and given_name:
            dims, given_dims = wanted.coords[name].dims, given.coords[given_name].dims
            if len(dims) == len(given_dims) == 1 and dims[0] in mine and given_dims[0] in theirs:
                mine.remove(dims[0])
                theirs.remove(given_dims[0])
                yield dims[0], name, given_dims[0], given_name
    yield from ((dim, dim, dim, dim) for dim in mine if dim in theirs)
    unpaired = [dim for dim in mine if dim not in theirs and _size(wanted, dim) > 1]
    others = [dim for dim in theirs if dim not in mine and _size(given, dim) > 1]
    if len(unpaired) != len(others) or {*unpaired} & {*wanted.horizontal_dims}:
        raise Mismatch(f"dimensions ({', '.join(wanted.dims)}) against ({', '.join(given.dims)})")
    yield from ((dim, dim, other, other) for dim, other in zip(unpaired, others, strict=True))


def _places(name: str, wanted: Array, given: Array) -> np.ndarray:
    """Where each wanted value is among the given ones, all of which must be wanted."""
    mine, theirs = wanted.values.ravel(), given.values.ravel()
    numeric, circular = wanted.is_numeric and given.is_numeric, is_longitude(wanted.attrs)
    if not numeric:
        mine, theirs = mine.astype(str), theirs.astype(str)
    elif circular:
        mine, theirs = mine.astype(np.float64), theirs.astype(np.float64)
    elif is_vertical(wanted.attrs):
        theirs = theirs * _ratio(given.attrs.get("units"), wanted.attrs.get("units"))
    slack = None
    if numeric and "f" in (mine.dtype.kind, theirs.dtype.kind):
        slack = ROUNDING * (360 if circular else float(np.fmax.reduce(np.abs(mine), initial=0)))
    places, found = find_among(mine, theirs, slack, circular)
    _, known = find_among(theirs, mine, slack, circular)
    if not (found.all() and known.all()):
        if found.all() or known.all():
            raise Mismatch(f"{len(mine)} values of {name} against {len(theirs)}")
        raise Mismatch(f"{name} {mine[~found][0]!s} against {theirs[~known][0]!s}")
    if np.array_equal(mine, theirs):
        return np.arange(len(mine))
    # A meridian that is stored twice has one value, but two equal labels are not one thing.
    if not circular and not len(np.unique(places)) == len(mine) == len(theirs):
        raise Mismatch(f"{name} repeats values, so its order cannot be told")
    return places


def _ratio(units: object, wanted: object) -> float:
    """What turns levels in some units into the wanted ones. Only pressures are converted."""
    size, wanted_size = pascals(units), pascals(wanted)
    return size / wanted_size if size and wanted_size and size != wanted_size else 1


def find_among(
    values: np.ndarray, among: np.ndarray, slack: float | None, circular: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The place of each value `among` others, and whether it was found there."""
    if circular and slack:
        # The circle is cut just west of a value, so that rounding moves none across the cut.
        cut = values[0] - 2 * slack
        values, among = (values - cut) % 360, (among - cut) % 360
    order = np.argsort(among, kind="stable")
    lowest = values - slack if slack else values
    places = order[np.searchsorted(among[order], lowest).clip(max=len(among) - 1)]
    return places, np.abs(among[places] - values) <= slack if slack else among[places] == values


def _by_position(wanted: Grid, given: Grid) -> Lookup:
    """The given cell at the position of each wanted one."""
    from scipy.spatial import KDTree

    dims, given_dims = wanted.horizontal_dims, given.horizontal_dims
    if set(dims) == set(given_dims):
        given_dims = dims
    mine = unit_vectors(*positions(wanted, dims)).T
    theirs = unit_vectors(*positions(given, given_dims)).T
    slack = 4 * np.pi * ROUNDING
    if len(mine) != len(theirs):
        raise Mismatch(f"{len(mine):,} cells against {len(theirs):,}")
    if np.allclose(mine, theirs, rtol=0, atol=slack, equal_nan=True):
        return Lookup(dims, given_dims, np.arange(len(mine)))
    distances, places = KDTree(np.nan_to_num(theirs)).query(np.nan_to_num(mine))
    if distances.max() > slack:
        lat, lon = (angle[distances.argmax()] for angle in positions(wanted, dims))
        raise Mismatch(f"no cell lies at latitude {lat:g}, longitude {lon:g}")
    if len(np.unique(places)) < len(places):
        raise Mismatch("its cells are in another order, and some share a position")
    return Lookup(dims, given_dims, places)
