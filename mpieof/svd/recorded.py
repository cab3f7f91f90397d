"""An operator that keeps its products, so that the finish needs no pass of its own.

A Krylov method's answer V is a combination C·Q of the real vectors Q that it has multiplied. So
M·V and MᴴM·V are the same combination of the products that it has already paid for.
"""

import numpy as np

from mpieof.parallel.pieces import slices
from mpieof.svd.operators import Operator
from mpieof.svd.tsqr import CACHED_ROWS


class Recorded(Operator):
    """Once it has been given more than `most` vectors, it forgets them and only passes them on."""

    def __init__(self, inner: Operator, most: int) -> None:
        super().__init__(inner.matrices, inner.shape, inner.squared_norm, inner.dtype)
        self._inner, self._count, self._most = inner, 0, most
        self._images: list[np.ndarray] = []
        self._vectors, self._normals = np.empty((2, most * self.team.is_root, self.shape[1]))

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self._inner.times(vectors)

    def adjoint_times(self, left: np.ndarray) -> np.ndarray:
        return self._inner.adjoint_times(left)

    def thinned(self, stride: int) -> Operator:
        return self._inner.thinned(stride)

    def normal_times(self, vectors: np.ndarray) -> np.ndarray:
        place = slice(self._count, self._count + len(vectors))
        self._count = place.stop
        if self._count > self._most:
            self._images.clear()
            return self._inner.normal_times(vectors)
        image, normal = self._inner.both_products(vectors)
        self._images.append(image)
        if self.team.is_root:
            self._vectors[place], self._normals[place] = vectors, normal
        return normal

    def both_products(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._images or (found := self.team.on_root(lambda: self._combine(vectors))) is None:
            return self._inner.both_products(vectors)
        combination, normal = found
        image = np.empty((len(self._images[0]), len(vectors)))
        for part in slices(len(image), CACHED_ROWS):
            side_by_side = np.hstack([each[part] for each in self._images], dtype=float)
            np.matmul(side_by_side, combination.T, out=image[part])
        self._images.clear()
        return image, normal

    def _combine(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """C and MᴴM·V, unless V lies outside what was multiplied or C would magnify rounding."""
        known = self._vectors[: self._count]
        overlaps = vectors @ known.T
        combination = np.linalg.lstsq(known @ known.T, overlaps.T, rcond=1e-6)[0].T
        outside = np.vecdot(vectors, vectors) - np.vecdot(combination, overlaps)
        if np.abs(outside).max() > 1e-14 or np.linalg.norm(combination, axis=1).max() > 2:
            return None
        return combination, combination @ self._normals[: self._count]
