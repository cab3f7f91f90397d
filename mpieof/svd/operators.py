"""What the solvers know of a matrix M: its size, its type and its products with a few vectors."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from mpieof.errors import InputError
from mpieof.matrix.rows import RowMatrix

T = TypeVar("T")
Product = Callable[[np.ndarray], np.ndarray]


class Operator(ABC):
    """A real or complex matrix M that is applied through RowMatrices, and never formed.

    Right-hand vectors are (vectors, columns) arrays, and left-hand ones (this rank's rows,
    vectors). The products are collective. They must reach the data through `self.matrices`, which
    `quick` replaces. `squared_norm` is ‖M‖²_F or a rough bound on it: it only sets the scale, and
    the level of rounding noise.

    Every rank has whole right-hand vectors, unless `local_columns` is given. Then each has that
    many of their entries, as A·Bᵀ needs, whose columns are the rows of B.
    """

    cost = 1  # the vectors that pass through a RowMatrix for each one that M is given

    def __init__(
        self,
        matrices: Sequence[RowMatrix],
        shape: tuple[int, int],
        squared_norm: float,
        dtype: DTypeLike = float,
        local_columns: int | None = None,
    ) -> None:
        self.matrices, self.team = list(matrices), matrices[0].team
        self.shape, self.squared_norm, self.dtype = shape, squared_norm, np.dtype(dtype)
        self.split = local_columns is not None
        self.local_columns = shape[1] if local_columns is None else local_columns
        self.held_as = min(matrix.dtype for matrix in matrices)  # which decides the accuracy
        self.streamed = any(matrix.streamed_bytes > 0 for matrix in matrices)

    @abstractmethod
    def times(self, vectors: np.ndarray) -> np.ndarray:
        """This rank's rows of M·V."""

    @abstractmethod
    def adjoint_times(self, left: np.ndarray) -> np.ndarray:
        """Mᴴ·Q, from this rank's rows of Q."""

    def both_products(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This rank's rows of M·V, and MᴴM·V."""
        image = self.times(vectors)
        return image, self.adjoint_times(image)

    def normal_times(self, vectors: np.ndarray) -> np.ndarray:
        """MᴴM·V: the product that the iterations repeat."""
        return self.both_products(vectors)[1]

    def gram(self) -> np.ndarray:
        """MᴴM, where the columns are not split. Override it if there is a quicker way."""
        return self.normal_times(np.eye(self.shape[1], dtype=self.dtype)).T

    @property
    def single(self) -> bool:
        """Whether any product is worked in float32."""
        return any(matrix.arithmetic == np.float32 for matrix in self.matrices)

    def quick(self) -> Self:
        """The same operator with float32 arithmetic, where its matrices find that worth it."""
        other = copy.copy(self)
        other.matrices = [matrix.quick() for matrix in self.matrices]
        return other

    def thinned(self, stride: int) -> "Operator":
        """Every `stride`th row of the data in place of all, for a rough `normal_times`."""
        other = copy.copy(self)
        other.matrices = [matrix.thinned(stride) for matrix in self.matrices]
        return other

    @contextmanager
    def solving(self, passes: int) -> Iterator[None]:
        """Make the matrices ready for about this many products."""
        with ExitStack() as stack:
            for matrix in self.matrices:
                stack.enter_context(matrix.solving(passes * self.cost))
            yield

    def iterate(self, solve: Callable[[Product], T]) -> T:
        """Run `solve` on `normal_times`, wherever the vectors are held; all ranks get its value.

        Whole vectors are held by rank 0, and the others only serve it products. If every rank ran
        the iteration, rounding could make them part ways and wait for ever.
        """
        team = self.team
        if self.split:
            return solve(self.normal_times)

        def shared_product(vectors: np.ndarray) -> np.ndarray:
            team.broadcast_into(np.array(len(vectors)))
            return self.normal_times(team.broadcast_into(np.ascontiguousarray(vectors, self.dtype)))

        while not team.is_root and (count := int(team.broadcast_into(np.array(0)))):
            self.normal_times(team.broadcast_into(np.empty((count, self.shape[1]), self.dtype)))

        def lead() -> T:
            try:
                value = solve(shared_product)
            except InputError:  # any other failure may have come in the middle of a product
                team.broadcast_into(np.array(0))
                raise
            team.broadcast_into(np.array(0))
            return value

        return team.on_root(lead)


class Formed(Operator):
    """Another operator whose MᴴM has been formed, so that an iteration needs no further pass."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator.matrices, operator.shape, operator.squared_norm, operator.dtype)
        with self.team.blas_threads(self.team.threads):
            square = operator.gram()
        self._operator, self._square = operator, square if self.team.is_root else square[:0].copy()

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """This rank's rows of M·V."""
        return self._operator.times(vectors)

    def adjoint_times(self, left: np.ndarray) -> np.ndarray:
        """Mᴴ·Q, from this rank's rows of Q."""
        return self._operator.adjoint_times(left)

    def iterate(self, solve: Callable[[Product], T]) -> T:
        """Run `solve` on rank 0, which alone keeps the square; all ranks get its value."""
        return self.team.on_root(lambda: solve(lambda vectors: vectors @ self._square.T))


class Stack(Operator):
    """A·Tₚ for p = 0 … `parts` − 1, stacked by rows. Each product is one pass over A.

    Here T is the identity, so that M is A. A subclass overrides `transform` and `transform_back`
    with any linear map of the samples, real or complex. This rank's row i of part p is its row
    i·parts + p of M, so that `left.reshape(-1, parts, k)` takes left-hand vectors apart.
    """

    def __init__(
        self, matrix: RowMatrix, columns: int = 0, parts: int = 1, dtype: DTypeLike = float
    ) -> None:
        shape = parts * matrix.shape[0], columns or matrix.shape[1]
        super().__init__([matrix], shape, parts * matrix.squared_norm, dtype)
        self.parts, self._complex = parts, self.dtype.kind == "c"
        self.cost = parts * (2 if self._complex else 1)

    def transform(self, vectors: np.ndarray, part: int) -> np.ndarray:
        """Tₚ·v for each row v: from (vectors, M's columns) to (vectors, A's columns)."""
        return vectors

    def transform_back(self, vectors: np.ndarray, part: int) -> np.ndarray:
        """Tₚᴴ·w for each row w: the adjoint of `transform`, not its inverse."""
        return vectors

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """This rank's rows of M·V."""
        return self._stacked(self.matrices[0].times(self._expanded(vectors)))

    def adjoint_times(self, left: np.ndarray) -> np.ndarray:
        """Mᴴ·Q, from this rank's rows of Q."""
        if self._complex:
            left = np.ascontiguousarray(left, complex).view(float)
        left = left.reshape(len(left) // self.parts, self.parts * left.shape[1])
        return self._summed(self.matrices[0].transposed_times(left))

    def both_products(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This rank's rows of M·V, and MᴴM·V."""
        image, normal = self.matrices[0].both_products(self._expanded(vectors))
        return self._stacked(image), self._summed(normal)

    def normal_times(self, vectors: np.ndarray) -> np.ndarray:
        """MᴴM·V."""
        return self._summed(self.matrices[0].normal_times(self._expanded(vectors)))

    def gram(self) -> np.ndarray:
        """Σ Tₚᴴ·AᵀA·Tₚ."""
        square, back = self.matrices[0].gram(), self.transform_back
        return self._over_parts(lambda part: back(back(square, part).conj().T, part)).T

    def _expanded(self, vectors: np.ndarray) -> np.ndarray:
        """The real vectors for A: those of each part, and of those the real and imaginary half."""
        parts = [self.transform(vectors, part) for part in range(self.parts)]
        if self._complex:
            parts = [np.stack([x.real, x.imag], axis=1).reshape(2 * len(x), -1) for x in parts]
        return np.vstack(parts) if self.parts > 1 else parts[0]

    def _stacked(self, image: np.ndarray) -> np.ndarray:
        """M·V, from A times the expanded vectors."""
        image = image.reshape(len(image) * self.parts, image.shape[1] // self.parts)
        return np.ascontiguousarray(image, float).view(complex) if self._complex else image

    def _summed(self, vectors: np.ndarray) -> np.ndarray:
        """The adjoint of `_expanded`."""
        if self._complex:
            vectors = vectors[::2] + 1j * vectors[1::2]
        parts = np.split(vectors, self.parts)
        return self._over_parts(lambda part: self.transform_back(parts[part], part))

    def _over_parts(self, term: Callable[[int], np.ndarray]) -> np.ndarray:
        return sum(map(term, range(1, self.parts)), start=term(0))
