"""Pieces: the rectangles in which a matrix is read, sent and stored."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

Box = tuple[slice, ...]  # a part of an array, with a slice for each axis
Indices = range | np.ndarray  # a range has step 1


class Piece(NamedTuple):
    """`values[i, j]` is the entry of A at `rows[i]`, `columns[j]`.

    `rows` ascend. `values` may have any strides: time-first data is passed as a transposed view.
    """

    rows: Indices
    columns: Indices
    values: np.ndarray


def as_index(indices: Indices) -> slice | np.ndarray:
    """A slice where the indices are consecutive, since NumPy is far quicker with one."""
    if len(indices) == 0:
        return slice(0, 0)
    first, last = int(indices[0]), int(indices[-1])
    if isinstance(indices, range) or (
        last - first == len(indices) - 1 and (np.diff(indices) == 1).all()
    ):
        return slice(first, last + 1)
    return indices


def as_array(indices: Indices) -> np.ndarray:
    """The indices as an array."""
    return np.arange(indices.start, indices.stop) if isinstance(indices, range) else indices


def shifted(indices: Indices, offset: int) -> Indices:
    """The indices plus `offset`."""
    if isinstance(indices, range):
        return range(indices.start + offset, indices.stop + offset)
    return indices + offset


def slices(count: int, size: int, start: int = 0) -> Iterator[slice]:
    """Cut `start:count` into slices of `size` items (at least one), the last one shorter."""
    size = max(1, size)
    return (slice(first, min(first + size, count)) for first in range(start, count, size))


def cut(piece: Piece, bounds: np.ndarray) -> Iterator[tuple[int, Piece]]:
    """The parts of a piece whose rows lie in `bounds[i]:bounds[i + 1]`, each with its i."""
    rows, columns, values = piece
    if isinstance(rows, range):
        edges = np.clip(bounds - rows.start, 0, len(rows))
    else:
        edges = np.searchsorted(rows, bounds)
    for i in np.flatnonzero(np.diff(edges)).tolist():
        part = slice(int(edges[i]), int(edges[i + 1]))
        yield i, Piece(rows[part], columns, values[part])


def place(piece: Piece, target: np.ndarray) -> None:
    """Copy a piece to where it belongs in `target`."""
    rows, columns = as_index(piece.rows), as_index(piece.columns)
    if isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray):
        rows = rows[:, None]
    target[rows, columns] = piece.values


def boxes(shape: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[slice, ...]]:
    """The few hyperslabs that hold, in order, the entries `start:stop` of a C-ordered array."""
    inner = prod(shape[1:])
    if not shape and start < stop:
        yield ()
    while shape and start < stop:
        outer, offset = divmod(start, inner)
        if offset == 0 and (whole := (stop - start) // inner):
            yield (slice(outer, outer + whole), *(slice(0, size) for size in shape[1:]))
            start += whole * inner
        else:
            end = min(inner, offset + stop - start)
            yield from ((slice(outer, outer + 1), *box) for box in boxes(shape[1:], offset, end))
            start += end - offset


def groups_of(labels: np.ndarray) -> list[np.ndarray]:
    """For each distinct label, in ascending order, the ascending places that have it."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
