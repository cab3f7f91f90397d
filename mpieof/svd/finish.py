"""From a basis to modes, by Rayleigh–Ritz on M·V: the step that all methods share."""

from dataclasses import dataclass

import numpy as np

from mpieof.parallel.pieces import slices
from mpieof.svd.accuracy import NOISE
from mpieof.svd.operators import Operator
from mpieof.svd.space import Basis, Settings, Space
from mpieof.svd.tsqr import CACHED_ROWS, r_factor


@dataclass(frozen=True)
class Triplets:
    """Singular triplets M·v = σu, descending, so that M ≈ left · values · conj(right).

    All but `left` are the same on every rank, unless the operator's columns are split too.
    """

    values: np.ndarray  # (k,)
    left: np.ndarray  # (this rank's rows, k)
    right: np.ndarray  # (k, columns)
    residual: np.ndarray  # (k,) ‖Mᴴu − σv‖ / σ₁
    next_value: float | None  # σₖ₊₁ from below: the nearer it is to σₖ, the better the estimate
    method: str


def finish(operator: Operator, basis: Basis, settings: Settings) -> Triplets:
    """The best k triplets, less those that are noise, in the span of the basis."""
    team = operator.team
    image, normal = operator.both_products(basis.vectors)
    r = r_factor(team, image)
    values, turn = team.on_root(lambda: np.linalg.svd(r, full_matrices=False)[1:])
    noise = np.sqrt(NOISE * operator.squared_norm)
    k = min(settings.k, int(np.sum(values >= noise)))
    following = float(values[k:].max(initial=np.sqrt(max(basis.beyond, 0) * operator.squared_norm)))
    values, turn = values[:k], turn[:k].conj()
    to_left = team.on_root(lambda: _orthonormalizing(r, turn.T / values))
    left = np.empty((k, len(image)), to_left.dtype)  # by mode, as a result holds it
    for part in slices(len(image), CACHED_ROWS):
        np.matmul(to_left.T, image[part].astype(left.dtype, copy=False).T, out=left[:, part])
    right = turn @ basis.vectors
    misfit = (to_left.T @ normal - values[:, None] * right) / values[:1, None]
    residual = np.sqrt(Space(operator, settings.seed).dots(misfit, misfit))
    if not operator.split:
        right, residual = team.broadcast((right, residual))
    next_value = following if following >= noise else None
    return Triplets(values, left.T, right, residual, next_value, settings.method)


def _orthonormalizing(r: np.ndarray, to_left: np.ndarray) -> np.ndarray:
    """`to_left` after a Newton–Schulz step, which makes R·to_left more nearly orthonormal.

    The SVD's errors are relative to σ₁, and dividing by a much smaller σ magnifies them.
    """
    left = r @ to_left
    return to_left @ (1.5 * np.eye(left.shape[1]) - 0.5 * left.conj().T @ left)
