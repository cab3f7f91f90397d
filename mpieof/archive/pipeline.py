"""The pipeline: open → read → sort → write."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpieof.archive.sizing import Sizing, size_transpose
from mpieof.archive.slices import Slices
from mpieof.errors import InputError, blaming
from mpieof.matrix.kernels.choice import kernels_for
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import slices
from mpieof.parallel.team import Team
from mpieof.preparation.memory import default_memory
from mpieof.readers.avro import open_avro
from mpieof.readers.parquet.layout import MAX_ROW_BYTES
from mpieof.readers.parts import find_chunks
from mpieof.runtime.disk import ScratchFile, require_room
from mpieof.runtime.sizes import format_size
from mpieof.writers.output import outputs
from mpieof.writers.parquet import RowWriter, create_parquet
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
    with ExitStack() as stack:
        drafts = stack.enter_context(outputs(team, [output, labels], overwrite, paths))
        with team.phase("open"):
            source = open_avro(team, paths)
        shape = source.steps, source.grid.size
        sizing = size_transpose(*shape, source.dtype, team.size, memory, column_chunks)
        layout, limit = sizing.layout, sizing.piece_bytes
        if layout.row_bytes > MAX_ROW_BYTES:
            raise InputError(
                f"{base}* holds {layout.width:,} records, and a row of the output is limited to "
                f"{format_size(MAX_ROW_BYTES)}. Transpose fewer chunks at a time."
            )
        mine = team.share(layout.rows)
        stack.enter_context(kernels_for(len(mine) * layout.width, team.threads))
        with team.phase("read"):
            team.on_root(lambda: _create(drafts[0], output, sizing))
            spill = _scratch_file(team, scratch, sizing, stack) if scratch else None
            access = os.O_WRONLY if spill or sizing.slices == 1 else os.O_RDWR
            file = stack.enter_context(SharedFile.held(team, drafts[0], access))
            held = Slices(sizing, mine, spill or file)
            pieces, owners = source.pieces(team, limit), source.owners(team)
            total = sizing.matrix_bytes
            deliver(team, pieces, owners, held.put, limit, total, join=False, overlap=True)
        with team.phase("sort"):
            order, lines = source.sort_labels(team)
            team.on_root(lambda: _write_labels(lines, drafts[1]))
        with team.phase("write"), file.finishing(team):
            _write_rows(team, sizing, held, order, file)
    files = len(source.files)
    return Outcome(len(paths), files, layout.rows, layout.width, layout.dtype, sizing.slices)


def _create(draft: Path, output: Path, sizing: Sizing) -> None:
    advice = "Make room, or write it to another file system."
    require_room(output.resolve().parent, sizing.disk_bytes, str(output), advice)
    create_parquet(draft, sizing.layout)


def _scratch_file(
    team: Team, directory: Path, sizing: Sizing, stack: ExitStack
) -> ScratchFile | None:
    """A file for this rank's spilled slices, if any are spilled. Collective."""
    if sizing.slices == 1:
        return None
    with team.agreed():
        file = ScratchFile(directory)
        stack.callback(file.close)
        # The directory may be a disk of this node alone, so only its ranks are counted.
        need = sizing.spilled_bytes * min(team.ranks_on_node, team.size) // team.size
        advice = "Leave out --scratch, and it will wait within the output."
        require_room(directory, need, "what does not fit in memory", advice)
    return file


def _write_labels(lines: Iterator[bytes], path: Path) -> None:
    with blaming(f"cannot write {path}"), path.open("wb") as file:
        file.writelines(lines)


def _write_rows(
    team: Team, sizing: Sizing, held: Slices, order: np.ndarray, file: SharedFile
) -> None:
    first, total = team.share(sizing.layout.rows).start, sizing.matrix_bytes
    writer = RowWriter(file.descriptor, sizing.layout, first, sizing.band_bytes)
    for records in held:
        for band in slices(records.shape[1], sizing.band_rows):
            writer.add(records[:, band], order)
            team.tally.matrix_bytes += records[:, band].nbytes
            team.progress.update(min(total, team.tally.matrix_bytes * team.size), total)
    writer.flush()
