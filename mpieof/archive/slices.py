"""Where a rank's values wait between reading and writing."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from mpieof.archive.sizing import Sizing
from mpieof.errors import blaming
from mpieof.parallel.pieces import Piece
from mpieof.runtime.disk import Appender, ScratchFile, read_scattered
from mpieof.writers.shared import SharedFile


class Slices:
    """A rank's `rows` of A, in slices that are each held record after record.

    The first slice is in memory. The values of each other one are appended to a range of `file` in
    the order of their arrival, so that writes are large however the pieces fall. In the output,
    that range is the one which the slice's own rows will overwrite.
    """

    def __init__(self, sizing: Sizing, rows: range, file: SharedFile | ScratchFile) -> None:
        self._layout = layout = sizing.layout
        self._file, self._height, self._count = file, sizing.slice_rows, len(rows)
        self._values = np.empty((layout.width, min(len(rows), self._height)), layout.dtype)
        tops = rows[self._height :: self._height]
        if isinstance(file, SharedFile):
            self._offsets: Sequence[int] = [layout.start_of(top) for top in tops]
        else:
            self._offsets = [(top - tops[0]) * layout.row_bytes for top in tops]
        self._appenders = [
            Appender(file.descriptor, offset, sizing.spill_buffer_bytes) for offset in self._offsets
        ]
        self._arrivals = array("q")  # each spilled piece's bounds: top, bottom, left and right

    def put(self, piece: Piece) -> None:
        """Store a piece that is consecutive records in all of the rank's rows, or part of one."""
        rows, columns, values = piece
        top, bottom, left, right = rows[0], rows[-1] + 1, columns[0], columns[-1] + 1
        if right - left > 1 and len(rows) < self._count:
            raise ValueError("a piece of several records must hold all rows")
        height, records = self._height, values.T
        if top < height:
            self._values[left:right, top:bottom] = records[:, : height - top]
        if bottom > height:
            self._arrivals.extend((top, bottom, left, right))
            with blaming(self._file.description):
                for start in range(max(height, top - top % height), bottom, height):
                    part = records[:, max(0, start - top) : start + height - top]
                    self._appenders[start // height - 1].append(part)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Each slice in turn as records × rows, in the memory of the one before."""
        with blaming(self._file.description):
            while self._appenders:
                self._appenders.pop().flush()
        yield self._values
        bounds = pairwise([*range(self._height, self._count, self._height), self._count])
        for offset, (top, bottom) in zip(self._offsets, bounds, strict=True):
            records = np.ndarray(
                (self._layout.width, bottom - top), self._layout.dtype, self._values
            )
            with blaming(self._file.description):
                read_scattered(self._file.descriptor, self._runs(records, top), offset)
            yield records

    def _runs(self, records: np.ndarray, first_row: int) -> Iterator[np.ndarray]:
        """The bytes of a slice that each piece has brought, in the order of their arrival."""
        arrivals, height = np.frombuffer(self._arrivals, np.int64).reshape(-1, 4), records.shape[1]
        top, bottom = (arrivals[:, :2] - first_row).clip(0, height).T
        left, right = arrivals[:, 2:].T
        runs = np.c_[left * height + top, (right - 1) * height + bottom][top < bottom]
        data = records.reshape(-1).view(np.uint8)
        return (data[start:stop] for start, stop in runs * records.itemsize)
