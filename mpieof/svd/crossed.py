"""A·Bᵀ, for two matrices with the same samples: its triplets and its squared norm."""

import numpy as np

from mpieof.matrix.rows import RowMatrix
from mpieof.parallel.pieces import slices
from mpieof.svd.accuracy import Accuracy
from mpieof.svd.finish import Triplets, finish
from mpieof.svd.methods import SOLVERS, choose, solve
from mpieof.svd.operators import Operator
from mpieof.svd.search import SPARE_VECTORS
from mpieof.svd.space import Basis, Settings, Space

# The squared norm is found exactly if that takes a rank at most this many multiplications.
CHEAP = 2**32
LARGEST_GRAM = 2048
# An estimate of the squared norm ends when three standard errors are this fraction of it.
ESTIMATED_TO = 0.01
PROBES = 16
# It holds at most this many vectors beyond those that it is given.
MOST_DEFLATED = 96


class Crossed(Operator):
    """A·D·Bᵀ, where D keeps the samples in `base`. Its columns are split as the rows of B are.

    MᵀM takes one pass over A and two over B, so B should be the smaller.
    """

    def __init__(self, a: RowMatrix, b: RowMatrix, base: np.ndarray) -> None:
        shape, bound = (a.shape[0], b.shape[0]), a.squared_norm * b.squared_norm
        super().__init__([a, b], shape, bound, local_columns=b.local_rows)
        self.base, self._kept = base, np.isin(np.arange(a.shape[1]), base)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """This rank's rows of M·V."""
        series, size = self._series(vectors)
        return self.matrices[0].times(series) * size

    def adjoint_times(self, left: np.ndarray) -> np.ndarray:
        """Mᵀ·Q, from this rank's rows of Q."""
        return self._back(self.matrices[0].transposed_times(left))

    def both_products(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This rank's rows of M·V, and MᵀM·V."""
        series, size = self._series(vectors)
        image, normal = self.matrices[0].both_products(series)
        return image * size, self._back(normal) * size

    def normal_times(self, vectors: np.ndarray) -> np.ndarray:
        """MᵀM·V."""
        series, size = self._series(vectors)
        return self._back(self.matrices[0].normal_times(series)) * size

    def _series(self, vectors: np.ndarray) -> tuple[np.ndarray, np.float64]:
        """D·Bᵀ·V over ‖B‖, and that divisor: float32 could not hold products of four norms."""
        size = np.sqrt(self.matrices[1].squared_norm, dtype=float)
        return self.matrices[1].transposed_times(vectors.T) * self._kept / size, size

    def _back(self, series: np.ndarray) -> np.ndarray:
        size = np.float64(self.matrices[0].squared_norm)
        return self.matrices[1].times(series * self._kept / size).T * size


def gram_is_cheap(operator: Crossed, settings: Settings) -> bool:
    """Whether AᵀA and BᵀB are asked for, or cost less than an iteration would."""
    shape = sum(operator.shape) // 2, operator.matrices[0].shape[1]
    asked = settings._replace(method="gram" if settings.method == "gram" else "auto")
    return choose(asked, *shape, operator.team.size, operator.streamed) == "gram"


def crossed_triplets(operator: Crossed, settings: Settings) -> tuple[Triplets, float | None]:
    """The leading triplets, and the squared norm if they came by way of AᵀA and BᵀB."""
    if settings.method not in ("auto", "gram") or not gram_is_cheap(operator, settings):
        method = "block" if settings.method == "auto" else settings.method
        return solve(operator, settings._replace(method=method)), None
    team, quick = operator.team, operator.quick()
    settings = settings._replace(k=min(settings.k, *operator.shape), method="gram")
    for working in [quick] * quick.single + [operator]:
        with operator.solving(SOLVERS["gram"].passes):
            with team.phase("solve"):
                basis, total = _by_grams(working, operator, settings)
            with team.phase("finish"):
                found = finish(operator, basis, settings)
        if team.broadcast(_keeps_the_promise(found, Accuracy.of(operator.held_as))):
            return found, total
    return solve(operator, settings._replace(method="block", start=basis.vectors)), total


def _by_grams(working: Crossed, operator: Crossed, settings: Settings) -> tuple[Basis, float]:
    """With BᵀB = F·Fᵀ, MᵀM has the eigenvalues of Fᵀ·AᵀA·F, and the eigenvectors B·AᵀA·F·w."""
    team, (a, b), base = operator.team, operator.matrices, operator.base
    of_a, of_b = (each.gram()[np.ix_(base, base)] for each in working.matrices)
    count = min(settings.k + SPARE_VECTORS, len(base), *operator.shape)

    def leading() -> np.ndarray:
        with team.blas_threads(team.threads):
            squares, factor = np.linalg.eigh(of_b / b.squared_norm)
            factor *= np.sqrt(squares.clip(0))
            carried = of_a @ factor / a.squared_norm
            return (
                carried @ np.linalg.eigh(factor.T @ carried).eigenvectors[:, : -count - 1 : -1]
            ).T

    series = np.zeros((count, b.shape[1]))
    series[:, base] = team.on_root(leading)
    vectors = Space(operator, settings.seed).orthonormal(b.times(series).T)
    return Basis(vectors), float(np.vdot(of_a, of_b))


def _keeps_the_promise(found: Triplets, accuracy: Accuracy) -> bool:
    if not len(found.values):
        return False
    values = (np.r_[found.values, found.next_value or 0] / found.values[0]) ** 2
    allowed = accuracy.allowed(values[:-1], 1, values[:-1] - values[-1])
    return bool(np.all(found.residual * np.sqrt(values[:-1]) <= 2 * allowed))


def squared_norm(
    operator: Crossed, settings: Settings, known: np.ndarray, along: float | None = None
) -> tuple[float, bool]:
    """‖M‖²_F, and whether it is an estimate.

    Much of it should lie along the orthonormal `known` vectors. `along` is that part, if known.
    """
    (rows, columns), n, team = operator.shape, operator.matrices[0].shape[1], operator.team
    each = (rows + columns) * n / team.size  # a rank's values
    with operator.solving(3 * PROBES):
        quick, space = operator.quick(), Space(operator, settings.seed + 1)
        if columns < n / 2 and each * columns <= CHEAP:
            return _column_by_column(quick), False
        if gram_is_cheap(operator, settings) or (n <= LARGEST_GRAM and each * n / 2 <= CHEAP):
            grams = (m.gram()[np.ix_(operator.base, operator.base)] for m in quick.matrices)
            return float(np.vdot(*grams)), False
        along = _squares_along(quick, known) if along is None else along
        return _estimate(quick, space, known, along), True


def _squares_along(operator: Crossed, vectors: np.ndarray) -> float:
    image = operator.times(vectors)
    return float(operator.team.sum(np.vdot(image, image)))


def _column_by_column(operator: Crossed) -> float:
    team, local = operator.team, operator.local_columns
    first = sum(team.allgather(local)[: team.rank])
    return sum(
        _squares_along(operator, np.eye(part.stop - part.start, local, part.start - first))
        for part in slices(operator.shape[1], 4 * PROBES)
    )


def _estimate(operator: Crossed, space: Space, known: np.ndarray, along: float) -> float:
    """Hutchinson's estimate of the trace of MᵀM, deflated as needed (Persson et al. 2022).

    With R the rest of MᵀM beyond the known vectors, and z Gaussian, zᵀR·z has the mean tr R and
    the variance 2‖R‖²_F, and ‖R·z‖² has the mean ‖R‖²_F.
    """
    scale, room = operator.squared_norm, len(known) + MOST_DEFLATED
    along, traces, squares = along / scale, np.empty(0), np.empty(0)
    while len(known) < space.size:
        probes = space.beyond(known, space.random(PROBES))
        images = space.beyond(known, operator.normal_times(probes) / scale)
        traces = np.r_[traces, space.dots(probes, images)]
        squares = np.r_[squares, space.dots(images, images)]
        total = along + traces.mean()
        needed = space.team.broadcast(2 * squares.mean() * (3 / (ESTIMATED_TO * total)) ** 2)
        if not needed > len(traces):
            return float(total * scale)
        if needed > len(traces) + 2 * PROBES and len(known) < room:
            first = len(known)
            known = space.orthonormal(np.vstack([known, images])[: space.size])
            along += _squares_along(operator, known[first:]) / scale
            traces = squares = np.empty(0)
    return along * scale
