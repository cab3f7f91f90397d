"""MᴴM formed in one pass, and its eigenvectors: for few columns."""

import numpy as np

from mpieof.parallel.team import Team
from mpieof.svd.operators import Operator
from mpieof.svd.search import SPARE_VECTORS
from mpieof.svd.space import Basis, Settings

# Up to this size NumPy finds all eigenvectors in less time than SciPy takes to load.
SMALL = 1000


def gram(operator: Operator, settings: Settings) -> Basis:
    """The leading eigenvectors of MᴴM."""
    square, team = operator.gram(), operator.team
    count = min(settings.k + SPARE_VECTORS, len(square))
    return Basis(team.on_root(lambda: _leading(team, square, count)))


def vectors_held(n: int, settings: Settings) -> int:
    """By rank 0: the square and one more, or with NumPy's eigenvectors and workspace five."""
    return (5 if n <= SMALL else 2) * n


def _leading(team: Team, square: np.ndarray, count: int) -> np.ndarray:
    n = len(square)
    if n <= SMALL:
        return np.linalg.eigh(square).eigenvectors[:, -count:].T.copy()
    from scipy.linalg import eigh

    # LAPACK works in place on columns. The transpose has the conjugate eigenvectors.
    flipped = square.flags.c_contiguous
    with team.blas_threads(team.threads):
        columns, wanted = square.T if flipped else square, (n - count, n - 1)
        vectors = eigh(columns, subset_by_index=wanted, driver="evx", overwrite_a=True)[1].T
    return vectors.conj() if flipped else vectors
