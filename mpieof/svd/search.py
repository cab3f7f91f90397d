"""The search for eigenvalues that a Krylov method has missed.

From b start vectors it finds at most b copies of a value. It can also settle on a wide plateau
before it has seen one value just above. Small residuals reveal neither.
"""

from collections.abc import Callable

import numpy as np

from mpieof.svd.accuracy import NOISE
from mpieof.svd.operators import Product
from mpieof.svd.space import Basis, Space

# The greatest chance, for any spectrum, that a missed value goes unnoticed.
OVERSIGHT = 1e-3
# The search takes this many vectors at once: a pass costs little more than for one.
PROBES = 4
# The basis keeps this many vectors beyond k, so that the finish can tell close values apart.
SPARE_VECTORS = 4

Eigenpairs = tuple[np.ndarray, np.ndarray]  # descending values, and their vectors as rows


def without(known: np.ndarray, product: Product, space: Space) -> Product:
    """The product on what is orthogonal to the orthonormal vectors `known`."""
    return lambda vectors: space.beyond(known, product(space.beyond(known, vectors)))


def completed(
    pairs: Eigenpairs,
    solve: Callable[[Product, np.ndarray], Eigenpairs],
    product: Product,
    space: Space,
    k: int,
    tolerance: float,
) -> Basis:
    """At least k converged pairs, with any that they lack by more than `tolerance` in √λ.

    `solve` gives a few leading pairs of a product, from a guess at the first.
    """
    values, vectors = pairs
    while len(vectors) < space.size:
        harmless = max((np.sqrt(max(values[k - 1], 0)) + tolerance) ** 2, NOISE / 2)
        remainder = without(vectors, product, space)
        beyond, witness = _value_above(harmless, remainder, space)
        if witness is None:
            return Basis(vectors, beyond)
        more_values, more = solve(remainder, space.beyond(vectors, witness))
        values = np.r_[values, more_values]
        best = np.argsort(-values)[: min(k + SPARE_VECTORS, space.size)]
        values, vectors = values[best], space.orthonormal(np.vstack([vectors, more])[best])
    return Basis(vectors)


def _value_above(bound: float, product: Product, space: Space) -> tuple[float, np.ndarray | None]:
    """The largest eigenvalue as far as it is seen and, if it exceeds `bound`, a vector to show it.

    Lanczos from a unit vector v₀ gives orthonormal vectors vⱼ = pⱼ(operator)·v₀. The polynomials
    are positive at `bound` until a Ritz value has passed it. Once one has, x = Σ pⱼ(bound)·vⱼ has a
    Rayleigh quotient above `bound`. Until then they all increase from there on, so if v₀ has the
    share c of an eigenvector up there, x has at least c·S of it, with S = Σ pⱼ(bound)² = ‖x‖².
    Hence c² ≤ 1/S. The chance that a random v₀ has c² < t/n is below √t (Dixon 1983, SIAM J.
    Numer. Anal. 20), so a probe ends when S reaches n/t, with √t to the power PROBES = OVERSIGHT.
    """
    from scipy.linalg import eigvalsh_tridiagonal

    vectors = space.random(PROBES)
    vectors /= np.sqrt(space.dots(vectors, vectors))[:, None]
    before, x = np.zeros_like(vectors), vectors.copy()
    p, p_before, beta = np.ones((PROBES, 1)), np.zeros((PROBES, 1)), np.zeros((PROBES, 1))
    lacking = space.size / OVERSIGHT ** (2 / PROBES) - p * p
    tridiagonals: list[list[tuple[float, float]]] = [[] for _ in range(PROBES)]
    probes = np.arange(PROBES)
    while len(probes):
        images = product(vectors) - beta * before
        alpha = space.dots(vectors, images)[:, None]
        images -= alpha * vectors
        scaled_p = (bound - alpha) * p - beta * p_before
        if (scaled_p <= 0).any():
            return bound, x[[scaled_p.argmin()]]
        beta = np.sqrt(space.dots(images, images))[:, None]
        for probe, entries in zip(probes, np.hstack([alpha, beta]), strict=True):
            tridiagonals[probe].append(entries)
        going = (scaled_p**2 < beta**2 * lacking)[:, 0]
        probes, beta, p_before, before = probes[going], beta[going], p[going], vectors[going]
        p, vectors = scaled_p[going] / beta, images[going] / beta
        lacking, x = lacking[going] - p * p, x[going] + p * vectors
    bands = (np.transpose(entries) for entries in tridiagonals)
    return max(eigvalsh_tridiagonal(diagonal, off[:-1])[-1] for diagonal, off in bands), None
