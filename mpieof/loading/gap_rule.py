"""Which steps have data at the points that the analysis uses."""

from collections.abc import Sequence

import numpy as np

from mpieof.climate.weights.weighting import Weighting
from mpieof.loading.reading import Collection
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.pieces import as_index, slices
from mpieof.parallel.team import Team


def steps_in_use(
    team: Team,
    collections: Sequence[Collection],
    weightings: Sequence[Weighting],
    columns: np.ndarray,
    max_missing: float,
) -> np.ndarray:
    """Which `columns` have a value at a point that has weight and passes the gap rule.

    The values of the other columns are taken out of the collections' `valid_counts`.
    """
    steps = len(columns)
    seen = np.zeros(steps, np.int64)
    gappy = sum(np.count_nonzero(raw.valid_counts % steps) for raw in collections)
    if not team.sum(gappy):
        return np.ones(steps, bool)
    for raw, weighting in zip(collections, weightings, strict=True):
        sound = (raw.valid_counts > 0) & ((steps - raw.valid_counts) / steps <= max_missing)
        used = sound & (weighting.squares_at(team, raw.points, sound) > 0)
        with team.agreed():
            _mark_steps(raw, used[raw.stored_points()], columns, seen)
    keep = team.sum(seen) > 0
    if not keep.any():  # no point is used, and the gap rule will say why
        return ~keep
    with team.agreed():
        for raw in collections if not keep.all() else ():
            _forget(raw, columns[~keep])
    return keep


def _mark_steps(raw: Collection, rows: np.ndarray, columns: np.ndarray, seen: np.ndarray) -> None:
    """Mark the columns in which the chosen rows have a value. A few rows mostly fill them all."""
    for first, panel in raw.store.panels():
        chosen = np.flatnonzero(rows[first : first + len(panel)])
        for part in slices(len(chosen), CACHED_VALUES // panel.shape[1]):
            seen |= ~np.isnan(panel[as_index(chosen[part])]).all(axis=0)[columns]
            if seen.all():
                return


def _forget(raw: Collection, columns: np.ndarray) -> None:
    points = raw.stored_points()
    for first, panel in raw.store.panels():
        for part in slices(len(panel), CACHED_VALUES // len(columns)):
            values = np.count_nonzero(~np.isnan(panel[part, columns]), axis=1)
            raw.valid_counts[points[first + part.start : first + part.stop]] -= values
