"""Which points and samples an analysis uses, and the weights of those points."""

import numpy as np

from mpieof.climate.weights.weighting import Weighting
from mpieof.errors import InputError
from mpieof.loading.field import Field, Map
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.pieces import as_index, slices
from mpieof.readers.source import Source


def apply_gap_rule(loaded: Loaded, max_missing: float) -> None:
    """Give each field its weights, which are NaN at the points that are dropped. Collective."""
    data = loaded.input

    def weigh() -> dict[str, int]:
        counts: dict[str, int] = {}
        for parts in zip(loaded.fields, data.sources, data.weightings, strict=True):
            for name, count in _weigh(loaded, *parts, max_missing).items():
                counts[name] = counts.get(name, 0) + count
        return counts

    counts = weigh()
    if counts["gaps_filled"] and drop_unused_samples(loaded):
        counts = weigh()  # fewer samples leave the points with fewer gaps
    loaded.counts.update(counts)
    normalize_weights(loaded)


def normalize_weights(loaded: Loaded) -> None:
    """Scale the variables of each measure together to a mean w² of 1, so shares follow area."""
    measures = [weighting.measure for weighting in loaded.input.weightings]
    for measure in dict.fromkeys(filter(None, measures)):
        group = [f["weights"] for f, m in zip(loaded.fields, measures, strict=True) if m == measure]
        points, total = loaded.team.sum(
            np.sum([(np.sum(w > 0), np.nansum(w**2)) for w in group], 0)
        )
        for weights in group:
            weights *= np.sqrt(points / total)


def _weigh(
    loaded: Loaded, field: Field, source: Source, weighting: Weighting, max_missing: float
) -> dict[str, int]:
    """Set a field's weights, not yet normalized, and count what they leave out."""
    team, steps, name = loaded.team, loaded.samples.size, field.name
    gaps = np.full(len(field.points), steps)
    gaps[field.row_places] = field.row_gaps
    has_data = gaps < steps
    sound = has_data & (gaps / steps <= max_missing)
    squares = weighting.squares_at(team, field.points, sound)
    used = sound & (squares > 0)
    local = [has_data.sum(), sound.sum(), used.sum(), gaps[used].sum(), source.rejected]
    with_data, passed, in_use, filled, rejected = team.sum(local).tolist()
    if with_data == 0:
        raise InputError(f"{name} has no valid value here. Check the region and the fill values.")
    if 2 * passed < with_data:
        raise InputError(
            f"{with_data - passed:,} of the {with_data:,} points of {name} that have data miss "
            f"more than {max_missing:.0%} of the steps. --select a period with better coverage, "
            "or raise --max-missing and keep --gaps fill, which estimates the gaps."
        )
    if in_use == 0:
        raise InputError(f"every point of {name} has weight zero. Choose other --weights.")
    weights = np.sqrt(np.where(used, squares, np.nan), dtype=float)
    field.maps["weights"] = Map((), weights, "weight of the point")
    return {
        "points_without_data": field.grid.size - source.excluded - with_data,
        "points_with_too_many_gaps": with_data - passed,
        "points_without_weight": passed - in_use,
        "gaps_filled": filled,
        "values_out_of_range": rejected,
    }


def drop_unused_samples(loaded: Loaded) -> bool:
    """Drop the samples that have no value at a point with a weight, and say if there were any."""
    seen = np.zeros(loaded.samples.size, np.int64)
    with loaded.team.agreed():
        for field in loaded.fields:
            _mark_samples(field, loaded.columns, seen)
    keep = loaded.team.sum(seen) > 0
    if keep.all():
        return False
    if not keep.any():
        raise InputError(f"{loaded.input.name} has no valid value at the points in use.")
    loaded.counts["steps_without_data"] += int(np.sum(~keep))
    drop_samples(loaded, keep)
    return True


def drop_samples(loaded: Loaded, keep: np.ndarray) -> None:
    """Go on with the samples that `keep` marks, and count the rows' gaps in those alone."""
    if keep.all():
        return
    with loaded.team.agreed():
        for field in loaded.fields:
            if field.row_gaps.any():
                _forget(field, loaded.columns[~keep])
    loaded.keep(np.flatnonzero(keep))


def _mark_samples(field: Field, columns: np.ndarray, seen: np.ndarray) -> None:
    """Mark the columns in which weighted rows have a value. A few rows mostly fill them all."""
    used = ~np.isnan(field["weights"][field.row_places])
    for first, panel in field.store.panels():
        chosen = np.flatnonzero(used[first : first + len(panel)])
        for part in slices(len(chosen), CACHED_VALUES // panel.shape[1]):
            seen |= ~np.isnan(panel[as_index(chosen[part])]).all(axis=0)[columns]
            if seen.all():
                return


def _forget(field: Field, columns: np.ndarray) -> None:
    """Take the gaps in some columns out of the rows' counts."""
    for first, panel in field.store.panels():
        for part in slices(len(panel), CACHED_VALUES // len(columns)):
            gaps = np.count_nonzero(np.isnan(panel[part, columns]), axis=1)
            field.row_gaps[first + part.start : first + part.stop] -= gaps
