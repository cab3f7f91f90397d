"""The field that some modes describe, with all preparation undone."""

from collections.abc import Iterator

import numpy as np

from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.pieces import slices
from mpieof.preparation.anomaly import Statistics
from mpieof.preparation.sweep import recipe_for
from mpieof.results.decomposition import Decomposition, Field
from mpieof.results.files import netcdf_name, new_document, time_links
from mpieof.writers.document import Document, Spread

RUN_POINTS, RUN_STEPS = 2**16, 48


class _Rebuilder:
    """One variable's values at this rank's points, from the modes numbered from 0 in `modes`."""

    def __init__(self, result: Decomposition, part: Field, modes: np.ndarray) -> None:
        self._part, self._modes = part, modes
        self._recipe = recipe_for(result.options, result.time)
        self.points, self.steps = len(part.weights), result.time.size
        # The mean and the trend go in as two more modes, which saves passes over the values.
        self._series = np.column_stack([result.pcs[:, modes], *self._recipe.line_terms(self.steps)])

    def _maps(self, points: slice) -> tuple[np.ndarray, Statistics]:
        part, found = self._part, self._part.statistics[points]
        maps = part.eofs[self._modes, points] * (found.scale / part.weights[points])
        return np.concatenate([maps, self._recipe.line(found)]), found

    def rows(self) -> Iterator[tuple[int, np.ndarray]]:
        """(first point, (points, steps) values): whole rows of the matrix."""
        series = self._series.T.copy()
        for points in slices(self.points, max(32, 2 * CACHED_VALUES // self.steps)):
            maps, found = self._maps(points)
            values = maps.T @ series
            if found.climatology is not None:
                values += self._recipe.cycle(found, slice(None)).T
            yield points.start, values

    def runs(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """(step, first point, values): long runs, worked out in patches that fit the cache."""
        for points in slices(self.points, RUN_POINTS):
            count = points.stop - points.start
            parts = slices(count, CACHED_VALUES // RUN_STEPS)
            patches = [
                (p, *self._maps(slice(points.start + p.start, points.start + p.stop)))
                for p in parts
            ]
            tile = np.empty((RUN_STEPS, count), self._part.dtype)
            for steps in slices(self.steps, RUN_STEPS):
                for patch, maps, found in patches:
                    values = self._series[steps] @ maps
                    if found.climatology is not None:
                        values += self._recipe.cycle(found, steps)
                    tile[: len(values), patch] = values
                for step, run in zip(range(steps.start, steps.stop), tile, strict=False):
                    yield step, points.start, run


def reconstructed_rows(result: Decomposition, modes: np.ndarray) -> np.ndarray:
    """(this rank's points, steps), with the variables one below another."""
    rows, offset = np.empty((sum(len(part.weights) for part in result.fields), result.time.size)), 0
    for part in result.fields:
        for first, values in _Rebuilder(result, part, modes).rows():
            rows[offset + first : offset + first + len(values)] = values
        offset += len(part.weights)
    return rows


def reconstruction(result: Decomposition, modes: np.ndarray) -> Document:
    """The fields under their own names. Values are worked out as they are written."""
    document = new_document(result, f"Reconstruction from {len(modes)} modes")
    document.attrs["modes"] = (modes + 1).astype(np.int32)
    document.add_coordinates([part.grid for part in result.fields], result.time.coords)
    for part in result.fields:
        document.add(netcdf_name(part.name), _variable(result, part, modes))
    return document


def _variable(result: Decomposition, part: Field, modes: np.ndarray) -> Spread:
    rebuilder, grid, time = _Rebuilder(result, part, modes), part.grid, result.time
    first, attrs = int(part.owners[result.team.rank]), part.attrs | time_links(time, grid.links)

    def by_rows() -> Iterator[tuple[int, np.ndarray]]:
        return (((first + top) * time.size, values) for top, values in rebuilder.rows())

    def by_steps() -> Iterator[tuple[int, np.ndarray]]:
        return ((step * grid.size + first + left, run) for step, left, run in rebuilder.runs())

    if (*grid.dims, time.dim) == ("row", "column"):
        return Spread(("row", "column"), (grid.size, time.size), part.dtype, attrs, by_rows)
    return Spread((time.dim, *grid.dims), (time.size, *grid.shape), part.dtype, attrs, by_steps)
