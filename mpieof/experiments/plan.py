"""Sizing a job before it is queued, with the memory model of the run itself."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf
from pathlib import Path

import numpy as np

from mpieof.errors import InputError
from mpieof.experiments.platforms import Platform
from mpieof.options import Options
from mpieof.parallel.machine import usable_cores
from mpieof.parallel.team import Team
from mpieof.preparation import memory
from mpieof.preparation.memory import PROGRAM_BYTES, Resources
from mpieof.preparation.pipeline import open_for
from mpieof.readers.source import held_as
from mpieof.runtime.sizes import MIB, counted, format_size

MAX_NODES = 20_000
# On another machine a rank is taken to have this many threads, the most in the job scripts.
THREADS = 2


@dataclass(frozen=True, kw_only=True)
class Workload(memory.Workload):
    """A workload that is described by the user or by its files' headers."""

    dtype: np.dtype

    @classmethod
    def of_shape(
        cls, rows: int, columns: int, stored: str, analyses: Sequence[Options]
    ) -> "Workload":
        """The workload of a matrix whose values are stored as the NumPy type `stored`."""
        dtype = np.sctypeDict.get(stored.lower())
        if dtype is None or np.dtype(dtype).kind not in "fiu":
            raise InputError(f"--dtype {stored}: expected a type such as float32 or float64.")
        held = held_as(dtype)
        return cls(rows, columns, rows * columns * held.itemsize, analyses, dtype=held)

    @classmethod
    def of_files(cls, inputs: list[Path], analyses: Sequence[Options]) -> "Workload":
        """The workload of `inputs`, from their metadata."""
        opened = open_for(Team(), inputs, analyses[0])
        sources, steps = opened.sources, opened.samples.size
        rows = sum(source.grid.size for source in sources)
        nbytes = sum(source.grid.size * steps * source.dtype.itemsize for source in sources)
        dtype = np.result_type(*(source.dtype for source in sources))
        return cls(rows, steps, nbytes, analyses, memory.reading_bytes(opened), dtype=dtype)


def plan(workload: Workload, platform: Platform, ranks: int | None, words: list[str]) -> str:
    """What `mpieof WORDS` needs on a platform, in a job of `ranks` ranks or in the usual one."""
    per_node, node_bytes = _node(platform)
    stated, local = workload.analyses[0].memory or inf, platform.name == "local"
    cores = len(usable_cores())

    def resources(count: int) -> Resources:
        on_node = min(count, per_node)
        threads = max(1, min(Team().threads, cores // on_node)) if local else THREADS
        share = min(stated, max(MIB, node_bytes // on_node - PROGRAM_BYTES))
        cap = min(stated, memory.address_room(threads) if local else inf)
        return Resources(count, on_node, threads, share, cap)

    def job(count: int) -> str:
        given = resources(count)
        size = f"{counted(ceil(count / per_node), 'node')}, {counted(count, 'rank')}"
        outcome = (
            "rows would stream from disk" if workload.can_run(given) else "it would be refused"
        )
        verdict = "fits" if workload.fits(given) else f"does not fit, so {outcome}"
        return f"{size}, {format_size(workload.peak(given))} per rank: {verdict}"

    shape = f"{workload.rows:,} × {workload.columns:,} {workload.dtype}"
    nodes = memory.fewest(lambda nodes: workload.fits(resources(nodes * per_node)), MAX_NODES)
    fewest, usual = nodes and nodes * per_node, platform.nodes and platform.nodes * per_node
    usual_will_do = usual and (local or workload.fits(resources(usual)) or not fewest)
    chosen = ranks or (usual if usual_will_do else fewest)
    # There is nothing to launch if this machine, or the largest job on another, would refuse.
    possible = [resources(count) for count in (ranks or 1, per_node * (1 if local else MAX_NODES))]
    if (local or not fewest) and not any(map(workload.can_run, possible)):
        raise InputError(f"the matrix is {shape}. {memory.shortage(workload, possible[-1])}")
    lines = {
        "Matrix": f"{shape} ({format_size(workload.nbytes)})",
        "Platform": f"{platform.name}, {counted(per_node, 'rank')} a node, "
        f"{format_size(node_bytes)} safe to use",
        "Fewest nodes": job(fewest)
        if fewest
        else f"no job of up to {MAX_NODES:,} nodes holds it. Try a smaller k or ranks_per_node.",
    }
    if usual:
        lines["This machine" if local else "Reference job"] = job(usual)
    if ranks:
        lines["Your job"] = job(ranks)
    if chosen:
        peak = workload.peak(resources(chosen))
        lines["Memory per rank"] = f"{format_size(peak)} to hold all rows"
        lines["Launch"] = shlex.join([*_launcher(platform, chosen, per_node), *words])
    return "\n".join(f"{heading:<17}{text}" for heading, text in lines.items())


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
