"""What happens to values on their way from a file to a store. NaN stands for a missing one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mpieof.matrix.kernels.choice import twin_in
from mpieof.parallel.pieces import Indices, Piece, as_index, place

NO_ROW = -1
twinned = twin_in("moving_compiled")


@twinned
def unshuffle(planes: np.ndarray, out: np.ndarray) -> None:
    """Undo HDF5's shuffle filter: `planes[i]` holds byte i of each value."""
    digits = out[..., None].view(np.uint8)
    for i, plane in enumerate(planes):
        digits[..., i] = plane


@twinned
def copy_masked(stored: np.ndarray, fills: Sequence[Any], out: np.ndarray) -> None:
    """Copy numbers to the floats `out`, with NaN for the fills. `out` may be `stored`."""
    found = [stored == fill for fill in fills]
    out[...] = stored
    for missing in filter(np.any, found):
        np.copyto(out, np.nan, where=missing)


@twinned
def extremes(values: np.ndarray) -> tuple[Any, Any]:
    """The lowest and the highest value, which are NaN if there is none."""
    return np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)


@twinned
def count_valid(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """How many finite values each row and each column has, and whether any value is infinite."""
    height, width = values.shape
    if (finite := np.isfinite(values)).all():
        return np.full(height, width), np.full(width, height), False
    return finite.sum(1, np.int32), finite.sum(0, np.int32), bool(np.isinf(values).any())


def with_rows(rows: np.ndarray, columns: Indices, values: np.ndarray) -> Piece:
    """The piece that is left without the values whose row is NO_ROW."""
    if len(kept := np.flatnonzero(rows != NO_ROW)) < len(rows):
        time_first = values.strides[0] < values.strides[1]
        rows, values = rows[kept], values.T.take(kept, axis=1).T if time_first else values[kept]
    run = as_index(rows)  # a range is smaller in the labels of spilled pieces
    return Piece(range(run.start, run.stop) if isinstance(run, slice) else rows, columns, values)


@twinned
def scatter(rows: np.ndarray, columns: Indices, values: np.ndarray, target: np.ndarray) -> None:
    """Copy each row of `values` to its row of `target`, unless that is NO_ROW."""
    place(with_rows(rows, columns, values), target)
