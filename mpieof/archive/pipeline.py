"""The pipeline: open → read → sort → write."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np

from mpieof.archive.slices import Slices, tiles_of
from mpieof.errors import InputError, blaming
from mpieof.parallel.exchange import deliver
from mpieof.parallel.team import Team
from mpieof.preparation.memory import default_memory, piece_bytes
from mpieof.readers.avro import open_avro
from mpieof.readers.parquet.layout import MAX_ROW_BYTES, Layout
from mpieof.readers.parts import find_chunks
from mpieof.runtime.sizes import KIB, MIB, format_size
from mpieof.writers.output import outputs
from mpieof.writers.shared import SharedFile


@dataclass(frozen=True)
class Outcome:
    """What `transpose` has done."""

    chunks: int
    files: int
    rows: int
    columns: int
    dtype: np.dtype
    column_chunks: int

    @property
    def nbytes(self) -> int:
        """The size of the matrix."""
        return self.rows * self.columns * self.dtype.itemsize


def transpose(
    base: str | Path,
    output: Path,
    labels: Path,
    *,
    chunks: int | None = None,
    column_chunks: int | None = None,
    memory: int | None = None,
    scratch: Path | None = None,
    overwrite: bool = False,
    team: Team,
) -> Outcome:
    """Write the records of `BASE0`, `BASE1`, … as the columns of a Parquet file. Collective."""
    paths = team.on_root(lambda: find_chunks(str(base), chunks))
    memory = memory or default_memory(team)
    # Small pieces stay in the cache, but each is also cut into a message for every rank.
    limit = min(piece_bytes(memory), max(4 * MIB, team.size * 256 * KIB))
    with ExitStack() as stack:
        drafts = stack.enter_context(outputs(team, [output, labels], overwrite, paths))
        with team.phase("open"):
            source = open_avro(team, paths)
        layout = Layout(source.grid.size, source.steps, source.dtype)
        if layout.row_bytes > MAX_ROW_BYTES:
            raise InputError(
                f"{base}* holds {layout.width:,} records, and a row of the output is limited to "
                f"{format_size(MAX_ROW_BYTES)}. Transpose fewer chunks at a time."
            )
        most = ceil(layout.rows / team.size)
        room = max(memory - 4 * limit, memory // 2)
        height = max(1, min(room // layout.row_bytes, ceil(most / (column_chunks or 1))))
        done = Outcome(
            chunks=len(paths),
            files=len(source.files),
            rows=layout.rows,
            columns=layout.width,
            dtype=layout.dtype,
            column_chunks=ceil(most / height),
        )
        mine = team.share(layout.rows)
        with team.phase("read"):
            with team.agreed():
                held = Slices(len(mine), height, layout, scratch or output.parent, stack)
            pieces = source.pieces(team, limit)
            deliver(team, pieces, source.owners(team), held.put, limit, done.nbytes)
        with team.phase("sort"):
            order, lines = source.sort_labels(team)
            team.on_root(lambda: _write_labels(lines, drafts[1]))
        with team.phase("write"):
            _write_rows(team, layout, tiles_of(held, order), drafts[0])
    return done


def _write_labels(lines: Iterator[bytes], path: Path) -> None:
    with blaming(f"cannot write {path}"), path.open("wb") as file:
        file.writelines(lines)


def _write_rows(
    team: Team, layout: Layout, tiles: Iterator[tuple[int, int, np.ndarray]], path: Path
) -> None:
    def create() -> None:
        with blaming(f"cannot write {path}"), path.open("wb", buffering=0) as file:
            layout.write_ends(file.fileno())

    team.on_root(create)
    first, total = team.share(layout.rows).start, layout.rows * layout.row_bytes
    with SharedFile.opened(team, path) as file:
        for row, column, tile in tiles:
            layout.write(file.descriptor, first + row, column, tile)
            team.tally.matrix_bytes += tile.nbytes
            team.progress.update(min(total, team.tally.matrix_bytes * team.size), total)
