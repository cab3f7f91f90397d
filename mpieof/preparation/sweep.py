"""One sweep over the rows, in which they go through some steps while they are in cache."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mpieof.loading.field import Field, Map
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.choice import job, kernels_for
from mpieof.matrix.kernels.deferred import columns_of
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import as_index, slices
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import RowStep

# Values in a block of rows. Spelt out in float64, a block and a step's copies of it must stay in
# cache. Deferred rows take no more room, and a large block spreads the interpreter's work thinner.
SPELT_OUT_BLOCK, DEFERRED_BLOCK = 2**18, 2**21
# The maps that steps find among their statistics, if a field has them before the sweep.
GIVEN = "weights", "lacking_variance"


def sweep(loaded: Loaded, steps: Sequence[RowStep], keep_gaps: bool = True) -> None:
    """Rewrite the rows in place: unpacked, and without the points and columns that are not used.

    Gaps are left as NaN, or as zero without `keep_gaps`. Collective.
    """
    kept = [step.keeps(step.options, step.samples) for step in steps]
    samples = steps[-1].samples.take(kept[-1]) if steps else loaded.samples
    with loaded.team.agreed():
        for field in loaded.fields:
            with kernels_for(field.store.count * field.store.width, loaded.team.threads):
                pairs = list(zip(steps, map(as_index, kept), strict=True))
                _sweep_field(loaded, field, pairs, samples.size, keep_gaps)
    loaded.samples, loaded.columns = samples, np.arange(samples.size)


def _sweep_field(
    loaded: Loaded,
    field: Field,
    steps: list[tuple[RowStep, slice | np.ndarray]],
    width: int,
    keep_gaps: bool,
) -> None:
    maps = _statistics(field, [step for step, _ in steps])
    given = {name: field[name] for name in GIVEN if name in field.maps}
    points, columns = field.row_places, as_index(loaded.columns)
    used = ~np.isnan(field["weights"][points])
    precision = 0.0 if field.packing else float(np.finfo(field.dtype).eps)
    packing = field.packing and (field.packing[0][columns], field.packing[1][columns])

    def prepare(first: int, panel: np.ndarray, part: slice) -> tuple[np.ndarray, bool]:
        """A block's new values, and whether they stayed deferred to the end."""
        here = slice(first + part.start, first + part.stop)
        chosen = as_index(np.flatnonzero(used[here]))
        stored = columns_of(panel[part][chosen], columns)
        rows = Rows(stored, packing, bool(field.row_gaps[here][chosen].any()), precision)
        where = as_index(points[here][chosen])
        found = {name: values[where] for name, values in given.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            for step, kept in steps:
                if step.context.stored is None:
                    found |= step.fit(rows.at(step.context.base), found)
                    for name in step.statistics:
                        maps[name][..., where] = found[name]
                else:
                    found |= {n: maps[n][..., where] for n in step.statistics if n in maps}
                step.apply(rows, found)
                rows = rows.at(kept)
            return rows.written(keep_gaps), rows.is_deferred

    def height(block: int) -> int:
        return max(2, block // len(loaded.columns))

    store = field.store.successor(width)
    for first, panel in field.store.panels():
        trial = slice(0, min(len(panel), height(SPELT_OUT_BLOCK)))
        values, deferred = prepare(first, panel, trial)
        store.append(values)
        block = _deferred_block(len(loaded.columns)) if deferred else SPELT_OUT_BLOCK
        parts = list(slices(len(panel), height(block), trial.stop))
        for values, _ in threaded_map(partial(prepare, first, panel), parts, job().threads):
            store.append(values)
    field.store, field.packing = store, None
    field.row_points, field.row_gaps = field.row_points[used], field.row_gaps[used] * keep_gaps


def _deferred_block(samples: int) -> int:
    """Each block copies the steps' series, so long rows come several at a time if they can."""
    return min(max(DEFERRED_BLOCK, 16 * samples), 4 * DEFERRED_BLOCK)


def _statistics(field: Field, steps: list[RowStep]) -> dict[str, np.ndarray]:
    """The steps' maps: those of a result where they are reused, and otherwise new, blank ones."""
    for step in steps:
        for name, (meaning, sizes, has_units) in step.statistics.items():
            if step.context.stored is None:
                blank = np.full((*sizes.values(), len(field.points)), np.nan)
                field.maps[name] = Map(tuple(sizes), blank, meaning, field.units * has_units)
    return {name: field[name] for step in steps for name in step.statistics if name in field.maps}
