"""One rank's rows: in memory as far as they fit, and the rest in a scratch file."""

import copy
import mmap
import pickle
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from mpieof.matrix.kernels.moving import NO_ROW, scatter, with_rows
from mpieof.parallel.pieces import Piece, as_array, as_index, cut, place, shifted, slices
from mpieof.runtime.disk import ScratchFile
from mpieof.runtime.sizes import MIB

# Whole rows stream in panels that are still in the processor's cache when they are used.
STREAM_PANEL_BYTES = 8 * MIB


class _Spool:
    """Pieces of spilled panels, kept as they came, until a panel is put together.

    Putting each in its place on disk would take a write for every row. Instead a panel's pieces
    follow each other in that panel's part of the file, and a second file says what they are.
    """

    def __init__(self, data: ScratchFile, directory: Path | None, panel_bytes: int) -> None:
        self._data, self._panel_bytes = data, panel_bytes
        self._labels, self._labels_end = ScratchFile(directory), 0
        self._entries: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._filled: dict[int, int] = defaultdict(int)

    def add(self, panel: int, piece: Piece) -> None:
        down, across = np.abs(piece.values.strides)
        flipped = bool(down < across)
        offset = panel * self._panel_bytes + self._filled[panel]
        self._data.write(piece.values.T if flipped else piece.values, offset)
        self._filled[panel] += piece.values.nbytes
        label = pickle.dumps((piece.rows, piece.columns, flipped, offset))
        self._labels.write(np.frombuffer(label, np.uint8), self._labels_end)
        self._entries[panel].append((self._labels_end, len(label)))
        self._labels_end += len(label)

    def assemble(self, panel: int, target: np.ndarray) -> None:
        if self._filled[panel] < target.nbytes:
            target.fill(np.nan)
        for start, length in self._entries[panel]:
            label = self._labels.read(np.empty(length, np.uint8), start)
            rows, columns, flipped, offset = pickle.loads(label.data)
            values = np.empty((len(rows), len(columns)), target.dtype, "F" if flipped else "C")
            self._data.read(values.T if flipped else values, offset)
            place(Piece(rows, columns, values), target)


