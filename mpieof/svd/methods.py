"""The table of solvers, and the way from a method's name to checked triplets."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from mpieof.errors import InputError
from mpieof.matrix.rows import RowMatrix
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.svd import block, exact, gram, randomized
from mpieof.svd.accuracy import DOUBLE_REACH, SINGLE_BLUR, SINGLE_REACH, Accuracy, clustered
from mpieof.svd.finish import Triplets, finish
from mpieof.svd.operators import Formed, Operator, Stack
from mpieof.svd.recorded import Recorded
from mpieof.svd.search import SPARE_VECTORS
from mpieof.svd.space import Basis, Settings

# Beyond this many columns, the copies of AᵀA that `Formed` needs are too large for every rank.
MOST_FORMED = 6000
# The part of the promised error that a finish in float32 may be expected to use.
_ROUNDING_LEFT = 0.2


class Solver(NamedTuple):
    """A way to a basis that holds the leading right singular vectors."""

    basis: Callable[[Operator, Settings], Basis]
    title: str  # for the summary; options may be named in braces
    vectors_held: Callable[[int, Settings], int]  # by rank 0, given their length
    passes: int  # roughly; one with many vectors counts twice
    accurate: bool = True  # whether it promises `Accuracy`
    quick: bool = True  # whether it may work in float32
    splits: bool = False  # whether it takes an operator whose columns are split among the ranks
    iterates: bool = False  # whether it reaches the operator by `iterate` alone
    refine: Callable[[Operator, Settings, np.ndarray], Basis] | None = None  # after float32


SOLVERS = {
    "exact": Solver(exact.exact, "ARPACK", exact.vectors_held, 64, quick=False, iterates=True),
    "randomized": Solver(
        randomized.randomized,
        "{power_iters} power iterations, {oversample} extra vectors, seed {seed}",
        randomized.vectors_held,
        40,
        accurate=False,
        splits=True,
    ),
    "block": Solver(
        block.block,
        "block Lanczos",
        block.vectors_held,
        30,
        splits=True,
        iterates=True,
        refine=block.refine,
    ),
    "gram": Solver(gram.gram, "eigenvectors of AᵀA", gram.vectors_held, 2),
}


class Held(NamedTuple):
    """The most float64 vectors, as long as a row, that a solution holds at once."""

    root: int
    others: int


def settings_of(options: Options, start: np.ndarray | None = None) -> Settings:
    """What the solvers need of the options."""
    effort = options.oversample, options.power_iters
    return Settings(options.k, options.method, options.seed, *effort, start, options.memory)


def choose(
    asked: Options | Settings,
    rows: int,
    columns: int,
    ranks: int,
    streamed: bool = False,
    cost: int = 1,
) -> str:
    """The method that is asked for, or for `auto` the quickest on this shape of A."""
    if asked.method != "auto":
        return asked.method
    # In multiplications a row: AᵀA costs n²/2, and its eigenvectors fall to one rank.
    by_gram = columns**2 / 2 + 8 * columns**3 * ranks / max(rows, 1)
    if columns > gram.SMALL and worth_forming(asked, rows, columns, ranks, cost):
        return "block"
    by_block = _iterating(asked.k, columns, max(cost, 4 if streamed else 1))
    return "gram" if by_gram < by_block or columns <= 200 else "block"


def worth_forming(
    asked: Options | Settings, rows: int, columns: int, ranks: int, cost: int
) -> bool:
    """Whether to iterate on AᵀA itself, for an operator that sends many vectors through A.

    Its copies must also be small beside a rank's rows, and beside a `--memory` that is given.
    """
    small = columns <= min(MOST_FORMED, rows / ranks / 4, ((asked.memory or inf) / 64) ** 0.5)
    return cost > 1 and small and columns**2 / 2 < _iterating(asked.k, columns, cost)


def _iterating(k: int, columns: int, cost: int) -> int:
    """The multiplications that an iteration roughly takes for each row."""
    return columns * (200 + 7 * k) * cost


def vectors_held(
    options: Options,
    rows: int,
    columns: int,
    ranks: int,
    streamed: bool = False,
    cost: int = 1,
    is_complex: bool = False,
) -> Held:
    """The memory of `solve` on any spectrum, but for what grows with the rows."""
    method = choose(options, rows, columns, ranks, streamed, cost)
    settings = settings_of(options)._replace(k=min(options.k, rows, columns))
    solver = SOLVERS[method]
    spare = max(SPARE_VECTORS if solver.accurate else options.oversample, 1)
    others = max(5 * min(columns, settings.k + spare), 2 * columns if method == "gram" else 0)
    rerun = block.vectors_held(columns, settings) if solver.accurate else 0
    root = max(others, solver.vectors_held(columns, settings), rerun)
    if cost == 1:
        recorded = block.vectors_recorded(columns, settings, cost) if method == "block" else 0
        return Held(root + 2 * recorded, others)
    formed = method == "gram" or worth_forming(settings, rows, columns, ranks, cost)
    # AᵀA is held while it is transformed from both sides, and a complex value counts twice.
    squares, size = columns * formed * (7 if is_complex else 2), 1 + is_complex
    return Held(size * root + squares, size * others + squares)


def singular_triplets(matrix: RowMatrix, options: Options) -> Triplets:
    """The leading `options.k` triplets of a matrix, or as many as exist."""
    return solve(Stack(matrix), settings_of(options))


def solve(operator: Operator, settings: Settings) -> Triplets:
    """The leading `settings.k` triplets of an operator, or as many as exist.

    A method that cannot take split columns gives way to `block`, which keeps the same promise.
    """
    team, shape = operator.team, operator.matrices[0].shape
    method = choose(settings, *shape, team.size, operator.streamed, operator.cost)
    if operator.split and not SOLVERS[method].splits:
        method = "block"
    settings = settings._replace(k=min(settings.k, *operator.shape), method=method)
    solver = SOLVERS[method]
    # Guesses may lack a leading vector, and only float64 can search for it.
    quick = solver.quick and not (solver.accurate and settings.start is not None)
    with operator.solving(solver.passes):
        with team.phase("solve"):
            working = operator.quick() if quick else operator
            if method == "block" and working.single and not (operator.split or operator.streamed):
                most = block.vectors_recorded(shape[1], settings, operator.cost)
                working = Recorded(working, most) if most else working
            worth = worth_forming(settings, *shape, team.size, operator.cost)
            formed = solver.iterates and worth and not operator.split
            basis = solver.basis(Formed(working) if formed else working, settings)
        with team.phase("finish"):
            if not solver.accurate:
                return finish(operator, basis, settings)
            return _checked(operator, working, basis, settings)


def _checked(operator: Operator, working: Operator, basis: Basis, settings: Settings) -> Triplets:
    """Triplets that keep the promise, from a basis that was found on `working`."""
    solver, accuracy = SOLVERS[settings.method], Accuracy.of(operator.held_as)
    found = finish(operator if operator.split or not working.single else working, basis, settings)
    if not len(found.values):
        raise InputError("there are no modes: nothing is left of the data but rounding noise")
    if working.single:
        sufficed = operator.team.broadcast(_single_sufficed(found, settings.k, accuracy))
        if not (sufficed and _rounding_averages_out(operator.team, found)):
            del found  # its left vectors would double the memory
            if not sufficed and solver.refine:
                basis = solver.refine(operator, settings, basis.vectors)
            elif not sufficed:
                basis = solver.basis(operator, settings)
            found = finish(operator, basis, settings)
    elif operator.held_as == np.float64 and found.values[-1] < DOUBLE_REACH * found.values[0]:
        large = int(np.sum(found.values >= 100 * DOUBLE_REACH * found.values[0]))
        guesses = found.right
        del found
        found = finish(operator, block.below(operator, settings, guesses, large), settings)
    if not (worst := found.residual.max()) <= accuracy.residual:
        raise InputError(f"{settings.method} has not converged: a residual is {worst:.1e}")
    return found


def _single_sufficed(found: Triplets, k: int, accuracy: Accuracy) -> bool:
    """Whether the finish's residuals prove the values, given the gap that follows them."""
    values = (np.r_[found.values, found.next_value or 0] / found.values[0]) ** 2
    if len(found.values) < k or values[k - 1] < SINGLE_REACH**2 or clustered(values).any():
        return False
    allowed = accuracy.allowed(values[:k], 1, values[:k] - values[k] - SINGLE_BLUR)
    # The iteration aimed at `allowed`, whose margin leaves room for twice as much.
    return bool(np.all(found.residual * np.sqrt(values[:k]) <= 2 * allowed))


def _rounding_averages_out(team: Team, found: Triplets) -> bool:
    """Whether float32 products have left each σ well within its promise.

    An entry of M·v is off by up to about 1e-7 of itself, and σ by the sum of those errors with the
    weights u². They are independent from row to row, but for rows that are copies. So σ is off by
    about 1e-7·σ·√w at most, if no row with its copies has more than the weight w.
    """
    sizes, weights = found.values / found.values[0], np.zeros(len(found.values))
    for mode in np.flatnonzero(sizes > _ROUNDING_LEFT):
        entries = np.abs(found.left[:, mode])
        largest = entries.max(initial=0)
        weights[mode] = largest**2 * np.count_nonzero(entries >= (1 - 1e-6) * largest)
    return team.broadcast(bool(np.all(sizes**2 * team.sum(weights) <= _ROUNDING_LEFT**2)))
