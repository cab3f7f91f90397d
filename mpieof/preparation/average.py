"""`--average`: the weighted mean along an axis, over the valid values."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.region import axis_named, dims_of_axis
from mpieof.errors import InputError
from mpieof.loading.field import Field, Map
from mpieof.loading.gap_rule import normalize_weights
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.options import Options
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import Piece, as_array, as_index, slices
from mpieof.preparation import next_grid
from mpieof.preparation.next_grid import NEXT_POINT
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import Context, Found, MatrixStep, RowStep
from mpieof.readers.source import Input

LACKING = "lacking_variance"
Batches = Iterable[tuple[np.ndarray, np.ndarray]]  # places among a field's points, and their rows


def _dimension(grid: Grid, axis: str) -> str | None:
    """The dimension along which an axis runs, if the grid has the axis."""
    name, dims = axis_named(grid, axis), dims_of_axis(grid, axis)
    lat, lon = grid.latitude, grid.longitude
    if len(dims) > 1 or (lat and lon and set(dims) & set(lat.dims) & set(lon.dims)):
        raise InputError(
            f"--average {axis}: each cell has its own {name}, so there is no axis to average "
            "along. Regrid the data first."
        )
    return dims[0] if dims else None


class Rounding(RowStep):
    """Rows that are left with only rounding errors become zero, while that can still be told."""

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.average and options.standardize)

    def apply(self, rows: Rows, found: Found) -> None:
        sizes = np.sqrt(np.vecdot(rows.values, rows.values) / rows.counts.clip(1))
        rows.values[sizes <= rows.noise * rows.level] = 0


class Average(MatrixStep):
    """A variable that lacks the axis stays as it is. Means and trends are averaged too."""

    heading = "Average"
    copies_rows = True
    merges_rows = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.words = f"the weighted mean along {self.options.average}"
        self.lost = f"the variation along {self.options.average}"

    @staticmethod
    def wanted(options: Options) -> bool:
        return options.average is not None

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        dims = [_dimension(source.grid, str(options.average)) for source in data.sources]
        if not any(dims):
            raise InputError(f"--average {options.average}: {data.name} has no such axis.")
        return data

    def run(self, loaded: Loaded) -> None:
        for i, field in enumerate(loaded.fields):
            if stored := next_grid.stored_successor(field):
                new = next_grid.successor(loaded, field, stored.grid)
            elif not field.like and (dim := _dimension(field.grid, str(self.options.average))):
                new = _without(loaded, field, dim, loaded.input.weightings[i].normalized)
            else:
                continue
            filled = not field.like and LACKING in field.maps
            lacking = _lacking_squares(loaded, field, new) if filled else None
            _average_rows(loaded, field, new)
            if lacking is not None:
                squares = _squares(loaded, new)
                shares = lacking / np.where(squares > 0, squares, np.inf)
                new.maps[LACKING] = next_grid.as_map(field.maps[LACKING], shares[:, None])
            loaded.fields[i] = new
        if not loaded.fields[0].like:
            normalize_weights(loaded)


def _without(loaded: Loaded, field: Field, dim: str, has_areas: bool) -> Field:
    """A field on the grid that lacks a dimension, with its maps but no rows. Collective."""
    grid, others = field.grid, [each for each in field.grid.dims if each != dim]
    next_grid.set_next_points(field, grid.places_along(others, as_array(field.points)))
    new = next_grid.successor(loaded, field, grid.part_along(others))
    places, everywhere = np.arange(len(field.points)), slice(0, int(np.diff(new.owners).max()))
    add_up = partial(_sums, loaded, field, new, everywhere)
    for name, each, rows in next_grid.statistics_of(field):
        if name != LACKING:
            sums = add_up([(places, rows)], rows.shape[1])
            new.maps[name] = next_grid.as_map(each, _means(sums))
    # Areas add up along the axis. Other weights are averaged, so that "none" stays 1.
    counts, squares = add_up([(places, field["weights"][:, None] ** -2)], 1)[..., 0].T
    squares = np.where(counts > 0, squares, np.nan) / (1 if has_areas else counts.clip(1))
    new.maps["weights"] = Map((), np.sqrt(squares), field.maps["weights"].meaning)
    return new


def _lacking_squares(loaded: Loaded, field: Field, new: Field) -> np.ndarray:
    """The sum of squares that each mean lacks, if its points lack unrelated noise. Collective."""
    lacking = field["weights"] ** 2 * field[LACKING] * _squares(loaded, field)
    batch = np.arange(len(field.points)), lacking[:, None]
    everywhere = slice(0, int(np.diff(new.owners).max()))
    total, weights = _sums(loaded, field, new, everywhere, [batch], 1)[..., 0].T
    return total / np.where(weights > 0, weights, np.nan) ** 2


def _squares(loaded: Loaded, field: Field) -> np.ndarray:
    """The sum of squares of each point's row, or 0 if it has none. Collective."""
    squares = np.zeros(len(field.points))
    with loaded.team.agreed():
        for places, rows in next_grid.stored_rows(field, CACHED_VALUES):
            squares[places] = np.nansum(np.square(rows, dtype=float), axis=1)
    return squares


