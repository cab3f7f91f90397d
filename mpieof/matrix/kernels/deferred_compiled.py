"""Kernels on `Deferred` rows. Each reads the stored values once, and keeps the rest in registers.

They work on a few rows together, so that a strip of a series is loaded once for all of them. Where
the rows or the series run out, the last one is taken again.
"""

from itertools import product
from typing import Any

import numpy as np

from mpieof.matrix.kernels.building import kernel, processor, suits
from mpieof.matrix.kernels.deferred import Deferred
from mpieof.matrix.kernels.language import (
    Array,
    Strip,
    fma,
    loop,
    minimum,
    prefetch,
    select,
    strips,
    total,
)
from mpieof.matrix.kernels.values import Value, Variable, constant

# A lane adds up no more values than this, and NumPy then adds such sums pairwise. The mean of a
# long constant row is then still within the rounding by which `Scale` knows such a row.
_SPAN_STRIPS = 64
_MOST_SERIES = 4  # that are multiplied at once


def _values(
    rows: tuple[Array, ...], points: list[Value], strip: Strip, packed: bool, gap: Any
) -> list[Value]:
    """A strip of each of some rows, before its gain. Gaps are `gap`, unless that is None."""
    stored, packing, maps, series = rows
    given = [stored.load_strip(i, strip=strip).astype(np.float64) for i in points]
    if packed:
        scale, offset = (packing.load_strip(k, strip=strip) for k in range(2))
        given = [value * scale + offset for value in given]
    rest = [Variable(value) for value in given]
    with loop(maps.shape[0]) as term:
        wave = -series.load_strip(term, strip=strip)
        for i, value in zip(points, rest, strict=True):
            value.set(fma(maps[term, i], wave, value))
    if gap is None:
        return [value.fixed() for value in rest]
    return [select(a == a, b, gap) for a, b in zip(given, rest, strict=True)]


def _some(first: Value, count: int, stop: Value) -> list[Value]:
    return [minimum(first + k, stop - 1) for k in range(count)]


@kernel
def _sums(
    *arrays: Array, of: str, packed: bool, gappy: bool, height: int, depth: int, lanes: int
) -> None:
    """(series, points, spans) sums `of` "products" with the series, "squares" or "valid" series."""
    rows, (series, out) = arrays[:4], arrays[4:]
    (count, width), span = rows[0].shape, _SPAN_STRIPS * lanes
    tile = list(product(range(height), range(depth)))
    with loop(0, count, height) as i, loop(0, out.shape[0], depth) as v, loop(out.shape[2]) as s:
        points, chosen = _some(i, height, count), _some(v, depth, out.shape[0])
        sums = {place: Variable(constant(0, np.float64, lanes)) for place in tile}
        for strip in strips(s * span, minimum(s * span + span, width), lanes):
            for point in points:  # short rows end before the processor has foreseen their reading
                prefetch(rows[0].address(point + height, strip.start))
            if of == "valid":
                stored = (rows[0].load_strip(point, strip=strip) for point in points)
                a = [(value == value).astype(np.float64) for value in stored]
            else:
                a = _values(rows, points, strip, packed, 0 if gappy else None)
            b = [series.load_strip(k, strip=strip) for k in chosen] if of != "squares" else []
            for r, d in tile:
                sums[r, d].set(fma(a[r], b[d] if b else a[r], sums[r, d]))
        for r, d in tile:
            out[chosen[d], points[r], s] = total(sums[r, d])


@kernel
def _write(*arguments: Any, packed: bool, gappy: bool, height: int, lanes: int) -> None:
    rows, (gains, gap) = arguments[:4], arguments[4:]
    stored, (count, width) = rows[0], rows[0].shape
    with loop(0, count, height) as i:
        points = _some(i, height, count)
        factors = [gains[point] for point in points]
        for strip in strips(0, width, lanes):
            values = _values(rows, points, strip, packed, gap if gappy else None)
            for point, value, factor in zip(points, values, factors, strict=True):
                stored.store_strip(point, strip=strip, value=(value * factor).astype(stored.dtype))


def _tiling(rows: Deferred, depth: int = 1) -> dict[str, int]:
    """The kernels' constants, by which the sums take at most half of the registers."""
    return {
        "packed": len(rows.packing) > 0,
        "gappy": rows.gappy,
        "height": processor().registers // 8,
        "lanes": processor().register_bytes // 8 * (2 if depth <= 2 else 1),
    }


def _summed(rows: Deferred, series: np.ndarray, of: str) -> Any:
    if not suits(rows.stored):
        return NotImplemented
    depth = min(len(series), _MOST_SERIES)
    tiling, (count, width) = _tiling(rows, depth), rows.stored.shape
    out = np.empty((len(series), count, -(-width // (_SPAN_STRIPS * tiling["lanes"]))))
    _sums(*rows[:4], np.ascontiguousarray(series, float), out, of=of, depth=depth, **tiling)
    return out.sum(axis=2) if out.shape[2] > 1 else out[..., 0]


def times(rows: Deferred, series: np.ndarray) -> Any:
    """(terms, points) products with (terms, samples) series."""
    return NotImplemented if len(rows.gains) else _summed(rows, series, "products")


def valid_times(rows: Deferred, series: np.ndarray) -> Any:
    """(terms, points) sums of series over each row's valid samples."""
    return _summed(rows, series, "valid")


def squares(rows: Deferred) -> Any:
    """(1, points) sums of squares."""
    return NotImplemented if len(rows.gains) else _summed(rows, np.empty((1, 0)), "squares")


def written(rows: Deferred, gap: float) -> Any:
    """The stored array, now holding the values."""
    if not suits(rows.stored):
        return NotImplemented
    gains = rows.gains if len(rows.gains) else np.ones(len(rows.stored))
    _write(*rows[:4], gains, gap, **_tiling(rows))
    return rows.stored
