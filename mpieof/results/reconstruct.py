"""The field that some modes describe, with the preparation undone as far as it can be."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.loading.field import Field
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.pieces import slices
from mpieof.preparation.rows import Term
from mpieof.preparation.step import RowStep
from mpieof.preparation.steps import steps_behind
from mpieof.results.decomposition import Decomposition
from mpieof.results.documents import named_apart, netcdf_name, new_document, sample_links
from mpieof.writers.document import Document, Spread

RUN_POINTS, RUN_STEPS = 2**16, 48

# A field's prepared rows, as far as the chosen modes describe them, at some of this rank's points.
Approximation = Callable[[Field, slice], Term]


def real_part(result: Decomposition, patterns: str, modes: np.ndarray) -> Approximation:
    """The real part of the sum of some complex PCs times the maps of the name `patterns`."""
    pcs = result["pcs"][:, modes]
    series = np.hstack([pcs.real, -pcs.imag])

    def approximation(field: Field, points: slice) -> Term:
        maps = field[patterns][modes, points]
        return Term(series, np.vstack([maps.real, maps.imag]))

    return approximation


def left_out(result: Decomposition) -> list[str]:
    """What preparation took out that a reconstruction lacks."""
    steps = steps_behind(result.options, result.samples, result.arrays)
    return [step.lost for step in steps if step.lost]


class _Rebuilder:
    """One variable's values at this rank's points."""

    def __init__(self, result: Decomposition, field: Field, approximation: Approximation) -> None:
        self._field, self._approximation = field, approximation
        steps = steps_behind(result.options, result.samples, result.arrays)
        self._steps = [step for step in steps if isinstance(step, RowStep)]
        self.points, self.samples = len(field.points), result.samples.size

    def _terms(self, points: slice) -> tuple[Term, list[Term]]:
        """One product that holds most of the values, and the climatologies that are added to it."""
        field = self._field
        series, maps = self._approximation(field, points)
        terms = [Term(series, maps * (field["scale"][points] / field["weights"][points]))]
        for step in self._steps:
            if step.statistics.keys() <= field.maps.keys():
                found = {name: field[name][..., points] for name in step.statistics}
                terms += filter(None, [step.removed(found)])
        # Means and trends go in as more modes, which saves passes over the values.
        terms = [Term(np.ones((self.samples, 1)), t.maps) if t.is_constant else t for t in terms]
        series, maps = zip(*(term for term in terms if term.series.ndim == 2), strict=True)
        return Term(np.hstack(series), np.vstack(maps)), [t for t in terms if t.series.ndim == 1]

    def rows(self) -> Iterator[tuple[int, np.ndarray]]:
        """(first point, (points, samples) values): whole rows of the matrix."""
        for points in slices(self.points, max(64, 2 * CACHED_VALUES // self.samples)):
            product, cycles = self._terms(points)
            values = product.by_row()
            for cycle in cycles:
                values += cycle.by_row()
            yield points.start, values

    def runs(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """(sample, first point, values): long runs, worked out in patches that fit the cache."""
        for points in slices(self.points, RUN_POINTS):
            count, patches = points.stop - points.start, []
            for patch in slices(points.stop, CACHED_VALUES // RUN_STEPS, points.start):
                (series, maps), cycles = self._terms(patch)
                patches.append(
                    (slice(patch.start - points.start, patch.stop - points.start), maps, cycles)
                )
            tile = np.empty((RUN_STEPS, count), self._field.dtype)
            for samples in slices(self.samples, RUN_STEPS):
                for patch, maps, cycles in patches:
                    values = series[samples] @ maps
                    for cycle in cycles:
                        values += cycle.maps[cycle.series[samples]]
                    tile[: len(values), patch] = values
                for sample, run in zip(range(samples.start, samples.stop), tile, strict=False):
                    yield sample, points.start, run


def reconstructed_rows(result: Decomposition, approximation: Approximation) -> np.ndarray:
    """(this rank's points, samples), with the variables one below another."""
    points = sum(len(field.points) for field in result.fields)
    rows, offset = np.empty((points, result.samples.size)), 0
    for field in result.fields:
        for first, values in _Rebuilder(result, field, approximation).rows():
            rows[offset + first : offset + first + len(values)] = values
        offset += len(field.points)
    return rows


def reconstruction(
    result: Decomposition, modes: list[int], approximation: Approximation
) -> Document:
    """The fields under their own names. Values are worked out as they are written."""
    document, samples = (
        new_document(result, f"Reconstruction from {len(modes)} modes"),
        result.samples,
    )
    document.attrs["modes"] = np.array(modes, np.int32)
    if lacking := left_out(result):
        document.attrs["comment"] = f"Not put back: {'; '.join(lacking)}."
    grids = named_apart(result.fields, set())
    document.add_coordinates([*grids, samples.members], samples.time.coords)
    names = [netcdf_name(field.name) for field in result.fields]
    for name, field, grid in zip(names, result.fields, grids, strict=True):
        rebuilder, first = _Rebuilder(result, field, approximation), field.points.start
        dims, shape, runs = (*samples.dims, *grid.dims), (*samples.shape, *grid.shape), _by_sample
        if dims == ("column", "row"):
            dims, shape, runs = dims[::-1], shape[::-1], _by_row
        attrs = field.attrs | sample_links(samples, grid.links)
        variable = Spread(
            dims, shape, field.dtype, attrs, partial(runs, rebuilder, samples, grid.size, first)
        )
        document.add(name + f"_{field.label}" * (names.count(name) > 1), variable)
    return document


def _by_row(
    rebuilder: _Rebuilder, samples: Samples, points: int, first: int
) -> Iterator[tuple[int, np.ndarray]]:
    return (((first + top) * samples.size, values) for top, values in rebuilder.rows())


def _by_sample(
    rebuilder: _Rebuilder, samples: Samples, points: int, first: int
) -> Iterator[tuple[int, np.ndarray]]:
    places = samples.places
    for sample, left, run in rebuilder.runs():
        yield int(places[sample]) * points + first + left, run
    for place in np.setdiff1d(np.arange(np.prod(samples.shape)), places).tolist():
        yield place * points + first, np.full(rebuilder.points, np.nan)
