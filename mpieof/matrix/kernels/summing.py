"""Weighted sums of groups of columns, over the values that are not NaN."""

import numpy as np

from mpieof.matrix.kernels.choice import twin_in
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.pieces import as_index, slices

# One product sums this many groups at most, since its work grows with their number.
_GROUPS_AT_ONCE = 8


@twin_in("summing_compiled")
def group_sums(values: np.ndarray, groups: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    """The (2, count, rows) sums of factor × value + shift, and of weight, in float64.

    Each column has a group, or -1 for none, and a factor, shift and weight in the rows of `terms`.
    """
    sums = np.empty((2, count, len(values)))
    for some in slices(count, _GROUPS_AT_ONCE):
        chosen = np.flatnonzero((groups >= some.start) & (groups < some.stop))
        belongs = groups[chosen] == np.arange(some.start, some.stop)[:, None]
        by_group, columns = belongs * terms[:, None, chosen], as_index(chosen)
        for part in slices(len(values), max(16, CACHED_VALUES // len(chosen))):
            with np.errstate(invalid="ignore"):
                _add_up(values[part, columns].T, by_group, sums[:, some, part])
    return sums


def _add_up(values: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """The same for (columns, rows) values that fit the cache, with (3, groups, columns) terms."""
    factors, shifts, weights = terms
    out[0] = factors @ values.astype(float, copy=False) + shifts.sum(axis=1)[:, None]
    out[1] = weights.sum(axis=1)[:, None]
    if (gappy := np.isnan(out[0]).any(axis=0)).any():
        out[..., gappy] = 0
        # Most such rows are land, and need no more work.
        if len(partly := np.flatnonzero(gappy & ~np.isnan(np.fmax.reduce(values)))):
            valid = ~np.isnan(values[:, partly])
            out[0][:, partly] = factors @ np.where(valid, values[:, partly], 0) + shifts @ valid
            out[1][:, partly] = weights @ valid
