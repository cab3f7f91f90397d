"""What can be planned: analyses and the transpose, each by the memory model of the run itself."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpieof.archive.sizing import Sizing, size_transpose
from mpieof.errors import InputError
from mpieof.experiments.estimate import Speeds, analysis_seconds, transpose_seconds
from mpieof.kinds.table import demand_of
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.preparation import memory
from mpieof.preparation.memory import PROGRAM_BYTES, Resources, Workload
from mpieof.preparation.pipeline import open_for
from mpieof.readers.parquet.layout import MAX_ROW_BYTES
from mpieof.readers.source import held_as
from mpieof.runtime.sizes import counted, format_size


def held_type(stored: str) -> np.dtype:
    """The type in which values of the NumPy type named `stored` are held."""
    dtype = np.sctypeDict.get(stored.lower())
    if dtype is None or np.dtype(dtype).kind not in "fiu":
        raise InputError(f"--dtype {stored}: expected a type such as float32 or float64.")
    return held_as(dtype)


def workload_of_shape(rows: int, columns: int, stored: str, plans: Sequence[Options]) -> Workload:
    """The workload of a matrix whose values are stored as the NumPy type `stored`."""
    return Workload(
        rows, columns, rows * columns * held_type(stored).itemsize, plans, demand=demand_of
    )


def workload_of_files(inputs: Sequence[str | Path], plans: Sequence[Options]) -> Workload:
    """The workload of `inputs`, from their metadata."""
    opened = open_for(Team(), inputs, plans[0])
    return Workload(
        opened.points,
        opened.samples.size,
        opened.nbytes,
        plans,
        memory.reading_need(opened),
        demand_of,
    )


def _matrix_words(rows: int, columns: int, nbytes: int) -> str:
    dtype = "float64" if nbytes > 4 * rows * columns else "float32"
    return f"{rows:,} × {columns:,} {dtype} ({format_size(nbytes)})"


@dataclass(frozen=True)
class Analyses:
    """Matrices that are read and analysed one after another."""

    workloads: Sequence[Workload]

    @property
    def nbytes(self) -> int:
        return max(work.nbytes for work in self.workloads)

    @property
    def memory(self) -> int | None:
        """The lowest `--memory` that is given."""
        return min(filter(None, (work.analyses[0].memory for work in self.workloads)), default=None)

    def __str__(self) -> str:
        work, count = max(self.workloads, key=lambda work: work.nbytes), len(self.workloads)
        others = f", the largest of {count} that are read in turn" * (count > 1)
        return _matrix_words(work.rows, work.columns, work.nbytes) + others

    def fits(self, job: Resources) -> bool:
        return all(work.fits(job) for work in self.workloads)

    def peak(self, job: Resources) -> int:
        return max(work.peak(job) for work in self.workloads)

    def refusal(self, job: Resources) -> str | None:
        """Why the job could not do it at all."""
        return next((memory.shortage(w, job) for w in self.workloads if not w.can_run(job)), None)

    def seconds(self, job: Resources, speeds: Speeds) -> dict[str, float]:
        total = Counter[str]()
        for work in self.workloads:
            total.update(analysis_seconds(work, job, speeds))
        return dict(total)

    def overflow(self, job: Resources) -> str:
        """What happens in a job that it does not fit."""
        return "it would be refused" if self.refusal(job) else "rows would stream from disk"

    def details(self, job: Resources) -> dict[str, str]:
        return {"Memory per rank": f"{format_size(self.peak(job))} to hold all rows"}


@dataclass(frozen=True)
class Transpose:
    """An archive of `columns` records of `rows` values. It has the methods of `Analyses`."""

    rows: int
    columns: int
    dtype: np.dtype
    memory: int | None = None
    archive_bytes: int | None = None  # on disk, if its files are known

    @classmethod
    def of_archive(cls, base: str, memory: int | None) -> "Transpose":
        """The transpose of `BASE0`, `BASE1`, …, from the headers of their blocks."""
        from mpieof.readers.avro import open_avro
        from mpieof.readers.parts import find_chunks, part_files

        chunks = find_chunks(base, None)
        source = open_avro(Team(), chunks)
        stored = sum(file.stat().st_size for chunk in chunks for file in part_files(chunk))
        return cls(source.grid.size, source.steps, source.dtype, memory, stored)

    @property
    def nbytes(self) -> int:
        return self.rows * self.columns * self.dtype.itemsize

    def __str__(self) -> str:
        return _matrix_words(self.rows, self.columns, self.nbytes)

    def sizing(self, job: Resources) -> Sizing:
        return size_transpose(self.columns, self.rows, self.dtype, job.ranks, job.memory)

    def fits(self, job: Resources) -> bool:
        return self.sizing(job).slices == 1

    def peak(self, job: Resources) -> int:
        return PROGRAM_BYTES + self.sizing(job).memory_bytes

    def refusal(self, job: Resources) -> str | None:
        too_wide = self.columns * self.dtype.itemsize > MAX_ROW_BYTES
        limit = format_size(MAX_ROW_BYTES)
        return f"A row is limited to {limit}. Transpose fewer chunks at a time." * too_wide or None

    def seconds(self, job: Resources, speeds: Speeds) -> dict[str, float]:
        return transpose_seconds(self.sizing(job), speeds)

    def overflow(self, job: Resources) -> str:
        return f"{format_size(self.sizing(job).spilled_bytes)} would be spilled"

    def details(self, job: Resources) -> dict[str, str]:
        sizing = self.sizing(job)
        both = format_size(sizing.disk_bytes + (self.archive_bytes or self.nbytes))
        return {
            "Disk": f"{format_size(sizing.disk_bytes)} for the output; {both} with the archive",
            "Traffic": f"{format_size(sizing.traffic_bytes)} to and from disk, in writes of about "
            f"{format_size(sizing.write_bytes)}; {format_size(sizing.network_bytes)} between "
            f"ranks, in {counted(sizing.rounds, 'round')}",
        }