def _average_rows(loaded: Loaded, field: Field, new: Field) -> None:
    """Fill the new field's store, in rounds whose sums fit its memory. Collective."""
    width, points, gaps = field.store.width, [new.row_points], [new.row_gaps]
    at_once = min(loaded.team.allgather(max(field.store.memory // 2, loaded.limit))) // (16 * width)
    for some in slices(int(np.diff(new.owners).max()), at_once):
        batches = next_grid.stored_rows(field, loaded.limit // 16)
        sums = _sums(loaded, field, new, some, batches, width)
        with loaded.team.agreed():
            for part in slices(len(sums), 2**16 // width):
                used = np.flatnonzero(sums[part, 1].any(axis=1))
                means = _means(sums[part][used])
                new.store.append(means)
                points.append(new.points.start + some.start + part.start + used)
                gaps.append(np.count_nonzero(np.isnan(means), axis=1))
    new.row_points, new.row_gaps = np.concatenate(points), np.concatenate(gaps)
    del field.store


def _sums(
    loaded: Loaded, field: Field, new: Field, some: slice, batches: Batches, width: int
) -> np.ndarray:
    """(points, 2, width) sums of w² × value and of w², at `some` of each rank's new points."""
    sums = np.zeros((len(new.points[some]), 2, width))

    def pieces() -> Iterator[Piece]:
        for places, values in batches:
            targets = np.nan_to_num(field[NEXT_POINT][places], nan=-1).astype(np.int64)
            local = targets - new.owners[np.searchsorted(new.owners, targets, "right") - 1]
            wanted = np.flatnonzero((targets >= 0) & (local >= some.start) & (local < some.stop))
            if len(wanted := wanted[np.argsort(targets[wanted], kind="stable")]):
                rows, counts = np.unique(targets[wanted], return_counts=True)
                both = _group_sums(values, field["weights"][places] ** 2, wanted, counts)
                yield Piece(rows, range(2 * width), both.reshape(len(rows), 2 * width))

    def add(piece: Piece) -> None:
        sums[as_index(as_array(piece.rows) - some.start)] += piece.values.reshape(-1, 2, width)

    deliver(loaded.team, pieces(), new.owners, add, loaded.limit)
    return sums


def _group_sums(
    values: np.ndarray, squares: np.ndarray, rows: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The same for `rows` of `values`, which are listed in groups of so many each."""
    # Short groups repeat their last row with no weight, so that one product serves many groups.
    nth = np.arange(counts.max())
    table = rows[(np.cumsum(counts) - counts)[:, None] + np.minimum(nth, counts[:, None] - 1)]
    weights = (squares[table] * (nth < counts[:, None]))[:, None]
    both = np.empty((len(counts), 2, values.shape[1]))
    for part in slices(len(counts), CACHED_VALUES // (len(nth) * values.shape[1])):
        block = values[table[part]].astype(float, copy=False)
        both[part, :1], both[part, 1:] = weights[part] @ block, weights[part].sum(2, keepdims=True)
        if np.isnan(both[part, 0]).any():
            valid = ~np.isnan(block)
            both[part, :1] = weights[part] @ np.where(valid, block, 0)
            both[part, 1:] = weights[part] @ valid
    return both


def _means(sums: np.ndarray) -> np.ndarray:
    return sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)
