"""Sizing a job before it is queued: its nodes, its time and its launch line."""

import shlex
from math import ceil, inf

from mpieof.errors import InputError
from mpieof.experiments.estimate import Speeds
from mpieof.experiments.platforms import Platform
from mpieof.experiments.tasks import Analyses, Transpose
from mpieof.parallel.machine import usable_cores
from mpieof.parallel.team import Team
from mpieof.preparation import memory
from mpieof.preparation.memory import PROGRAM_BYTES, Resources
from mpieof.runtime.sizes import MIB, counted, format_size

MAX_NODES = 20_000
# On another machine a rank is taken to have this many threads, the most in the job scripts.
THREADS = 2
# With less of the matrix than this, another rank costs more time to start than it saves.
LEAST_RANK_BYTES = 64 * MIB


class Plan:
    """Jobs of any number of ranks, for one task on one platform."""

    def __init__(self, task: Analyses | Transpose, platform: Platform) -> None:
        self._task, self._platform, self._local = task, platform, platform.name == "local"
        self._per_node, self._node_bytes = per_node, _ = _node(platform)
        nodes = memory.fewest(lambda nodes: self.fits(nodes * per_node), MAX_NODES)
        self._fewest = nodes and nodes * per_node
        self._usual = platform.nodes and platform.nodes * per_node

    def _resources(self, ranks: int) -> Resources:
        on_node, stated = min(ranks, self._per_node), self._task.memory or inf
        threads, addresses = THREADS, inf
        if self._local:
            threads = max(1, min(Team().threads, len(usable_cores()) // on_node))
            addresses = memory.address_room(threads)
        share = min(stated, max(MIB, self._node_bytes // on_node - PROGRAM_BYTES))
        return Resources(ranks, on_node, threads, share, min(stated, addresses))

    def fits(self, ranks: int) -> bool:
        """Whether a job holds the whole matrix in memory."""
        return self._task.fits(self._resources(ranks))

    def seconds(self, ranks: int) -> dict[str, float]:
        """The estimated time of each part of a job."""
        job = self._resources(ranks)
        speeds = Speeds.of(self._platform, job)
        return {"start": speeds.start_seconds} | self._task.seconds(job, speeds)

    def suited(self) -> int | None:
        """The usual job, cut down for a small matrix, or else the fewest nodes that hold it."""
        useful = max(1, self._task.nbytes // LEAST_RANK_BYTES)
        if useful > self._per_node:
            useful -= useful % self._per_node
        if not (most := self._usual or self._fewest):
            return None
        if self.fits(ranks := min(most, useful)):
            return ranks
        return most if self._local or not self._fewest else self._fewest

    def text(self, ranks: int | None, words: list[str]) -> str:
        """What `mpieof WORDS` needs, in a job of `ranks` ranks or in the one that suits it."""
        self._require_possible(ranks)
        lines = {
            "Matrix": str(self._task),
            "Platform": f"{self._platform.name}, {counted(self._per_node, 'rank')} a node, "
            f"{format_size(self._node_bytes)} safe to use",
            "Fewest nodes": self._describe(self._fewest)
            if self._fewest
            else f"no job of up to {MAX_NODES:,} nodes holds it. Lower k or ranks_per_node.",
        }
        if self._usual:
            lines["This machine" if self._local else "Reference job"] = self._describe(self._usual)
        if chosen := ranks or self.suited():
            lines["Your job" if ranks else "Suggested job"] = self._describe(chosen)
            lines |= self._task.details(self._resources(chosen))
            parts = self.seconds(chosen)
            each = ", ".join(f"{name} {_duration(time)}" for name, time in parts.items() if time)
            lines["Estimated time"] = f"{_duration(sum(parts.values()))} at assumed speeds: {each}"
            launcher = _launcher(self._platform, chosen, self._per_node)
            lines["Launch"] = shlex.join([*launcher, *words])
        return "\n".join(f"{heading:<17}{text}" for heading, text in lines.items())

    def _require_possible(self, ranks: int | None) -> None:
        """There is nothing to launch if this machine, or any job on another, would refuse."""
        largest = self._per_node if self._local else self._fewest or self._per_node * MAX_NODES
        refusals = [self._task.refusal(self._resources(count)) for count in (ranks or 1, largest)]
        if all(refusals):
            raise InputError(f"the matrix is {self._task}. {refusals[-1]}")

    def _describe(self, ranks: int) -> str:
        job = self._resources(ranks)
        size = f"{counted(ceil(ranks / self._per_node), 'node')}, {counted(ranks, 'rank')}"
        verdict = "fits" if self.fits(ranks) else f"does not fit, so {self._task.overflow(job)}"
        return f"{size}, {format_size(self._task.peak(job))} per rank: {verdict}"


def _duration(seconds: float) -> str:
    """A time to two digits, which is more than an estimate deserves."""
    scale, unit = (3600, "h") if seconds >= 5970 else (60, "min") if seconds >= 99.5 else (1, "s")
    return f"{float(f'{max(seconds / scale, 0.1):.2g}'):,g} {unit}"


def _node(platform: Platform) -> tuple[int, int]:
    """The ranks on each node, and the memory that they share."""
    per_node, usable = platform.ranks_per_node, platform.usable_memory
    if platform.name == "local":
        here = int(memory.SAFE_FRACTION * Team().memory_share)
        per_node, usable = per_node or len(usable_cores()), min(here, usable or here)
    if per_node is None or usable is None:
        raise InputError(
            f"a plan needs the size of {platform.name}'s nodes. Add ranks_per_node and "
            f"node_memory to [platform.{platform.name}]."
        )
    return per_node, usable


def _launcher(platform: Platform, ranks: int, per_node: int) -> list[str]:
    if platform.launcher == "srun":
        words = ["srun", "-n", str(ranks), "-N", str(ceil(ranks / per_node)), "-K1"]
    elif platform.launcher == "mpiexec":  # PBS and PALS know the hosts
        words = ["mpiexec", "-n", str(ranks)]
    elif platform.name == "local":
        words = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    else:
        words = ["mpirun", "-n", str(ranks), "--hostfile", "hosts"]
    return [*words, "python", "-m", "mpieof"]
