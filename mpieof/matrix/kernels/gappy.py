"""Work on rows with gaps, in float32: it needs far less precision than a filled value has."""

from functools import cached_property

import numpy as np

from mpieof.matrix.kernels.choice import twin_in

DTYPE = np.float32
# A row is solved once a step would take no more than this share off its squared residual.
TOLERANCE, ROUNDING, TINY = 1e-4, 1e-13, 1e-30
# Rounding cannot turn a normal matrix negative once this is added to its diagonal.
DAMPING = 1e-6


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
def ridge_changes(
    gaps: Gaps,
    basis: np.ndarray,
    ridges: np.ndarray,
    products: np.ndarray,
    pulls: np.ndarray,
    squares: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve (BᵀB + ridges) · c = products + pulls for each row, by conjugate gradients.

    B is an orthonormal `basis` without that row's gaps. The `products` are B's with the row, whose
    sum of `squares` is given too. Returns c, and the sum of squares of what B · c leaves.
    """
    inverse = 1 / ((gaps.counts.clip(1) / len(basis)).astype(DTYPE)[:, None] + ridges)
    changes, gradient = np.zeros_like(products), products + pulls
    direction, values = gradient * inverse, np.empty(gaps.missing.shape, DTYPE)
    gain = np.vecdot(gradient, direction)
    for _ in range(steps):
        if not (unsolved := gain > TOLERANCE * squares + ROUNDING).any():
            break
        np.matmul(direction, basis.T, out=values)
        values *= gaps.valid
        normal = values @ basis
        curved = normal + (ridges + DAMPING) * direction
        length = (unsolved * gain / np.vecdot(direction, curved).clip(TINY))[:, None]
        step, normal = length * direction, length * normal
        changes += step
        squares = (squares - np.vecdot(step, 2 * products - normal)).clip(0)
        products, gradient = products - normal, gradient - length * curved
        steepest = gradient * inverse
        earlier, gain = gain, np.vecdot(gradient, steepest) * unsolved
        direction = steepest + (gain / earlier.clip(TINY))[:, None] * direction
    return changes, squares


@twin_in("gappy_compiled")
def at_gaps(gaps: Gaps, series: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The values of factors · seriesᵀ in the gaps."""
    return (factors.astype(DTYPE) @ series.astype(DTYPE).T).take(gaps.places)
