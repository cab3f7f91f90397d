"""The ranks of a job, and all that they do together. No other module imports mpi4py.

Every method is collective unless it says otherwise. An InputError must reach all ranks: raise it
from facts that all of them have, or inside `agreed` or `on_root`.
"""

import os
import resource
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from mpieof.errors import InputError
from mpieof.parallel import launcher, machine
from mpieof.runtime.events import Progress, Tally, append_event, peak_memory, summarize_phase

S = TypeVar("S")
T = TypeVar("T")

# Open MPI and Cray MPICH fail on counts of 2³¹ and more.
MAX_MESSAGE_BYTES = 2**30
# The communicator may be the caller's, whose own messages are unlikely to carry this tag.
_TAG = 27183

# Over TCP, Open MPI holds a descriptor for each rank, and the usual limit is 1,024.
_WANTED_DESCRIPTORS = 2**16


def allow_many_descriptors() -> None:
    """Raise this process's limit on open files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard < 0 else min(hard, _WANTED_DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a lower limit than it admits
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _mpi() -> Any:
    # Without this, MPICH's waiting ranks starve the working ones when they share cores.
    os.environ.setdefault("MPIR_CVAR_POLLS_BEFORE_YIELD", "1")
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"mpi4py cannot load an MPI library ({str(error).splitlines()[0]}). "
            "Load your site's MPI, or install one with `pip install mpich`."
        ) from error
    return MPI


def even_split(count: int, parts: int) -> np.ndarray:
    """The `parts` + 1 bounds of contiguous blocks that differ in size by at most one."""
    return np.arange(parts + 1, dtype=np.int64) * count // parts


class _Node(NamedTuple):
    """What a rank knows of the machine that it runs on."""

    first: int  # the team's lowest rank there
    ranks: int
    rivals: int  # the ranks that may run on this rank's cores, itself included


class Team:
    """The ranks of an mpi4py communicator. `Team()` is one process, and starts no MPI."""

    def __init__(self, comm: Any = None) -> None:
        self._comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.is_root = self.rank == 0
        self.tally = Tally()  # of the current phase
        self.phases: list[dict[str, Any]] = []  # the events of the finished ones
        self.event_log: Path | None = None
        self.quiet_seconds = np.inf  # how long a phase runs before its progress is shown
        self.progress = Progress("")
        self._node = self._survey_node()  # done now, so that `threads` needs no collective

    @classmethod
    def of(cls, comm: Any) -> "Team":
        """The team of a communicator, of the world for None, or a team itself."""
        return cls.world() if comm is None else comm if isinstance(comm, Team) else cls(comm)

    @classmethod
    def world(cls) -> "Team":
        """All the ranks that were launched together."""
        imported = "mpi4py.MPI" in sys.modules
        if not launcher.needs_mpi(imported):
            return cls()
        if not imported:
            launcher.require_connection()
        allow_many_descriptors()
        team, expected = cls(_mpi().COMM_WORLD), launcher.size()
        if team.size == 1 < expected:
            raise InputError(
                f"the launcher started {expected} processes, but each is alone in its MPI world: "
                f"mpi4py uses another MPI ({team.library}). Use that MPI's mpirun, or build mpi4py "
                f"on the launcher's MPI. To run each by itself, set {launcher.OVERRIDE}=no."
            )
        return team

    @property
    def library(self) -> str | None:
        """The name and version of the MPI in use. Not collective."""
        if self._comm is None:
            return None
        return " ".join(_mpi().Get_library_version().split()[:3]).rstrip(",")

    # Sharing out

    def split(self, count: int) -> np.ndarray:
        """Bounds that give rank r the items `bounds[r]:bounds[r + 1]`. Not collective."""
        return even_split(count, self.size)

    def share(self, count: int) -> range:
        """This rank's block of `split(count)`. Not collective."""
        return range(self.rank * count // self.size, (self.rank + 1) * count // self.size)

    def _survey_node(self) -> _Node:
        mine = machine.usable_cores()
        cores = {self.rank: mine}
        if self.size > 1:
            node = self._comm.Split_type(_mpi().COMM_TYPE_SHARED)
            cores = dict(node.allgather((self.rank, mine)))
            node.Free()
        # A communicator may be a part of the job, whose other ranks need their share too.
        strangers = max(0, launcher.ranks_on_node() - len(cores))
        rivals = sum(bool(mine & theirs) for theirs in cores.values())
        return _Node(min(cores), len(cores) + strangers, rivals + strangers)

    @property
    def node(self) -> int:
        """The lowest rank on this rank's node, which tells nodes apart. Not collective."""
        return self._node.first

    @property
    def ranks_on_node(self) -> int:
        """The ranks that share this rank's node. Not collective."""
        return self._node.ranks

    @cached_property
    def threads(self) -> int:
        """This rank's share of the cores, or OMP_NUM_THREADS if that is less. Not collective."""
        share = min(len(machine.usable_cores()) // self._node.rivals, machine.affordable_threads())
        return max(1, min(share, launcher.first_number("OMP_NUM_THREADS", default=share)))

    @cached_property
    def memory_share(self) -> int:
        """Bytes that every rank can have of what its node or cgroup allows."""
        return self.combine(machine.usable_memory() // self.ranks_on_node, min)

    def blas_threads(self, count: int) -> AbstractContextManager[object]:
        """A block in which the BLAS libraries now loaded use `count` threads. Not collective."""
        return machine.blas_libraries(len(sys.modules)).limit(limits=count)

    # Collectives

    @contextmanager
    def _collective(self, sent_bytes: int = 0) -> Iterator[Any]:
        start = time.perf_counter()
        yield self._comm
        self.tally.waiting += time.perf_counter() - start
        self.tally.collectives += 1
        self.tally.sent_bytes += sent_bytes

    def barrier(self) -> None:
        """Wait for every rank."""
        if self.size > 1:
            with self._collective() as comm:
                comm.Barrier()

    def _in_place(self, array: np.ndarray, call: Callable[[Any, np.ndarray], None]) -> np.ndarray:
        if self.size > 1:
            flat, step = array.reshape(-1), MAX_MESSAGE_BYTES // array.itemsize
            for start in range(0, flat.size, step):
                part = flat[start : start + step]
                with self._collective(part.nbytes) as comm:
                    call(comm, part)
        return array

    def sum(self, values: Any) -> np.ndarray:
        """The sum over ranks. A C-contiguous array is overwritten with it."""
        array = np.asarray(values, order="C")
        return self._in_place(array, lambda comm, part: comm.Allreduce(_mpi().IN_PLACE, part))

    def broadcast_into(self, array: np.ndarray) -> np.ndarray:
        """Fill a C-contiguous array with rank 0's."""
        return self._in_place(array, lambda comm, part: comm.Bcast(part))

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value."""
        if self.size == 1:
            return value
        from mpi4py.util import pkl5  # has no limit of size, and does not copy arrays

        with self._collective() as comm:
            return pkl5.Intracomm(comm).bcast(value)

    def allgather(self, value: T) -> list[T]:
        """Every rank's value, in rank order. If a summary of them will do, use `combine`."""
        if self.size == 1:
            return [value]
        with self._collective(getattr(value, "nbytes", 0)) as comm:
            return comm.allgather(value)

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        if self.size == 1:
            return [value]
        with self._collective(getattr(value, "nbytes", 0)) as comm:
            return comm.gather(value) or []

    def combine(self, value: T, summary: Callable[[list[T]], S]) -> S:
        """A `summary` of all ranks' values. Only rank 0 receives them, and it must not fail."""
        values = self.gather(value)
        return self.broadcast(summary(values) if self.is_root else None)

    def concatenate(self, items: list[T]) -> list[T]:
        """All ranks' items, in rank order. Ranks that have none cost the others nothing."""
        return self.combine(items, lambda shares: [item for share in shares for item in share])

    def scatter(self, values: list[T] | None) -> T:
        """This rank's item of rank 0's list."""
        if self.size == 1 and values:
            return values[0]
        with self._collective() as comm:
            return comm.scatter(values)

    def alltoall(self, values: list[T]) -> list[T]:
        """Send item r to rank r; return what each rank sent here."""
        if self.size == 1:
            return values
        with self._collective() as comm:
            return comm.alltoall(values)

    def swap(self, array: np.ndarray) -> np.ndarray:
        """Send row r of a C-contiguous array to rank r; return the rows that were sent here."""
        if self.size == 1:
            return array
        theirs = np.empty_like(array)
        with self._collective(array.nbytes) as comm:
            comm.Alltoall(array, theirs)
        return theirs

    def send(self, value: Any, rank: int) -> None:
        """Send a value to one rank, which must `receive` it. Not collective."""
        with self._collective(getattr(value, "nbytes", 0)) as comm:
            comm.send(value, rank, tag=_TAG)

    def receive(self, rank: int) -> Any:
        """The next value that `rank` has sent here. Not collective."""
        with self._collective() as comm:
            return comm.recv(source=rank, tag=_TAG)

    def exchange(
        self, outgoing: np.ndarray, sent: list[int], incoming: np.ndarray, received: list[int]
    ) -> None:
        """The all-to-all on byte buffers, given the bytes for and from each rank."""
        if max(sum(sent), sum(received)) >= 2 * MAX_MESSAGE_BYTES:
            raise OverflowError("an exchange must stay under 2 GiB")
        with self._collective(sum(sent)) as comm:
            comm.Alltoallv([outgoing, sent], [incoming, received])

    # Errors

    @contextmanager
    def agreed(self) -> Iterator[None]:
        """Raise on every rank the first InputError that any meets in this block.

        The block must hold no collective: a rank that fails would skip it.
        """
        failure = None
        try:
            yield
        except InputError as error:
            failure = error
        if self.size > 1 and self.sum(int(failure is not None)):
            message = self.combine(str(failure or ""), lambda texts: next(filter(None, texts), ""))
            raise InputError(message) from failure
        if failure:
            raise failure

    def on_root(self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0 alone; every rank gets its value or its InputError."""
        with self.agreed():
            value = function() if self.is_root else None
        return self.broadcast(value)

    def require_same(self, **arguments: Any) -> None:
        """Refuse arguments that differ between ranks, which would then part ways."""
        first = self.broadcast(arguments)
        with self.agreed():
            for name, value in arguments.items():
                if value != first.get(name):
                    raise InputError(
                        f"{name} is {first.get(name)!s:.200} on rank 0 but {value!s:.200} on rank "
                        f"{self.rank}. Make it the same on all ranks, or for a separate analysis "
                        "on each give comm=MPI.COMM_SELF."
                    )

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """End the whole job on any other failure, since the other ranks would wait for ever."""
        try:
            yield
        except InputError:
            raise
        except BaseException as error:
            if self.size == 1:
                raise
            if isinstance(error, KeyboardInterrupt):
                self.abort(130)
            print(f"mpieof: rank {self.rank} failed\n{traceback.format_exc()}", file=sys.stderr)
            self.abort(1)

    def abort(self, status: int) -> NoReturn:
        """End every rank. Not collective."""
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.1)  # launchers drop the output that they have not forwarded yet
        self._comm.Abort(status)
        os._exit(status)

    # Measuring

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Time a block, show its `progress`, and record it in `phases` and the event log."""
        self.tally = tally = Tally()
        self.progress = Progress(name, self.quiet_seconds if self.is_root else np.inf)
        start = time.perf_counter()
        try:
            yield
        finally:
            self.progress.close()
        self.barrier()  # so that a wait for the slowest rank counts in the phase that caused it
        tally.seconds, tally.peak_memory = time.perf_counter() - start, peak_memory()
        self.tally = Tally()
        self.phases.append(self.combine(tally, partial(summarize_phase, name)))
        self.log("phase", **self.phases[-1])

    def log(self, event: str, **facts: Any) -> None:
        """Add rank 0's facts to the event log, if there is one."""
        if log := self.event_log:
            self.on_root(lambda: append_event(log, event, **facts))
