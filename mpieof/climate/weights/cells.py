"""The areas of cells that each have their own latitude and longitude.

Published grids have wrong corners, cells without a position, and holes. So each cell's corners are
held against its centre and its neighbours. No area depends on the box that it was asked for in.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpieof.climate.sphere import fan_areas, triangle_areas, unit_vectors
from mpieof.climate.weights.edges import holes
from mpieof.parallel.pieces import Box, slices

Corners = tuple[np.ndarray, np.ndarray]  # latitudes and longitudes, with the corners last
_MARGIN = 6  # cells further away than this have no effect on an area
_FAR_OFF = 4  # times larger or smaller than its neighbours make it, an area is not believed
_SPARSE = 0.02  # cells that fill less than this share of the space are far from their neighbours


class _Polygons(NamedTuple):
    areas: np.ndarray  # NaN where the corners enclose nothing
    lopsided: np.ndarray  # whether the corners lie at very different distances from the centre
    off_centre: np.ndarray  # whether their mean is far from it, or one of them is missing
    astray: np.ndarray  # whether they lie well away from it

    @classmethod
    def of(cls, centres: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> "_Polygons":
        with np.errstate(invalid="ignore"):
            corners = unit_vectors(np.moveaxis(lat, -1, 0), np.moveaxis(lon, -1, 0))
        areas, away = fan_areas(corners), np.linalg.norm(corners - centres[:, None], axis=0)
        nearest, furthest = np.fmin.reduce(away), np.fmax.reduce(away)
        across = np.fmax.reduce(np.linalg.norm(corners - corners[:, :1], axis=0))
        areas[~(areas > 1e-9 * across**2) | (across < 1e-12)] = np.nan
        centred = np.linalg.norm(corners.mean(axis=1) - centres, axis=0) < 0.25 * furthest
        return cls(areas, furthest > 1.5 * nearest, ~centred, nearest > 2 * across)

    @property
    def credible(self) -> bool:
        """Whether at least half of the cells have corners that belong to them."""
        return bool(np.mean(~np.isnan(self.areas) & ~self.astray) >= 0.5)


def known_centres(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The latitudes, with NaN where NEMO has put a whole block of land at (0, 0) or (-1, -1)."""
    for placeholder in (0, -1):
        # A grid that wraps round may hold a true place twice.
        if np.count_nonzero(there := (lat == placeholder) & (lon == placeholder)) > 2:
            lat = np.where(there, np.nan, lat)
    return lat


