"""Subspace iteration: a fixed amount of work (Halko, Martinsson and Tropp 2011, algorithm 4.4)."""

import numpy as np

from mpieof.svd.operators import Operator
from mpieof.svd.space import Basis, Settings, Space
from mpieof.svd.tsqr import tsqr


def randomized(operator: Operator, settings: Settings) -> Basis:
    """V after q rounds of Q = TSQR(M·V), V = QR(Mᴴ·Q), from k + p guesses or Gaussian vectors."""
    team, space = operator.team, Space(operator, settings.seed)

    def orthonormal(vectors: np.ndarray) -> np.ndarray:
        if operator.split:
            return space.orthonormal(vectors)
        # The first rank's copy serves all, in case Allreduce has rounded differently for some.
        return team.on_root(lambda: space.orthonormal(vectors))

    basis = orthonormal(space.filled(settings.start, settings.k + settings.oversample))
    for _ in range(settings.power_iters):
        left, _ = tsqr(team, operator.times(basis))
        basis = orthonormal(operator.adjoint_times(left))
    return Basis(basis)


def vectors_held(n: int, settings: Settings) -> int:
    """By rank 0: the basis, its image and the copies that QR makes."""
    return 5 * min(n, settings.k + settings.oversample)
