"""The part of a grid that `--select` keeps."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mpieof.climate.grid import ROUNDING, Array, Grid, is_latitude, is_longitude, is_vertical
from mpieof.climate.selection import among, ends_of, is_far_outside, nearest
from mpieof.climate.sphere import unit_vectors
from mpieof.options.selectors import Selector

_ALIASES = {
    **dict.fromkeys(("lat", "latitude"), is_latitude),
    **dict.fromkeys(("lon", "longitude"), is_longitude),
    "level": is_vertical,
}
_LEVEL_NAMES = ("level", "lev", "plev", "pressure_level", "depth", "height", "z")


@dataclass
class Region:
    """`grid` is `whole` at some `indices` along each dimension."""

    whole: Grid
    grid: Grid
    indices: dict[str, np.ndarray]
    # Coordinates of several dimensions choose no box: of the box around them, these are outside.
    outside: list[Array] = field(default_factory=list)
    axes: list[str] = field(default_factory=list)  # those that terms have named

    @classmethod
    def of(cls, whole: Grid, terms: Iterable[Selector]) -> "Region":
        """What all of the terms allow. A term for an axis that this grid lacks is passed over."""
        sizes = zip(whole.dims, whole.shape, strict=True)
        region = cls(whole, whole, {dim: np.arange(size) for dim, size in sizes})
        terms = [term for term in terms if axis_named(whole, term.axis)]
        # A single value takes the nearest of what the ranges have left.
        singles = {axis_named(whole, term.axis): term for term in terms if term.high is None}
        for term in terms:
            if term.high is None:
                region._check_values(term)
        for term in terms:
            if term.high is not None:
                region._narrow(term)
        lat, lon = (singles.get(whole.name_of(test)) for test in (is_latitude, is_longitude))
        if lat and lon:
            region._nearest_place(lat, lon)
        for term in terms:
            if term.high is None:
                region._narrow(term)
        return region

    def excluded(self, positions: dict[str, np.ndarray] | None = None) -> np.ndarray:
        """Which points of `grid` lie outside the region, at some or all positions a dimension."""
        grid = self.grid
        at = positions or {d: np.arange(n) for d, n in zip(grid.dims, grid.shape, strict=True)}
        total = np.zeros((1,) * len(grid.dims), bool)
        for mask in self.outside:
            total = total | mask.at(at).spread_over(grid.dims)
        return np.broadcast_to(total, [len(at[dim]) for dim in grid.dims])

    def positions_along(self, dim: str) -> np.ndarray:
        """Where each index of the whole grid's dimension lies in the region's, or -1."""
        positions = np.full(self.whole.shape[self.whole.dims.index(dim)], -1)
        positions[self.indices[dim]] = np.arange(len(self.indices[dim]))
        return positions

    def places_of(self, points: np.ndarray) -> np.ndarray:
        """The point of the region that each of some points of the whole grid is, or -1."""
        places, inside, at = np.zeros(len(points), np.int64), np.ones(len(points), bool), {}
        for dim, size in zip(self.grid.dims, self.grid.shape, strict=True):
            at[dim] = self.positions_along(dim)[self.whole.places_along([dim], points)]
            places, inside = places * size + at[dim], inside & (at[dim] >= 0)
        for mask in self.outside:
            inside = inside & ~mask.values[tuple(at[dim] for dim in mask.dims)]
        return np.where(inside, places, -1)

    def describe(self) -> str:
        """What was chosen, in the file's units."""
        return ", ".join(_extent(name, self._inside(name)) for name in dict.fromkeys(self.axes))

    def _axis(self, name: str) -> Array:
        return self.grid.coords.get(name) or Array((name,), self.indices[name])

    def _inside(self, name: str) -> Array:
        """A coordinate, with NaN at the points outside."""
        axis = self._axis(name)
        for mask in self.outside:
            if set(mask.dims) <= set(axis.dims):
                axis = replace(
                    axis, values=np.where(mask.spread_over(axis.dims), np.nan, axis.values)
                )
        return axis

    def _check_values(self, term: Selector) -> None:
        """Refuse a value that no point of the whole axis is near."""
        name = axis_named(self.whole, term.axis) or ""
        axis = self._axis(name)
        if not axis.is_numeric:
            return
        if len(axis.dims) > 1 and len(term.choices()) > 1:
            raise term.error(f"each cell has its own {name}, so give a range or one value.")
        lat, lon = self.whole.latitude, self.whole.longitude
        scattered = len(axis.dims) > 1 or bool(lat and lon and lat.dims == lon.dims == axis.dims)
        for choice in term.choices():
            value = ends_of(choice, axis.attrs.get("units", ""))[0]
            if name not in self.whole.coords:
                far = not 0 <= round(value) < axis.values.size
            elif is_longitude(axis.attrs):
                far = is_far_outside(_degrees_east_of(value, axis.values), 0, 0, scattered)
            else:
                far = is_far_outside(axis.values, value, value, scattered)
            if far:
                raise term.error(
                    f"{choice.low} lies far outside the data, which has {_extent(name, axis)}."
                )

    def _narrow(self, term: Selector) -> None:
        name = axis_named(self.whole, term.axis) or ""
        axis = self._inside(name)
        self.axes.append(name)
        circular = is_longitude(axis.attrs) and bool(term.low) and term.high != ""
        keep = _longitudes_among(term, axis.values) if circular else among(term, axis)
        if not keep.any():
            raise term.error(f"no point lies there. The data has {_extent(name, axis)}.")
        self._keep(axis.dims, keep)
        lat = self.grid.latitude
        own_axis = len(axis.dims) == 1 and not (lat and axis.dims[0] in lat.dims)
        if circular and own_axis and term.high is not None:
            self._join_across_seam(name, ends_of(term)[0], np.flatnonzero(keep))

    def _nearest_place(self, north: Selector, east: Selector) -> None:
        """Where each cell has its own latitude and longitude, the two choose one cell together."""
        lat, lon = (self._inside(axis_named(self.whole, term.axis) or "") for term in (north, east))
        if lat.dims == lon.dims and len(north.choices()) == len(east.choices()) == 1:
            place = unit_vectors(np.array(ends_of(north)[0]), np.array(ends_of(east)[0]))
            cosines = np.tensordot(place, unit_vectors(lat.values, lon.values), 1)
            if (keep := nearest(1 - cosines)).any():
                self._keep(lat.dims, keep)

    def _keep(self, dims: tuple[str, ...], keep: np.ndarray) -> None:
        if keep.ndim > 1 and not keep.all():
            self.outside.append(Array(dims, ~keep))
        others = [tuple(j for j in range(keep.ndim) if j != i) for i in range(keep.ndim)]
        self._take({d: np.flatnonzero(keep.any(o)) for d, o in zip(dims, others, strict=True)})

    def _take(self, positions: dict[str, np.ndarray]) -> None:
        self.indices |= {dim: self.indices[dim][chosen] for dim, chosen in positions.items()}
        self.outside = [mask.at(positions) for mask in self.outside]
        shape = tuple(len(self.indices[dim]) for dim in self.grid.dims)
        coords = {name: array.at(positions) for name, array in self.grid.coords.items()}
        self.grid = replace(self.grid, shape=shape, coords=coords)

    def _join_across_seam(self, name: str, west: float, kept: np.ndarray) -> None:
        """Put longitudes in one piece from west to east, unless they are already."""
        lon = self.grid.coords[name]
        turns = np.floor((lon.values.astype(np.float64) - west + 360 * ROUNDING) / 360)
        if np.ptp(turns) == 0 and (np.diff(kept) == 1).all():
            return
        coords = dict(self.grid.coords)
        for each in {name, lon.attrs.get("bounds", name)}:
            values = coords[each].values
            moved = (values.T - 360 * turns).T.astype(np.promote_types(values.dtype, np.float32))
            coords[each] = replace(coords[each], values=moved)
        self.grid = replace(self.grid, coords=coords)
        # A meridian that the file has at both of its ends is kept once.
        self._take({lon.dims[0]: np.unique(coords[name].values, return_index=True)[1]})


