"""What a transpose holds, moves and writes. The run and `mpieof plan` use this one model."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import DTypeLike

from mpieof.parallel.team import even_split
from mpieof.preparation.memory import piece_bytes
from mpieof.readers.parquet.layout import Layout
from mpieof.runtime.disk import alignment_for
from mpieof.runtime.sizes import KIB, MIB

WRITE_BYTES = 8 * MIB
_LEAST_WRITE_BYTES = 4 * KIB
_LEAST_BAND_ROWS = 32  # with fewer, much of each cache line of a record would be fetched in vain
_PIECES_HELD = 4  # one being decoded, one read, one sent and one received


@dataclass(frozen=True)
class Sizing:
    """The fields are for one rank, and the properties for the whole job unless they say so."""

    layout: Layout
    ranks: int
    piece_bytes: int  # read, sent and received in a round
    slice_rows: int  # the first slice stays in memory, and the others are spilled
    spill_buffer_bytes: int  # for each spilled slice
    band_rows: int  # turned and written at once

    @property
    def slices(self) -> int:
        """The most slices that a rank has."""
        return ceil(ceil(self.layout.rows / self.ranks) / self.slice_rows)

    @property
    def band_bytes(self) -> int:
        """A rank's buffer for the output: a band with its headers, and an unaligned rest."""
        size = ceil(self.band_rows * self.layout.end / self.layout.rows)
        return size + alignment_for(2 * size)

    @property
    def memory_bytes(self) -> int:
        """The most that a rank holds, beside the program and the labels."""
        reading = _PIECES_HELD * self.piece_bytes + (self.slices - 1) * self.spill_buffer_bytes
        return self.slice_rows * self.layout.row_bytes + max(reading, self.band_bytes)

    @property
    def matrix_bytes(self) -> int:
        """The size of the values, which is nearly that of an uncompressed archive."""
        return self.layout.rows * self.layout.row_bytes

    @property
    def disk_bytes(self) -> int:
        """The room that the output needs. Spilled slices lie within it."""
        return self.layout.end + self.layout.most_footer_bytes

    @property
    def _spilled_rows(self) -> np.ndarray:
        return (np.diff(even_split(self.layout.rows, self.ranks)) - self.slice_rows).clip(0)

    @property
    def spilled_bytes(self) -> int:
        """What is written and read back before it is written for good."""
        return int(self._spilled_rows.sum()) * self.layout.row_bytes

    @property
    def traffic_bytes(self) -> int:
        """All that is read from and written to the file system."""
        return self.matrix_bytes + 2 * self.spilled_bytes + self.disk_bytes

    @property
    def network_bytes(self) -> int:
        """What the all-to-all carries."""
        return self.matrix_bytes - self.matrix_bytes // self.ranks

    @property
    def rounds(self) -> int:
        """The fewest rounds of the all-to-all."""
        record = self.layout.rows * self.layout.dtype.itemsize
        piece = self.piece_bytes // record * record or self.piece_bytes
        return ceil(self.matrix_bytes / (piece * self.ranks))

    @property
    def writes(self) -> int:
        """About how many writes there are, spills included."""
        spill = self.spill_buffer_bytes - alignment_for(self.spill_buffer_bytes) // 2
        spills = self.spilled_bytes / spill + np.ceil(self._spilled_rows / self.slice_rows).sum()
        return ceil(spills + self.layout.rows / self.band_rows) + min(self.ranks, self.layout.rows)

    @property
    def write_bytes(self) -> int:
        """The mean size of those writes."""
        return (self.spilled_bytes + self.disk_bytes) // self.writes


def size_transpose(
    records: int,
    length: int,
    dtype: DTypeLike,
    ranks: int,
    memory: int,
    column_chunks: int | None = None,
) -> Sizing:
    """Size the transpose of `records` records of `length` values, with `memory` for each rank."""
    layout = Layout(length, records, np.dtype(dtype))
    # Small pieces stay in the cache, but each is also cut into a message for every rank.
    piece = min(piece_bytes(memory, streamed=True), max(4 * MIB, ranks * 256 * KIB))
    row_bytes, most = layout.row_bytes, ceil(length / ranks)
    stored_row_bytes, write = layout.end / length, min(WRITE_BYTES, max(MIB, memory // 8))
    band = max(1, write // stored_row_bytes, min(_LEAST_BAND_ROWS, memory // 4 // row_bytes))
    band = min(int(band), most)
    room = max(memory - max(_PIECES_HELD * piece, band * row_bytes + MIB), memory // 2)
    height, spill = ceil(most / (column_chunks or 1)), WRITE_BYTES
    if height < most or height * row_bytes > room:
        # Where memory is short, writes are largest if the buffers take half and a slice half.
        spilled = ceil(most / max(1, min(height, room // 2 // row_bytes))) - 1
        spill = max(_LEAST_WRITE_BYTES, min(WRITE_BYTES, room // 2 // max(1, spilled)))
        height = max(1, min(height, max(room // 2, room - spilled * spill) // row_bytes))
    return Sizing(layout, ranks, piece, height, spill, band)
