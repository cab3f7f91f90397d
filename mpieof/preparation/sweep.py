"""The gap rule, anomalies and weights, applied to the rows where they lie."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.weights.weighting import Weighting
from mpieof.errors import InputError
from mpieof.loading.reading import Collection
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.matrix.store import RowStore
from mpieof.options import Options
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import as_index, slices
from mpieof.parallel.team import Team
from mpieof.preparation.anomaly import Recipe, Statistics
from mpieof.readers.source import Source


@dataclass
class Variable:
    """One variable's prepared rows, and what was done to its points on this rank."""

    source: Source
    owners: np.ndarray
    store: RowStore
    points: np.ndarray  # of the store's rows, counted from this rank's first point
    statistics: Statistics
    weights: np.ndarray
    squared_norm: float  # over all ranks

    def rescale(self, team: Team, squared_norm: float) -> None:
        """Multiply all rows by one factor, so that they have this squared norm."""
        factor = np.sqrt(squared_norm / self.squared_norm)
        scaled = self.store.successor(self.store.width)
        with team.agreed():
            for _, panel in self.store.panels():
                for part in slices(len(panel), CACHED_VALUES // scaled.width):
                    scaled.append(panel[part] * factor)
        self.store, self.squared_norm = scaled, squared_norm
        self.statistics.scale /= factor


def recipe_for(options: Options, time: TimeAxis, fitted_on: TimeAxis | None = None) -> Recipe:
    """The recipe along `time`, for statistics that are found on `fitted_on` (default: `time`).

    A step whose season `fitted_on` lacks gets another's, so it must not be used.
    """
    fitted_on, seasons = fitted_on or time, None
    if options.anomaly in ("monthly", "daily"):
        known = np.unique(fitted_on.seasons(options.anomaly))
        seasons = np.searchsorted(known, time.seasons(options.anomaly)).clip(max=len(known) - 1)
    elapsed = time.elapsed(fitted_on) if options.detrend else None
    return Recipe(options.anomaly != "none", seasons, elapsed, options.standardize)


def unpacked(
    values: np.ndarray, source: Source, columns: slice | np.ndarray, order: Literal["C", "K"] = "K"
) -> np.ndarray:
    """A float64 copy of (points, columns) values, in the data's units."""
    rows = values.astype(np.float64, order)
    if source.packing:
        rows *= source.packing[0][columns]
        rows += source.packing[1][columns]
    return rows


def prepare_variable(
    team: Team,
    raw: Collection,
    columns: np.ndarray,
    recipe: Recipe,
    weights: np.ndarray,
) -> Variable:
    """Prepare a collection's `columns` in place, at the points whose `weights` are not NaN."""
    source, steps = raw.source, len(columns)
    points = raw.stored_points()
    used, gappy = ~np.isnan(weights[points]), raw.valid_counts[points] < steps
    statistics, squared_norm = recipe.blank(len(weights)), 0.0
    store, kept_columns = raw.store.successor(steps), as_index(columns)
    precision = 0.0 if source.packing else float(np.finfo(source.dtype).eps)

    def prepare_block(first: int, panel: np.ndarray, part: slice) -> tuple[np.ndarray, float]:
        here = slice(first + part.start, first + part.stop)
        keep = as_index(np.flatnonzero(used[here]))
        rows = unpacked(panel[part][keep][:, kept_columns], source, kept_columns, "C")
        with np.errstate(over="ignore", invalid="ignore"):
            found, squares = recipe.fit(rows, bool(gappy[here][keep].any()), precision)
            where = as_index(points[here][keep])
            statistics[where] = found
            factors = weights[where] / found.scale
            if (factors != 1).any():
                rows *= factors[:, None]
            return rows, squares @ factors**2

    threads = min(team.threads, 8)  # more would only queue for the interpreter
    # Once glibc has freed a block this large, it stops handing the small ones back to the system.
    np.empty(2**24, np.uint8)
    with team.agreed(), np.errstate(over="ignore"):
        for first, panel in raw.store.panels():
            parts = list(slices(len(panel), max(2, 4 * CACHED_VALUES // steps)))
            for rows, squares in threaded_map(partial(prepare_block, first, panel), parts, threads):
                store.append(rows)
                squared_norm += squares
    squared_norm = float(team.sum(squared_norm))
    if not np.sqrt(squared_norm) < min(float(np.finfo(source.dtype).max), 1e140):
        raise InputError(
            f"{source.name} holds values too large to square. "
            "If they mark missing data, declare them as its _FillValue."
        )
    return Variable(source, raw.owners, store, points[used], statistics, weights, squared_norm)


def weights_in_use(
    team: Team,
    collections: Sequence[Collection],
    weightings: Sequence[Weighting],
    steps: int,
    max_missing: float,
    counts: Counter[str],
) -> list[np.ndarray]:
    """Each variable's w at this rank's points. What is left out is added to the `counts`.

    Variables of one measure are scaled together to a mean w² of 1, so their shares follow area.
    """
    squares = [
        _squares_in_use(team, raw, steps, weighting, max_missing, counts)
        for raw, weighting in zip(collections, weightings, strict=True)
    ]
    for measure in dict.fromkeys(each.measure for each in weightings if each.normalized):
        group = [x for x, each in zip(squares, weightings, strict=True) if each.measure == measure]
        points, total = team.sum(np.sum([(np.sum(x > 0), np.nansum(x)) for x in group], axis=0))
        for x in group:
            x *= points / total
    return [np.sqrt(x) for x in squares]


def _squares_in_use(
    team: Team,
    raw: Collection,
    steps: int,
    weighting: Weighting,
    max_missing: float,
    counts: Counter[str],
) -> np.ndarray:
    """w² at this rank's points, and NaN at those that the gap rule or a lack of weight drops."""
    gaps = steps - raw.valid_counts
    has_data = gaps < steps
    sound = has_data & (gaps / steps <= max_missing)
    squares = weighting.squares_at(team, raw.points, sound)
    used = sound & (squares > 0)
    local = [has_data.sum(), sound.sum(), used.sum(), gaps[used].sum(), raw.source.rejected]
    with_data, passed, in_use, filled, rejected = team.sum(local).tolist()
    name = raw.source.name
    if with_data == 0:
        raise InputError(f"{name} has no valid value here. Check the region and the fill values.")
    if 2 * passed < with_data:
        raise InputError(
            f"{with_data - passed:,} of the {with_data:,} points of {name} that have data miss "
            f"more than {max_missing:.0%} of the steps. Raise --max-missing, or --select a "
            "period with better coverage."
        )
    if in_use == 0:
        raise InputError(f"every point of {name} has weight zero. Choose other --weights.")
    counts.update(
        points_without_data=raw.source.grid.size - raw.source.excluded - with_data,
        points_with_too_many_gaps=with_data - passed,
        points_without_weight=passed - in_use,
        gaps_filled=filled,
        values_out_of_range=rejected,
    )
    return np.where(used, squares, np.nan).astype(float)
