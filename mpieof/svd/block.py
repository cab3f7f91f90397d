"""Block Lanczos on MᴴM: several vectors a pass, so few passes. This file decides when it ends."""

import numpy as np

from mpieof.errors import InputError
from mpieof.svd.accuracy import (
    CLUSTER,
    NOISE,
    ROUNDING,
    SINGLE_BLUR,
    SINGLE_REACH,
    Accuracy,
    clustered,
)
from mpieof.svd.lanczos import Lanczos, capacity
from mpieof.svd.operators import Formed, Operator, Product
from mpieof.svd.search import SPARE_VECTORS, Eigenpairs, completed, without
from mpieof.svd.space import Basis, Settings, Space, widest

MAX_PASSES = 5000
# Float32 arithmetic that has not converged in this many passes hands its best vectors to float64.
MAX_SINGLE_PASSES = 300
# A small residual beside σ₁ proves little for a small mode, so it must be small beside its own λ.
OWN_RESIDUAL = CLUSTER / 10
# Ritz values rise towards the eigenvalues, so only this much of a gap between them is counted.
GAP_TRUSTED = 0.1
# The products that are kept for the finish may take this much memory, as a fraction of the rows'.
RECORDED_SHARE = 0.08
# The modes are first found roughly, on one row in so many. A prime suits any grid.
THINNING = 13
FEWEST_THINNED_ROWS = 500
# The random part of such a start, by which it still finds the modes that those rows lack.
RANDOM_PART = 0.1


def block(operator: Operator, settings: Settings) -> Basis:
    """The leading eigenvectors of MᴴM."""
    iteration = _Iteration(operator, settings)
    if operator.single and settings.start is None and _worth_a_head_start(operator):
        iteration.take_head_start()
    return iteration.run(settings.start, trusted=settings.start is None)


def _worth_a_head_start(operator: Operator) -> bool:
    plain = type(operator) is not Formed and not (operator.split or operator.streamed)
    return plain and operator.matrices[0].shape[0] >= THINNING * FEWEST_THINNED_ROWS


def refine(operator: Operator, settings: Settings, rough: np.ndarray) -> Basis:
    """The same from what `block` has found in float32."""
    return _Iteration(operator, settings).run(rough, trusted=True)


def below(operator: Operator, settings: Settings, guesses: np.ndarray, settled: int) -> Basis:
    """The same, with the first `settled` guesses kept as they are.

    These are taken out of the operator, so that their rounding errors cannot swamp much smaller
    values.
    """
    return _Iteration(operator, settings, guesses[:settled]).run(guesses[settled:], trusted=False)


