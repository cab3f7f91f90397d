"""Avro's container: headers, blocks, and how the ranks share them out."""

import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import fastavro
import numpy as np

from mpieof.errors import InputError, blaming
from mpieof.parallel.team import Team
from mpieof.readers.avro.codecs import CHUNK_BYTES, CODECS, Read
from mpieof.readers.avro.schema import Shape, shape_of
from mpieof.readers.binary import Damage, Stream, read_zigzag

MAGIC = b"Obj\x01"
SYNC_BYTES = 16
METADATA_SCHEMA = {"type": "map", "values": "bytes"}


class Preamble(NamedTuple):
    """What the start of a file says."""

    path: Path
    shape: Shape
    codec: str
    sync: bytes  # the marker that ends the header and every block
    end: int


@contextmanager
def _reading(path: Path) -> Iterator[Read]:
    with blaming(path), path.open("rb", buffering=0) as file:
        descriptor = file.fileno()
        yield lambda start, count: os.pread(descriptor, count, start)


def _read_header(path: Path, size: int, read: Read) -> Preamble:
    stream = Stream(read(start, 4096) for start in range(0, size, 4096))
    if stream.peek(len(MAGIC))[: len(MAGIC)] != MAGIC:
        raise InputError(f"{path} is not an Avro file. Move it away, or restore it.")
    stream.skip(len(MAGIC))
    try:
        metadata: Any = fastavro.schemaless_reader(stream, METADATA_SCHEMA)  # type: ignore[arg-type]
        sync = stream.read(SYNC_BYTES)
    except (Damage, ValueError, OverflowError) as error:
        raise InputError(f"{path}: its Avro header is damaged ({error}). Restore it.") from error
    codec = metadata.get("avro.codec", b"null").decode(errors="replace")
    if codec not in CODECS:
        raise InputError(f"{path} has the codec {codec!r}. Write it with {', '.join(CODECS)}.")
    shape = shape_of(metadata.get("avro.schema", b""), path)
    return Preamble(path, shape, codec, sync, stream.position)


@dataclass
class Extent:
    """Consecutive blocks of one file."""

    header: Preamble
    blocks: np.ndarray  # a row for each: its count of records, and its data's start and size
    damage: str | None = None  # what ended it early; its last block may then be cut

    @property
    def count(self) -> int:
        """The number of records."""
        return sum(self.blocks[:, 0].tolist())

    def data(self) -> Iterator[Any]:
        """The inflated bytes of its blocks."""
        inflate = CODECS[self.header.codec]
        with _reading(self.header.path) as read:
            for start, size in map(np.ndarray.tolist, self.blocks[:, 1:]):
                yield from inflate(partial(_read_within, read, start), size)


def _read_within(read: Read, block: int, start: int, count: int) -> bytes:
    return read(block + start, count)


def _walk(header: Preamble, size: int, read: Read, start: int, stop: int) -> tuple[Extent, int]:
    """The blocks that begin in `start:stop`, the first at `start`, and the end of the last."""
    table, damage = array("q"), None
    head = read(start, 20)
    try:
        while start < stop:
            count, used = read_zigzag(head, 0)
            stored, used = read_zigzag(head, used)
            if not (0 <= count < 2**48 and stored >= 0):
                raise Damage(f"the block at byte {start:,} has impossible counts")
            table.extend((count, start + used, min(stored, size - start - used)))
            end = start + used + stored + SYNC_BYTES
            if end > size:
                raise Damage(f"it is cut short inside the block at byte {start:,}")
            tail = read(end - SYNC_BYTES, SYNC_BYTES + 20)
            if tail[:SYNC_BYTES] != header.sync:
                raise Damage(f"the block at byte {start:,} does not end in the sync marker")
            start, head = end, tail[SYNC_BYTES:]
    except Damage as error:
        damage = str(error)
    return Extent(header, np.array(table, np.int64).reshape(-1, 3), damage), start


def _after_sync(header: Preamble, read: Read, start: int, stop: int) -> int:
    """The first place in `start:stop` that follows the sync marker, or else `stop`."""
    for first in range(start - SYNC_BYTES, stop - SYNC_BYTES, CHUNK_BYTES):
        found = read(first, CHUNK_BYTES + SYNC_BYTES).find(header.sync)
        if found >= 0:
            return min(first + found + SYNC_BYTES, stop)
    return stop


class _Share(NamedTuple):
    spans: list[Extent]
    entry: int  # where its first block, or first file, begins
    exit: int  # where its last block ends


def _share(files: list[Path], edges: np.ndarray, mine: range, entry: int | None) -> _Share:
    """The blocks that begin in a range of the files' bytes, laid end to end.

    `entry` is where the first begins. If it is not known, it is guessed from the sync marker.
    """
    spans, position = [], mine.start if entry is None else entry
    while position < mine.stop:
        index = int(np.searchsorted(edges, position, "right")) - 1
        base, size = int(edges[index]), int(edges[index + 1] - edges[index])
        start, stop = position - base, min(size, mine.stop - base)
        with _reading(files[index]) as read:
            header = _read_header(files[index], size, read)
            if entry is None and start:
                start = _after_sync(header, read, max(start, header.end), stop)
            entry = base + start if entry is None else entry
            span, end = _walk(header, size, read, start or header.end, stop)
        spans.append(span)
        position = base + end
        if span.damage:
            break
    return _Share(spans, position if entry is None else entry, position)


def share_blocks(team: Team, files: list[Path], sizes: list[int]) -> list[Extent]:
    """This rank's blocks: those that begin in its even share of the bytes, in order.

    Data may hold the sync marker by chance, so each rank's guess is checked against where the
    ranks before it have ended. Only the first damage is reported, in the last span of its rank.
    """
    edges = np.cumsum([0, *sizes])
    stops, mine = team.split(int(edges[-1]))[1:].tolist(), team.share(int(edges[-1]))
    with team.agreed():
        share = _share(files, edges, mine, None)
    while True:
        position = 0
        damaged = bool(share.spans and share.spans[-1].damage)
        for rank, (entry, end, broken) in enumerate(team.allgather((*share[1:], damaged))):
            if min(entry, stops[rank]) != min(position, stops[rank]):
                break
            if broken:
                return share.spans if team.rank <= rank else []
            position = max(position, end)
        else:
            return share.spans
        with team.agreed():
            if team.rank == rank:
                share = _share(files, edges, mine, position)
