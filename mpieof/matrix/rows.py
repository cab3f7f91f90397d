"""The matrix A, spread over the ranks by rows, and the products that solvers need of it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np

from mpieof.matrix.kernels import portable
from mpieof.matrix.store import RowStore
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import slices
from mpieof.parallel.team import Team

# With fewer values a rank, threads and float32 arithmetic are not worth their trouble.
LARGE = 2**21
# With fewer values a rank in all passes together, NumPy has finished before LLVM has loaded.
COMPILED_FROM = 2**27


class RowMatrix:
    """This rank's rows of A, in one store for each variable. The products are collective.

    Sets of right-hand vectors are (vectors, n) arrays, and sets of left-hand ones (rows, vectors).
    Products are worked in `arithmetic`, which is float64 unless `quick` has changed it.
    """

    def __init__(self, team: Team, stores: list[RowStore], squared_norm: float) -> None:
        self.team, self.squared_norm = team, squared_norm
        self._stores = stores
        self.local_rows = sum(store.count for store in stores)
        sizes = [(s.count, s.count * s.row_bytes, s.spilled_bytes) for s in stores]
        rows, self.nbytes, self.streamed_bytes = team.sum(np.sum(sizes, axis=0)).tolist()
        self.shape = rows, stores[0].width
        self.dtype = np.result_type(*(store.dtype for store in stores))
        self.arithmetic: np.dtype = np.dtype(np.float64)
        self._values = rows * self.shape[1] / team.size
        self._threads = team.threads if self._values >= LARGE else 1
        self._stride = 1  # from one row that is used to the next
        self.compiled = False  # whether the compiled kernel is wanted
        # Why it could not be built, here or, once `solving` has ended, on any rank.
        self.kernel_failures: set[str] = set()

    def quick(self) -> "RowMatrix":
        """The same matrix with float32 arithmetic, if that is how it is held and is worth it."""
        other = copy.copy(self)
        in_range = 1e-16 < self.squared_norm < 1e24  # far from under- and overflow
        if self._values >= LARGE and in_range:
            other.arithmetic = self.dtype
        return other

    def thinned(self, stride: int) -> "RowMatrix":
        """Every `stride`th row of each rank, with no copy. It serves only for `normal_times`."""
        other = copy.copy(self)
        other._stride = stride
        return other

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """This rank's rows of A·V."""
        return self._pass(vectors, None, keep=True, back=False)[0]

    def transposed_times(self, left: np.ndarray) -> np.ndarray:
        """Aᵀ·Q, from this rank's rows of Q."""
        return self._pass(None, left, keep=False, back=True)[1]

    def normal_times(self, vectors: np.ndarray) -> np.ndarray:
        """AᵀA·V, in one pass over the rows and one Allreduce."""
        return self._pass(vectors, None, keep=False, back=True)[1]

    def both_products(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This rank's rows of A·V, and AᵀA·V, in one pass."""
        return self._pass(vectors, None, keep=True, back=True)

    def gram(self) -> np.ndarray:
        """AᵀA."""
        n = self.shape[1]
        total = np.zeros((n, n))
        with self.team.blas_threads(self.team.threads):
            for _, panel in self._panels():
                for part in slices(len(panel), min(portable.SINGLE_SUM_ROWS, 2**23 // n)):
                    block = panel[part].astype(self.arithmetic, copy=False)
                    total += block.T @ block
        return self.team.sum(total)

    def squares_times(self, vectors: np.ndarray) -> np.ndarray:
        """This rank's rows of (A∘A)·V: weighted sums of each row's squares, in float64."""
        sums = np.empty((self.local_rows, len(vectors)))
        height, threads = max(1, portable.CACHED_VALUES // self.shape[1]), self._threads

        def work(into: np.ndarray, panel: np.ndarray, thread: int) -> None:
            for part in list(slices(len(panel), height))[thread::threads]:
                into[part] = np.square(panel[part], dtype=float) @ vectors.T

        for place, panel in self._panels():
            list(threaded_map(partial(work, sums[place], panel), range(threads), threads))
        return sums

    @contextmanager
    def solving(self, passes: int) -> Iterator[None]:
        """Choose the kernel for about this many passes, and keep BLAS off the kernel's cores."""
        self.compiled = self._values * passes >= COMPILED_FROM
        with self.team.blas_threads(1):
            yield
        if self.compiled:
            self.kernel_failures.update(*self.team.allgather(self.kernel_failures))

    def _panels(self) -> Iterator[tuple[slice, np.ndarray]]:
        """One pass: each panel, with its place among this rank's rows."""
        tally, offset = self.team.tally, 0
        for store in self._stores:
            for first, panel in store.panels():
                yield slice(offset + first, offset + first + len(panel)), panel[:: self._stride]
                tally.matrix_bytes += panel.nbytes // self._stride
            offset += store.count
        tally.passes += self._stride == 1
        self.team.progress.update(tally.passes, unit=" passes")

    def _pass(
        self, vectors: np.ndarray | None, left: np.ndarray | None, keep: bool, back: bool
    ) -> tuple[Any, Any]:
        count = len(vectors) if vectors is not None else np.shape(left)[1]  # type: ignore[arg-type]
        kind = self._sweep_for(count)
        shape, threads = (kind.padded_count(count), self.shape[1]), self._threads
        x = None if vectors is None else _padded(vectors, 0, shape[0], self.arithmetic)
        y = None if left is None else _padded(left, 1, shape[0], self.arithmetic)
        if keep:
            y = np.empty((self.local_rows, shape[0]), self.arithmetic)
        # Each thread has its own sums and a fixed part of every panel: the same bits every time.
        workers = [kind(x, back, shape, self.arithmetic) for _ in range(threads)]

        def work(place: slice, panel: np.ndarray, thread: int) -> None:
            mine = slice(len(panel) * thread // threads, len(panel) * (thread + 1) // threads)
            workers[thread].add(panel[mine], None if y is None else y[place][mine])

        for place, panel in self._panels():
            list(threaded_map(partial(work, place, panel), range(threads), threads))
        total = reduce(np.add, (worker.total() for worker in workers))
        return None if y is None else y[:, :count], self.team.sum(total[:count]) if back else None

    def _sweep_for(self, count: int) -> type[portable.Products]:
        """The compiled kernel for `count` vectors, if it is wanted and can be built."""
        if not self.compiled or self.kernel_failures:
            return portable.Products
        from mpieof.matrix.kernels import building, compiled

        try:
            for store in self._stores:
                compiled.Products.build(count, store.dtype, self.arithmetic)
        except building.BuildError as error:
            self.kernel_failures.add(str(error))
            return portable.Products
        return compiled.Products


def _padded(array: np.ndarray, axis: int, size: int, dtype: np.dtype) -> np.ndarray:
    """A C-contiguous array of `dtype`, lengthened with zeros along an axis."""
    if array.shape[axis] < size:
        array = np.pad(array, [(0, size - array.shape[a] if a == axis else 0) for a in range(2)])
    return np.ascontiguousarray(array, dtype)
