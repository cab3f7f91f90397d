"""The memory that a job needs and has. The run and `mpieof plan` use this one model.

The ranks of a node share its memory, so the arrays that only rank 0 holds count once a node.
`--memory` and `ulimit -v` bind each rank by itself, and so they must cover rank 0.
"""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

from mpieof.errors import InputError, blaming
from mpieof.loading.reading import Room
from mpieof.matrix.rows import LARGE
from mpieof.options import Options
from mpieof.parallel import machine
from mpieof.parallel.sharing import is_shared
from mpieof.parallel.team import Team
from mpieof.preparation.steps import values_held, wanted
from mpieof.readers.source import Input
from mpieof.runtime.sizes import MIB, counted, format_size
from mpieof.svd.block import vectors_recorded
from mpieof.svd.methods import settings_of, vectors_held
from mpieof.svd.search import SPARE_VECTORS

# Python with its libraries, the compiled kernel and the reading buffers. `--memory` is on top.
PROGRAM_BYTES = 230 * MIB
# Working arrays may exceed a small `--memory` by this much before a job is refused.
GRACE_BYTES = 170 * MIB
# Streaming through less than this crawls, so it is given even where it comes out of the grace.
LEAST_ROOM = 32 * MIB
# What `ulimit -v` counts of the libraries that are loaded late and of the reading, grace included.
LIBRARY_ADDRESSES = 640 * MIB
# What a run takes of the memory that is available to it.
SAFE_FRACTION = 0.95
MAX_RANKS = 2**22
# Coordinates are copied as they are decoded, sent to the ranks and cut to the region.
_COORDINATE_COPIES = 2
# Beside what the steps keep, a point has its weight, its row and its count of gaps.
_BY_POINT = 3


class Need(NamedTuple):
    """Bytes that every rank holds, and that rank 0 holds besides."""

    each: int
    root: int


NOTHING = Need(0, 0)


class Demand(NamedTuple):
    """What a kind of result needs beyond ordinary EOFs."""

    cost: int = 1  # the vectors that pass through the rows for each of the solver's
    is_complex: bool = False
    basis: int = 0  # the vectors that it works with once the solver has finished


Demands = Callable[[Options], Demand]


def ordinary(options: Options) -> Demand:
    """The demand of ordinary EOFs."""
    return Demand()


class Resources(NamedTuple):
    """A job's ranks and their memory, PROGRAM_BYTES apart."""

    ranks: int
    on_node: int  # the ranks on rank 0's node
    threads: int
    share: float  # a rank's part of its node
    cap: float = inf  # what no single rank may exceed

    @classmethod
    def of(cls, team: Team, stated: int | None) -> "Resources":
        """What a team has, if `--memory` is `stated`. Collective."""

        def tightest(everyone: list[tuple[int, int, float]]) -> tuple[int, int, float]:
            on_node, threads, addresses = zip(*everyone, strict=True)
            return on_node[0], max(threads), min(addresses)

        mine = team.ranks_on_node, team.threads, address_room(team.threads)
        on_node, threads, addresses = team.combine(mine, tightest)
        share = stated or max(MIB, int(SAFE_FRACTION * team.memory_share) - PROGRAM_BYTES)
        return cls(
            team.size, min(on_node, team.size), threads, share, min(stated or inf, addresses)
        )

    @property
    def memory(self) -> int:
        """What every rank can have at once."""
        return int(min(self.share, max(self.cap, LEAST_ROOM)))

    def left_after(self, need: Need) -> int:
        """The bytes that each rank has left, which may be negative."""
        return int(min(self.share - need.root / self.on_node, self.cap - need.root)) - need.each


