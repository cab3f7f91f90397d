"""What every method but `randomized` promises, and the residuals that show it to be kept."""

from typing import NamedTuple

import numpy as np

# Modes that explain less of the variance than this are rounding noise.
NOISE = 1e-13
# Float32 arithmetic finds modes to full accuracy down to this fraction of σ₁.
SINGLE_REACH = 0.03
# The same for float64 arithmetic on AᵀA, and the accuracy promised for float64 data.
DOUBLE_REACH = 1e-5
# Float32 products blur eigenvalues, and let residuals level off, at a few times less than this
# fraction of λ₁.
SINGLE_BLUR = 4e-7
# Eigenvalues closer than this, relatively, may be copies of one, or hide others among them.
CLUSTER = 2e-4
ROUNDING = float(np.finfo(float).eps)


class Accuracy(NamedTuple):
    """Bounds, relative to σ₁, on the error of each singular value and on ‖Aᵀu − σv‖."""

    value: float
    residual: float

    @classmethod
    def of(cls, held_as: np.dtype) -> "Accuracy":
        """The promise for a matrix that is held in this type."""
        return cls(1e-7, 1e-5) if held_as == np.float32 else cls(1e-10, 1e-8)

    def allowed(self, values: np.ndarray, largest: float, gaps: np.ndarray) -> np.ndarray:
        """The residuals r = ‖AᵀA·v − λv‖ that keep the promise for Ritz values λ, with a margin.

        A Ritz value is within r of an eigenvalue, and within r²/gap if the eigenvalues that the
        basis lacks lie a gap below it (Parlett 1998, The Symmetric Eigenvalue Problem, chapter 11).
        As λ = σ², an error of ε·σ₁ in σ is one of 2ε·σσ₁ in λ, of which an eighth is allowed here.
        And ‖Aᵀu − σv‖ is r/σ, of whose bound half is allowed.
        """
        scale = np.sqrt(values * largest)
        error = self.value * scale / 4
        by_value = np.maximum(error, np.sqrt(error * gaps.clip(0)))
        return np.minimum(by_value, self.residual * scale / 2)


def clustered(values: np.ndarray) -> np.ndarray:
    """Which of these descending eigenvalues of AᵀA / ‖A‖² have a close neighbour."""
    close = values[:-1] - values[1:] <= CLUSTER * values[:-1] + 16 * ROUNDING
    return np.r_[close, False] | np.r_[False, close]
