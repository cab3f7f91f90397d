"""Fits to many rows at once, each on its own valid values."""

from functools import cached_property
from typing import Any

import numpy as np

from mpieof.preparation.rows import FEW_GROUPS, Rows


class GroupMeans:
    """Means over groups of columns, numbered from 0. Every group has a column."""

    def __init__(self, groups: np.ndarray) -> None:
        self._sizes = np.bincount(groups)
        self._order, self._starts = np.argsort(groups, kind="stable"), np.cumsum(self._sizes)
        self._starts -= self._sizes
        few = len(self._sizes) <= FEW_GROUPS
        self._indicators = np.eye(len(self._sizes)).take(groups, axis=1) if few else None

    def of(self, rows: Rows, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
        """(group, points) means of the valid values, or `otherwise` where a group has none."""
        few = self._indicators
        sums = self._sums(rows.values) if few is None else rows.times(few)
        if not rows.has_gaps:
            return sums / self._sizes[:, None]
        counts = self._sums(rows.valid) if few is None else rows.valid_times(few)
        return np.where(counts > 0, sums / counts.clip(1), otherwise)

    def _sums(self, values: Any) -> np.ndarray:
        return np.add.reduceat(values.take(self._order, axis=1, mode="clip"), self._starts, 1).T


class LeastSquares:
    """Fits by some (columns, terms) series, the first of which is constant."""

    def __init__(self, series: np.ndarray) -> None:
        # The fit is made in an orthonormal basis, where the normal equations lose no digits.
        count, means = len(series), series[:, 1:].mean(axis=0)
        u, sizes, vt = np.linalg.svd(series[:, 1:] - means, full_matrices=False)
        told_apart = sizes > 1e-8 * sizes.max(initial=0)
        turn = vt[told_apart].T / sizes[told_apart]
        self._basis = np.c_[np.full(count, count**-0.5), u[:, told_apart]].T.copy()
        self._to_terms = np.block([[count**-0.5, -means @ turn], [np.zeros((len(turn), 1)), turn]])

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The product of each pair of the basis, and which of them each entry of a matrix is."""
        i, j = np.triu_indices(len(self._basis))
        entries = np.empty((len(self._basis),) * 2, int)
        entries[i, j] = entries[j, i] = np.arange(len(i))
        return self._basis[i] * self._basis[j], entries

    def of(self, rows: Rows) -> np.ndarray:
        """(terms, points) factors. What a row's valid values cannot tell is taken for zero."""
        factors = rows.times(self._basis)
        if rows.has_gaps:
            products, entries = self._pairs
            normal = rows.valid_times(products).T[:, entries]
            damping = np.diag([1e-300] + [1e-14] * (len(entries) - 1))
            factors = np.linalg.solve(normal + damping, factors.T[..., None])[..., 0].T
        return self._to_terms @ factors
