"""The compiled twins of `gappy`."""

from typing import Any

import numpy as np

from mpieof.matrix.kernels.building import kernel, processor, suits
from mpieof.matrix.kernels.gappy import DTYPE, Gaps
from mpieof.matrix.kernels.language import (
    Array,
    fma,
    loop,
    minimum,
    select,
    shuffle,
    square_root,
    strips,
    total,
)
from mpieof.matrix.kernels.values import Value, Variable, constant

# With a larger share of gaps, BLAS on all values is quicker than visiting the gaps.
_FEW_GAPS = 0.5


def _least(vector: Value) -> Value:
    """The least of a power of two of lanes."""
    while vector.lanes > 1:
        halves = np.arange(vector.lanes).reshape(2, -1)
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


@kernel
def _less_gaps(places: Array, starts: Array, basis: Array, vectors: Array, *, lanes: int) -> None:
    """The whole basis has BᵀB = I, so only the gaps' terms need be taken from a row's vector."""
    with loop(vectors.shape[0]) as i:
        vector, first = vectors.load(i, 0, lanes=lanes), i * basis.shape[0]
        terms = Variable(constant(0, DTYPE, lanes))
        with loop(starts[i], starts[i + 1]) as gap:
            entries = basis.load(places[gap] - first, 0, lanes=lanes)
            terms.set(fma(total(entries * vector), entries, terms))
        vectors[i, 0] = vector - terms


def normal_products(gaps: Gaps, basis: np.ndarray, vectors: np.ndarray) -> Any:
    if len(gaps.places) > _FEW_GAPS * gaps.missing.size:
        return NotImplemented
    terms = basis.shape[1]
    lanes = max(16, 2 ** (terms - 1).bit_length())
    wide, out = (np.zeros((len(each), lanes), DTYPE) for each in (basis, vectors))
    wide[:, :terms], out[:, :terms] = basis, vectors
    _less_gaps(gaps.places, gaps.starts, wide, out, lanes=lanes)
    return out[:, :terms]
