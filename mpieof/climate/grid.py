"""Where a field's points lie, in the terms of the CF conventions."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from mpieof.climate.base_units import pascals

ROUNDING = 2.0**-22  # of a coordinate that was once float32, relative to its size
# What precedes a direction in units. It never gives back the "s" of "degrees" to stand for south.
DEGREES = "deg(rees?)?+[ _]?"


def is_latitude(attrs: Mapping[str, Any]) -> bool:
    """Whether CF's attributes make a variable a true latitude."""
    return _is_angle(attrs, "latitude", "(n(orth)?|s(outh)?)")


def is_longitude(attrs: Mapping[str, Any]) -> bool:
    """Whether CF's attributes make a variable a true longitude."""
    return _is_angle(attrs, "longitude", "(e(ast)?|w(est)?)")


def _is_angle(attrs: Mapping[str, Any], name: str, direction: str) -> bool:
    standard, units = str(attrs.get("standard_name")), str(attrs.get("units")).strip().lower()
    by_units = re.fullmatch(DEGREES + direction, units) and standard != f"grid_{name}"
    return standard == name or bool(by_units)


def is_vertical(attrs: Mapping[str, Any]) -> bool:
    """Whether CF's attributes make a coordinate the vertical one."""
    axis, positive, units = (str(attrs.get(key)).lower() for key in ("axis", "positive", "units"))
    return axis == "z" or positive in ("up", "down") or bool(pascals(units))


@dataclass(frozen=True)
class Array:
    """A CF variable in memory, unpacked, with NaN for missing floats and `str` for text."""

    dims: tuple[str, ...]
    values: np.ndarray
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def is_numeric(self) -> bool:
        """Whether it holds numbers."""
        return self.values.dtype.kind in "fiu"

    def at(self, positions: Mapping[str, np.ndarray]) -> "Array":
        """The array at some positions along those of its dimensions that are named."""
        values = self.values
        for axis, dim in enumerate(self.dims):
            if dim in positions:
                values = values.take(positions[dim], axis)
        return replace(self, values=values)

    def equals(self, other: "Array") -> bool:
        """Whether two arrays have the same dimensions and values."""
        nan = self.is_numeric and other.is_numeric
        return self.dims == other.dims and np.array_equal(self.values, other.values, nan)

    def spread_over(self, dims: tuple[str, ...]) -> np.ndarray:
        """The values as a view that broadcasts against an array with these dimensions."""
        ordered = self.values.transpose([self.dims.index(d) for d in dims if d in self.dims])
        return np.expand_dims(ordered, tuple(i for i, d in enumerate(dims) if d not in self.dims))


