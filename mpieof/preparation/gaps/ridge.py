"""Ridge regressions of many rows on the same series, each row on its own valid values."""

import numpy as np

from mpieof.matrix.kernels.gappy import DTYPE, TINY, Gaps, ridge_changes


class Ridge:
    """Minimizes |valid · (row − series·c)|² + (c − usual)ᵀ·penalty·(c − usual) for each row.

    The rows' normal matrices all differ, and forming them would cost terms² for each value.
    Conjugate gradients (Hestenes and Stiefel 1952) need only products with the series, which all
    rows share. They run in the basis where a row without gaps has a diagonal normal matrix.
    """

    def __init__(self, series: np.ndarray, penalty: np.ndarray, usual: np.ndarray) -> None:
        sizes, axes = np.linalg.eigh(series.T @ series)
        sizes = sizes.clip(max(1e-14 * sizes.max(), TINY))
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
        products, squares = residual @ basis, np.vecdot(residual, residual)
        pulls = ridges * (self._usual - factors)
        changes, squares = ridge_changes(gaps, basis, ridges, products, pulls, squares, steps)
        return (factors + changes) @ self._to_terms, squares

    def uncertainty(self, share: float) -> np.ndarray:
        """The factors' covariance for noise of variance 1, in a row with this `share` valid."""
        return self._to_terms.T @ (self._to_terms / (share + self._ridges.astype(float))[:, None])

    def freedom(self, share: float) -> float:
        """The degrees of freedom that the fit takes from such a row."""
        return float(np.sum(share / (share + self._ridges)))
