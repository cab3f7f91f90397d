"""One sweep over the rows, in which they go through some steps while they are in cache."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mpieof.loading.field import Field, Map
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import as_index, slices
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import RowStep

MOST_THREADS = 8  # more would only queue for the interpreter


def sweep(loaded: Loaded, steps: Sequence[RowStep], keep_gaps: bool = True) -> None:
    """Rewrite the rows in place: unpacked, and without the points and columns that are not used.

    Gaps are left as NaN, or as zero without `keep_gaps`. Collective.
    """
    kept = [step.keeps(step.options, step.samples) for step in steps]
    samples = steps[-1].samples.take(kept[-1]) if steps else loaded.samples
    # Once glibc has freed a block this large, it stops handing the small ones back to the system.
    np.empty(2**24, np.uint8)
    with loaded.team.agreed(), np.errstate(over="ignore"):
        for field in loaded.fields:
            _sweep_field(
                loaded,
                field,
                list(zip(steps, map(as_index, kept), strict=True)),
                samples.size,
                keep_gaps,
            )
    loaded.samples, loaded.columns = samples, np.arange(samples.size)


def _sweep_field(
    loaded: Loaded,
    field: Field,
    steps: list[tuple[RowStep, slice | np.ndarray]],
    width: int,
    keep_gaps: bool,
) -> None:
    maps = _statistics(field, [step for step, _ in steps])
    points, columns = field.row_points - field.points.start, as_index(loaded.columns)
    used = ~np.isnan(field["weights"][points])
    precision = 0.0 if field.packing else float(np.finfo(field.dtype).eps)

    def prepare(first: int, panel: np.ndarray, part: slice) -> np.ndarray:
        here = slice(first + part.start, first + part.stop)
        chosen = as_index(np.flatnonzero(used[here]))
        values = panel[part][chosen][:, columns].astype(np.float64, "C")
        if field.packing:
            values *= field.packing[0][columns]
            values += field.packing[1][columns]
        rows = Rows.of(values, bool(field.row_gaps[here][chosen].any()), precision)
        where = as_index(points[here][chosen])
        found = {"weights": field["weights"][where]}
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
        return rows.with_gaps() if keep_gaps else rows.values

    store, threads = field.store.successor(width), min(loaded.team.threads, MOST_THREADS)
    for first, panel in field.store.panels():
        parts = list(slices(len(panel), max(2, 4 * CACHED_VALUES // len(loaded.columns))))
        for values in threaded_map(partial(prepare, first, panel), parts, threads):
            store.append(values)
    field.store, field.packing = store, None
    field.row_points, field.row_gaps = field.row_points[used], field.row_gaps[used] * keep_gaps


def _statistics(field: Field, steps: list[RowStep]) -> dict[str, np.ndarray]:
    """The steps' maps: those of a result where they are reused, and otherwise new, blank ones."""
    for step in steps:
        for name, (meaning, sizes, has_units) in step.statistics.items():
            if step.context.stored is None:
                blank = np.full((*sizes.values(), len(field.points)), np.nan)
                field.maps[name] = Map(tuple(sizes), blank, meaning, field.units * has_units)
    return {name: field[name] for step in steps for name in step.statistics if name in field.maps}
