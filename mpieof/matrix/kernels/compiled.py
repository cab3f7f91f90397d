"""The tuned kernel: Y = A·Xᵀ and Z += Yᵀ·A, with each row of A read from memory once.

Rows are taken a *band* at a time, small enough to stay in cache from the first product to the
second, while the next band is prefetched. Within a band, a *span* of columns at a time keeps X and
Z in the first-level cache, and a *tile* of rows × vectors keeps the sums in registers.
"""

from itertools import product

import numpy as np

from mpieof.matrix.kernels import building, portable
from mpieof.matrix.kernels.language import Array, fma, loop, minimum, prefetch, select, total
from mpieof.matrix.kernels.values import Value, Variable, constant

LINE_BYTES = 64
# What a band or a span may take of the first-level cache, and a band of the second.
NEAR_BYTES, FAR_BYTES = 2**14, 2**19


@building.kernel
def _products(
    rows: Array,
    x: Array,
    y: Array,
    z: Array,
    band: Value,
    span: Value,
    *,
    height: int,
    depth: int,
    lanes: int,
) -> None:
    """Both products, in tiles of `height` rows and `depth` vectors. X or Z may have no vectors."""
    count, width = rows.shape[0], z.shape[1]
    tile = list(product(range(height), range(depth)))
    tile_bytes = height * lanes * rows.dtype.itemsize
    lines = max(1, tile_bytes // (2 * LINE_BYTES))
    # The prefetching moves at the pace that takes it through the next band during this one.
    pace = minimum(tile_bytes * depth // (x.shape[0] + z.shape[0]), lines * LINE_BYTES)
    ahead = Variable(0)

    def registers_of_rows(i: Value, j: Value) -> list[Value]:
        for line in range(lines):
            prefetch(ahead + line * LINE_BYTES)
        ahead.set(ahead + pace)
        return [rows.load(i + r, j, lanes=lanes).astype(y.dtype) for r in range(height)]

    def add_to_y(i: Value, y_row: Value, v: Value, left: Value) -> None:
        sums = {place: Variable(constant(0, y.dtype, lanes)) for place in tile}
        with loop(left, minimum(left + span, width), lanes) as j:
            a = registers_of_rows(i, j)
            b = [x.load(v + d, j, lanes=lanes) for d in range(depth)]
            for r, d in tile:
                sums[r, d].set(fma(a[r], b[d], sums[r, d]))
        for r, d in tile:
            y[y_row + r, v + d] = y[y_row + r, v + d] + total(sums[r, d])

    def add_to_z(i: Value, y_row: Value, v: Value, left: Value) -> None:
        factors = {(r, d): y[y_row + r, v + d].spread(lanes) for r, d in tile}
        with loop(left, minimum(left + span, width), lanes) as j:
            a = registers_of_rows(i, j)
            sums = [z.load(v + d, j, lanes=lanes) for d in range(depth)]
            for r, d in tile:
                sums[d] = fma(a[r], factors[r, d], sums[d])
            for d in range(depth):
                z[v + d, j] = sums[d]

    with loop(0, count, band) as top:
        bottom = minimum(top + band, count)
        shift = select(y.shape[0] < count, top, 0)  # a short Y holds one band at a time
        ahead.set(rows.address(bottom, 0))
        with loop(top, bottom) as i, loop(x.shape[0]) as v:
            y[i - shift, v] = 0
        for add, vectors in (add_to_y, x), (add_to_z, z):
            with (
                loop(0, width, span) as left,
                loop(0, vectors.shape[0], depth) as v,
                loop(top, bottom, height) as i,
            ):
                add(i, i - shift, v, left)


def _tile_vectors() -> int:
    """The depth at which a tile's sums take three quarters of the registers."""
    return building.processor().registers // 8


def _aligned(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = shape[0] * shape[1] * dtype.itemsize
    memory = np.zeros(size + LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % LINE_BYTES)


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _blocking(row_bytes: int, vectors: int, itemsize: int) -> tuple[int, int]:
    """The rows of a band, and the bytes of X or Z in a span. The sizes were found by trial.

    A low band stays nearer the processor, and a high one loads X and Z less often.
    """
    if 8 * row_bytes <= NEAR_BYTES:
        return NEAR_BYTES // row_bytes, 2 * NEAR_BYTES
    wide = 32 * row_bytes > FAR_BYTES
    if vectors == 1:
        return (8, NEAR_BYTES) if wide else (32, NEAR_BYTES // 2)
    span = NEAR_BYTES // 2 if vectors * itemsize == 32 else NEAR_BYTES
    return min(max(6, vectors * itemsize**2 // 32), 48), 2 * NEAR_BYTES if wide else span


class Products(portable.Products):
    """The same products by the kernel, which works on whole tiles and whole registers."""

    def __init__(
        self, x: np.ndarray | None, summed: bool, shape: tuple[int, int], dtype: np.dtype
    ) -> None:
        super().__init__(x, summed, shape, dtype)
        self._vectors, self._lanes = shape[0], building.processor().register_bytes // dtype.itemsize
        self._height = 4 if self._vectors == 1 else 6
        padded = _rounded_up(self._width, self._lanes)
        self._x, self._z = (_aligned((len(each), padded), dtype) for each in (self._x, self._z))
        if x is not None:
            self._x[:, : self._width] = x

    @staticmethod
    def padded_count(vectors: int) -> int:
        return 1 if vectors == 1 else _rounded_up(vectors, _tile_vectors())

    @classmethod
    def build(cls, vectors: int, stored: np.dtype, dtype: np.dtype) -> None:
        """Get the kernel ready for rows of the type `stored`, or raise BuildError."""
        shape = cls.padded_count(vectors), 1
        cls(None, True, shape, dtype)._run(np.empty((0, 1), stored), None)

    def _multiply(self, rows: np.ndarray, y: np.ndarray | None) -> None:
        # A row's last register reaches into the rows after it, where zeros in X cancel them.
        reach = -(-(self._z.shape[1] - self._width) // self._width)
        count = max(0, len(rows) - reach) // self._height * self._height
        self._run(rows[:count], y)
        if rest := len(rows) - count:  # the last rows are copied to where zeros follow them
            whole = _rounded_up(rest, self._height)
            tail = np.zeros((whole + reach, self._width), rows.dtype)
            products = np.zeros((whole, self._vectors), self._z.dtype)
            tail[:rest] = rows[count:]
            if y is not None and not len(self._x):
                products[:rest] = y[count:]
            self._run(tail[:whole], products)
            if y is not None:
                y[count:] = products[:rest]

    def _run(self, rows: np.ndarray, y: np.ndarray | None) -> None:
        depth, dtype, padded = min(self._vectors, _tile_vectors()), self._z.dtype, self._z.shape[1]
        band, span_bytes = _blocking(self._width * rows.itemsize, self._vectors, dtype.itemsize)
        band = _rounded_up(band, self._height)
        spans = -(-padded * dtype.itemsize * depth // span_bytes)
        span = _rounded_up(-(-padded // spans), self._lanes)
        products = np.empty((band, self._vectors), dtype) if y is None else y
        tiling = {"height": self._height, "depth": depth, "lanes": self._lanes}
        _products(rows, self._x, products, self._z, band, span, **tiling)
