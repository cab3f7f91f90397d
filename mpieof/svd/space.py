"""The right-hand vectors of an operator, and what a solver is asked and answers about them."""

from typing import NamedTuple

import numpy as np

from mpieof.parallel.team import Team
from mpieof.svd.operators import Operator
from mpieof.svd.tsqr import tsqr

# A basis that stalls on a tight cluster may grow by this much, which the memory plan includes.
GROWTH_BYTES = 2**25


class Settings(NamedTuple):
    """What a solver is asked for. All of it but a split `start` is the same on every rank."""

    k: int
    method: str
    seed: int
    oversample: int  # for `randomized`
    power_iters: int  # for `randomized`
    start: np.ndarray | None = None  # guesses at the right-hand vectors, as rows; any will do
    memory: int | None = None  # the bytes that a rank may use, if the user has said


class Basis(NamedTuple):
    """Orthonormal rows that span the leading right singular vectors."""

    vectors: np.ndarray
    beyond: float = 0.0  # an estimate, from below, of the next eigenvalue of MᴴM / ‖M‖²_F


def widest(vectors: int, n: int) -> int:
    """How far a basis of vectors of length n may grow if it stalls."""
    return min(n, 9 * vectors, vectors + GROWTH_BYTES // (8 * n))


class Space:
    """Sets of right-hand vectors, as rows. `team` has the ranks among which each one is split.

    Inner products have the same bits on all of these ranks, so that they decide alike.
    """

    def __init__(self, operator: Operator, seed: int) -> None:
        self.team = operator.team if operator.split else Team()
        self.size, self.dtype = operator.shape[1], operator.dtype
        self._local = operator.local_columns
        self.rng = np.random.default_rng([seed, self.team.rank])

    def empty(self, count: int = 0) -> np.ndarray:
        """Room for vectors."""
        return np.empty((count, self._local), self.dtype)

    def random(self, count: int) -> np.ndarray:
        """Gaussian vectors."""
        vectors = self.empty(count)
        self.rng.standard_normal(out=vectors.view(float))
        return vectors

    def filled(self, guesses: np.ndarray | None, count: int) -> np.ndarray:
        """The guesses, and as many random vectors as make them at least `count`."""
        guesses = self.empty() if guesses is None else guesses
        return np.vstack([guesses, self.random(max(0, count - len(guesses)))])[: self.size]

    def overlaps(self, vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The coordinates of each vector along each row of `basis`."""
        return self._total((vectors.conj() @ basis.T).conj())

    def dots(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The real part of the inner product of each pair of rows."""
        return self._total(np.vecdot(first, second).real)

    def beyond(self, basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The part of each vector that is orthogonal to an orthonormal basis."""
        return vectors - self.overlaps(vectors, basis) @ basis if len(basis) else vectors

    def orthonormal(self, vectors: np.ndarray) -> np.ndarray:
        """Orthonormal vectors, of which the first few span the first few of those given."""
        return tsqr(self.team, vectors.T)[0].T

    def _total(self, local: np.ndarray) -> np.ndarray:
        return self.team.broadcast_into(self.team.sum(local))