def _is_same(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays are the same view of the same memory."""
    return (a.ctypes.data, a.shape, a.strides) == (b.ctypes.data, b.shape, b.strides)


class RowStore:
    """Up to `capacity` rows of `width` values, using at most about `memory` bytes.

    It is filled either by `grow` and `put`, or by `append`. Rows not yet added take no room.
    """

    def __init__(
        self, capacity: int, width: int, dtype: DTypeLike, memory: int, scratch: Path | None = None
    ) -> None:
        self.width, self.dtype, self.count = width, np.dtype(dtype), 0
        self.memory, self._directory = memory, scratch
        self._file: ScratchFile | None = None
        self._spool: _Spool | None = None
        size = capacity * self.row_bytes
        # Spooled panels are large, or the file would be cut into very many small pieces.
        self._panel_bytes = max(memory // 8, self.row_bytes)
        if size > memory:
            size = max(0, memory - 3 * self._panel_bytes)
        self._memory = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE)
        with suppress(AttributeError, OSError):  # only advice, which not every system takes
            self._memory.madvise(mmap.MADV_HUGEPAGE)

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return self.width * self.dtype.itemsize

    @property
    def spilled_bytes(self) -> int:
        """How much is in the scratch file."""
        return max(0, self.count - len(self._resident)) * self.row_bytes

    @property
    def _resident(self) -> np.ndarray:
        shape = len(self._memory) // self.row_bytes, self.width
        return np.ndarray(shape, self.dtype, self._memory)

    @property
    def _panel_rows(self) -> int:
        size = self._panel_bytes if self._spool else min(self._panel_bytes, STREAM_PANEL_BYTES)
        return max(1, size // self.row_bytes)

    def _scratch(self) -> ScratchFile:
        self._file = self._file or ScratchFile(self._directory)
        return self._file

    def grow(self, count: int) -> None:
        """Add rows for `put` to fill."""
        self.count += count

    def blank(self, rows: np.ndarray) -> None:
        """Have what `put` leaves out of some new rows read as NaN. In spilled rows it does."""
        resident = self._resident
        resident[rows[rows < len(resident)]] = np.nan

    def landing(self, count: int) -> np.ndarray | None:
        """The memory that the next rows will have, if it holds so many."""
        room = self._resident[self.count : self.count + count]
        return room if len(room) == count else None

    def put(self, piece: Piece) -> None:
        """Store a piece of rows that `grow` has added, or NO_ROW. Each entry may be put once."""
        resident, (rows, columns, values) = self._resident, piece
        if np.may_share_memory(values, resident):  # it was read into `landing`
            if rows[0] != NO_ROW and _is_same(resident[as_index(rows)], values):
                return
            values = values.copy()
        if self.count <= len(resident):
            scatter(as_array(rows), columns, values, resident)
            return
        piece = with_rows(as_array(rows), columns, values)
        if self._spool is None:
            size = self._panel_bytes // self.row_bytes * self.row_bytes
            self._spool = _Spool(self._scratch(), self._directory, size)
        if isinstance(piece.rows, np.ndarray) and (np.diff(piece.rows) < 0).any():
            order = np.argsort(piece.rows)
            piece = Piece(as_array(piece.rows)[order], piece.columns, piece.values[order])
        bounds = np.r_[0, len(resident) : self.count : self._panel_rows, self.count]
        for i, (rows, columns, values) in cut(piece, bounds):
            part = Piece(shifted(rows, -int(bounds[i])), columns, np.asarray(values, self.dtype))
            if i == 0:
                place(part, resident)
            else:
                self._spool.add(i - 1, part)

    def append(self, rows: np.ndarray) -> None:
        """Add whole rows at the end."""
        resident = self._resident
        room = resident[self.count : self.count + len(rows)]
        room[...] = rows[: len(room)]  # which NumPy skips for rows that are already there
        if len(rest := rows[len(room) :]):
            offset = (self.count + len(room) - len(resident)) * self.row_bytes
            self._scratch().write(np.asarray(rest, self.dtype), offset)
        self.count += len(rows)

    def alike(self, capacity: int) -> "RowStore":
        """An empty store for other rows of the same kind, with as much memory again."""
        return RowStore(capacity, self.width, self.dtype, self.memory, self._directory)

    def successor(self, width: int) -> "RowStore":
        """An empty store on the same memory and file, to rewrite the rows in place.

        It may be given no more rows than `panels` has yielded, and none wider.
        """
        other = copy.copy(self)
        other.width, other.count, other._spool = width, 0, None
        return other

    def truncate(self, count: int) -> None:
        """Keep the first `count` rows, and give back the memory of the rest."""
        self.count = count
        start = -(-count * self.row_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
        if start < len(self._memory):
            self._memory.madvise(mmap.MADV_DONTNEED, start)

    def panels(self, start: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        """The rows as (first row, C-contiguous panel). A panel lasts until the next is asked for.

        The resident rows are one panel. Each spilled one is read while the one before is in use.
        `start` is for stores that were filled by `append`.
        """
        resident = self._resident[: self.count]
        spans = list(slices(self.count, self._panel_rows, max(start, len(resident))))
        if not spans:
            if start < len(resident):
                yield start, resident[start:]
            return
        buffers = np.empty((2, self._panel_rows, self.width), self.dtype)

        def load(i: int) -> np.ndarray:
            panel, first = buffers[i % 2, : spans[i].stop - spans[i].start], spans[i].start
            if self._spool:
                self._spool.assemble(i, panel)
            else:
                self._scratch().read(panel, (first - len(resident)) * self.row_bytes)
            return panel

        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(load, 0)
            if start < len(resident):
                yield start, resident[start:]
            for i, span in enumerate(spans):
                panel = coming.result()
                if i + 1 < len(spans):
                    coming = reader.submit(load, i + 1)
                yield span.start, panel
