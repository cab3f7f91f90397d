"""One file that all ranks write at once, which comes out whole on NFS too.

Linux's NFS client widens a write to the whole of a page that it has cached. Where two clients
share a page, each then overwrites the other's bytes with stale ones. It writes only the bytes that
it was given if the client holds a lock on some part of the file, or if the file is open with
O_DSYNC: see `noalignwrite` in nfs(5), and `nfs_can_extend_write` in Linux's fs/nfs/write.c.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpieof.errors import blaming
from mpieof.parallel.team import Team
from mpieof.runtime.disk import write_at

_BEYOND_THE_END = 2**60


@dataclass(frozen=True)
class SharedFile:
    """A file of which each rank writes its own bytes, in any order and with any alignment."""

    descriptor: int
    description: str  # how a message about its failure starts

    @classmethod
    @contextmanager
    def held(cls, team: Team, path: Path, access: int = os.O_WRONLY) -> Iterator["SharedFile"]:
        """Open an existing file for a block that ends with `finishing`. Collective."""
        subject = f"cannot write {path}"
        with ExitStack() as stack:

            def open_file(flags: int) -> int:
                with blaming(subject):
                    descriptor = os.open(path, access | flags)
                stack.callback(_close, descriptor)
                return descriptor

            with team.agreed():
                descriptor = open_file(0)
            writes_exactly = _lock_on_each_client(team, descriptor)
            with team.agreed():
                if not writes_exactly:
                    descriptor = open_file(os.O_DSYNC)
            yield cls(descriptor, subject)

    @contextmanager
    def finishing(self, team: Team) -> Iterator[None]:
        """A block without collectives, after which all ranks' writes are on disk. Collective."""
        # Leaving `agreed` waits for all ranks, so each lock lasts until its client is done.
        with team.agreed(), blaming(self.description):
            yield
            os.fsync(self.descriptor)  # on every rank, since it covers one client's writes only

    @classmethod
    @contextmanager
    def opened(cls, team: Team, path: Path) -> Iterator["SharedFile"]:
        """A file that is `held` for one `finishing` block."""
        with cls.held(team, path) as file, file.finishing(team):
            yield file

    def write(self, array: np.ndarray, offset: int) -> None:
        """Write an array, in C order, at an offset. Not collective."""
        write_at(self.descriptor, array, offset)


def _close(descriptor: int) -> None:
    with suppress(OSError):  # it can only repeat the failure of a write, on this rank alone
        os.close(descriptor)


def _lock_on_each_client(team: Team, descriptor: int) -> bool:
    """Lock a byte for each client, and say whether this rank's writes now spare other clients'.

    A client is one node's mount, with its cache. Its first rank locks for all of its ranks, since
    Amazon's EFS allows 512 locks a file. No two lock the same byte, so no rank waits for another.
    """
    mine = team.node, os.fstat(descriptor).st_dev
    firsts = team.combine(mine, _first_ranks)
    if len(firsts) == 1:
        return True
    failed = team.rank == firsts[mine] and not _try_to_lock(descriptor, _BEYOND_THE_END + team.rank)
    return mine not in team.combine(mine if failed else None, set)


def _first_ranks(clients: list[tuple[int, int]]) -> dict[tuple[int, int], int]:
    return {client: rank for rank, client in reversed(list(enumerate(clients)))}


def _try_to_lock(descriptor: int, byte: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except OSError:  # the file system has no locks, or none left
        return False
    return True
