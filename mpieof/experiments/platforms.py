"""The machines that experiments run on. An experiment file may change these, and add others."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mpieof.errors import InputError, suggestion
from mpieof.options import whole_number
from mpieof.runtime.sizes import GIB, parse_size

SAFE_FRACTION = 0.85  # of a node's memory, where nobody has stated what is safe


def _launcher(value: Any) -> str:
    if value not in ("srun", "mpirun", "mpiexec"):
        raise ValueError("expected srun, mpirun or mpiexec")
    return value


# What a `[platform.NAME]` table may say about the machine, each with its parser.
FACTS: dict[str, Callable[[Any], Any]] = {
    "launcher": _launcher,
    "nodes": whole_number(1),
    "ranks_per_node": whole_number(1),
    "node_memory": parse_size,
    "safe_memory": parse_size,
    "memory_bandwidth": parse_size,
    "network_bandwidth": parse_size,
    "disk_bandwidth": parse_size,
}

PLATFORMS: dict[str, dict[str, Any]] = {
    "cori": {
        "launcher": "srun",
        "nodes": 60,
        "ranks_per_node": 16,
        "node_memory": 128 * GIB,
        "safe_memory": 105 * GIB,
        "network_bandwidth": 2 * GIB,
        "disk_bandwidth": 50 * GIB,
    },
    "ec2": {
        "nodes": 30,
        "ranks_per_node": 32,
        "node_memory": 244 * GIB,
        "safe_memory": 210 * GIB,
        "memory_bandwidth": 60 * GIB,
    },
    "perlmutter": {
        "launcher": "srun",
        "ranks_per_node": 128,
        "node_memory": 512 * GIB,
        "memory_bandwidth": 300 * GIB,
        "network_bandwidth": 10 * GIB,
        "disk_bandwidth": 100 * GIB,
    },
    "local": {"nodes": 1},
}


@dataclass(frozen=True)
class Platform:
    """A kind of node, and the job that is usual there. None stands for what nobody has stated."""

    name: str
    launcher: str = "mpirun"
    nodes: int | None = None
    ranks_per_node: int | None = None
    node_memory: int | None = None
    safe_memory: int | None = None
    # These round figures, in bytes a second, serve only for estimates of time.
    memory_bandwidth: int = 100 * GIB  # of a node
    network_bandwidth: int = GIB  # of a node
    disk_bandwidth: int = GIB  # of the file system, for all nodes together

    @property
    def usable_memory(self) -> int | None:
        """The bytes that the ranks of one node may take together."""
        if self.node_memory is None:
            return self.safe_memory
        return min(self.node_memory, self.safe_memory or int(SAFE_FRACTION * self.node_memory))


def find_platform(name: str, stated: Mapping[str, Mapping[str, Any]]) -> Platform:
    """The platform `name`, in any letter case, with the FACTS that a file has `stated` for it."""
    key, known = name.lower(), PLATFORMS | dict(stated)
    if key not in known:
        raise InputError(
            f"there is no platform {name} (from --platform, or else the variable PLATFORM). "
            f"{suggestion(name, known)} A [platform.NAME] table in the experiment file adds one."
        )
    facts = dict(PLATFORMS.get(key, {}))
    if "node_memory" in stated.get(key, {}):
        facts.pop("safe_memory", None)  # it was that of another kind of node
    return Platform(key, **(facts | dict(stated.get(key, {}))))
