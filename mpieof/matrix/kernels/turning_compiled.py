"""The compiled twin of `turning`."""

import numpy as np

from mpieof.matrix.kernels.building import kernel, processor
from mpieof.matrix.kernels.language import Array, loop, minimum, prefetch, select
from mpieof.matrix.kernels.moving_compiled import transposed
from mpieof.matrix.kernels.values import Value

_BAND_ROWS = 64  # that are finished together, so that each visit to a record takes several lines


@kernel
def _turn(records: Array, order: Array, places: Array, target: Array, *, lanes: int) -> None:
    """There are at least `lanes` records and rows. The last tiles overlap others."""
    width, height, size = order.shape[0], places.shape[0], records.dtype.itemsize

    def record(number: Value) -> Value:
        return order[number].astype(np.int64)

    with loop(0, height, _BAND_ROWS) as top, loop(0, width, lanes) as across:
        j = minimum(across, width - lanes)
        # The processor cannot foresee the next tile's records, which may be the next band's first.
        wraps = across + lanes >= width
        following = select(wraps, 0, minimum(across + lanes, width - lanes))
        with loop(top, minimum(top + _BAND_ROWS, height), lanes) as down:
            i = minimum(down, height - lanes)
            ahead = select(wraps, i + _BAND_ROWS, i) + lanes - 1
            for k in range(lanes):
                prefetch(records.address(record(following + k), ahead))
                prefetch(target.address(places[i + k] + (j + 3 * lanes) * size))
            tile = [records.load(record(j + k), i, lanes=lanes) for k in range(lanes)]
            for k, vector in enumerate(transposed(tile)):
                target[places[i + k] + j * size] = vector.view(np.uint8)


def turn_records(
    records: np.ndarray, order: np.ndarray, places: np.ndarray, target: np.ndarray
) -> None:
    side = min(processor().register_bytes // records.itemsize, len(order), len(places))
    _turn(records, order, places, target, lanes=2 ** (side.bit_length() - 1))
