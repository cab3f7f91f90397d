"""The products in NumPy: for small jobs, and where the compiled kernel cannot be built."""

import numpy as np

from mpieof.parallel.pieces import slices

# Values in a block that stays in the second-level cache as float64.
CACHED_VALUES = 2**16
# Float32 sums over more rows than this would lose digits; longer sums go on in float64.
SINGLE_SUM_ROWS = 2**13


class Products:
    """One thread's part of a pass: Y = A·Xᵀ if there is an X, then Z += Yᵀ·A if `summed`.

    X and Z have the `shape` (vectors, columns), and products are worked in `dtype`.
    """

    def __init__(
        self, x: np.ndarray | None, summed: bool, shape: tuple[int, int], dtype: np.dtype
    ) -> None:
        self._x = np.empty((0, shape[1]), dtype) if x is None else x
        self._z = np.zeros((shape[0] * summed, shape[1]), dtype)
        self._width, self._rows_in_z = shape[1], 0
        self._earlier: np.ndarray | float = 0.0

    @staticmethod
    def padded_count(vectors: int) -> int:
        """How many vectors a sweep must be given in order to work on `vectors`."""
        return vectors

    def add(self, rows: np.ndarray, y: np.ndarray | None) -> None:
        """Take in some rows. Their Y is (rows, vectors), or None if it need not be kept."""
        for part in slices(len(rows), SINGLE_SUM_ROWS):
            if self._rows_in_z + part.stop - part.start > SINGLE_SUM_ROWS:
                self._earlier, self._rows_in_z = self.total(), 0
                self._z.fill(0)
            self._multiply(rows[part], None if y is None else y[part])
            self._rows_in_z += part.stop - part.start

    def total(self) -> np.ndarray:
        """Z, in float64."""
        return np.add(self._z[:, : self._width], self._earlier, dtype=np.float64)

    def _multiply(self, rows: np.ndarray, y: np.ndarray | None) -> None:
        for part in slices(len(rows), max(len(self._z), CACHED_VALUES // self._width)):
            block = rows[part].astype(self._z.dtype, copy=False)
            products = None if y is None else y[part]
            if len(self._x):
                products = np.matmul(block, self._x.T, out=products)
            if len(self._z) and products is not None:
                self._z += products.T @ block
