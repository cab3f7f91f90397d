"""Parquet files as a Source: our own layout is read directly, and any other with pyarrow."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.errors import InputError, blaming
from mpieof.parallel.pieces import Piece, slices
from mpieof.parallel.team import Team
from mpieof.readers.binary import Damage
from mpieof.readers.parquet.layout import Layout
from mpieof.readers.parts import sized_files
from mpieof.readers.source import Source

if TYPE_CHECKING:
    from mpieof.readers.parquet.arrow import ArrowSource


class _OwnFile(Source):
    """A file as `mpieof transpose` writes it: each rank reads its own rows, with no decoding."""

    name = "values"

    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout, self.attrs = path, layout, {}
        self.grid, self.dtype, self.steps = Grid.plain(layout.rows), layout.dtype, layout.width

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        layout, mine = self._layout, team.share(self.grid.size)
        size = min(layout.page_rows, max(1, limit // layout.row_bytes))  # a page stays in cache
        buffer = np.empty((size, layout.width), self.dtype)
        with blaming(self._path), self._path.open("rb", buffering=0) as file:
            for part in slices(mine.stop, size, mine.start):
                rows = range(part.start, part.stop)
                try:
                    values = layout.read(file.fileno(), rows.start, buffer[: len(rows)])
                except Damage as error:
                    raise InputError(f"{self._path} is damaged: {error}. Restore it.") from error
                yield Piece(rows, range(layout.width), values)

    def origin(self, point: int, column: int) -> str:
        return f"{self._path}, row {point}, item {column}"


def _own_layout(path: Path) -> Layout | None:
    with blaming(path), path.open("rb", buffering=0) as file:
        return Layout.of_file(file.fileno())


def open_parquet(team: Team, paths: Sequence[Path]) -> "_OwnFile | ArrowSource":
    """Open Parquet files or Spark directories of them. Collective."""
    files, _ = team.on_root(lambda: sized_files(paths))
    if len(files) == 1 and (layout := team.on_root(lambda: _own_layout(files[0]))):
        return _OwnFile(files[0], layout)
    from mpieof.readers.parquet.arrow import ArrowSource

    return ArrowSource(team, files, str(paths[0]) + (" and others" if len(paths) > 1 else ""))
