"""Noticing that an input has changed while it was being read."""

import os
from collections.abc import Sequence
from pathlib import Path

from mpieof.errors import InputError
from mpieof.parallel.team import Team
from mpieof.readers.parts import part_files


class Watch:
    """Some files or directories of parts, as they are now. Each rank watches its share."""

    def __init__(self, team: Team, paths: Sequence[Path]) -> None:
        self._team = team
        files = team.on_root(lambda: [file for path in paths for file in part_files(path)])
        self._states = {files[i]: _state(files[i]) for i in team.share(len(files))}
        team.barrier()  # no rank may read a file before its state has been taken

    def confirm_unchanged(self) -> None:
        """Refuse a file that has since been written to, cut short, replaced or removed."""
        with self._team.agreed():
            for path, state in self._states.items():
                if _state(path) != state:
                    raise InputError(
                        f"{path} changed while it was being read. Run again when nothing writes it."
                    )


def _state(path: Path) -> tuple[int, int, int] | None:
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