def _sample(lat: np.ndarray, lon: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """The positions of some cells that have a centre, from all over the grid."""
    known = np.flatnonzero(~np.isnan(lat + lon))
    # Multiples of the golden ratio line up with no row or column.
    shares = np.arange(1, min(count, len(known)) + 1) * 0.6180339887498949 % 1
    return np.unravel_index(known[(shares * len(known)).astype(int)], lat.shape)


def _median(values: np.ndarray) -> np.ndarray:
    """The lower median along the last axis of what is not NaN, or NaN if all is."""
    middle = np.maximum(np.count_nonzero(~np.isnan(values), axis=-1) - 1, 0) // 2
    return np.take_along_axis(np.sort(values), np.asarray(middle)[..., None], -1)[..., 0]


class Curvilinear:
    """A 2-D grid, whose cells have their neighbours beside them in the arrays."""

    def __init__(self, lat: np.ndarray, lon: np.ndarray, corners: Corners | None) -> None:
        self._lat, self._lon, self.corners = known_centres(lat, lon), lon, None
        spots = _sample(self._lat, lon, 64)
        centres = unit_vectors(self._lat[spots], lon[spots])
        # Each spot's own area needs only the cells next to it.
        rows, columns = (
            np.add.outer([-1, 0, 1], at).clip(0, size - 1)
            for at, size in zip(spots, lat.shape, strict=True)
        )
        near = rows[:, None], columns[None]
        patches = unit_vectors(self._lat[near], lon[near])
        sides = patches[:, 2, 1] - patches[:, 0, 1], patches[:, 1, 2] - patches[:, 1, 0]
        spans = np.ptp(rows, axis=0) * np.ptp(columns, axis=0)
        spaced = np.linalg.norm(np.cross(*sides, axis=0), axis=0) / spans
        self._typical, self._share = float(_median(np.r_[spaced, np.nan])), 1.0
        if corners and len(spaced):
            polygons = _Polygons.of(centres, corners[0][spots], corners[1][spots])
            with np.errstate(divide="ignore", invalid="ignore"):
                share = float(_median(polygons.areas / spaced))
            if polygons.credible and not share > _FAR_OFF:
                # Cells of a grid that was thinned out fill only a share of the space around them.
                self.corners, self._share = corners, share if share < 0.75 else 1.0

    def areas(self, box: Box) -> np.ndarray:
        """The areas in a box."""
        down, across = box
        height = max(8 * _MARGIN, 2**16 // (across.stop - across.start))
        parts = slices(down.stop, height, down.start)
        return np.concatenate([self._patch((part, across)) for part in parts])

    def _patch(self, box: Box) -> np.ndarray:
        wider = tuple(slice(max(0, side.start - _MARGIN), side.stop + _MARGIN) for side in box)
        centres = unit_vectors(self._lat[wider], self._lon[wider])
        areas = _areas_around(centres) * self._share
        if self.corners:
            polygons = _Polygons.of(centres, *(angles[wider] for angles in self.corners))
            with np.errstate(divide="ignore", invalid="ignore"):
                ratio = polygons.areas / areas
            odd = polygons.off_centre | polygons.lopsided
            # In a grid that was thinned out, distant neighbours give only a rough size.
            slack = 1.25 if self._share > _SPARSE else _FAR_OFF
            odd &= ~((ratio > 1 / slack) & (ratio < slack))
            odd &= ~np.isnan(centres[0])  # without a centre, the corners are all there is to go by
            odd |= np.isnan(areas) & (polygons.areas > _FAR_OFF**2 * self._typical)
            wrong = np.isnan(polygons.areas) | polygons.astray | odd | (ratio > _FAR_OFF)
            areas = np.where(wrong, areas, polygons.areas)
        if (lacking := np.isnan(areas)).any():
            windows = sliding_window_view(np.pad(areas, 2, constant_values=np.nan), (5, 5))
            nearby = _median(windows[lacking].reshape(-1, 25))
            areas[lacking] = np.nan_to_num(nearby, nan=self._typical * self._share)
        inner = (
            slice(b.start - w.start, b.stop - w.start) for b, w in zip(box, wider, strict=True)
        )
        return areas[tuple(inner)]


def _areas_around(centres: np.ndarray) -> np.ndarray:
    """Areas from (3, y, x) centres. Each corner is the mean of the four centres around it.

    Beside a hole or a missing centre, a cell is the parallelogram of its steps to the other side.
    """
    sides, beside_hole = [], np.zeros(centres.shape[1:], bool)
    for axis in (1, 2):
        steps = np.diff(np.moveaxis(centres, axis, -1), prepend=np.nan, append=np.nan)
        gaps = holes(np.linalg.norm(steps, axis=0))
        steps[:, gaps] = np.nan
        beside_hole |= np.moveaxis(gaps[:, 1:] | gaps[:, :-1], -1, axis - 1)
        sides.append(np.moveaxis(steps, -1, axis))
    whole = np.where(beside_hole, np.nan, centres)
    whole = np.pad(whole, [(0, 0), (1, 1), (1, 1)], "reflect", reflect_type="odd")
    pairs = whole[:, 1:] + whole[:, :-1]
    corners = pairs[..., 1:] + pairs[..., :-1]
    with np.errstate(invalid="ignore"):
        corners /= np.linalg.norm(corners, axis=0)
    first, third = corners[:, :-1, :-1], corners[:, 1:, 1:]
    halves = (triangle_areas(first, c, third) for c in (corners[:, 1:, :-1], corners[:, :-1, 1:]))
    areas = np.add(*halves)
    # Where a whole row meets at a pole, each cell is a sliver that the corners cover four times.
    pole = np.abs(centres[2]) == 1
    for axis in (0, 1):
        areas[pole & pole.all(axis, keepdims=True)] /= 4
    y, x = np.nonzero(np.isnan(areas))
    down = _mean_of_known(sides[0][:, y, x], sides[0][:, y + 1, x])
    across = _mean_of_known(sides[1][:, y, x], sides[1][:, y, x + 1])
    areas[y, x] = np.linalg.norm(np.cross(down, across, axis=0), axis=0)
    return np.where(areas > 0, areas, np.nan)


def _mean_of_known(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (np.fmin(one, other) + np.fmax(one, other)) / 2


class Unstructured:
    """Cells with corners, in any order. A doubtful one's neighbours are the nearest cells."""

    def __init__(self, lat: np.ndarray, lon: np.ndarray, corners: Corners) -> None:
        self._lat, self._lon, self._corners = lat, lon, corners
        spots = _sample(lat, lon, 256)
        self.credible = len(spots[0]) > 0 and self._polygons(spots).credible

    def areas(self, box: Box) -> np.ndarray:
        """The areas in a box."""
        shape = tuple(side.stop - side.start for side in box)
        areas = np.empty(shape)
        for part in slices(areas.size, 2**13):
            inside = np.unravel_index(np.arange(part.start, part.stop), shape)
            cells = tuple(at + side.start for at, side in zip(inside, box, strict=True))
            areas[inside] = self._checked(cells)
        return areas

    def _polygons(self, cells: tuple[np.ndarray, ...]) -> _Polygons:
        lat, lon = self._corners
        return _Polygons.of(self._centres(cells), lat[cells], lon[cells])

    def _centres(self, cells: tuple[np.ndarray, ...]) -> np.ndarray:
        return unit_vectors(self._lat[cells], self._lon[cells])

    def _checked(self, cells: tuple[np.ndarray, ...]) -> np.ndarray:
        areas, lopsided, _, astray = self._polygons(cells)
        areas[astray] = np.nan
        doubtful = (np.isnan(areas) | lopsided) & ~np.isnan(self._lat[cells] + self._lon[cells])
        if doubtful.any():
            tree, known = self._tree
            centres = self._centres(tuple(at[doubtful] for at in cells))
            nearest = tree.query(centres.T, k=list(range(1, min(16, tree.n) + 1)))[1]
            others = self._polygons(tuple(at[nearest] for at in known))
            usual = _median(np.where(others.lopsided | others.astray, np.nan, others.areas))
            usual = np.where(np.isnan(usual), _median(others.areas), usual)
            areas[doubtful] = np.where(areas[doubtful] < _FAR_OFF * usual, areas[doubtful], usual)
        return areas

    @cached_property
    def _tree(self) -> tuple[Any, tuple[np.ndarray, ...]]:
        from scipy.spatial import KDTree

        known = np.nonzero(~np.isnan(self._lat + self._lon))
        return KDTree(self._centres(known).T, balanced_tree=False, compact_nodes=False), known
