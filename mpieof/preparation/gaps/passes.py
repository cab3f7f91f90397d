"""The trips over all rows: to take the training rows, to refine the modes, and to fill the gaps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from mpieof.loading.field import Field
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.choice import job
from mpieof.matrix.kernels.deferred import columns_of
from mpieof.matrix.kernels.gappy import DTYPE, Gaps, at_gaps, standardized
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import as_index, slices
from mpieof.preparation.gaps.model import Model

T = TypeVar("T")

MOST_STEPS = 30
LEAST_ROWS_A_FIELD = 32
# Kernels leave little to do for each value, so their tiles are large to keep the interpreter idle.
TILE_VALUES, COMPILED_TILE_VALUES = 2 * CACHED_VALUES, 2**20
# Multiples of the golden ratio spread evenly over any grid. This is its fraction, in 64 bits.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def rows_in_use(field: Field) -> np.ndarray:
    """Which stored rows have passed the gap rule and have a weight."""
    return ~np.isnan(field["weights"][field.row_places])


def unpacked(field: Field, stored: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The values of some stored rows in some columns. Packed ones become float64."""
    values = columns_of(stored, as_index(columns))
    if field.packing:
        values = values * field.packing[0][columns].astype(float)
        values += field.packing[1][columns]
    return values


def training_rows(loaded: Loaded, share: float) -> list[np.ndarray]:
    """On rank 0, about this share of each field's rows, whichever ranks hold them. Collective."""
    team, by_field = loaded.team, []
    for field in loaded.fields:
        used = rows_in_use(field)
        lots = field.row_points.astype(np.uint64) * _GOLDEN / 2.0**64
        chosen = used & (lots < max(share, LEAST_ROWS_A_FIELD / team.sum(int(used.sum()))))
        parts = [np.empty((0, field.store.width), field.dtype)]
        with team.agreed():
            parts += [panel[chosen[top:][: len(panel)]] for top, panel in field.store.panels()]
        if everyone := team.gather((field.row_points[chosen], np.concatenate(parts))):
            points, rows = map(np.concatenate, zip(*everyone, strict=True))
            by_field.append(unpacked(field, rows[np.argsort(points)], loaded.columns))
    return by_field


def refined(loaded: Loaded, model: Model) -> Model:
    """The model after a step of its modes towards those of all rows. Collective."""
    known, team = model.known, loaded.team

    def sums(field: Field, used: np.ndarray, here: slice, stored: np.ndarray) -> np.ndarray:
        rows = unpacked(field, stored[as_index(np.flatnonzero(used[here]))], loaded.columns)
        values, missing, _, _ = standardized(rows)
        factors, _ = model.regression.solve(values, gaps := Gaps(missing), MOST_STEPS)
        residual, factors = model.residual(factors, values, gaps), factors[:, known:].astype(DTYPE)
        gradient = np.c_[residual.T @ factors, gaps.valid.sum(axis=0)]
        return np.r_[gradient, np.c_[factors.T @ factors, np.full(model.modes, len(rows))]]

    total = np.zeros((len(model.series) + model.modes, model.modes + 1))
    with team.agreed():
        for field in loaded.fields:
            for part in _in_tiles(field, partial(sums, field, rows_in_use(field))):
                total += part
    by_sample, by_mode = np.split(team.sum(total), [len(model.series)])
    rows, modes = by_mode[0, -1], model.series[:, known:]
    shares = by_sample[:, -1:] / rows
    doubt = rows * model.noise * model.regression.uncertainty(shares.mean())[known:, known:]
    gradient = by_sample[:, :-1] - shares * (modes @ doubt)
    # Newton's step is about 1/share times that for complete data. Under 2, it cannot diverge.
    step = np.linalg.solve(by_mode[:, :-1] + doubt, gradient.T).T / shares.clip(1 / 1.9)
    return model.with_modes(modes + step)[0]


def fill_field(
    loaded: Loaded,
    field: Field,
    model: Model,
    wanted: np.ndarray,
    base: slice | np.ndarray,
    centred: bool,
) -> np.ndarray:
    """Fill the `wanted` rows, and return each row's squared residual over its squared anomaly.

    That residual is what its gaps in the `base` columns would have, were they like its values.
    The rows stay as they were read, packed or not.
    """
    shares, known, columns = np.zeros(field.store.count), model.known, loaded.columns
    samples, in_base = len(columns), np.zeros(len(columns))
    in_base[base] = 1 / len(in_base[base])

    def fill(here: slice, stored: np.ndarray) -> np.ndarray:
        if not len(chosen := np.flatnonzero(wanted[here])):
            return stored
        rows = unpacked(field, stored[as_index(chosen)], columns)
        values, missing, means, scales = standardized(rows)
        factors, squares = model.regression.solve(values, gaps := Gaps(missing), MOST_STEPS)
        anomalies = squares + np.vecdot(factors[:, known:], factors[:, known:])
        if not centred:
            levels = np.divide(means, scales, out=np.zeros(len(means)), where=scales > 0)
            anomalies += np.vecdot(factors[:, :known], factors[:, :known])
            anomalies += samples * levels**2
        row = np.repeat(np.arange(len(rows)), samples - gaps.counts)
        column = gaps.places - row * samples
        lacking = squares * np.bincount(row, in_base[column], len(rows)) * samples / gaps.counts
        shares[here][chosen] = lacking / anomalies.clip(1e-30)

        estimates = at_gaps(gaps, model.series, factors) * scales[row] + means[row]
        column = columns[column]
        if field.packing:
            estimates = (estimates - field.packing[1][column]) / field.packing[0][column]
        stored.put(chosen[row] * stored.shape[1] + column, estimates)
        return stored

    filled = field.store.successor(field.store.width)
    for rows in _in_tiles(field, fill):
        filled.append(rows)
    field.store, field.row_gaps = filled, field.row_gaps * ~wanted
    return shares


def _in_tiles(field: Field, work: Callable[[slice, np.ndarray], T]) -> Iterator[T]:
    """`work(row numbers, rows)` on threads, for as many rows at a time as stay in cache."""

    def on_tile(first: int, panel: np.ndarray, part: slice) -> T:
        return work(slice(first + part.start, first + part.stop), panel[part])

    height = max(32, (COMPILED_TILE_VALUES if job().compiled else TILE_VALUES) // field.store.width)
    for first, panel in field.store.panels():
        parts = list(slices(len(panel), height))
        yield from threaded_map(partial(on_tile, first, panel), parts, job().threads)
