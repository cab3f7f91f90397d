"""Where a rank's values wait between reading and writing, and their transposition from Aᵀ to A."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np

from mpieof.errors import blaming
from mpieof.parallel.pieces import Piece, as_index, cut, slices
from mpieof.readers.parquet.layout import Layout
from mpieof.runtime.disk import ScratchFile
from mpieof.runtime.sizes import MIB

_TILE_BYTES = 4 * MIB  # small enough to be transposed and then written from the cache
_PATCH_VALUES = 2**15  # transposed by one NumPy call


class Slices:
    """A rank's columns of Aᵀ in slices of `height`: in memory if there is one, else on disk.

    Unlike a RowStore it keeps the values as they come, record after record. A piece then costs one
    write a slice and no bookkeeping, and sorting moves runs of values instead of single ones.
    """

    def __init__(
        self, rows: int, height: int, layout: Layout, directory: Path, stack: ExitStack
    ) -> None:
        self._bounds, self._layout = np.r_[0:rows:height, rows], layout
        self._buffer = np.empty(min(rows, height) * layout.width, layout.dtype)
        self._file = ScratchFile(directory) if rows > height else None
        if self._file:
            stack.callback(self._file.close)

    def put(self, piece: Piece) -> None:
        """Store a piece of consecutive rows."""
        edges = [0, len(piece.columns)]
        if isinstance(piece.columns, np.ndarray):  # from several ranks
            edges[1:1] = np.flatnonzero(np.diff(piece.columns) != 1) + 1
        for i, (rows, columns, values) in cut(piece, self._bounds):
            top, bottom = self._bounds[i : i + 2].tolist()
            height = bottom - top
            # Only records that fill the slice's height follow each other without gaps.
            for start, stop in pairwise(edges if len(rows) == height else range(edges[-1] + 1)):
                place = int(columns[start]) * height + int(rows[0]) - top
                self._write(values[:, start:stop].T, top * self._layout.width + place)

    def _write(self, records: np.ndarray, place: int) -> None:
        if self._file is None:
            self._buffer[place : place + records.size].reshape(records.shape)[...] = records
        else:
            self._file.write(records, place * records.itemsize)

    def __iter__(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each slice as (first row of A, array of records × rows)."""
        width = self._layout.width
        for top, bottom in pairwise(self._bounds.tolist()):
            values = self._buffer[: (bottom - top) * width]
            if self._file:
                with blaming(self._file.description):
                    self._file.read(values, top * self._layout.row_bytes)
            yield top, values.reshape(width, -1)


def tiles_of(held: Slices, order: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """The rank's rows of A with their columns in `order`, as (row, column, C-ordered tile)."""
    for top, records in held:
        size = _TILE_BYTES // records.itemsize
        # Where rows are long, a tile is part of several, so as to use whole cache lines.
        height = min(records.shape[1], max(64, size // len(order)))
        buffer = np.empty(min(size, records.size), records.dtype)
        for rows in slices(records.shape[1], height):
            for columns in slices(len(order), size // height):
                shape = rows.stop - rows.start, columns.stop - columns.start
                tile = np.ndarray(shape, records.dtype, buffer)
                _transpose_into(records[:, rows], order[columns], tile)
                yield top + rows.start, columns.start, tile


def _transpose_into(records: np.ndarray, chosen: np.ndarray, tile: np.ndarray) -> None:
    """`tile[...] = records[chosen].T`, in patches that fit the cache."""
    if len(chosen) <= 8:  # NumPy's inner loop runs along a row, and is slow on so short a one
        for column, record in enumerate(chosen):
            tile[:, column] = records[record]
        return
    width = min(len(chosen), max(256, _PATCH_VALUES // len(tile)))
    for columns in slices(len(chosen), width):
        index = as_index(chosen[columns])
        for rows in slices(len(tile), _PATCH_VALUES // width):
            # With a record's run as one item, NumPy gathers with one copy a record.
            runs = records[:, rows].view(f"V{(rows.stop - rows.start) * tile.itemsize}")[:, 0]
            tile[rows, columns] = runs[index][:, None].view(tile.dtype).T
