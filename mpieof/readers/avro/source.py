"""Avro files as a Source: each rank decodes its blocks into pieces of A."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.errors import InputError
from mpieof.parallel.pieces import Piece, as_index
from mpieof.parallel.team import Team
from mpieof.readers.avro.container import Extent, Preamble, share_blocks
from mpieof.readers.avro.labels import Labels, RepeatedLabel
from mpieof.readers.avro.records import SHORT_RECORD_BYTES, Records
from mpieof.readers.parts import sized_files
from mpieof.readers.source import CACHED_PIECE_BYTES, Source
from mpieof.runtime.sizes import KIB

_HEAD_BYTES = 4 * KIB  # of a block, which usually hold its first label


class AvroSource(Source):
    """Its pieces number the columns as they are stored. Reading gives their labels."""

    name = "values"

    def __init__(self, team: Team, files: list[Path], spans: list[Extent]) -> None:
        self.attrs, self.files = {}, files
        self._spans = spans = [span for span in spans if len(span.blocks)]
        self._labels = bytearray()
        mine = [(span.header.path, span.count, span.header.shape.dtype) for span in spans]
        shares = team.allgather(mine)
        listed = [entry for share in shares for entry in share if entry[1]]
        if not listed:
            raise InputError(f"{files[0]}: the Avro input holds no records. Check its name.")
        self._paths, counts, dtypes = zip(*listed, strict=True)
        self._firsts = list(accumulate(counts, initial=0))
        self._first = sum(count for share in shares[: team.rank] for _, count, _ in share)
        self.dtype = np.result_type(*set(dtypes))
        self.steps: int = self._firsts[-1]
        with team.agreed():
            leads = self._first == 0 and any(span.count for span in spans)
            model = _first_record(spans) if leads else None
        length, self._model = next(filter(None, team.allgather(model)))
        self.grid = Grid.plain(length)
        with team.agreed():
            _check_densest_block(spans, length)

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        self._labels = bytearray()
        most = max(1, limit // self.dtype.itemsize)
        return self._batches(most // self.grid.size) if self.grid.size <= most else self._cuts(most)

    def _batches(self, size: int) -> Iterator[Piece]:
        """Pieces of `size` whole records, from however many blocks and files."""
        length, first, filled = self.grid.size, self._first, 0
        batch = np.empty((min(size, self.steps), length), self.dtype)
        for span in self._spans:
            records, left = Records(span, self._labels), span.count
            with records.whole():
                while left:
                    count = records.read_regular(batch[filled : filled + left])
                    if not count:
                        count, row = 1, batch[filled]
                        for run in records.read_one(length, self._model):
                            row[: len(run)], row = run, row[len(run) :]
                    filled, left = filled + count, left - count
                    if filled == len(batch):
                        yield Piece(range(length), range(first, first + filled), batch.T)
                        first, filled = first + filled, 0
        if filled:
            yield Piece(range(length), range(first, first + filled), batch[:filled].T)

    def _cuts(self, size: int) -> Iterator[Piece]:
        """Pieces of `size` values of one record."""
        length, column = self.grid.size, self._first
        buffer = np.empty((size, 1), self.dtype)
        for span in self._spans:
            records = Records(span, self._labels)
            with records.whole():
                for _ in range(span.count):
                    first = filled = 0
                    for run in records.read_one(length, self._model):
                        while count := min(len(run), size - filled):
                            buffer[filled : filled + count, 0], run = run[:count], run[count:]
                            filled += count
                            if filled == size or first + filled == length:
                                rows = range(first, first + filled)
                                yield Piece(rows, range(column, column + 1), buffer[:filled])
                                first, filled = rows.stop, 0
                    column += 1

    def _path_of(self, column: int) -> Path:
        return self._paths[bisect_right(self._firsts, column) - 1]

    def origin(self, point: int, column: int) -> str:
        path = self._path_of(column)
        record = column - self._firsts[self._paths.index(path)]
        return f"{path}, record {record}, item {point}"

    def sort_labels(self, team: Team) -> tuple[np.ndarray, Iterator[bytes]]:
        """Once the labels are read: the columns in order, and on rank 0 their labels as lines."""
        texts, self._labels = team.gather(self._labels), bytearray()
        labels = Labels(texts)

        def sort() -> np.ndarray:
            try:
                return labels.text_order()
            except RepeatedLabel as repeat:
                label, *columns = repeat.args
                first, second = map(self._path_of, columns)
                places = f"twice in {first}" if first == second else f"in {first} and in {second}"
                raise InputError(
                    f"the label {label!r} is {places}. Remove one of the records, or relabel it."
                ) from None

        order = team.on_root(sort)
        return order, labels.lines(order) if team.is_root else iter(())

    def read_labels(self, team: Team) -> None:
        """Read this rank's labels, and as few of its values as the records' layout allows."""
        if self.grid.size * self.dtype.itemsize <= SHORT_RECORD_BYTES:
            deque(self.pieces(team, CACHED_PIECE_BYTES), maxlen=0)
            return
        self._labels = bytearray()
        for span in self._spans:
            for count, start, size in span.blocks[span.blocks[:, 0] > 0].tolist():
                self._labels += _labels_of_block(span.header, count, start, size)


class SortedSource(Source):
    """An AvroSource with its columns in the order of their labels."""

    def __init__(self, team: Team, stored: AvroSource) -> None:
        self.name, self.attrs = stored.name, stored.attrs
        self.grid, self.dtype, self.steps = stored.grid, stored.dtype, stored.steps
        with team.agreed():
            stored.read_labels(team)
        self._stored = stored
        self._order, lines = stored.sort_labels(team)
        self.labels = team.broadcast(b"".join(lines)).decode().splitlines()

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        places = np.argsort(self._order)
        for rows, records, values in self._stored.pieces(team, limit):
            columns = places[as_index(records)]
            run = as_index(columns)
            yield Piece(
                rows, range(run.start, run.stop) if isinstance(run, slice) else columns, values
            )

    def origin(self, point: int, column: int) -> str:
        return self._stored.origin(point, int(self._order[column]))


def _labels_of_block(header: Preamble, count: int, start: int, size: int) -> bytearray:
    """The labels of a block of long records, which is read no further than the last label."""

    def within(size: int) -> bytearray:
        labels = bytearray()
        records = Records(Extent(header, np.array([[count, start, size]])), labels)
        with records.blamed():
            for _ in range(count - 1):
                deque(records.read_one(), maxlen=0)
            records.read_label()
        return labels

    if count == 1 and size > _HEAD_BYTES:
        with suppress(InputError):  # the label follows the values, or the codec needs more
            return within(_HEAD_BYTES)
    return within(size)


def _first_record(spans: list[Extent]) -> tuple[int, str]:
    """The length of the first record, and how to name it."""
    span, label = next(span for span in spans if span.count), bytearray()
    records = Records(span, label)
    with records.blamed():
        length = sum(map(len, records.read_one()))
    return length, f"{label[:-1].decode()!r} in {span.header.path}"


def _decode(span: Extent) -> None:
    """Read a span for the sake of its errors."""
    records = Records(span, bytearray())
    with records.whole():
        for _ in range(span.count):
            deque(records.read_one(), maxlen=0)


def _check_densest_block(spans: list[Extent], length: int) -> None:
    """Decode the block that claims the most values for its size, if that is suspiciously many.

    Memory is reserved from the blocks' counts of records, so a damaged count must be found first.
    """
    densest, density = None, 16.0  # values to a stored byte; a false count below this is harmless
    for span in spans:
        claims = (span.blocks[:, 0] - 1.0) * length / (span.blocks[:, 2] + 1)
        if claims[i := claims.argmax()] > density:
            densest, density = Extent(span.header, span.blocks[i : i + 1]), claims[i]
    if densest:
        _decode(densest)


def open_avro(team: Team, paths: Sequence[Path]) -> AvroSource:
    """Open Avro files or Spark directories of them. Collective."""
    files, sizes = team.on_root(lambda: sized_files(paths))
    spans = share_blocks(team, files, sizes)
    with team.agreed():
        if spans and (last := spans[-1]).damage:  # its last blocks give a label for the message
            _decode(Extent(last.header, last.blocks[-2:], last.damage))
    return AvroSource(team, files, spans)
