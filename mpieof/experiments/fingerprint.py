"""Whether a result is that of an experiment as it now stands. Each result holds a fingerprint."""

import hashlib
import json
import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from mpieof.errors import InputError, blaming
from mpieof.experiments.sweep import Sweep, names_a_path
from mpieof.options import completed, options_with, weights_file
from mpieof.readers.cf.timedims import is_ensemble
from mpieof.readers.locations import ZARR_METADATA, require_extra, url_of
from mpieof.readers.netcdf.file import NetcdfFile
from mpieof.results.files import read_settings
from mpieof.runtime.sizes import MIB

# Up to this size files are known by their content, and beyond it by path, size and time of change.
HASHED_BYTES = 64 * MIB


def fingerprints(sweep: Sweep) -> list[dict[str, Any]]:
    """For each experiment, all that its answer depends on, with files in place of their names."""
    digest, resources = cache(partial(_digest, home=sweep.path.parent)), options_with("resource")
    marks = []
    for experiment in sweep.experiments:
        settings = experiment.options.settings
        mark = {name: settings[name] for name in settings if name not in resources}
        mark["inputs"] = digest(tuple(experiment.inputs))
        if "files" in experiment.options.samples:  # then it matters which pattern a file matched
            mark["inputs"] += str([len(paths) for paths in experiment.matches])
        for name in options_with("path"):
            if names_a_path(name, mark.get(name)):
                file, variable = weights_file(mark[name])
                mark[name] = digest((file,)) + variable
        marks.append(mark)
    return marks


def effective(settings: dict[str, Any], has_gaps: bool = True) -> dict[str, Any]:
    """Settings of any release in today's terms, without the options that had nothing to act on."""
    whole = json.loads(json.dumps(completed(settings)))
    idle = ["gaps"] * (not has_gaps) + ["harmonics"] * (whole["anomaly"] != "daily")
    return {name: value for name, value in whole.items() if name not in idle}


def staleness(result: Path, fingerprint: dict[str, Any]) -> str | None:
    """Why an existing result is not the finished one, or None if it is."""
    try:
        settings, gaps = read_settings(result)
    except InputError:
        return "cannot be read as a result"
    if (stored := settings.get("fingerprint")) is None:
        return "was not made by `mpieof run`"
    if "samples" not in stored and _has_members_as_points(result):
        stored = stored | {"samples": ["none"]}
    stored, wanted = effective(stored, gaps > 0), effective(fingerprint, gaps > 0)
    changed = [name for name, value in wanted.items() if stored.get(name, value) != value]
    return f"was made with other {' and '.join(changed)}" if changed else None


def _has_members_as_points(result: Path) -> bool:
    """Whether a result from before `--samples` has a dimension that would now give samples."""
    with NetcdfFile(result) as file:
        headers = file.headers
        dims = {dim for header in headers.values() for dim in header.dims}
        return any(is_ensemble(dim, headers[dim].attrs if dim in headers else {}) for dim in dims)


def _digest(paths: tuple[Path, ...], home: Path) -> str:
    files = [(file, path) for path in paths if not url_of(path) for file in _files(path)]
    stats = [_stat(file) for file, _ in files]
    small = sum(stat.st_size for stat in stats) <= HASHED_BYTES
    digest = hashlib.sha256("".join(map(_remote, filter(None, map(url_of, paths)))).encode())
    for (file, given), stat in zip(files, stats, strict=True):
        if small:
            with blaming(file):
                facts = f"{file.relative_to(given)} {hashlib.sha256(file.read_bytes()).hexdigest()}"
        else:
            facts = f"{_place(file.resolve(), home.resolve())} {stat.st_size} {stat.st_mtime_ns}"
        digest.update(os.fsencode(facts) + b"\0")
    return digest.hexdigest()[:32]


def _remote(url: str) -> str:
    """A store at a URL is known by its address and its metadata."""
    require_extra("zarr", url)
    from mpieof.readers.zarr.dataset import contents_of

    return f"{url} {contents_of(url).headers}"


def _files(path: Path) -> Iterator[Path]:
    """A file, or those under a directory. Hidden ones, such as checksums, are not data."""
    with blaming(path):
        if path.is_dir():
            for child in sorted(path.iterdir()):
                if child.name in ZARR_METADATA or not child.name.startswith("."):
                    yield from _files(child)
        elif path.is_file():
            yield path
        else:
            raise InputError(f"{path}: there is no such file. Check the path in the TOML file.")


def _stat(file: Path) -> os.stat_result:
    with blaming(file):
        return file.stat()


def _place(file: Path, home: Path) -> Path:
    """Relative where possible, so that moving the whole directory changes nothing."""
    return file.relative_to(home) if file.is_relative_to(home) else file
