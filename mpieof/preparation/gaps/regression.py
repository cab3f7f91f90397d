"""Ridge regressions of many rows on the same series, each row on its own valid values."""

import numpy as np

# The fit needs far less precision than the error of a filled value, and float32 is twice as quick.
DTYPE = np.float32
# A row is solved once a step would take no more than this share off its squared residual.
TOLERANCE = 1e-4
_ROUNDING, _TINY = 1e-13, 1e-30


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
        self._across = np.ascontiguousarray(self._basis.T)
        self._ridges = ridges.clip(0, 1e12).astype(DTYPE)
        self._usual = (usual @ self._from_terms).astype(DTYPE)

    def solve(
        self, residual: np.ndarray, valid: np.ndarray, steps: int, start: np.ndarray | None = None
    ) -> np.ndarray:
        """The (rows, terms) factors, after at most `steps` steps.

        `residual` holds what the factors `start` leave of the rows, and zero in the gaps. It is
        kept up to date. A row's answer does not depend on the other rows.
        """
        basis, ridges = self._basis, self._ridges
        factors = np.zeros((len(residual), len(ridges)), DTYPE)
        if start is not None:
            factors[:] = start @ self._from_terms
        shares = (valid @ np.ones(len(basis), DTYPE)).clip(1) / len(basis)
        inverse = 1 / (shares[:, None] + ridges)
        gradient = residual @ basis - ridges * (factors - self._usual)
        direction, change = gradient * inverse, np.empty_like(residual)
        gain = np.vecdot(gradient, direction)
        for step in range(steps):
            enough = TOLERANCE * np.vecdot(residual, residual) + _ROUNDING
            if not (unsolved := gain > enough).any():
                break
            np.matmul(direction, self._across, out=change)
            change *= valid
            curvature = np.vecdot(change, change) + direction**2 @ ridges
            length = (unsolved * gain / np.maximum(curvature, _TINY))[:, None]
            factors += length * direction
            change *= length
            residual -= change
            if step + 1 < steps:
                gradient = residual @ basis - ridges * (factors - self._usual)
                earlier, gain = gain, np.vecdot(gradient, gradient * inverse) * unsolved
                direction *= (gain / np.maximum(earlier, _TINY))[:, None]
                direction += gradient * inverse
        return factors @ self._to_terms

    def uncertainty(self, share: float) -> np.ndarray:
        """The factors' covariance for noise of variance 1, in a row with this `share` valid."""
        return self._to_terms.T @ (self._to_terms / (share + self._ridges.astype(float))[:, None])

    def freedom(self, share: float) -> float:
        """The degrees of freedom that the fit takes from such a row."""
        return float(np.sum(share / (share + self._ridges)))
