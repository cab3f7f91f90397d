"""The compiled twins of `gappy`."""

from typing import Any

import numpy as np

from mpieof.matrix.kernels.building import kernel, processor, suits
from mpieof.matrix.kernels.gappy import DAMPING, DTYPE, ROUNDING, TINY, TOLERANCE, Gaps
from mpieof.matrix.kernels.language import (
    Array,
    fma,
    loop,
    maximum,
    minimum,
    select,
    shuffle,
    square_root,
    strips,
    total,
    when,
)
from mpieof.matrix.kernels.values import Value, Variable, constant

_LINE = 16  # values in a line of the cache


def _least(vector: Value) -> Value:
    """The least of a power of two of lanes."""
    while vector.lanes > 1:
        halves = np.arange(vector.lanes).reshape(2, -1).tolist()
        vector = minimum(*(shuffle(vector, vector, half) for half in halves))
    return vector.view(vector.dtype)


@kernel
def _standardize(rows: Array, out: Array, moments: Array, *, lanes: int) -> None:
    """A row stays in the nearest cache meanwhile. `moments` gets its mean and its scale."""
    width = rows.shape[1]
    with loop(rows.shape[0]) as i:
        low, negated_high = (Variable(constant(np.inf, rows.dtype, lanes)) for _ in range(2))
        for strip in strips(0, width, lanes):
            x = rows.load_strip(i, strip=strip, otherwise=np.nan)
            low.set(minimum(low, x))
            negated_high.set(minimum(negated_high, -x))
        least = _least(low)
        span = -_least(negated_high) - least
        gain = 1 / select(span > np.finfo(rows.dtype).tiny, span, 1)

        counts, sums, squares = (Variable(constant(0, DTYPE, lanes)) for _ in range(3))
        for strip in strips(0, width, lanes):
            x = ((rows.load_strip(i, strip=strip, otherwise=np.nan) - least) * gain).astype(DTYPE)
            out.store_strip(i, strip=strip, value=x)
            counts += (x == x).astype(DTYPE)
            sums += select(x == x, x, 0)
        mean = total(sums) / total(counts)
        for strip in strips(0, width, lanes):
            x = out.load_strip(i, strip=strip, otherwise=np.nan) - mean
            x = select(x == x, x, 0)
            out.store_strip(i, strip=strip, value=x)
            squares.set(fma(x, x, squares))
        deviation = square_root(total(squares) / total(counts))
        gain = 1 / select(deviation > 0, deviation, 1)
        for strip in strips(0, width, lanes):
            out.store_strip(i, strip=strip, value=out.load_strip(i, strip=strip) * gain)
        moments[0, i] = least.astype(float) + span.astype(float) * mean.astype(float)
        moments[1, i] = span.astype(float) * deviation.astype(float)


def standardized(rows: np.ndarray) -> Any:
    if not suits(rows):
        return NotImplemented
    values, moments = np.empty(rows.shape, DTYPE), np.empty((2, len(rows)))
    missing = np.isnan(rows)
    _standardize(rows, values, moments, lanes=processor().register_bytes // 4)
    return values, missing, *moments


def _padded(array: np.ndarray) -> np.ndarray:
    """A copy whose rows fill whole lines of the cache, so that each is loaded as one vector."""
    rows, terms = array.shape
    width = -(-terms // _LINE) * _LINE
    room = np.zeros(rows * width + _LINE, DTYPE)
    padded = room[-room.ctypes.data // 4 % _LINE :][: rows * width].reshape(rows, width)
    padded[:, :terms] = array
    return padded


def _dot(a: Value, b: Value) -> Value:
    """LLVM is slow to add up lanes unless they are a power of two, so lines are added first."""
    sums = constant(0, DTYPE, _LINE)
    for line in np.arange(a.lanes).reshape(-1, _LINE).tolist():
        sums = fma(shuffle(a, a, line), shuffle(b, b, line), sums)
    return total(sums)


@kernel
def _solve(*arguments: Any, lanes: int) -> None:
    """The whole basis has BᵀB = I, so a step only takes away the terms of the row's gaps."""
    places, starts, basis, all_ridges, all_products, vectors, all_squares, steps = arguments
    samples, ridges = basis.shape[0], all_ridges.load(0, 0, lanes=lanes)
    with loop(vectors.shape[0]) as i:
        count = maximum(samples - (starts[i + 1] - starts[i]), 1)
        inverse = 1 / (count.astype(DTYPE) / samples.astype(DTYPE) + ridges)
        products, squares = Variable(all_products.load(i, 0, lanes=lanes)), Variable(all_squares[i])
        gradient = Variable(products + vectors.load(i, 0, lanes=lanes))
        changes, direction = Variable(constant(0, DTYPE, lanes)), Variable(gradient * inverse)
        gain = Variable(_dot(gradient, direction))
        with loop(steps), when(gain > TOLERANCE * squares + ROUNDING):
            lost = Variable(constant(0, DTYPE, lanes))
            with loop(starts[i], starts[i + 1]) as gap:
                entries = basis.load(places[gap] - i * samples, 0, lanes=lanes)
                lost.set(fma(_dot(entries, direction), entries, lost))
            normal = direction - lost
            curved = normal + (ridges + DAMPING) * direction
            length = gain / maximum(_dot(direction, curved), TINY)
            step, normal = length * direction, length * normal
            changes += step
            squares.set(maximum(squares - _dot(step, 2 * products - normal), 0))
            products -= normal
            gradient -= length * curved
            earlier, steepest = gain.fixed(), gradient * inverse
            gain.set(_dot(gradient, steepest))
            direction.set(steepest + gain / earlier * direction)
        vectors[i, 0], all_squares[i] = changes, squares


def ridge_changes(
    gaps: Gaps,
    basis: np.ndarray,
    ridges: np.ndarray,
    products: np.ndarray,
    pulls: np.ndarray,
    squares: np.ndarray,
    steps: int,
) -> Any:
    *given, vectors = map(_padded, (basis, ridges[None], products, pulls))
    squares = squares.copy()
    _solve(gaps.places, gaps.starts, *given, vectors, squares, steps, lanes=vectors.shape[1])
    return vectors[:, : len(ridges)], squares


@kernel
def _at_gaps(
    places: Array, starts: Array, series: Array, factors: Array, out: Array, *, lanes: int
) -> None:
    with loop(factors.shape[0]) as i:
        vector, first = factors.load(i, 0, lanes=lanes), i * series.shape[0]
        with loop(starts[i], starts[i + 1]) as gap:
            out[gap] = _dot(series.load(places[gap] - first, 0, lanes=lanes), vector)


def at_gaps(gaps: Gaps, series: np.ndarray, factors: np.ndarray) -> Any:
    series, factors, out = _padded(series), _padded(factors), np.empty(len(gaps.places), DTYPE)
    _at_gaps(gaps.places, gaps.starts, series, factors, out, lanes=series.shape[1])
    return out
