"""The compiled twins of `moving`. Each returns NotImplemented for arrays that do not suit it."""

import sys
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any, TypeVar

import numpy as np

from mpieof.matrix.kernels.building import kernel, processor, suits
from mpieof.matrix.kernels.choice import THREAD_BYTES, job
from mpieof.matrix.kernels.language import (
    Array,
    loop,
    maximum,
    minimum,
    prefetch,
    select,
    shuffle,
    strips,
    total,
    when,
)
from mpieof.matrix.kernels.moving import NO_ROW
from mpieof.matrix.kernels.values import Value, Variable, constant
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import Indices, as_array

T = TypeVar("T")

_MOST_RUNS = 32  # of neighbouring columns in a piece, each of which takes a call
_AHEAD_BYTES, _AHEAD_ROWS = 256, 16  # how far the transposition prefetches, and in its target


def _lanes(dtype: np.dtype) -> int:
    return processor().register_bytes // dtype.itemsize


def _lines(values: np.ndarray) -> np.ndarray | None:
    """A matrix or its transpose, whichever a kernel can take. If both, that with longer rows."""
    both = sorted((values, values.T), key=len) if values.ndim == 2 else ()
    return next(filter(suits, both), None)


def _shared(work: Callable[[slice], T], values: np.ndarray) -> list[T]:
    """The job's threads each work on an equal part of the first axis of `values`."""
    threads = job().threads
    count = max(1, min(threads, values.nbytes // THREAD_BYTES))
    parts = [slice(len(values) * i // count, len(values) * (i + 1) // count) for i in range(count)]
    return list(threaded_map(work, parts, threads))


@kernel
def _unshuffle(planes: Array, out: Array) -> None:
    shifts = range(0, 8 * out.dtype.itemsize, 8)[:: 1 if sys.byteorder == "little" else -1]
    with loop(out.shape[0]) as j:
        out[j] = reduce(or_, (planes[i, j].astype(out.dtype) << n for i, n in enumerate(shifts)))


def unshuffle(planes: np.ndarray, out: np.ndarray) -> Any:
    planes = planes.reshape(len(planes), -1)
    if len(planes) > 8 or not suits(planes):
        return NotImplemented
    whole = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
    _unshuffle(planes, whole.reshape(-1).view(f"u{len(planes)}"))
    if whole is not out:
        out[...] = whole
    return None


@kernel
def _copy_masked(stored: Array, fills: Array, out: Array, *, count: int, lanes: int) -> None:
    markers = [fills[i] for i in range(count)]
    with loop(stored.shape[0]) as i:
        for strip in strips(0, stored.shape[1], lanes):
            numbers = stored.load_strip(i, strip=strip)
            values = numbers.astype(out.dtype)
            for marker in markers:
                values = select(numbers == marker, np.nan, values)
            out.store_strip(i, strip=strip, value=values)


def copy_masked(stored: np.ndarray, fills: Sequence[Any], out: np.ndarray) -> Any:
    if stored.ndim < 2 or not out.size or stored.dtype.char in "?eg":
        return NotImplemented
    if out.strides[0] < out.strides[-1]:  # the first axis runs fastest
        given, lines = (np.moveaxis(a, 0, -1).reshape(-1, len(a)) for a in (stored, out))
    else:
        given, lines = stored.reshape(len(out), -1), out.reshape(len(out), -1)
    if not (suits(given) and suits(lines) and np.may_share_memory(lines, out)):
        return NotImplemented
    markers = np.array(fills, stored.dtype)
    _copy_masked(given, markers, lines, count=len(fills), lanes=_lanes(out.dtype))
    return None


@kernel
def _survey(
    lines: Array, ends: Array, by_line: Array, by_place: Array, *, counting: bool, lanes: int
) -> None:
    """Each lane's lowest and highest value and, if `counting`, the numbers that are not NaN."""
    low, high = (Variable(constant(end, lines.dtype, lanes)) for end in (np.inf, -np.inf))
    with loop(lines.shape[0]) as i:
        count = Variable(constant(0, np.int32, lanes))
        for strip in strips(0, lines.shape[1], lanes):
            values = lines.load_strip(i, strip=strip, otherwise=np.nan)
            low.set(minimum(low, values))
            high.set(maximum(high, values))
            if counting:
                valid = (values == values).astype(np.int32)
                count += valid
                by_place[strip.start] = by_place.load(strip.start, lanes=lanes) + valid
        if counting:
            by_line[i] = total(count)
    ends[0, 0], ends[1, 0] = low, high


def _surveyed(lines: np.ndarray, counting: bool) -> tuple[Any, Any, np.ndarray, np.ndarray]:
    lanes, (height, width) = 2 * _lanes(lines.dtype), np.multiply(lines.shape, counting)
    by_line = np.empty(height, np.int32)

    def work(part: slice) -> tuple[Any, Any, np.ndarray]:
        ends, by_place = np.empty((2, lanes), lines.dtype), np.zeros(width + lanes, np.int32)
        _survey(lines[part], ends, by_line[part], by_place, counting=counting, lanes=lanes)
        return ends[0].min(), ends[1].max(), by_place[:width]

    lows, highs, by_places = zip(*_shared(work, lines), strict=True)
    return min(lows), max(highs), by_line, reduce(np.add, by_places)


def extremes(values: np.ndarray) -> Any:
    if (lines := _lines(values.reshape(len(values), -1))) is None:
        return NotImplemented
    low, high, _, _ = _surveyed(lines, counting=False)
    return (low, high) if low <= high else (np.nan, np.nan)


def count_valid(values: np.ndarray) -> Any:
    if (lines := _lines(values)) is None:
        return NotImplemented
    low, high, by_line, by_place = _surveyed(lines, counting=True)
    if low == -np.inf or high == np.inf:
        return NotImplemented
    return (by_line, by_place, False) if lines is values else (by_place, by_line, False)


@kernel
def _scatter(rows: Array, values: Array, target: Array, *, lanes: int) -> None:
    with loop(values.shape[0]) as i, when((row := rows[i]) != NO_ROW):
        for strip in strips(0, values.shape[1], lanes):
            target.store_strip(row, strip=strip, value=values.load_strip(i, strip=strip))


def transposed(vectors: list[Value]) -> list[Value]:
    """A square of 2ⁿ vectors is transposed by n perfect shuffles (Stone, 1971)."""
    lanes, half = len(vectors), len(vectors) // 2
    halves = np.arange(2 * lanes).reshape(2, lanes).T.reshape(2, lanes).tolist()
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(a, b, picks) for a, b in pairs for picks in halves]
    return vectors


@kernel
def _scatter_turned(rows: Array, lines: Array, target: Array, *, lanes: int) -> None:
    """`lines` are (columns, rows), with at least `lanes` of each. The last tiles overlap others."""
    width, height = lines.shape
    with loop(0, height, lanes) as down, loop(0, width, lanes) as across:
        i, j = minimum(down, height - lanes), minimum(across, width - lanes)
        # The processor foresees neither so many short runs of the target nor so many lines.
        following = minimum(i + _AHEAD_ROWS, height - lanes)
        with loop(lanes) as k:
            prefetch(lines.address(j + k, i) + _AHEAD_BYTES)
            prefetch(target.address(maximum(rows[following + k], 0), j + lanes - 1))
        tile = transposed([lines.load(j + k, i, lanes=lanes) for k in range(lanes)])
        for place, vector in enumerate(tile):
            with when((row := rows[i + place]) != NO_ROW):
                target[row, j] = vector


def scatter(rows: np.ndarray, columns: Indices, values: np.ndarray, target: np.ndarray) -> Any:
    if (lines := _lines(values)) is None or values.dtype != target.dtype:
        return NotImplemented
    lanes, ends = _lanes(values.dtype), np.flatnonzero(np.diff(as_array(columns)) != 1) + 1
    runs = list(map(slice, [0, *ends], [*ends, len(columns)]))
    if len(runs) > _MOST_RUNS or len(rows) < lanes * job().threads:
        return NotImplemented
    shortest = int(min(run.stop - run.start for run in runs))
    side = min(lanes, 2 ** (shortest.bit_length() - 1))

    def work(part: slice) -> None:
        for run in runs:
            band = target[:, int(columns[run.start]) :]
            if lines is values:
                _scatter(rows[part], values[part, run], band, lanes=lanes)
            else:
                _scatter_turned(rows[part], lines[run, part], band, lanes=side)

    _shared(work, values)
    return None
