"""Block Lanczos (Golub and Underwood 1977) with thick restarts (Wu and Simon 2000)."""

import numpy as np

from mpieof.svd.operators import Product
from mpieof.svd.search import Eigenpairs
from mpieof.svd.space import Space, widest
from mpieof.svd.tsqr import tsqr

# The basis doubles after every so many restarts: a tight cluster that is wider than it stalls.
RESTARTS_TO_GROW = 10


def capacity(k: int, size: int) -> int:
    """The vectors in the basis at which it is cut back, for blocks of `size`."""
    return max(3 * k + 2 * size, k + 12 * size, 96) if size < k else 6 * size + 64


class Lanczos:
    """An orthonormal basis Q, with MᴴM·Q = Q·H + (the next block)·(its coupling)."""

    def __init__(self, product: Product, space: Space, start: np.ndarray, k: int) -> None:
        self._product, self._space, self._k, self.size = product, space, k, len(start)
        self._capacity, self._restarts = min(space.size, capacity(k, self.size)), 0
        self._store = space.empty(widest(self._capacity, space.size))  # costs only what is used
        self._basis = self._store[:0]
        self._projected = np.empty((0, 0), space.dtype)  # H
        self.values, self._turn = np.empty(0), np.empty((0, 0))  # its eigenpairs, descending
        self._next = self._orthonormal(space.orthonormal(start))

    @property
    def complete(self) -> bool:
        """Whether the basis spans the whole space."""
        return len(self._basis) == self._space.size

    def ritz_pairs(self, count: int) -> Eigenpairs:
        """The best `count` eigenpairs within the basis."""
        return self.values[:count], self._turn[:count] @ self._basis

    def extend(self) -> np.ndarray:
        """Take in the next block, by one product. Returns the k leading residual norms."""
        if len(self._basis) + len(self._next) > self._capacity:
            self._make_room()
        space, old, new = self._space, len(self._basis), len(self._next)
        self._basis = self._store[: old + new]
        self._basis[old:] = self._next
        image = self._product(self._next)
        overlaps = space.overlaps(image, self._basis)
        image -= overlaps @ self._basis
        self._projected = np.pad(self._projected, (0, new))
        self._projected[old:] = overlaps  # eigh reads the lower triangle
        self.values, self._turn = self._eigenpairs(self._projected)
        if self.complete:
            return np.zeros(self._k)
        directions, coupling = tsqr(space.team, image.T)
        self._next = self._orthonormal(directions.T)
        return np.linalg.norm(self._turn[: self._k, old:] @ coupling.T, axis=1)

    def _eigenpairs(self, square: np.ndarray) -> Eigenpairs:
        values, turn = self._space.team.on_root(lambda: np.linalg.eigh(square))
        return values[::-1], np.ascontiguousarray(turn.conj().T[::-1])

    def _orthonormal(self, vectors: np.ndarray) -> np.ndarray:
        """Orthonormal vectors beyond the basis; random ones stand in for any that lie in it."""
        space = self._space
        count = min(len(vectors), space.size - len(self._basis))
        while True:
            vectors = space.beyond(self._basis, vectors)
            squares, turn = self._eigenpairs(space.overlaps(vectors, vectors))
            squares, turn = squares[:count], turn[:count]
            sound = squares > 1e-10 * max(1, squares[0])
            vectors = turn[sound] / np.sqrt(squares[sound, None]) @ vectors
            if squares[-1] > 0.5 and squares[0] < 2:  # little was lost, so rounding did no harm
                return vectors
            fresh = space.random(count - len(vectors)) / np.sqrt(space.size)
            vectors = np.vstack([vectors, fresh])

    def _make_room(self) -> None:
        """Cut the basis back to its best vectors or, if that keeps failing, let it grow."""
        self._restarts += 1
        if self._restarts % RESTARTS_TO_GROW == 0:
            self._capacity = min(2 * self._capacity, len(self._store))
        if len(self._basis) + len(self._next) > self._capacity:
            keep = max(self._k + self.size, self._capacity // 3)
            values, self._store[:keep] = self.ritz_pairs(keep)
            self._basis = self._store[:keep]
            self._projected = np.diag(values).astype(self._space.dtype)
