"""Cutting the chosen part of a stored array into reads that each take a chunk once."""

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from mpieof.matrix.kernels.choice import job
from mpieof.parallel.pieces import Box, Indices
from mpieof.readers.source import CACHED_PIECE_BYTES

# Reading fewer neighbouring values than this saves nothing: a disk moves whole pages.
SMALLEST_READ = 1024
# With fewer steps, a piece would be stored a few bytes a row, and memory moves whole lines.
FEWEST_STEPS = 128
# HDF5 takes about 7 kB for each chunk that one read touches, however small the chunks are.
MOST_CHUNKS_A_READ = 512
# Kernels go over a piece only a few times, so the last cache is near enough for them, and a large
# piece spreads the interpreter's work thinner.
_COMPILED_PIECE_BYTES = 2**23


class Span(NamedTuple):
    """A run of a stored axis, whose entries `picks` have the `places` on the chosen axis."""

    run: slice
    picks: Indices
    places: np.ndarray  # ascending


def cached_bytes() -> int:
    """The best size for a piece that need not be sent, on which all threads work together."""
    return _COMPILED_PIECE_BYTES * job().threads if job().compiled else CACHED_PIECE_BYTES


def spans(indices: np.ndarray, chunk: int, extent: int) -> list[Span]:
    """Spans that cover `indices`, share no chunk and skip those not needed.

    Each has `extent` entries at most, or one chunk.
    """
    order = np.argsort(indices, kind="stable")
    cells = indices[order] // chunk
    bands = (cells - cells[0]) // max(1, extent // chunk)
    starts = np.flatnonzero((np.diff(cells) > 1) | (np.diff(bands) > 0)) + 1
    found = []
    for places in map(np.sort, np.split(order, starts)):
        chosen = indices[places]
        low, high = int(chosen.min()), int(chosen.max()) + 1
        whole = high - low == len(chosen) and (np.diff(chosen) == 1).all()
        found.append(Span(slice(low, high), range(high - low) if whole else chosen - low, places))
    return found


def grain(shape: Sequence[int], chunks: Sequence[int] | None) -> list[int]:
    """The least that is worth reading: a chunk, or a page of an array that has none."""
    if chunks:
        return list(map(min, chunks, shape))
    block = [1] * len(shape)
    for axis in reversed(range(len(shape))):
        block[axis] = min(shape[axis], max(1, SMALLEST_READ // prod(block)))
    return block


def grown(block: Sequence[int], shape: Sequence[int], entries: int) -> list[int]:
    """A multiple of `block` with up to `entries` entries, as long as can be in the last axes."""
    tile = list(block)
    for axis in reversed(range(len(tile))):
        tile[axis] *= min(-(-shape[axis] // tile[axis]), max(1, entries // prod(tile)))
    return tile


def cuts(side: slice, chunk: int) -> list[slice]:
    """A run of an axis, cut wherever a chunk ends."""
    starts = range(side.start - side.start % chunk, side.stop, chunk)
    return [slice(max(side.start, start), min(side.stop, start + chunk)) for start in starts]


def parts(box: Box, chunks: Sequence[int] | None, most: int) -> Iterable[Box]:
    """A box in parts that share no chunk and touch `most` chunks at most."""
    if not chunks:
        return [box]
    reach = [side.stop - side.start + n - 1 for side, n in zip(box, chunks, strict=True)]
    return product(*map(cuts, box, grown(chunks, reach, most * prod(chunks))))


def within(inner: Box, outer: Box) -> Box:
    """Where `inner` lies in an array that holds `outer`."""
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(i.start - o.start, i.stop - o.start) for i, o in pairs)


def inflating_bytes(chunks: Sequence[int] | None, stored: np.dtype, held: np.dtype) -> int:
    """The most that one chunk takes at a time: as on disk, inflated, copied, masked and held."""
    return prod(chunks or [0]) * (3 * stored.itemsize + 2 + held.itemsize)
