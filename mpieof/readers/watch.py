"""Noticing that an input has changed while it was being read."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from mpieof.errors import InputError
from mpieof.parallel.team import Team
from mpieof.readers.locations import is_zarr_directory, zarr_entries
from mpieof.readers.parts import part_files


class Watch:
    """Files, directories of parts or stores of `variables`, as they are now. Ranks share them."""

    def __init__(self, team: Team, paths: Sequence[Path], variables: Collection[str] = ()) -> None:
        self._team = team
        shares = None
        with team.agreed():
            if team.is_root:
                files = [str(file) for path in paths for file in _files(path, variables)]
                shares = [files[rank :: team.size] for rank in range(team.size)]
        self._states = {file: _state(file) for file in team.scatter(shares)}
        team.barrier()  # no rank may read a file before its state has been taken

    def confirm_unchanged(self) -> None:
        """Refuse a file that has since been written to, cut short, replaced or removed."""
        with self._team.agreed():
            for path, state in self._states.items():
                if _state(path) != state:
                    raise InputError(
                        f"{path} changed while it was being read. Run again when nothing writes it."
                    )


def _files(path: Path, variables: Collection[str]) -> list[Path]:
    return list(zarr_entries(path, variables)) if is_zarr_directory(path) else part_files(path)


def _state(path: str) -> tuple[int, int, int] | None:
    try:
        # NFS answers `stat` from a cache, which opening the file renews.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        status = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    return status.st_ino, status.st_size, status.st_mtime_ns
