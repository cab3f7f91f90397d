"""Inputs that come in parts: numbered chunks, and Spark's directories of part files."""

import os
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from mpieof.errors import InputError, blaming


def find_chunks(base: str, wanted: int | None) -> list[Path]:
    """`BASE0`, `BASE1`, …: the first `wanted` of them, or all that there are."""
    directory, stem = os.path.split(base)
    with blaming(f"cannot look for {base}0"):
        names = [entry.name for entry in Path(directory).iterdir()]
    found = {name[len(stem) :] for name in names if re.fullmatch(re.escape(stem) + "[0-9]+", name)}
    present = next(number for number in count() if str(number) not in found)
    if not found:
        raise InputError(
            f"there is no {base}0. BASE is what precedes a chunk's number: for data/chunk0, "
            "data/chunk1, … give data/chunk."
        )
    if present < (wanted or len(found)):
        cause = (
            f"--chunks is {wanted}"
            if wanted
            else f"there is {base}{max(found - set(map(str, range(present))), key=int)}"
        )
        raise InputError(
            f"{base}{present} is missing, though {cause}. Chunks are numbered 0, 1, 2, …: restore "
            "it, or give --chunks to read only those before it."
        )
    return [Path(f"{base}{number}") for number in range(wanted or present)]


def part_files(path: Path) -> list[Path]:
    """The data files of a Spark directory, in a fixed order; of a file, itself.

    As in Spark, names that begin with `_` or `.` and files of no bytes are not data.
    """
    with blaming(path):
        if not path.is_dir():
            return [path]
        if (path / "_temporary").is_dir() and not (path / "_SUCCESS").exists():
            raise InputError(
                f"{path} holds _temporary and no _SUCCESS: the job that wrote it has not "
                "finished. Let it finish, or run it again."
            )
        entries = sorted(entry for entry in path.iterdir() if entry.name[0] not in "_.")
        return [file for entry in entries if _holds_data(entry) for file in part_files(entry)]


def _holds_data(entry: Path) -> bool:
    return entry.is_dir() or entry.stat().st_size > 0


def sized_files(paths: Sequence[Path]) -> tuple[list[Path], list[int]]:
    """The data files of several paths, and their sizes."""
    parts, sizes = [part_files(path) for path in paths], []
    files = [file for found in parts for file in found]
    for path, found in zip(paths, parts, strict=True):
        if not (found or (files and (path / "_SUCCESS").exists())):
            raise InputError(f"{path} holds no data files. Restore them, or write it again.")
    for file in files:
        with blaming(file):
            sizes.append(file.stat().st_size)
        if not sizes[-1]:
            raise InputError(f"{file} is empty. Restore it, or write it again.")
    return files, sizes
