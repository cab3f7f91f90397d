"""The trips over all rows: to take the sample, to refine the modes, and to fill the gaps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from mpieof.loading.field import Field
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import as_index, slices
from mpieof.preparation.gaps.model import Model, Standardized
from mpieof.preparation.gaps.regression import DTYPE

T = TypeVar("T")

MOST_STEPS = 30
LEAST_ROWS_A_FIELD = 32
# Multiples of the golden ratio spread evenly over any grid. This is its fraction, in 64 bits.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def gather_sample(loaded: Loaded, share: float) -> list[Standardized]:
    """On rank 0, about this share of each field's rows, whichever ranks hold them. Collective."""
    team, samples = loaded.team, []
    for field in loaded.fields:
        least = LEAST_ROWS_A_FIELD / team.sum(field.store.count)
        lots = field.row_points.astype(np.uint64) * _GOLDEN / 2.0**64
        chosen, parts = lots < max(share, least), [np.empty((0, field.store.width), field.dtype)]
        with team.agreed():
            parts += [panel[chosen[top:][: len(panel)]] for top, panel in field.store.panels()]
        if everyone := team.gather((field.row_points[chosen], np.concatenate(parts))):
            points, rows = map(np.concatenate, zip(*everyone, strict=True))
            samples.append(Standardized.of(rows[np.argsort(points)]))
    return samples


def refined(loaded: Loaded, model: Model) -> Model:
    """The model after a step of its modes towards those of all rows. Collective."""
    known, team = model.known, loaded.team

    def sums(_: slice, rows: np.ndarray) -> np.ndarray:
        residual, valid = Standardized.of(rows)[:2]
        factors = model.regression.solve(residual, valid, MOST_STEPS)[:, known:].astype(valid.dtype)
        gradient = np.c_[residual.T @ factors, valid.sum(axis=0)]
        return np.r_[gradient, np.c_[factors.T @ factors, np.full(model.modes, len(rows))]]

    total = np.zeros((len(model.series) + model.modes, model.modes + 1))
    with team.agreed():
        for field in loaded.fields:
            for part in _in_tiles(loaded, field, sums):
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
    """
    shares, known = np.zeros(field.store.count), model.known

    counters = np.zeros((field.store.width, 2), DTYPE)  # give the shares that are valid
    counters[:, 0] = counters[base, 1] = 1
    counters /= counters.sum(axis=0)

    def fill(here: slice, rows: np.ndarray) -> np.ndarray:
        if not wanted[here].any():
            return rows
        chosen = as_index(np.flatnonzero(wanted[here]))
        residual, valid, means, scales = Standardized.of(part := rows[chosen])
        factors = model.regression.solve(residual, valid, MOST_STEPS)
        squares = np.vecdot(residual, residual)
        anomalies = squares + np.vecdot(factors[:, known:], factors[:, known:])
        if not centred:
            levels = np.divide(means, scales, out=np.zeros(len(means)), where=scales > 0)
            anomalies += np.vecdot(factors[:, :known], factors[:, :known])
            anomalies += rows.shape[1] * levels**2
        in_all, in_base = (valid @ counters).T
        lacking = squares * (1 - in_base).clip(0) / in_all
        shares[here][chosen] = lacking / anomalies.clip(1e-30)

        gaps = np.flatnonzero(valid == 0)
        which = gaps // rows.shape[1]
        part.put(gaps, model.values(factors).take(gaps) * scales[which] + means[which])
        rows[chosen] = part
        return rows

    filled = field.store.successor(field.store.width)
    for rows in _in_tiles(loaded, field, fill):
        filled.append(rows)
    field.store, field.row_gaps = filled, field.row_gaps * ~wanted
    return shares


def _in_tiles(loaded: Loaded, field: Field, work: Callable[[slice, np.ndarray], T]) -> Iterator[T]:
    """`work(row numbers, rows)` on threads, for as many rows at a time as stay in cache."""

    def on_tile(first: int, panel: np.ndarray, part: slice) -> T:
        return work(slice(first + part.start, first + part.stop), panel[part])

    height = max(32, 2 * CACHED_VALUES // field.store.width)
    for first, panel in field.store.panels():
        parts = list(slices(len(panel), height))
        yield from threaded_map(partial(on_tile, first, panel), parts, loaded.team.threads)
