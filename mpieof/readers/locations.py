"""What an input's name stands for: a URL, a Zarr store on disk, or something else."""

import os
import re
import zipfile
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from mpieof.errors import InputError, blaming

_SCHEME = re.compile(r"(https?|s3a?|gs|az|azure|abfss?)://?")
ZARR_METADATA = ("zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata")
_EXTRAS = {"zarr": ("zarr", "obstore"), "grib": ("eccodes",)}


def require_extra(extra: str, location: str) -> None:
    """Refuse an input whose format's libraries are not installed."""
    if lacking := [name for name in _EXTRAS[extra] if not find_spec(name)]:
        raise InputError(
            f"reading {location} needs {' and '.join(lacking)}. "
            f"Install it with: pip install 'mpieof[{extra}]'"
        )


def url_of(location: str | os.PathLike[str]) -> str | None:
    """The URL that a location is, if it is one. A Path has lost one slash of its `://`."""
    text = os.fspath(location)
    return f"{start[1]}://{text[start.end() :]}" if (start := _SCHEME.match(text)) else None


def is_zarr_directory(path: Path) -> bool:
    """Whether a directory is the top of a Zarr group or array."""
    with blaming(path):
        return path.is_dir() and any((path / name).exists() for name in ZARR_METADATA)


def zarr_in_zip(path: Path) -> str | None:
    """The folder of a zip file that is the top of a Zarr store: "" for the file's own top."""
    with (
        blaming(f"{path} is a damaged zip file", zipfile.BadZipFile),
        zipfile.ZipFile(path) as file,
    ):
        names = file.namelist()
    tops = (PurePosixPath(name) for name in names if name.endswith(ZARR_METADATA))
    top = min(tops, key=lambda name: len(name.parts), default=None)
    return None if top is None else "/".join(top.parts[:-1])


def zarr_entries(store: Path, variables: Collection[str]) -> Iterator[Path]:
    """The directories and files of a store. With `variables`, other arrays' chunks are left out."""
    wanted = {name.strip("/").rpartition("/")[2] for name in variables}
    for top, folders, files in os.walk(store, followlinks=True):
        here = Path(top)
        is_array = ".zarray" in files or ("zarr.json" in files and folders == ["c"])
        if wanted and is_array and here != store and here.name not in wanted:
            folders.clear()
            files = [name for name in files if name in ZARR_METADATA]
        yield here
        yield from (here / name for name in files)
