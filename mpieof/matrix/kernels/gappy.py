"""Work on rows with gaps, in float32: it needs far less precision than a filled value has."""

from functools import cached_property

import numpy as np

from mpieof.matrix.kernels.choice import twin_in

DTYPE = np.float32


class Gaps:
    """Where a matrix has no value, in whichever form suits the work."""

    def __init__(self, missing: np.ndarray) -> None:
        self.missing = np.ascontiguousarray(missing)

    @cached_property
    def valid(self) -> np.ndarray:
        """1 at a value and 0 at a gap."""
        return (~self.missing).astype(DTYPE)

    @cached_property
    def places(self) -> np.ndarray:
        """The gaps' places in the flattened matrix."""
        return np.flatnonzero(self.missing)

    @cached_property
    def starts(self) -> np.ndarray:
        """Row i has the gaps `places[starts[i] : starts[i + 1]]`."""
        rows, columns = self.missing.shape
        return np.searchsorted(self.places, np.arange(rows + 1) * columns)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many values each row has."""
        return self.missing.shape[1] - np.diff(self.starts)

    @cached_property
    def transposed(self) -> "Gaps":
        return Gaps(self.missing.T)


@twin_in("gappy_compiled")
def standardized(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Rows with mean 0, variance 1 and zero for NaN; where NaN was; and their means and scales."""
    missing = np.isnan(rows)
    valid = (~missing).astype(DTYPE)
    counts = (valid @ np.ones(rows.shape[1], DTYPE)).clip(1)
    # Differences from a row's least value are exact, and `fmax` makes zeros of the gaps.
    least = np.fmin.reduce(rows, axis=1)
    values = np.subtract(rows, least[:, None], order="C")
    np.fmax(values, 0, out=values)
    ranges = values.max(axis=1)
    values /= np.where(ranges > 0, ranges, 1)[:, None]
    values = values.astype(DTYPE, copy=False)
    means = values @ np.ones(rows.shape[1], DTYPE) / counts
    values -= means[:, None]
    values *= valid
    deviations = np.sqrt(np.vecdot(values, values) / counts)
    values /= np.where(deviations > 0, deviations, 1)[:, None]
    ranges = ranges.astype(float)
    return values, missing, least + ranges * means, ranges * deviations


@twin_in("gappy_compiled")
def normal_products(gaps: Gaps, basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each row's vector times BᵀB, where B is an orthonormal `basis` without that row's gaps."""
    values = vectors @ basis.T
    values *= gaps.valid
    return values @ basis
