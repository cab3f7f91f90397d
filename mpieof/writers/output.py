"""Outputs that appear whole or not at all."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Lock

from mpieof.errors import InputError, blaming
from mpieof.parallel.team import Team
from mpieof.runtime.sizes import MIB

_claimed: set[Path] = set()  # the directories of this process's drafts
_publishing = Lock()


@contextmanager
def outputs(
    team: Team, paths: Sequence[Path], overwrite: bool, inputs: Sequence[Path] = ()
) -> Iterator[list[Path]]:
    """Claim `paths`, yield a draft path for each, and publish the drafts if the block ends well.

    Enter it before the work, so that a path that cannot be used costs no time. Collective.
    """
    with ExitStack() as cleanup:

        def claim() -> list[Path]:
            for path in paths:
                check_output(path, overwrite, inputs)
            if len({path.resolve() for path in paths}) < len(paths):
                raise InputError(f"{paths[0]} is named for two outputs. Give each its own name.")
            return [cleanup.enter_context(_draft(path)) for path in paths]

        drafts = team.on_root(claim)
        try:
            yield drafts
        except InputError as error:  # the user knows the outputs by their own names
            message = str(error)
            for draft, path in zip(drafts, paths, strict=True):
                if team.is_root and message.startswith(f"cannot write {draft}"):
                    message = _shortage(draft) or message
                message = message.replace(str(draft), str(path))
            error.args = (message,)
            raise
        team.barrier()
        team.on_root(lambda: _publish(drafts, paths, overwrite))


def abandon_drafts() -> None:
    """Remove all drafts, from any thread of a process that is about to end. Not collective."""
    # The lock is never released, so outputs that belong together all appear, or none does.
    _publishing.acquire()
    for directory in list(_claimed):
        shutil.rmtree(directory, ignore_errors=True)


def check_output(path: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
    """Refuse a path that may not be written. Not collective."""
    with blaming(path):
        _check(path, overwrite, inputs)


def require_utf8(name: str) -> None:
    """Refuse a name that netCDF could neither open nor keep in a file's history."""
    if name.encode(errors="replace").decode() != name:
        raise InputError(f"{name} is not UTF-8 text. Rename the file or directory.")


def _check(path: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # fails on a loop of links, which `exists` takes for a free name
    require_utf8(str(path.resolve()))
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no directory {path.parent}. Make it first.")
    exists, parents = path.exists(), path.resolve().parents
    for source in filter(Path.exists, inputs):
        if exists and path.samefile(source):
            raise InputError(f"{path} is also an input. Choose another name for the output.")
        if source.is_dir() and source.resolve() in parents:
            raise InputError(f"{path} lies within the input {source}. Put it elsewhere.")
    if not exists:
        return
    if not path.is_file():
        raise InputError(f"{path} exists and is not a plain file. Give the name of a file.")
    if not overwrite:
        raise InputError(f"{path} exists. Choose another name, or give --overwrite.")


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """A new name in a hidden directory beside `path`, which one job at a time can hold.

    The directory's name is fixed, so the next job clears away what a killed one has left.
    """
    target = path.resolve()
    directory = target.with_name(f".{target.name[:200]}.partial")
    with blaming(f"cannot write {path}"):
        directory.mkdir(exist_ok=True)
        lock = (directory / "lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another job is writing {path}. Choose another name.") from None
        except OSError:
            # Some parallel file systems have no locks. A second job then removes this one's draft,
            # and this one fails.
            pass
        _claimed.add(directory)
        try:
            for stale in directory.glob("draft-*"):
                stale.unlink(missing_ok=True)
            yield directory / f"draft-{secrets.token_hex(4)}{path.suffix}"
        finally:
            lock.close()  # NFS cannot remove a directory that holds an open file
            shutil.rmtree(directory, ignore_errors=True)
            _claimed.discard(directory)


def _shortage(draft: Path) -> str | None:
    """The system's own message if the disk or the quota is full, which libraries do not pass on."""
    try:
        with draft.open("ab") as file:
            file.write(bytes(MIB))
    except OSError as error:
        return f"cannot write {draft}: {error.strerror}"
    return None


def _publish(drafts: list[Path], paths: Sequence[Path], overwrite: bool) -> None:
    for draft, path in zip(drafts, paths, strict=True):
        with blaming(f"cannot write {path}"):
            _check(path, overwrite, ())
            _flush(draft)  # or a crash could leave the final name on a file without its bytes
    # The first path is renamed last, so whoever finds it can rely on the others.
    with _publishing:
        for draft, path in reversed(list(zip(drafts, paths, strict=True))):
            with blaming(f"cannot write {path}"):
                draft.replace(path.resolve())


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
