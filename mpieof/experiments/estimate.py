"""Wall times from counts of passes and bytes, and from the speeds that are assumed of a platform.

docs/clusters.md says which numbers were counted, and which are assumed.
"""

from math import ceil, log2
from typing import NamedTuple

from mpieof.archive.sizing import Sizing
from mpieof.experiments.platforms import Platform
from mpieof.options import Options
from mpieof.preparation.memory import Resources, Workload
from mpieof.svd.methods import choose

FLOPS = 20e9  # of a thread, in float64
RANK_BYTES_A_SECOND = 1e9  # that one rank reads or writes, with its decoding
PASS_BYTES_A_SECOND = 8e9  # that one thread draws from memory
LATENCY_SECONDS = 50e-6
# Every rank imports its libraries from the shared file system, unless the job is local.
START_SECONDS, LOCAL_START_SECONDS = 20, 0.5
PREPARING_PASSES = 3


class Speeds(NamedTuple):
    """Bytes a second of a whole job, and its arithmetic."""

    start_seconds: float
    files: float
    network: float
    memory: float
    flops: float
    link: float  # of one message

    @classmethod
    def of(cls, platform: Platform, job: Resources) -> "Speeds":
        """What a job has on a platform."""
        nodes, threads = ceil(job.ranks / job.on_node), job.ranks * job.threads
        memory = min(nodes * platform.memory_bandwidth, threads * PASS_BYTES_A_SECOND)
        wires = nodes * platform.network_bandwidth
        files = min(platform.disk_bandwidth, wires, job.ranks * RANK_BYTES_A_SECOND)
        start = LOCAL_START_SECONDS if platform.name == "local" else START_SECONDS
        network = wires if nodes > 1 else memory
        return cls(start, files, network, memory, threads * FLOPS, network / nodes)


def _effort(method: str, options: Options, columns: int) -> tuple[int, float]:
    """The passes of a solution with its finish, and the products with AᵀA that they amount to.

    They were counted at k = 20, on a spectrum with λᵢ ∝ 1/i. Their growth with k is assumed.
    """
    k = min(options.k, columns)
    if method == "exact":
        return (passes := 41 + 2 * k), passes + k
    if method == "randomized":
        return 2 * options.power_iters + 1, (options.power_iters + 1) * (k + options.oversample)
    if method == "gram":
        return 2, columns / 4 + k
    return 12 + k // 4, 100 + 4.5 * k


def analysis_seconds(work: Workload, job: Resources, speeds: Speeds) -> dict[str, float]:
    """The time of each part of reading a matrix once and making all its analyses."""
    room = max(0, job.left_after(work.need(job))) * job.ranks
    streamed = 0 if work.fits(job) else max(0, work.nbytes - room)
    a_pass, levels = work.nbytes / speeds.memory + streamed / speeds.files, 2 * log2(job.ranks)
    solving = writing = 0.0
    for options in work.analyses:
        cost = work.demand(options).cost
        method = choose(options, work.rows, work.columns, job.ranks, streamed > 0, cost)
        passes, products = _effort(method, options, work.columns)
        arithmetic = 4 * products * cost * work.rows * work.columns / speeds.flops
        vectors = work.columns if method == "gram" else 2 * products
        messages = passes * LATENCY_SECONDS + 8 * work.columns * vectors / speeds.link
        eigenvectors = 4 * work.columns**3 / FLOPS if method == "gram" else 0
        solving += max(passes * a_pass, arithmetic) + levels * messages + eigenvectors
        writing += 8 * work.rows * (3 * min(options.k, work.columns) + 5) / speeds.files
    return {
        "read": (work.nbytes + streamed) / speeds.files,
        "prepare": PREPARING_PASSES * a_pass,
        "solve": solving,
        "write": writing,
    }


def transpose_seconds(sizing: Sizing, speeds: Speeds) -> dict[str, float]:
    """The time of each part of a transpose. Reading overlaps the exchange."""
    # Each round sends a message to every rank.
    exchange = (
        sizing.network_bytes / speeds.network + sizing.rounds * sizing.ranks * LATENCY_SECONDS
    )
    return {
        "read": max(sizing.matrix_bytes / speeds.files, exchange),
        "spill": 2 * sizing.spilled_bytes / speeds.files,
        "write": sizing.disk_bytes / speeds.files,
    }
