"""Which of a field's points a picture shows, and where: any grid as a raster or a line."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.sphere import unit_vectors

VERTICAL = ("up", "down")
PIXELS = 700  # along a picture's longer side
MOST_SCATTERED = 300_000  # points of a mesh that are looked at
MOST_DOTS = 300  # so few scattered points are stations, and are drawn one by one
MOST_LABELLED = 30  # so few stations have their names beside them
MOST_NAMED = 60  # so few numbered or named things along an axis are drawn side by side


@dataclass(frozen=True)
class Axis:
    """Positions along one side of a picture. `kind` is "lat", "lon", "up", "down" or ""."""

    values: np.ndarray
    label: str
    kind: str = ""
    names: np.ndarray | None = None  # of things that have no distance, such as ensemble members

    def __getitem__(self, index: np.ndarray | slice) -> "Axis":
        names = None if self.names is None else self.names[index]
        return replace(self, values=self.values[index], names=names)

    @property
    def edges(self) -> np.ndarray:
        """Where the cells meet."""
        middles = (self.values[1:] + self.values[:-1]) / 2
        edges = np.r_[2 * self.values[0] - middles[0], middles, 2 * self.values[-1] - middles[-1]]
        return edges.clip(-90, 90) if self.kind == "lat" else edges


@dataclass(frozen=True)
class Sheet:
    """`points` holds point numbers, or -1 for none: (y, x) for a raster, else along `x`."""

    points: np.ndarray
    x: Axis
    y: Axis | None = None


def shown_dims(grid: Grid) -> tuple[str, ...]:
    """The one or two dimensions that a picture spans: the horizontal ones if there are any."""
    long = [dim for dim, size in zip(grid.dims, grid.shape, strict=True) if size > 1]
    if _is_scattered(grid):
        return tuple(dim for dim in grid.dims if dim in grid.latitude.dims)  # type: ignore[union-attr]
    spatial = [array.dims for array in (grid.vertical, grid.latitude, grid.longitude) if array]
    ranked = [dim for dim in long if (dim,) not in spatial]
    ranked += [dims[0] for dims in spatial if len(dims) == 1 and dims[0] in long]
    chosen = ranked[-2:]
    return tuple(
        chosen[::-1] if len(chosen) == 2 and _axis(grid, chosen[1]).kind in VERTICAL else chosen
    )


def sheet_of(grid: Grid, fixed: dict[str, int]) -> Sheet:
    """The picture of `shown_dims`, with each other dimension at its index in `fixed`."""
    dims = shown_dims(grid)
    strides = {dim: prod(grid.shape[i + 1 :]) for i, dim in enumerate(grid.dims)}
    base = sum(index * strides[dim] for dim, index in fixed.items())
    if not dims:
        return Sheet(np.array([base]), Axis(np.zeros(1), "", names=np.array([""])))
    sizes = [grid.shape[grid.dims.index(dim)] for dim in dims]
    scattered = _is_scattered(grid)
    most = PIXELS if len(dims) == 2 else MOST_SCATTERED if scattered else 5 * PIXELS
    picks = [np.arange(0, size, -(-size // most)) for size in sizes]
    if scattered and len(dims) == 1 and sizes[0] > most:  # a stride would make stripes of a mesh
        picks = [np.sort(np.random.default_rng(0).choice(sizes[0], most, replace=False))]
    if not scattered:
        axes = [_axis(grid, dim, pick) for dim, pick in zip(dims, picks, strict=True)]
        orders = [np.argsort(axis.values, kind="stable") for axis in axes]
        picks = [pick[order] for pick, order in zip(picks, orders, strict=True)]
    points = base + sum(pick * strides[dim] for dim, pick in zip(dims, np.ix_(*picks), strict=True))
    if not scattered:
        axes = [axis[order] for axis, order in zip(axes, orders, strict=True)]
        return Sheet(np.asarray(points), *axes[::-1])
    lat, lon = (
        a.values.transpose([a.dims.index(dim) for dim in dims])[np.ix_(*picks)].astype(float)
        for a in (grid.latitude, grid.longitude)
        if a
    )
    points, lon = np.asarray(points), _in_one_piece(lon)
    known = np.isfinite(lat + lon) & (np.abs(lat) <= 90)
    if known.sum() > MOST_DOTS:
        return _resampled(points, lat, lon, known)
    names = _names(grid, dims[0]) if len(dims) == 1 and sizes[0] <= MOST_LABELLED else None
    stations = Axis(lon, "", "lon", names)[known]
    return Sheet(points[known], stations, Axis(lat[known], "", "lat"))


def cropped(sheet: Sheet, values: np.ndarray) -> tuple[Sheet, np.ndarray]:
    """A raster and its (…, y, x) values, less the margins in which no point is used."""
    if sheet.y is None or sheet.points.ndim < 2:
        return sheet, values
    used = np.isfinite(values).reshape(-1, *sheet.points.shape)[0]
    order, along = np.arange(used.shape[1]), sheet.x
    if along.kind == "lon" and np.ptp(along.edges) > 359 and (seam := _seam(used.sum(axis=0))):
        order = np.roll(order, -seam)
        along = replace(along, values=along.values[order] + 360 * (order < seam))
    rows, columns = np.nonzero(used[:, order])
    if not len(rows) or np.ptp(rows) == 0 or np.ptp(columns) == 0:
        return sheet, values
    y, x = (slice(each.min(), each.max() + 1) for each in (rows, columns))
    return Sheet(sheet.points[y, order[x]], along[x], sheet.y[y]), values[..., y, order[x]]


def _seam(counts: np.ndarray) -> int:
    """The column at which to cut the globe open, so that an ocean or a continent stays whole."""
    reach = len(counts) // 24
    around = np.convolve(np.pad(counts, reach, "wrap"), np.ones(2 * reach + 1), "valid")
    seam = np.lexsort((around, counts > 0))[0]
    return int(seam) if counts[seam] < 0.6 * counts.max() else 0


def position(grid: Grid, dim: str, index: int) -> str:
    """A place along a dimension, in words."""
    if dim not in grid.coords:
        return f"{dim} index {index}"
    value, units = grid.coords[dim].values[index], grid.coords[dim].attrs.get("units", "")
    return f"{dim} {value if isinstance(value, str) else format(value, 'g')} {units}".strip()


def _is_scattered(grid: Grid) -> bool:
    lat, lon = grid.latitude, grid.longitude
    return bool(lat and lon and lat.values.size > 1 and set(lat.dims) == set(lon.dims))


def _axis(grid: Grid, dim: str, pick: np.ndarray | slice = slice(None)) -> Axis:
    named = {"lat": grid.latitude, "lon": grid.longitude, "up": grid.vertical}
    along = ((kind, array) for kind, array in named.items() if array and array.dims == (dim,))
    kind, array = next(along, ("", grid.coords.get(dim)))
    count = grid.shape[grid.dims.index(dim)]
    if not kind and count <= MOST_NAMED and (names := _names(grid, dim)) is not None:
        return Axis(np.arange(count), dim, names=names)[pick]
    if array and not kind and array.values.dtype.kind != "f" and count <= MOST_NAMED:
        return Axis(np.arange(count), dim, names=array.values.astype(str))[pick]
    if array is None or not array.is_numeric or np.isnan(array.values).any():
        return Axis(np.arange(count)[pick] if isinstance(pick, slice) else pick, dim)
    values = array.values.astype(float)
    if kind == "lon":
        values = np.unwrap(values, period=360)
    if kind == "up" and _points_down(array):
        kind = "down"
    units = array.attrs.get("units", "1")
    return Axis(values[pick], dim if units == "1" else f"{dim} ({units})", kind)


def _names(grid: Grid, dim: str) -> np.ndarray | None:
    texts = (a for a in grid.coords.values() if a.dims == (dim,) and not a.is_numeric)
    return next((array.values.astype(str) for array in texts), None)


def _points_down(level: Array) -> bool:
    pressure = str(level.attrs.get("units", "")).lower().endswith(("pa", "bar", "bars", "mb"))
    return str(level.attrs.get("positive", "down" if pressure else "up")).lower() == "down"


def _in_one_piece(lon: np.ndarray) -> np.ndarray:
    """Longitudes with their seam in the widest gap, or as the file has it if they go all round."""
    known = np.unique(lon[np.isfinite(lon)] % 360)
    gaps = np.diff(known, append=known[0] + 360)
    west = known[(gaps.argmax() + 1) % len(known)]
    if gaps.max() < 30:
        west = -180 if np.nanmin(lon) < -90 else 0
    return (lon - west) % 360 + west


def _resampled(points: np.ndarray, lat: np.ndarray, lon: np.ndarray, known: np.ndarray) -> Sheet:
    """Each pixel takes the nearest point, unless it lies beyond that point's cell.

    Unlike drawing the cells, this needs no corners, and is not torn by seams and poles.
    """
    from scipy.spatial import KDTree

    places = np.moveaxis(unit_vectors(lat, lon), 0, -1)
    tree = KDTree(places[known], balanced_tree=False, compact_nodes=False)
    if points.ndim == 2 and min(points.shape) > 1:
        sides = np.linalg.norm(np.gradient(places, axis=(0, 1)), axis=(0, -1))
        reach = 0.6 * np.nan_to_num(sides[known])
    else:
        uneven = points.size == MOST_SCATTERED  # a random sample has holes, which are not land
        reach = (1.5 if uneven else 0.75) * tree.query(tree.data, k=[9], workers=-1)[0][:, 0]
    margin = np.degrees(np.median(reach)) / 2
    west, south = lon[known].min() - margin, max(-90, lat[known].min() - margin)
    east, north = min(west + 360, lon[known].max() + margin), min(90, lat[known].max() + margin)
    x, y = np.linspace(west, east, PIXELS), np.linspace(south, north, PIXELS // 2)
    pixels = np.moveaxis(unit_vectors(y[:, None], x), 0, -1)
    distance, nearest = tree.query(pixels, distance_upper_bound=reach.max(), workers=-1)
    nearest = np.minimum(nearest, len(reach) - 1)
    raster = np.where(distance <= reach[nearest], points[known][nearest], -1)
    return Sheet(raster, Axis(x, "", "lon"), Axis(y, "", "lat"))
