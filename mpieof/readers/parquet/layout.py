"""The Parquet file of a dense matrix, in which the place of every byte follows from the shape.

Its pages are uncompressed and PLAIN, so they hold rows just as NumPy does. All ranks can then
write and read it at once, at the speed of a copy, and it is the same on any number of ranks.
pyarrow would encode two levels for every value, and could not say in advance where a row goes.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mpieof.parallel.pieces import slices
from mpieof.readers.binary import Damage, varint
from mpieof.readers.parquet.thrift import Long, encode
from mpieof.runtime.disk import read_at
from mpieof.runtime.sizes import GIB, MIB

MAGIC = b"PAR1"
MAX_ROW_BYTES = GIB  # a page holds whole rows, and its size is an int32
PAGE_BYTES, PAGE_ROWS, GROUP_PAGES = MIB, 8192, 128
MOST_GROUPS = 2**15 - 1  # a group's ordinal is an int16, and DataFusion refuses more
_SIGNATURE = re.compile(rb"mpieof version 1 \(build (\d{1,18})x(\d{1,9})x(float32|float64)\)")

# Numbers from parquet.thrift
_INT64, _FLOAT, _DOUBLE = 2, 4, 5
_OPTIONAL, _REPEATED, _LIST = 1, 2, 3
_DATA_PAGE, _PLAIN, _RLE, _UNCOMPRESSED = 0, 0, 3, 0


def _run(level: int, count: int) -> bytes:
    return varint(count << 1) + bytes([level]) if count else b""


def _page_head(count: int, itemsize: int, *levels: bytes) -> bytes:
    """All that precedes the `count` values of a page."""
    prefix = b"".join(len(runs).to_bytes(4, "little") + runs for runs in levels)
    size = len(prefix) + count * itemsize
    header = {1: _DATA_PAGE, 2: size, 3: size, 5: {1: count, 2: _PLAIN, 3: _RLE, 4: _RLE}}
    return encode(header) + prefix


@dataclass(frozen=True)
class Layout:
    """A row group is one page of `rowidx`, then pages of `values`. Only the last ones are short."""

    rows: int
    width: int
    dtype: np.dtype
    most_groups: int = MOST_GROUPS

    @classmethod
    def of_file(cls, descriptor: int) -> "Layout | None":
        """The layout of a file that has exactly the size and the footer that we would give it."""
        size = os.fstat(descriptor).st_size
        if match := _SIGNATURE.search(os.pread(descriptor, 200, max(0, size - 200))):
            rows, width, dtype = int(match[1]), int(match[2]), np.dtype(match[3].decode())
            if 0 < rows * width * dtype.itemsize < size:
                # The first release set no limit on the number of row groups.
                for layout in cls(rows, width, dtype), cls(rows, width, dtype, most_groups=rows):
                    length = size - layout.end
                    fits = 0 < length <= layout.most_footer_bytes
                    if fits and os.pread(descriptor, length, layout.end) == layout.footer():
                        return layout
        return None

    @cached_property
    def row_bytes(self) -> int:
        """The size of a row's values."""
        return self.width * self.dtype.itemsize

    @cached_property
    def page_rows(self) -> int:
        """The rows in a full page."""
        return min(max(1, PAGE_BYTES // self.row_bytes), PAGE_ROWS)

    @cached_property
    def _group_rows(self) -> int:
        fitting = GROUP_PAGES * PAGE_BYTES // (self.page_rows * self.row_bytes)
        needed = -(-self.rows // (self.page_rows * self.most_groups))
        return self.page_rows * max(needed, min(fitting, GROUP_PAGES))

    @cached_property
    def _values_heads(self) -> dict[int, bytes]:
        """By the number of rows in the page."""
        row = _run(0, 1) + _run(1, self.width - 1)
        return {
            n: _page_head(n * self.width, self.dtype.itemsize, row * n, _run(3, n * self.width))
            for n in (self.page_rows, self.rows % self.page_rows)
        }

    @cached_property
    def _index_heads(self) -> dict[int, bytes]:
        """By the number of rows in the group."""
        counts = self._group_rows, self.rows % self._group_rows
        return {n: _page_head(n, 8, _run(1, n)) for n in counts}

    def _index_bytes(self, rows: int) -> int:
        return len(self._index_heads[rows]) + 8 * rows

    def _values_bytes(self, rows: int) -> int:
        full, rest = divmod(rows, self.page_rows)
        heads = full * len(self._values_heads[self.page_rows])
        return heads + (len(self._values_heads[rest]) if rest else 0) + rows * self.row_bytes

    def _group(self, row: int) -> tuple[range, int]:
        """The rows of the group that holds `row`, and where it starts."""
        before, size = row // self._group_rows, self._group_rows
        start = len(MAGIC) + before * (self._index_bytes(size) + self._values_bytes(size))
        return range(before * size, min(before * size + size, self.rows)), start

    @property
    def end(self) -> int:
        """Where the rows end and the footer starts."""
        rows, start = self._group(self.rows - 1)
        return start + self._index_bytes(len(rows)) + self._values_bytes(len(rows))

    @property
    def groups(self) -> int:
        """The number of row groups."""
        return -(-self.rows // self._group_rows)

    @property
    def most_footer_bytes(self) -> int:
        """A bound on the footer's size that is quick to find."""
        return 256 * (self.groups + 1)

    def start_of(self, row: int) -> int:
        """Where a row starts, with the headers that come before it. Rows lie end to end."""
        if row == self.rows:
            return self.end
        group, start = self._group(row)
        if row == group.start:
            return start
        _, offset, headers = next(self.runs(row, row + 1))
        return min([offset, *(place for place, _ in headers)])

    def runs(self, start: int, stop: int) -> Iterator[tuple[range, int, list[tuple[int, bytes]]]]:
        """Rows cut at the pages: each run, its offset, and the headers that come with it."""
        while start < stop:
            group, offset = self._group(start)
            first = start - start % self.page_rows
            count = min(self.page_rows, self.rows - first)
            page = offset + self._index_bytes(len(group)) + self._values_bytes(first - group.start)
            head = self._values_heads[count]
            headers = [(page, head)] if start == first else []
            if start == group.start:
                index = np.arange(group.start, group.stop, dtype="<i8").tobytes()
                headers.append((offset, self._index_heads[len(group)] + index))
            run = range(start, min(first + count, stop))
            yield run, page + len(head) + (start - first) * self.row_bytes, headers
            start = run.stop

    def footer(self) -> bytes:
        """All that follows the rows."""
        kind = _FLOAT if self.dtype.itemsize == 4 else _DOUBLE

        def column(kind: int, path: bytes, count: int, start: int, size: int) -> dict[int, Any]:
            facts = {1: kind, 2: [_PLAIN, _RLE], 3: path.split(b"."), 4: _UNCOMPRESSED}
            return facts | {5: Long(count), 6: Long(size), 7: Long(size), 9: Long(start)}

        def row_group(first: int) -> dict[int, Any]:
            rows, start = self._group(first)
            sizes = self._index_bytes(len(rows)), self._values_bytes(len(rows))
            low, high = (row.to_bytes(8, "little") for row in (rows[0], rows[-1]))
            index = column(_INT64, b"rowidx", len(rows), start, sizes[0])
            index[12] = {3: Long(0), 5: high, 6: low}  # lets a query skip row groups
            count = len(rows) * self.width
            values = column(kind, b"values.list.element", count, start + sizes[0], sizes[1])
            chunks = [{2: Long(0), 3: index}, {2: Long(0), 3: values}]
            return {1: chunks, 2: Long(sum(sizes)), 3: Long(len(rows))}

        schema = [
            {4: b"schema", 5: 2},
            {1: _INT64, 3: _OPTIONAL, 4: b"rowidx"},
            {3: _OPTIONAL, 4: b"values", 5: 1, 6: _LIST, 10: {_LIST: {}}},
            {3: _REPEATED, 4: b"list", 5: 1},
            {1: kind, 3: _OPTIONAL, 4: b"element"},
        ]
        groups = [row_group(part.start) for part in slices(self.rows, self._group_rows)]
        writer = f"mpieof version 1 (build {self.rows}x{self.width}x{self.dtype.name})".encode()
        metadata = {1: 1, 2: schema, 3: Long(self.rows), 4: groups, 6: writer, 7: [{1: {}}] * 2}
        data = encode(metadata)
        return data + len(data).to_bytes(4, "little") + MAGIC

    def read(self, descriptor: int, row: int, out: np.ndarray) -> np.ndarray:
        """Fill `out` with whole rows from `row` on, and check all the bytes around them."""
        for run, offset, headers in self.runs(row, row + len(out)):
            if any(os.pread(descriptor, len(data), place) != data for place, data in headers):
                raise Damage(f"the page of row {run.start:,} has been changed")
            read_at(descriptor, out[run.start - row : run.stop - row], offset)
        return out
