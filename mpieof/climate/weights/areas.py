"""The areas of a grid's cells on the unit sphere, from its coordinates and their bounds."""

from collections.abc import Callable

import numpy as np

from mpieof.climate.base_units import EARTH_RADIUS, in_base_units
from mpieof.climate.grid import Array, Grid
from mpieof.climate.weights.cells import Curvilinear, Unstructured
from mpieof.climate.weights.edges import Direction, cell_edges
from mpieof.climate.weights.measure import Factor, Measure


def angles(grid: Grid) -> tuple[Array | None, Array | None]:
    """The latitudes and longitudes, or those about a rotated pole, which give the same areas."""
    if grid.latitude is None and (rotated := _rotated(grid, "latitude")):
        return rotated, _rotated(grid, "longitude")
    return grid.latitude, grid.longitude


def are_axes(lat: Array, lon: Array) -> bool:
    """Whether each runs along a dimension of its own."""
    return len(lat.dims) == len(lon.dims) == 1 and lat.dims != lon.dims


def edges_of(grid: Grid, axis: Array, kind: Direction = "other") -> np.ndarray:
    """(cells, 2) along a 1-D coordinate."""
    return cell_edges(axis.values, _bounds(grid, axis, lambda count: count == 2), kind)


def cell_areas(grid: Grid) -> Measure | None:
    """Areas from the cells' bounds, or else from their centres. None if neither gives them."""
    lat, lon = angles(grid)
    if lat is None:
        return _in_a_plane(grid) or Measure("equal areas (no latitude)")
    if np.fmax.reduce(lat.values, None) == np.fmin.reduce(lat.values, None):
        return Measure("equal areas (one latitude)")
    apart = lon is None or not set(lon.dims) & set(lat.dims)
    if len(lat.dims) == 1 and apart and (lon is not None or lat.dims[0] in grid.coords):
        return _between_parallels(grid, lat, lon if lon and lon.values.size > 1 else None)
    if lon is None:
        return None
    y, x = (_bounds(grid, angle, lambda count: count > 2) for angle in (lat, lon))
    corners = None
    if y is not None and x is not None and lat.dims == lon.dims and y.shape == x.shape:
        corners = y, x
    dims = lat.dims if corners else tuple(d for d in grid.dims if d in lat.dims + lon.dims)
    north, east = np.broadcast_arrays(lat.spread_over(dims), lon.spread_over(dims))
    if not apart and len(dims) == 2 and min(north.shape) > 1:
        sheet = Curvilinear(north, east, corners)
        return Measure(_title(sheet.corners is not None), (Factor(dims, sheet.areas),), "sr")
    if corners and (mesh := Unstructured(north, east, corners)).credible:
        return Measure(_title(True), (Factor(dims, mesh.areas),), "sr")
    return None


def _title(bounded: bool) -> str:
    return f"cell area from {'bounds' if bounded else 'coordinates'}"


def _between_parallels(grid: Grid, lat: Array, lon: Array | None) -> Measure:
    title = _title(_bounds(grid, lat, lambda count: count == 2) is not None)
    if "nominal" in str(lat.attrs.get("long_name")).lower():  # as MOM6 calls its axes
        title = "cell area from nominal axes, inexact where the grid is curved (see --weights)"
    sines = np.sin(np.radians(np.clip(edges_of(grid, lat, "latitude"), -90, 90)))
    bands = Factor.of(lat.dims, np.ptp(sines, axis=1))
    if lon is None or len(lon.dims) > 1:
        return Measure(title, (bands,), "sr/rad")
    widths = np.radians(np.ptp(edges_of(grid, lon, "longitude"), axis=1))
    return Measure(title, (bands, Factor.of(lon.dims, widths)), "sr")


def _in_a_plane(grid: Grid) -> Measure | None:
    """Areas between the x and y of a map projection."""
    sides = []
    for letter in "yx":
        axis = _named(grid, f"projection_{letter}_coordinate", "")
        if axis is None or axis.values.ndim != 1 or axis.values.size < 2:
            return None
        size, unit = in_base_units(axis.attrs.get("units"))
        if unit != "m":
            return None
        # Like an axis of latitude, it may have holes and does not wrap round.
        widths = np.ptp(edges_of(grid, axis, "latitude"), axis=1)
        sides.append(Factor.of(axis.dims, widths * size / EARTH_RADIUS))
    return Measure("cell area in the plane of the projection", tuple(sides), "sr")


def _rotated(grid: Grid, angle: str) -> Array | None:
    return _named(grid, f"grid_{angle}", f"r{angle[:3]}")


def _named(grid: Grid, standard_name: str, usual_name: str) -> Array | None:
    name = grid.name_of(lambda attrs: str(attrs.get("standard_name")) == standard_name)
    array = grid.coords.get(name or usual_name)
    return array if array and array.is_numeric else None


def _bounds(grid: Grid, axis: Array, suits: Callable[[int], bool]) -> np.ndarray | None:
    """A coordinate's bounds, if their number for each cell suits."""
    bounds = grid.coords.get(axis.attrs.get("bounds", ""))
    return bounds.values if bounds and suits(bounds.values.shape[-1]) else None
