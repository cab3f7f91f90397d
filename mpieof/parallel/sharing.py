"""Values that every rank needs, with their large arrays held once on each node."""

import ctypes
import mmap
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mpieof.parallel.pieces import slices
from mpieof.parallel.team import MAX_MESSAGE_BYTES, Team

T = TypeVar("T")

SMALLEST_SHARED = 2**18  # bytes; every rank may as well have its own copy of a smaller array
_ALIGNMENT = 64
# From the C library, since conda builds its Pythons without `os.memfd_create`.
_memfd_create: Any = getattr(ctypes.CDLL(None), "memfd_create", None)
_CLOSE_ON_EXEC = 1


def is_shared(nbytes: int) -> bool:
    """Whether `once_a_node` keeps just one copy of an array of this size on each node."""
    return nbytes >= SMALLEST_SHARED and _memfd_create is not None


def once_a_node(team: Team, function: Callable[[], T]) -> T:
    """As `team.on_root`, but the ranks of a node share the memory of the value's large arrays.

    That memory is an anonymous file of the node's first rank, which the others map. Unlike an MPI
    window it needs no collective call to free it, so it can live as long as a result does. A rank
    that writes to it gets its own copy of the page.
    """
    if team.size == 1 or _memfd_create is None:
        return team.on_root(function)
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < SMALLEST_SHARED):
            large.append(buffer.raw())
        return small

    def packed() -> tuple[bytes, list[int]]:
        outline = pickle.dumps(function(), 5, buffer_callback=is_small)
        return outline, [buffer.nbytes for buffer in large]

    outline, sizes = team.on_root(packed)
    return pickle.loads(outline, buffers=_shared(team, large, sizes) if sizes else ())


def _shared(team: Team, large: list[memoryview], sizes: list[int]) -> list[Any]:
    """Rank 0's buffers on every rank."""
    *starts, total = accumulate((-(-n // _ALIGNMENT) * _ALIGNMENT for n in sizes), initial=0)
    descriptor = _memfd_create(b"mpieof", _CLOSE_ON_EXEC)
    try:
        owners = team.allgather((team.node, os.getpid(), descriptor, os.fstat(descriptor).st_ino))
        if team.rank == team.node:
            os.ftruncate(descriptor, total)
            whole = np.frombuffer(mmap.mmap(descriptor, total), np.uint8)
            for start, buffer in zip(starts, large, strict=False):  # only rank 0 has any
                whole[start : start + buffer.nbytes] = buffer
            _spread(team, sorted({node for node, *_ in owners}), whole)
        team.barrier()
        mapped = _mapped(*owners[team.node][1:], total)
        # Ranks in containers of their own cannot see each other's files.
        if team.sum(int(mapped is None)):
            mapped = team.broadcast(whole if team.is_root else None)
    finally:
        os.close(descriptor)
    return [mapped[start : start + size] for start, size in zip(starts, sizes, strict=True)]


def _spread(team: Team, ranks: list[int], values: np.ndarray) -> None:
    """Fill `values` on some ranks with the first one's, along a binomial tree."""
    place, reach = ranks.index(team.rank), 1
    while reach < len(ranks):
        for part in slices(len(values), MAX_MESSAGE_BYTES // 16):
            if place < reach and place + reach < len(ranks):
                team.send(values[part], ranks[place + reach])
            elif reach <= place < 2 * reach:
                values[part] = team.receive(ranks[place - reach])
        reach *= 2


def _mapped(process: int, descriptor: int, inode: int, size: int) -> Any:
    """The bytes of another process's anonymous file, or None if it is out of reach."""
    path = Path(f"/proc/{process}/fd/{descriptor}")
    with suppress(OSError):
        if path.stat().st_ino == inode:
            with path.open("rb") as file:
                return np.frombuffer(
                    mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY), np.uint8
                )
    return None
