"""Loops over Avro's bytes, in which each step depends on the last, so that NumPy cannot help.

They have no twins. Where they raise BuildError, the reader leaves the work to a library.
"""

import numpy as np

from mpieof.matrix.kernels.building import kernel
from mpieof.matrix.kernels.language import Array, loop, minimum, select, when
from mpieof.matrix.kernels.values import Value, Variable


@kernel
def _untag(data: Array, tag: Value, null: Value, out: Array, taken: Array) -> None:
    used, count, width = Variable(0), Variable(0), out.dtype.itemsize
    with loop(out.shape[0]) as i, when((count == i) & (used < data.shape[0])):
        byte = data[used].astype(np.int64)
        with when((byte == tag) & (used + width < data.shape[0])):
            out[i] = data.load(used + 1, lanes=width).view(out.dtype)
            used += 1 + width
            count += 1
        with when(byte == null):
            out[i] = np.nan
            used += 1
            count += 1
    taken[0], taken[1] = used, count


def untag(data: memoryview, tag: int, null: int, out: np.ndarray) -> list[int]:
    """Fill `out` from nulls and from floats after a `tag`. Gives the bytes and items taken."""
    taken = np.empty(2, np.int64)
    _untag(np.frombuffer(data, np.uint8), tag, null, out, taken)
    return taken.tolist()


@kernel
def _measure_snappy(data: Array, enough: Value, sizes: Array) -> None:
    """Elements are as in snappy's format_description.txt. None has fewer than two bytes."""
    stored, length, end = Variable(0), Variable(0), Variable(data.shape[0])
    with loop(data.shape[0] // 2), when((stored < end) & (length < enough)):
        tag = data[stored].astype(np.int64)
        kind, count = tag & 3, Variable((tag >> 2) + 1)
        # A literal of more than 60 bytes has its count in the 1 to 4 bytes that follow.
        digits = select((kind == 0) & (count > 60), count - 60, 0)
        with when(digits > 0):
            count.set(1)
            with loop(minimum(digits, end - stored - 1)) as i:
                count += data[stored + 1 + i].astype(np.int64) << 8 * i
        size = select(kind == 0, 1 + digits + count, select(kind == 1, 2, 2 * kind - 1))
        fits = stored + size <= end
        length += select(fits, select(kind == 1, (tag >> 2 & 7) + 4, count), 0)
        stored += select(fits, size, 0)
        end.set(select(fits, end, 0))
    sizes[0], sizes[1] = stored, length


def measure_snappy(data: memoryview, enough: int) -> list[int]:
    """The stored and the inflated size of the whole elements at the start of `data`."""
    sizes = np.empty(2, np.int64)
    _measure_snappy(np.frombuffer(data, np.uint8), enough, sizes)
    return sizes.tolist()
