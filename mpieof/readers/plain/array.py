"""A matrix that the caller already holds, a block of its points on each rank."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.errors import InputError, blaming
from mpieof.parallel.pieces import Piece, boxes, slices
from mpieof.parallel.team import Team
from mpieof.readers.cf.tiles import cached_bytes
from mpieof.readers.source import Source, held_as

# Where a step's values lie together, a piece takes at least this many of them. It then uses whole
# cache lines both where it is read and where it is stored.
_RUN_OF_POINTS = 1024


class ArraySource(Source):
    """The ranks' arrays, stacked by points in rank order. Masked entries are missing.

    An array is (points, steps) or, if it has `time_first`, (steps, points, …).
    """

    name = "data"

    def __init__(
        self, team: Team, block: Any, time_first: bool, chosen: np.ndarray | None = None
    ) -> None:
        """`chosen` are the steps to take, by default all."""
        with team.agreed(), blaming("the data is not an array", ValueError, TypeError):
            block = block if np.ma.isMaskedArray(block) else np.asarray(block)
            if block.dtype.kind not in "fiub" or not (
                block.ndim == 2 or (block.ndim > 2 and time_first)
            ):
                raise InputError(
                    f"the data must be a (rows, steps) array of real numbers, not {block.dtype} "
                    f"of shape {block.shape}."
                    + " If time is first, give time_dim=0."
                    * (block.ndim > 2)
                )
        self._block = np.moveaxis(block, 0, -1) if time_first else block
        self._time_first, self._chosen = time_first, chosen
        shapes, dtypes = zip(*team.allgather((self._block.shape, block.dtype)), strict=True)
        rows, widths = [shape[0] for shape in shapes], [shape[-1] for shape in shapes]
        if len(set(widths)) > 1:
            raise InputError(
                f"the ranks' blocks have from {min(widths)} to {max(widths)} steps. "
                "Give each rank whole rows."
            )
        if len({shape[1:] for shape in shapes}) > 1:
            raise InputError("the ranks' blocks may differ only in the dimension after time.")
        shape = (sum(rows), *self._block.shape[1:-1])
        self.steps = widths[0] if chosen is None else len(chosen)
        self._owners = np.cumsum([0, *rows]) * prod(shape[1:])
        dims = tuple(f"dim_{i + 1}" for i in range(len(shape)))
        self.grid = Grid(dims, shape) if len(shape) > 1 else Grid.plain(shape[0])
        filled = [dtype for dtype, count in zip(dtypes, rows, strict=True) if count]
        self.dtype, self.attrs = np.result_type(np.float32, *map(held_as, filled)), {}

    def owners(self, team: Team) -> np.ndarray:
        return self._owners

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        block, first = self._block, int(self._owners[team.rank])
        entries = min(limit, cached_bytes()) // self.dtype.itemsize
        height, width, count = entries // self.steps, self.steps, prod(block.shape[:-1])
        if abs(block.strides[-1]) > abs(block.strides[-2]):
            height = max(1, min(max(height, _RUN_OF_POINTS), count, entries))
            width = entries // height
        for down in slices(count, height):
            for box in boxes(block.shape[:-1], down.start, down.stop):
                rows = range(first, first := first + prod(block[box].shape[:-1]))
                for across in slices(self.steps, width):
                    values = block[box][
                        ..., across if self._chosen is None else self._chosen[across]
                    ]
                    values = np.ma.filled(values.astype(self.dtype, copy=False), np.nan)
                    columns = range(across.start, across.stop)
                    yield Piece(rows, columns, values.reshape(len(rows), len(columns)))

    def origin(self, point: int, column: int) -> str:
        step = column if self._chosen is None else self._chosen[column]
        if self._time_first:
            return f"step {step}, point {point} of the data"
        return f"row {point}, column {step} of the data"
