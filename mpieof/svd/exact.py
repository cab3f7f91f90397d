"""SciPy's ARPACK (Lehoucq, Sorensen and Yang 1998) on MᴴM, which is never formed."""

from contextlib import suppress

import numpy as np

from mpieof.errors import InputError
from mpieof.svd.accuracy import ROUNDING, Accuracy
from mpieof.svd.operators import Operator, Product
from mpieof.svd.search import PROBES, Eigenpairs, completed
from mpieof.svd.space import Basis, Settings, Space, widest

MAX_RESTARTS = 120


def exact(operator: Operator, settings: Settings) -> Basis:
    """The leading eigenvectors of MᴴM."""
    k, space = settings.k, Space(operator, settings.seed)
    tolerance = Accuracy.of(operator.held_as).value
    if k >= space.size - 1:  # ARPACK cannot find nearly all vectors, and there is no need to
        return Basis(np.eye(space.size, dtype=space.dtype))

    def more(remainder: Product, guess: np.ndarray) -> Eigenpairs:
        return _arpack(remainder, space, min(k, 3), tolerance, guess[0])

    def solve(normal_times: Product) -> Basis:
        def product(vectors: np.ndarray) -> np.ndarray:
            return normal_times(vectors) / operator.squared_norm

        start = space.random(1)[0]
        if settings.start is not None and (length := np.linalg.norm(settings.start.sum(axis=0))):
            start = settings.start.sum(axis=0) / length + tolerance * start
        values, vectors = _arpack(product, space, k, tolerance, start)
        return completed(
            (values, vectors), more, product, space, k, values[0] ** 0.5 * tolerance / 4
        )

    if operator.team.is_root:  # now, because only a loaded BLAS can be kept off the kernel's cores
        import scipy.sparse.linalg  # noqa: F401
    with operator.team.blas_threads(1):
        return operator.iterate(solve)


def vectors_held(n: int, settings: Settings) -> int:
    """By rank 0: ARPACK's basis and its copy, the vectors found, and the search's."""
    return 2 * widest(_lanczos_vectors(settings.k), n) + 2 * settings.k + 8 * PROBES


def _lanczos_vectors(k: int) -> int:
    return max(2 * k, k + 12)


def _arpack(
    product: Product, space: Space, count: int, tolerance: float, start: np.ndarray
) -> Eigenpairs:
    from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs, eigsh

    # ARPACK wants each residual small beside its own value. For values that are zero to rounding,
    # the shift turns that into a test that can be met.
    shift, n, usual = ROUNDING / tolerance, space.size, _lanczos_vectors(count)
    shifted = LinearOperator((n, n), lambda v: product(v[None])[0] + shift * v, dtype=space.dtype)
    solver = eigs if space.dtype.kind == "c" else eigsh
    # A tight cluster that is wider than the basis stalls ARPACK, so then it gets a larger one.
    for growth in (1, 3, 9):
        size = min(growth * usual, widest(usual, n))
        with suppress(ArpackNoConvergence):
            values, vectors = solver(
                shifted,
                count,
                v0=start,
                ncv=size,
                maxiter=MAX_RESTARTS,
                tol=tolerance,
                rng=space.rng,
            )
            order = np.argsort(-values.real)
            return values.real[order] - shift, space.orthonormal(vectors.T[order])
    raise InputError("ARPACK has not converged. Try --method block.")
