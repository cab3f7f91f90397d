"""Ridge regressions of many rows on the same series, each row on its own valid values."""

import numpy as np

from mpieof.matrix.kernels.gappy import DTYPE, Gaps, normal_products

# A row is solved once a step would take no more than this share off its squared residual.
TOLERANCE = 1e-4
_ROUNDING, _TINY = 1e-13, 1e-30
# Rounding cannot turn a normal matrix negative once this is added to its diagonal.
_DAMPING = 1e-6


class Regression:
    """Minimizes |valid · (row − series·c)|² + (c − usual)ᵀ·penalty·(c − usual) for each row.

    The rows' normal matrices all differ, and forming them would cost terms² for each value.
    Conjugate gradients (Hestenes and Stiefel 1952) need only products with the series, which all
    rows share. They run in the basis where a row without gaps has a diagonal normal matrix.
    """

    def __init__(self, series: np.ndarray, penalty: np.ndarray, usual: np.ndarray) -> None:
        sizes, axes = np.linalg.eigh(series.T @ series)
        sizes = sizes.clip(max(1e-14 * sizes.max(), _TINY))
        whiten = axes / np.sqrt(sizes)
        ridges, turn = np.linalg.eigh(whiten.T @ penalty @ whiten)
        self._to_terms, self._from_terms = (whiten @ turn).T, (axes * np.sqrt(sizes)) @ turn
        self._basis = (series @ self._to_terms.T).astype(DTYPE)
        self._ridges = ridges.clip(0, 1e12).astype(DTYPE)
        self._usual = (usual @ self._from_terms).astype(DTYPE)

    def solve(
        self, residual: np.ndarray, gaps: Gaps, steps: int, start: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (rows, terms) factors after at most `steps` steps, and each row's squared residual.

        `residual` holds what the factors `start` leave of the rows, and zero in the gaps. A row's
        answer does not depend on the other rows.
        """
        basis, ridges = self._basis, self._ridges
        factors = np.zeros((len(residual), len(ridges)), DTYPE)
        if start is not None:
            factors[:] = start @ self._from_terms
        inverse = 1 / ((gaps.counts.clip(1) / len(basis)).astype(DTYPE)[:, None] + ridges)
        products, squares = residual @ basis, np.vecdot(residual, residual)
        gradient = products - ridges * (factors - self._usual)
        direction = gradient * inverse
        gain = np.vecdot(gradient, direction)
        for _ in range(steps):
            if not (unsolved := gain > TOLERANCE * squares + _ROUNDING).any():
                break
            change = normal_products(gaps, basis, direction)
            with_ridges = change + (ridges + _DAMPING) * direction
            length = unsolved * gain / np.maximum(np.vecdot(direction, with_ridges), _TINY)
            step, change = length[:, None] * direction, length[:, None] * change
            factors += step
            squares = (squares - np.vecdot(step, 2 * products - change)).clip(0)
            products -= change
            gradient -= length[:, None] * with_ridges
            steepest = gradient * inverse
            earlier, gain = gain, np.vecdot(gradient, steepest) * unsolved
            direction = steepest + (gain / np.maximum(earlier, _TINY))[:, None] * direction
        return factors @ self._to_terms, squares

    def uncertainty(self, share: float) -> np.ndarray:
        """The factors' covariance for noise of variance 1, in a row with this `share` valid."""
        return self._to_terms.T @ (self._to_terms / (share + self._ridges.astype(float))[:, None])

    def freedom(self, share: float) -> float:
        """The degrees of freedom that the fit takes from such a row."""
        return float(np.sum(share / (share + self._ridges)))
