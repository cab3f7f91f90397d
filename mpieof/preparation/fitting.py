"""Fits to many rows at once, each on its own valid values."""

import numpy as np

from mpieof.preparation.rows import Rows

# Up to this many groups, a product with their indicators is quicker than sorting the values.
FEW_GROUPS = 16


class GroupMeans:
    """Means over groups of columns, numbered from 0. Every group has a column."""

    def __init__(self, groups: np.ndarray) -> None:
        self._sizes = np.bincount(groups)
        self._order, self._starts = np.argsort(groups, kind="stable"), np.cumsum(self._sizes)
        self._starts -= self._sizes
        few = len(self._sizes) <= FEW_GROUPS
        self._indicators = np.eye(len(self._sizes))[groups] if few else None

    def of(self, rows: Rows, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
        """(group, points) means of the valid values, or `otherwise` where a group has none."""
        sums = self._sums(rows.values)
        if rows.valid is None:
            return sums / self._sizes[:, None]
        counts = self._sums(rows.valid)
        return np.where(counts > 0, sums / counts.clip(1), otherwise)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        if self._indicators is not None:
            return (values @ self._indicators).T
        return np.add.reduceat(values.take(self._order, axis=1, mode="clip"), self._starts, 1).T


class LeastSquares:
    """Fits by some (columns, terms) series, the first of which is constant."""

    def __init__(self, series: np.ndarray) -> None:
        # The fit is made in an orthonormal basis, where the normal equations lose no digits.
        count, means = len(series), series[:, 1:].mean(axis=0)
        u, sizes, vt = np.linalg.svd(series[:, 1:] - means, full_matrices=False)
        told_apart = sizes > 1e-8 * sizes.max(initial=0)
        turn = vt[told_apart].T / sizes[told_apart]
        self._basis = np.c_[np.full(count, count**-0.5), u[:, told_apart]]
        self._to_terms = np.block([[count**-0.5, -means @ turn], [np.zeros((len(turn), 1)), turn]])
        self._pairs = (self._basis[:, :, None] * self._basis[:, None]).reshape(count, -1)

    def of(self, rows: Rows) -> np.ndarray:
        """(terms, points) factors. What a row's valid values cannot tell is taken for zero."""
        factors, rank = rows.values @ self._basis, self._basis.shape[1]
        if rows.valid is not None:
            normal = (rows.valid @ self._pairs).reshape(-1, rank, rank)
            damping = np.diag([1e-300] + [1e-14] * (rank - 1))
            factors = np.linalg.solve(normal + damping, factors[..., None])[..., 0]
        return self._to_terms @ factors.T