def block_size(k: int, streamed: bool, cost: int = 1) -> int:
    """Vectors a pass: as many as the processor can multiply while the rows arrive."""
    size = 4 if k <= 4 else 8 if k <= 40 else 16
    return max(4, (2 * size if streamed else size) // cost)


def vectors_recorded(n: int, settings: Settings, cost: int) -> int:
    """How many products are worth keeping for the finish: a whole basis of them, or none."""
    count = capacity(settings.k, block_size(settings.k, False))
    return count if cost == 1 and count <= RECORDED_SHARE * n else 0


def vectors_held(n: int, settings: Settings) -> int:
    """By rank 0, from random vectors or from guesses: the basis, and some copies of a block."""
    k = settings.k
    sizes = k + 1, block_size(k, False), block_size(k, True)
    return max(widest(capacity(k, size), n) + 8 * min(n, size) for size in sizes)


class _Iteration:
    """One solution, of the operator divided by its squared norm and without the `known` vectors."""

    def __init__(
        self, operator: Operator, settings: Settings, known: np.ndarray | None = None
    ) -> None:
        self._operator, self._space = operator, Space(operator, settings.seed)
        self._known = self._space.empty() if known is None else known
        self._k, self._accuracy = settings.k - len(self._known), Accuracy.of(operator.held_as)
        self._size = block_size(self._k, operator.streamed, operator.cost)
        self._largest = 0.0  # λ₁, as far as it has been seen
        self._head_start: np.ndarray | None = None

    def take_head_start(self) -> None:
        """Start from random mixtures of the modes of a few rows, which saves about two passes."""
        space, size, count = self._space, self._size, self._k + SPARE_VECTORS

        def mixtures(normal_times: Product) -> np.ndarray:
            scale = self._operator.squared_norm
            lanczos = Lanczos(
                lambda v: normal_times(v) / scale, space, space.filled(None, size), count
            )
            for _ in range(2 * -(-count // size)):
                if not lanczos.complete:
                    lanczos.extend()
            rough = lanczos.ritz_pairs(count)[1]
            mixed = (
                space.rng.standard_normal((lanczos.size, len(rough))) @ rough / np.sqrt(len(rough))
            )
            return mixed + RANDOM_PART / np.sqrt(space.size) * space.random(lanczos.size)

        self._head_start = self._operator.thinned(THINNING).iterate(mixtures)

    def run(self, guesses: np.ndarray | None, trusted: bool) -> Basis:
        """`trusted` guesses are none, or the leading vectors of a run from random ones."""
        operator, space, known, k = self._operator, self._space, self._known, self._k

        def more(remainder: Product, guess: np.ndarray) -> Eigenpairs:
            count = min(k, self._size // 2)
            return self._converge(remainder, guess, count, trusted=False).ritz_pairs(count)

        def solve(normal_times: Product) -> Basis:
            product = without(known, lambda v: normal_times(v) / operator.squared_norm, space)
            if len(known):
                first = known[:1]
                self._largest = space.dots(first, normal_times(first))[0] / operator.squared_norm
            lanczos = self._converge(product, guesses, k, trusted)
            values = lanczos.values
            crowded = (clustered(values) & (values > NOISE))[:k].any()
            if operator.single or lanczos.complete or (trusted and not crowded):
                found = Basis(lanczos.ritz_pairs(k + 1)[1])
            else:
                pairs, tolerance = lanczos.ritz_pairs(k), self._accuracy.value * self._largest**0.5
                del lanczos  # its memory serves the next one
                found = completed(pairs, more, product, space, k, tolerance / 4)
            if not len(known):
                return found
            return Basis(space.orthonormal(np.vstack([known, found.vectors])), found.beyond)

        return operator.iterate(solve)

    def _converge(
        self, product: Product, guesses: np.ndarray | None, k: int, trusted: bool
    ) -> Lanczos:
        """Grow a basis until its k leading Ritz vectors are as good as the products allow."""
        space, single = self._space, self._operator.single
        start = self._head_start if guesses is None else guesses
        lanczos = Lanczos(product, space, space.filled(start, self._size), k)
        # A block from random vectors converges on its nearest neighbours together, so the gap that
        # counts for a value ends a block further on. Guesses vouch only for the gap that ends at k.
        ends = np.maximum(np.arange(k) + (lanczos.size - 1 if guesses is None else 0), k)
        for _ in range(MAX_SINGLE_PASSES if single else MAX_PASSES):
            residuals, values = lanczos.extend(), lanczos.values.clip(0)
            self._largest = max(self._largest, values[0])
            if lanczos.complete:
                return lanczos
            if len(values) > k:
                # A cluster may hide more values than it shows, so there no gap is counted.
                gaps = (values[:k] - values.take(ends, mode="clip")) * ~clustered(values)[:k]
                allowed = self._allowed(values[:k], gaps * GAP_TRUSTED * trusted)
                if space.team.broadcast(bool(np.all(residuals <= allowed))):
                    return lanczos
        if single:
            return lanczos
        raise InputError(f"block Lanczos has not converged in {MAX_PASSES} passes")

    def _allowed(self, values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """The residuals that keep the promise, or else the least that the arithmetic can give."""
        allowed = self._accuracy.allowed(values, self._largest, gaps)
        floor = ROUNDING / 4
        if self._operator.single:  # out of its reach, float64 will have to go on in any case
            floor = SINGLE_BLUR if values[-1] >= SINGLE_REACH**2 * values[0] else 1e-6
        least = floor * np.sqrt(values[0] * self._largest)
        return np.maximum(np.minimum(allowed, OWN_RESIDUAL * values), least)
