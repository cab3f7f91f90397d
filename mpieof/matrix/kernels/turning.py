"""The local half of the transpose: records become rows, in the places that a file gives them."""

from itertools import pairwise

import numpy as np

from mpieof.matrix.kernels.choice import twin_in
from mpieof.parallel.pieces import slices

_TILE_VALUES, _TILE_WIDTH = 2**15, 256


@twin_in("turning_compiled")
def turn_records(
    records: np.ndarray, order: np.ndarray, places: np.ndarray, target: np.ndarray
) -> None:
    """Put row i of `records[order].T` at `places[i]` of the bytes `target`."""
    rows = np.empty((len(places), len(order)), records.dtype)
    width = min(len(order), max(_TILE_WIDTH, _TILE_VALUES // len(rows)))
    for across in slices(len(order), width):
        for down in slices(len(rows), _TILE_VALUES // width):
            rows[down, across] = records[order[across], down].T
    gaps = np.flatnonzero(np.diff(places) != rows[0].nbytes) + 1
    for top, bottom in pairwise([0, *gaps, len(rows)]):
        run = rows[top:bottom].reshape(-1).view(np.uint8)
        target[places[top] :][: len(run)] = run
