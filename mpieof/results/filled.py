"""The input with its gaps filled, as a document. Values come from the rows as they are written."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import Samples
from mpieof.loading.field import Field
from mpieof.loading.loaded import Loaded
from mpieof.parallel.pieces import as_index, slices
from mpieof.parallel.runlog import history_line
from mpieof.preparation.gaps.passes import unpacked
from mpieof.results.decomposition import Decomposition
from mpieof.results.documents import named_apart, netcdf_name, new_document, sample_links
from mpieof.writers.document import Document, Spread

RUN_POINTS, RUN_STEPS, BLOCK_VALUES = 2**16, 32, 2**20
_PATCH_POINTS = 512  # a transpose must fit the cache


class _Values:
    """One variable at all of this rank's points and all of the input's samples."""

    def __init__(self, field: Field, samples: Samples, columns: np.ndarray) -> None:
        """Only these `columns` of the `samples` have data."""
        self.field, self.samples, self._columns = field, samples, columns
        self.dtype = np.dtype(float) if field.packing else field.dtype  # unpacking rounds nothing
        self._rows = np.full(len(field.points), -1)
        self._rows[field.row_places] = np.arange(field.store.count)

    def _spans(self, most: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """(first point, panel, each point's row in it or -1) for spans that cover the points."""
        rows, points = self._rows, np.arange(len(self._rows))
        # A point without a row goes with the nearest before it that has one.
        anchors = rows[np.maximum.accumulate(np.where(rows >= 0, points, 0))].clip(0)
        order = np.argsort(anchors, kind="stable")
        ranked, store = anchors[order], self.field.store
        for first, panel in store.panels() if store.count else [(0, np.empty((1, store.width)))]:
            here = np.sort(order[slice(*np.searchsorted(ranked, [first, first + len(panel)]))])
            for run in np.split(here, np.flatnonzero(np.diff(here) > 1) + 1):
                for part in slices(len(run), most):
                    yield int(run[part.start]), panel, (rows[run[part]] - first).clip(-1)

    def by_row(self) -> Iterator[tuple[int, np.ndarray]]:
        """(offset, values) in the order (points, samples)."""
        width = self.samples.size
        for point, panel, rows in self._spans(max(1, BLOCK_VALUES // width)):
            block = np.full((len(rows), width), np.nan, self.dtype)
            block[:, as_index(self._columns)] = unpacked(self.field, panel[rows], self._columns)
            block[rows < 0] = np.nan
            yield (self.field.points.start + point) * width, block

    def by_sample(self) -> Iterator[tuple[int, np.ndarray]]:
        """(offset, values) in the order (samples, points)."""
        field, places = self.field, self.samples.places[self._columns]
        starts = np.arange(np.prod(self.samples.shape)) * field.grid.size + field.points.start
        for point, panel, rows in self._spans(RUN_POINTS):
            for steps in slices(len(places), RUN_STEPS):
                tile = np.empty((steps.stop - steps.start, len(rows)), self.dtype)
                columns = self._columns[steps]
                span = panel[:, (first := columns.min()) : columns.max() + 1]
                for patch in slices(len(rows), _PATCH_POINTS):
                    tile[:, patch] = span[rows[patch]][:, as_index(columns - first)].T
                if field.packing:
                    tile *= field.packing[0][columns, None]
                    tile += field.packing[1][columns, None]
                tile[:, rows < 0] = np.nan
                yield from zip((starts[places[steps]] + point).tolist(), tile, strict=True)
        for start in np.delete(starts, places).tolist():
            yield start, np.full(len(field.points), np.nan, self.dtype)

    def array(self) -> np.ndarray:
        """(this rank's points, samples)."""
        values = np.empty((len(self._rows), self.samples.size), self.dtype)
        for offset, block in self.by_row():
            values[offset // self.samples.size - self.field.points.start :][: len(block)] = block
        return values


@dataclass(repr=False, eq=False)
class Filled:
    """Data whose rows have been filled."""

    loaded: Loaded
    by_variable: dict[str, Array]  # what becomes the variables' attributes
    words: str

    def _values(self) -> list[_Values]:
        return [
            _Values(each, self.loaded.input.samples, self.loaded.columns)
            for each in self.loaded.fields
        ]

    def array(self) -> np.ndarray:
        """(this rank's points, samples), with the variables one below another."""
        first, *others = (values.array() for values in self._values())
        return np.concatenate([first, *others]) if others else first

    def document(self) -> Document:
        """The variables under their own names."""
        loaded, samples = self.loaded, self.loaded.input.samples
        origin = Decomposition(loaded.team, "", [], samples, {}, {}, {}, [], [history_line()])
        document, grids = new_document(origin, "gaps filled"), named_apart(loaded.fields, set())
        document.add_coordinates([*grids, samples.members], samples.time.coords)
        document.attrs |= {name: loaded.counts[name] for name in ("gaps_filled", "fill_modes")}
        document.attrs["comment"] = f"{self.words}."
        for i, (values, grid) in enumerate(zip(self._values(), grids, strict=True)):
            field, runs = values.field, values.by_sample
            dims, shape = (*samples.dims, *grid.dims), (*samples.shape, *grid.shape)
            if dims == ("column", "row"):
                dims, shape, runs = dims[::-1], shape[::-1], values.by_row
            attrs = field.attrs | sample_links(samples, grid.links)
            attrs |= {name: array.values[i] for name, array in self.by_variable.items()}
            document.add(netcdf_name(field.name), Spread(dims, shape, values.dtype, attrs, runs))
        return document