@dataclass(frozen=True)
class Grid:
    """A field's dimensions other than time. Its points are numbered in C order.

    `coords` holds all that a result carries over: coordinates, bounds and grid mapping.
    `links` holds the attributes by which a field on this grid refers to them.
    """

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coords: dict[str, Array] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)

    @classmethod
    def plain(cls, count: int, index: np.ndarray | None = None) -> "Grid":
        """The rows of a plain matrix. Without an `index` they count from 0, which takes no room."""
        coords = {} if index is None else {"row": Array(("row",), index, {"long_name": "row"})}
        return cls(("row",), (count,), coords)

    @property
    def size(self) -> int:
        """The number of points."""
        return prod(self.shape)

    def name_of(self, test: Callable[[Mapping[str, Any]], bool]) -> str | None:
        """The coordinate whose attributes pass a test: a dimension's own if any, a scalar last.

        Angles of more dimensions come first: beside them, a dimension's own are only nominal.
        """
        names = [
            name
            for name in (*self.dims, *self.links.get("coordinates", "").split())
            if (array := self.coords.get(name)) and array.is_numeric and test(array.attrs)
        ]
        if test in (is_latitude, is_longitude):
            names.sort(key=lambda name: -len(self.coords[name].dims))
        return min(names, key=lambda name: self.coords[name].values.size == 1, default=None)

    @property
    def latitude(self) -> Array | None:
        """The latitudes in degrees: of a dimension, of each cell, or a single one."""
        return self.coords.get(self.name_of(is_latitude) or "")

    @property
    def longitude(self) -> Array | None:
        """The longitudes in degrees: of a dimension, of each cell, or a single one."""
        return self.coords.get(self.name_of(is_longitude) or "")

    @property
    def vertical(self) -> Array | None:
        """The vertical coordinate."""
        return self.coords.get(self.name_of(is_vertical) or "")

    @property
    def horizontal_dims(self) -> tuple[str, ...]:
        """The dimensions along which latitude or longitude varies."""
        angles = [angle for angle in (self.latitude, self.longitude) if angle]
        return tuple(dim for dim in self.dims if any(dim in angle.dims for angle in angles))

    def places_along(self, dims: Iterable[str], points: np.ndarray | int) -> np.ndarray:
        """The numbers that some points have on the grid of `dims` alone."""
        places = np.zeros_like(points, np.int64)
        for axis in map(self.dims.index, dims):
            size, stride = self.shape[axis], prod(self.shape[axis + 1 :])
            places = places * size + points // stride % size
        return places

    def offsets_of(self, dims: tuple[str, ...], places: np.ndarray) -> np.ndarray:
        """The points at some places along `dims`, and at the start of all other dimensions."""
        offsets = np.zeros_like(places)
        for axis in map(self.dims.index, reversed(dims)):
            places, index = np.divmod(places, self.shape[axis])
            offsets = offsets + index * prod(self.shape[axis + 1 :])
        return offsets

    def along(self, dims: Iterable[str]) -> "Grid":
        """The grid of some of the dimensions, in their order, with the coordinates they hold."""
        dims = tuple(dims)
        shape = tuple(self.shape[self.dims.index(dim)] for dim in dims)
        coords = {name: a for name, a in self.coords.items() if set(a.dims) <= set(dims)}
        return Grid(dims, shape, coords, self.links)

    def part_along(self, dims: Sequence[str]) -> "Grid":
        """The same, with no link to a coordinate that needs the other dimensions."""
        others = set(self.dims) - set(dims)
        coords = {name: a for name, a in self.coords.items() if others.isdisjoint(a.dims)}
        links = {
            key: " ".join(kept)
            for key, names in self.links.items()
            if (kept := [name for name in names.split() if name in coords])
        }
        return replace(self.along(dims), coords=coords, links=links)

    def apart_from(self, others: Iterable["Grid"], reserved: Iterable[str], suffix: str) -> "Grid":
        """The grid with a suffix on names that are reserved, or that `others` use otherwise."""
        mine, taken = self._sizes(), set(reserved)
        for other in others:
            theirs = other._sizes()
            taken |= {dim for dim in mine if theirs.get(dim, mine[dim]) != mine[dim]}
            for name in self.coords.keys() & other.coords.keys():
                if not self.coords[name].equals(other.coords[name]):
                    taken.add(name)
            taken |= (self.coords.keys() ^ other.coords.keys()) & {*self.dims} & {*other.dims}
        taken |= {name for name, array in self.coords.items() if taken & set(array.dims)}
        taken |= {n for n, array in self.coords.items() if array.attrs.get("bounds") in taken}

        def renamed(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(f"{name}_{suffix}" if name in taken else name for name in names)

        coords = {}
        for name, array in zip(renamed(self.coords), self.coords.values(), strict=True):
            bounds = {k: renamed([v])[0] for k, v in array.attrs.items() if k == "bounds"}
            coords[name] = Array(renamed(array.dims), array.values, array.attrs | bounds)
        links = {key: " ".join(renamed(names.split())) for key, names in self.links.items()}
        return Grid(renamed(self.dims), self.shape, coords, links)

    def _sizes(self) -> dict[str, int]:
        arrays = [
            (self.dims, self.shape),
            *((a.dims, a.values.shape) for a in self.coords.values()),
        ]
        return {dim: n for dims, shape in arrays for dim, n in zip(dims, shape, strict=True)}

    def difference(self, other: "Grid") -> str | None:
        """Why two grids differ, whatever they call their axes; None if only rounding does."""
        if self.shape != other.shape:
            sizes = (" × ".join(map(str, grid.shape or (1,))) for grid in (self, other))
            return "{} points against {}".format(*sizes)
        if self.dims != other.dims and set(self.dims) == set(other.dims):
            return f"dimensions ({', '.join(self.dims)}) against ({', '.join(other.dims)})"
        pairs = [(self.name_of(test), other.name_of(test)) for test in (is_latitude, is_longitude)]
        for name, counterpart in dict.fromkeys([*pairs, *zip(self.dims, other.dims, strict=True)]):
            if name not in self.coords and counterpart not in other.coords:
                continue
            mine, theirs = self._along(name), other._along(counterpart)
            if mine and theirs and mine.dims and theirs.dims:
                values = np.broadcast_arrays(
                    mine.spread_over(self.dims), theirs.spread_over(other.dims)
                )
                unequal = _unequal(values[0], values[1], circular=is_longitude(mine.attrs))
                if unequal.any():
                    return f"{name} {values[0][unequal][0]!s} against {values[1][unequal][0]!s}"
        return None

    def level_difference(self, other: "Grid") -> str | None:
        """How the single levels of two grids differ, if both have one."""
        mine, theirs = self.vertical, other.vertical
        if not (mine and theirs) or mine.dims or theirs.dims:
            return None
        words = f"{self.name_of(is_vertical)} {mine.values} against {theirs.values}"
        return words if _unequal(mine.values, theirs.values, circular=False) else None

    def _along(self, name: str | None) -> Array | None:
        if name == "row" and not self.coords:
            return Array(self.dims, np.arange(self.size))
        return self.coords.get(name or "")


def _unequal(mine: np.ndarray, theirs: np.ndarray, circular: bool) -> np.ndarray:
    if "f" not in (kinds := {mine.dtype.kind, theirs.dtype.kind}) or kinds - set("fiu"):
        return mine != theirs
    gap = mine.astype(np.float64) - theirs
    size = 360 if circular else np.fmax.reduce(np.abs(mine), axis=None, initial=0)
    return np.abs((gap + 180) % 360 - 180 if circular else gap) > ROUNDING * size
