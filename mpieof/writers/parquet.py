"""Writing the Parquet file that `Layout` describes. Each rank writes a range of its rows."""

from pathlib import Path

import numpy as np

from mpieof.errors import blaming
from mpieof.matrix.kernels.turning import turn_records
from mpieof.readers.parquet.layout import MAGIC, Layout
from mpieof.runtime.disk import Appender, write_at
from mpieof.runtime.lustre import stripe


def create_parquet(path: Path, layout: Layout) -> None:
    """Make a file of the full size, with what precedes and follows the rows."""
    stripe(path, layout.end)
    with blaming(f"cannot write {path}"), path.open("wb", buffering=0) as file:
        for offset, data in (0, MAGIC), (layout.end, layout.footer()):
            write_at(file.fileno(), np.frombuffer(data, np.uint8), offset)


class RowWriter:
    """Consecutive rows from `row` on, which go out with their headers in large aligned writes."""

    def __init__(self, descriptor: int, layout: Layout, row: int, capacity: int) -> None:
        self._layout, self._row = layout, row
        self._appender = Appender(descriptor, layout.start_of(row), capacity, final=True)

    def add(self, records: np.ndarray, order: np.ndarray) -> None:
        """Add the rows `records[order].T`."""
        layout, stop = self._layout, self._row + records.shape[1]
        start = layout.start_of(self._row)
        target, places = self._appender.reserve(layout.start_of(stop) - start), []
        for run, offset, headers in layout.runs(self._row, stop):
            for place, header in headers:
                target[place - start :][: len(header)] = np.frombuffer(header, np.uint8)
            places.append(offset - start + layout.row_bytes * np.arange(len(run)))
        turn_records(records, order, np.concatenate(places), target)
        self._row = stop

    def flush(self) -> None:
        """Write the rows that still wait."""
        self._appender.flush()