def axis_named(grid: Grid, word: str) -> str | None:
    """The coordinate or dimension that a term's axis means."""
    if word in grid.coords and set(grid.coords[word].dims) <= set(grid.dims):
        return word
    if (test := _ALIASES.get(word.lower())) and (name := grid.name_of(test)):
        return name
    names = _LEVEL_NAMES if word.lower() == "level" else (word.lower(),)
    return next((name for name in axes_of(grid) if name.lower() in names), None)


def dims_of_axis(grid: Grid, word: str) -> tuple[str, ...]:
    """The dimensions along which the axis of this name runs: none if the grid lacks it."""
    name = axis_named(grid, word) or ""
    return grid.coords[name].dims if name in grid.coords else (name,) * (name in grid.dims)


def axes_of(grid: Grid) -> list[str]:
    """The names by which a grid can be selected."""
    return list(dict.fromkeys([*grid.dims, *grid.links.get("coordinates", "").split()]))


def _degrees_east_of(meridian: float, values: np.ndarray) -> np.ndarray:
    """Longitudes from a meridian, in one piece that is cut where they have their widest gap."""
    east = (values.astype(np.float64) - meridian % 360) % 360
    distinct = np.unique(east[np.isfinite(east)])
    if not len(distinct):
        return east
    widest = np.diff(distinct, append=distinct[0] + 360).argmax()
    east = np.where(east > distinct[widest], east - 360, east)
    return east - 360 * np.round((np.nanmin(east) + np.nanmax(east)) / 720)


def _longitudes_among(term: Selector, values: np.ndarray) -> np.ndarray:
    if term.high is None:
        offsets = (values.astype(np.float64) - ends_of(each)[0] for each in term.choices())
        return np.any([nearest((offset + 180) % 360 - 180) for offset in offsets], axis=0)
    west, east = ends_of(term)
    eastward = values.astype(np.float64) - west
    span, slack = 360 if east - west >= 360 else (east - west) % 360, 180 * ROUNDING
    return (eastward + slack) % 360 <= span + 2 * slack


def _extent(name: str, axis: Array) -> str:
    if not axis.is_numeric:
        names = list(map(str, axis.values.flat))
        return f"{name} {', '.join(names[:8])}{', …' * (len(names) > 8)}"
    ends = dict.fromkeys(f"{end(axis.values):.6g}" for end in (np.nanmin, np.nanmax))
    units = str(axis.attrs.get("units", "1"))
    return f"{name} {' to '.join(ends)}{f' {units}' * (units != '1')}"
