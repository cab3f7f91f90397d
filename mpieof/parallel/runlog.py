"""What a run records of itself: the first and last events of its log, and a file's history."""

import platform
import shlex
import socket
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mpieof.errors import InputError
from mpieof.parallel.team import Team
from mpieof.runtime.events import append_event
from mpieof.version import VERSION

_LIBRARIES = (
    "mpi4py",
    "numpy",
    "scipy",
    "llvmlite",
    "h5py",
    "netCDF4",
    "pyarrow",
    "fastavro",
)


@contextmanager
def logged(team: Team, path: Path | None, command: str, settings: dict[str, Any]) -> Iterator[None]:
    """Log a block to `path`, if there is one: "start", its phases, then "end" or "failure"."""
    if path is None:
        yield
        return

    def record(cause: str) -> None:
        append_event(path, "failure", error=cause, rank=team.rank)

    team.event_log = path
    try:
        with recording_failure(team, record):
            hosts, threads = Counter(team.gather(socket.gethostname())), team.threads
            facts = {"ranks": team.size, "threads": threads, "hosts": hosts}
            versions = _versions(team) if team.is_root else None
            team.log("start", command=command, settings=settings, versions=versions, **facts)
            yield
            team.log("end")
    finally:
        team.event_log = None


@contextmanager
def recording_failure(team: Team, record: Callable[[str], None]) -> Iterator[None]:
    """Give the cause of a block's failure to `record`, once however many ranks saw it."""
    try:
        yield
    except BaseException as error:
        # Any other error has met this rank alone, which is about to end the job.
        if team.is_root or not isinstance(error, InputError):
            cause = str(error) if isinstance(error, InputError) else repr(error)
            with suppress(InputError):
                record(cause)
        raise


def history_line() -> str:
    """When, and by what command, something is being made: a line of CF's `history`."""
    program, *words = sys.argv or [""]
    ours = Path(program).name == "mpieof" or Path(program).parts[-2:] == ("mpieof", "__main__.py")
    command = shlex.join(["mpieof", *words]) if ours else "mpieof, called from Python"
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}: {command}"


def _versions(team: Team) -> dict[str, str | None]:
    from importlib.metadata import version

    ours = {"mpieof": VERSION, "python": platform.python_version(), "mpi": team.library}
    return ours | {name: version(name) for name in _LIBRARIES}