@dataclass(frozen=True)
class Workload:
    """A matrix as it will be held, and the analyses to be made of it."""

    rows: int
    columns: int
    nbytes: int
    analyses: Sequence[Options]
    reading: Need = NOTHING  # see `reading_need`
    demand: Demands = ordinary

    def rows_bytes(self, ranks: int) -> int:
        """The size of the fullest rank's rows."""
        return -(-self.rows // ranks) * self.nbytes // max(1, self.rows)

    def working_bytes(self, job: Resources, options: Options, streamed: bool) -> Need:
        """What an analysis needs beside the rows."""
        rows, columns = self.rows, self.columns
        k = min(options.k, rows, columns)
        width = min(k + max(options.oversample, SPARE_VECTORS), columns)
        cost, is_complex, basis = self.demand(options)
        held = vectors_held(options, rows, columns, job.ranks, streamed, cost, is_complex)
        threads = job.threads if rows * columns >= LARGE * job.ranks else 1
        basis = min(basis, columns)
        carried = max(cost * width, basis)
        # Each thread has a copy of a pass's vectors, their sums, and the sums of earlier rows.
        by_step = columns * (
            held.others + 3 * threads * carried + 2 * (carried - width) + 4 * basis
        )
        maps = cost * (width + k) + 4 * (cost - 1) + 3 * basis // 2
        maps += vectors_recorded(columns, settings_of(options), cost) * (not streamed) // 2
        by_point = -(-rows // job.ranks) * (_BY_POINT + values_held(options, columns) + maps)
        factors = 2 * (job.ranks.bit_length() + 1) * width**2  # along TSQR's tree
        factors += 3 * k * basis**2
        each = 8 * (by_point + by_step + factors) + self.reading.each
        return Need(each, 8 * columns * (held.root - held.others) + self.reading.root)

    def need(self, job: Resources, streamed: bool = False) -> Need:
        """The most that any analysis needs beside the rows."""
        # Rows that seem too many may fit after all, once the empty ones have been dropped.
        needs = (
            self.working_bytes(job, each, way)
            for each in self.analyses
            for way in {False, streamed}
        )
        return min(needs, key=job.left_after)

    def peak(self, job: Resources) -> int:
        """The most bytes that rank 0 holds, with all its rows in memory."""
        return PROGRAM_BYTES + self.rows_bytes(job.ranks) + sum(self.need(job))

    def fits(self, job: Resources) -> bool:
        """Whether all rows stay in memory."""
        return job.left_after(self.need(job)) >= self.rows_bytes(job.ranks)

    def can_run(self, job: Resources) -> bool:
        """Whether the job has enough, if need be with its rows streamed."""
        return job.left_after(self.need(job, not self.fits(job))) >= -GRACE_BYTES


def reading_need(data: Input) -> Need:
    """What is held for an input's sake: a whole chunk, and the grids' coordinates."""
    arrays = [array.values for each in data.sources for array in each.grid.coords.values()]
    # Coordinates of one dimension may be a plain matrix's, which every rank reads for itself.
    shared = sum(array.nbytes for array in arrays if array.ndim > 1 and is_shared(array.nbytes))
    chunk = max(source.reading_bytes for source in data.sources)
    # The node's one copy of the shared ones comes on top of rank 0's own.
    own = _COORDINATE_COPIES * (sum(array.nbytes for array in arrays) - shared)
    return Need(chunk + own, (_COORDINATE_COPIES + 1) * shared)


def address_room(threads: int) -> float:
    """The bytes that `ulimit -v` leaves this process for its arrays."""
    return machine.free_addresses() - LIBRARY_ADDRESSES - threads * machine.THREAD_ADDRESSES


def default_memory(team: Team) -> int:
    """What `--memory` is if it is not given: the rank's share, less the program and a margin."""
    return Resources.of(team, None).memory


def confine(team: Team, node_bytes: int) -> None:
    """From now on, let the ranks of a node use no more than this together. Collective."""
    share = node_bytes // team.combine(team.ranks_on_node, max)
    team.memory_share = min(team.memory_share, ceil(share / SAFE_FRACTION))


def piece_bytes(memory: int, streamed: bool = False) -> int:
    """The size of the pieces in which input is read and sent."""
    return min(max(memory // 8, MIB), (256 if streamed else 32) * MIB)


def fewest(enough: Callable[[int], bool], most: int) -> int | None:
    """The lowest count up to `most` that is enough, by bisection. It is never one that is not."""
    low, high = 0, 1
    while not enough(high):
        if high >= most:
            return None
        low, high = high, min(2 * high, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def room_for(team: Team, data: Input, plans: Sequence[Options], demand: Demands = ordinary) -> Room:
    """What a rank has for reading an input that is to be solved by each of the `plans`."""
    columns, options = data.samples.size, plans[0]
    if not (rows := data.points):
        raise InputError(f"{data.name} has no rows.")
    nbytes = data.nbytes
    room = room_for_rows(team, rows, columns, nbytes, data.name, plans, reading_need(data), demand)
    if any(step.copies_rows for step in wanted(options)):
        room //= 2
    piece = piece_bytes(options.memory or room, streamed=nbytes > room * team.size)
    return Room(room, piece, Path(options.scratch) if options.scratch else None)


def room_for_rows(
    team: Team,
    rows: int,
    columns: int,
    nbytes: int,
    name: str,
    plans: Sequence[Options],
    reading: Need = NOTHING,
    demand: Demands = ordinary,
) -> int:
    """The bytes that a rank may give to rows. Refuses what cannot work even if rows stream."""
    work = Workload(rows, columns, nbytes, plans, reading, demand)
    job = Resources.of(team, plans[0].memory)
    about = f"{name} is {rows:,} × {columns:,} ({format_size(nbytes)})"
    if not work.can_run(job):
        raise InputError(f"{about}. {shortage(work, job)}")
    left = job.left_after(work.need(job, streamed=not work.fits(job)))
    room = max(left, int(min(job.share // 4, LEAST_ROOM)))
    if (spilled := nbytes / team.size - room) > 0:
        scratch = Path(plans[0].scratch or tempfile.gettempdir())
        with team.agreed(), blaming(f"--scratch {scratch}"):
            # The directory may be one disk for all nodes, or one for each: assume the kinder.
            if (needed := spilled * team.ranks_on_node) > (free := shutil.disk_usage(scratch).free):
                raise InputError(
                    f"{about}, which does not fit in memory, and {scratch} has {format_size(free)} "
                    f"free of the {format_size(needed)} needed to stream it. {_advice(work, job)} "
                    "Use more nodes, or another --scratch."
                )
    return room


def shortage(work: Workload, job: Resources) -> str:
    """Why a workload cannot run, and what would help."""
    plan = min(work.analyses, key=lambda plan: job.left_after(work.working_bytes(job, plan, True)))
    needed = min(job.share, job.cap) - job.left_after(work.need(job, streamed=True))
    limited = job.cap < job.share
    text = (
        f"Even with its rows streamed, {plan.method} with k = {plan.k} needs {format_size(needed)} "
        f"of memory a rank, and {'`ulimit -v` leaves' if limited else 'there is'} "
        f"{format_size(max(0, min(job.share, job.cap)))}. {_advice(work, job)} "
    )
    more = "a higher `ulimit -v`" if limited else "more --memory"
    if 2 * (reading := job.left_after(NOTHING) - job.left_after(work.reading)) > needed:
        return (
            f"{text}Reading takes {format_size(reading)} of it, for a whole chunk or "
            f"the grid's coordinates. Use {more}, or make smaller chunks with `nccopy -c`."
        )
    other = ", another --method" if plan.method == "gram" else ""
    return f"{text}Use {more}, more nodes{other} or a smaller -k."


def _advice(work: Workload, job: Resources) -> str:
    """What it takes to hold all rows, however the ranks are placed on nodes."""
    ranks = fewest(lambda count: work.fits(job._replace(ranks=count, on_node=1)), MAX_RANKS)
    remedy = f"it takes {counted(ranks, 'rank')}" if ranks else "no number of ranks is enough"
    return (
        f"To hold it all on {counted(job.ranks, 'rank')}, each needs "
        f"{format_size(work.peak(job) - PROGRAM_BYTES)}; with {format_size(job.memory)} a rank "
        f"{remedy}."
    )
