"""What an HDF5 dataset lacks. HDF5 reads its fill value there, which by default is zero."""

import os
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpieof.errors import InputError
from mpieof.readers.hdf5.library import load_filters, open_hdf5

_DEEPEST_SOURCE = 8  # virtual datasets may refer to each other in a circle


def fill_values(dataset: h5py.Dataset, depth: int = 0) -> list[Any]:
    """The values that HDF5 gives for missing entries, once a dataset's sources are checked.

    Zero is never one of them: it is HDF5's default, and libraries also set it unasked.
    """
    subject = f"{dataset.file.filename}: {dataset.name.lstrip('/')}"
    load_filters(dataset)
    fills = [dataset.fillvalue] if _marks_unwritten(dataset) else []
    if dataset.is_virtual:
        if depth == _DEEPEST_SOURCE:
            raise InputError(f"{subject} is a virtual dataset whose sources form a circle.")
        return fills + _fills_of_sources(dataset, subject, depth)
    if dataset.external:
        _check_external(dataset, subject)
    elif depth and not fills and not _is_allocated(dataset):
        raise InputError(f"{subject}, the source of a virtual dataset, was not written in full.")
    return fills


def _marks_unwritten(dataset: h5py.Dataset) -> bool:
    never = dataset.id.get_create_plist().get_fill_time() == h5py.h5d.FILL_TIME_NEVER
    return bool(dataset.fillvalue != 0) and not never


def _is_allocated(dataset: h5py.Dataset) -> bool:
    """Whether the file has room for all of a dataset. HDF5 makes room when a part is written."""
    if not dataset.chunks:
        return dataset.id.get_storage_size() >= dataset.nbytes
    counts = (-(-size // side) for size, side in zip(dataset.shape, dataset.chunks, strict=True))
    return dataset.id.get_num_chunks() >= prod(counts)


def _check_external(dataset: h5py.Dataset, subject: str) -> None:
    """HDF5 pads a short external file with zeros."""
    prefix, left = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix()), dataset.nbytes
    for name, offset, size in dataset.external:
        path, needed = Path(prefix, name), min(size, left)
        if needed and not (path.is_file() and path.stat().st_size >= offset + needed):
            problem = f"has under {offset + needed:,} bytes" if path.is_file() else "is missing"
            raise InputError(f"{subject} keeps its values in {path}, which {problem}. Restore it.")
        left -= needed


def _fills_of_sources(dataset: h5py.Dataset, subject: str, depth: int) -> list[Any]:
    fills, covered = [], 0
    for target, file_name, name, selection in dataset.virtual_sources():
        if _is_unlimited(target):
            if not _marks_unwritten(dataset):
                raise InputError(
                    f"{subject} is a virtual dataset of unlimited sources, so its gaps cannot be "
                    "told from zeros. Give it a fill value such as NaN."
                )
            continue
        if not (wanted := target.get_select_npoints()):
            continue
        covered += wanted
        path = _source_path(Path(dataset.file.filename), file_name)
        lacking = f"{subject} is a virtual dataset, and its source {name} in {path or file_name}"
        if path is None:
            raise InputError(f"{lacking} is missing. Restore that file.")
        with open_hdf5(path) as file:
            if not isinstance(source := file.get(name), h5py.Dataset):
                raise InputError(f"{lacking} is missing. Restore that dataset.")
            if not _holds(source, selection, wanted):
                raise InputError(f"{lacking} is too short, with shape {source.shape}. Restore it.")
            fills += fill_values(source, depth + 1)
    if covered < dataset.size and not _marks_unwritten(dataset):
        raise InputError(
            f"{subject} is a virtual dataset whose sources leave part of it empty. Give it a fill "
            "value such as NaN, or add the sources."
        )
    return fills


def _is_unlimited(space: h5py.h5s.SpaceID) -> bool:
    regular = space.get_select_type() == h5py.h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    return regular and any(h5py.h5s.UNLIMITED in part for part in space.get_regular_hyperslab())


def _holds(source: h5py.Dataset, selection: h5py.h5s.SpaceID, count: int) -> bool:
    """Whether a source has all the `count` entries that are selected from it."""
    if selection.get_select_type() == h5py.h5s.SEL_ALL:
        return source.size == count
    last = selection.get_select_bounds()[1]
    return len(last) == source.ndim and bool(np.less(last, source.shape).all())


def _source_path(virtual: Path, name: str) -> Path | None:
    """The file that HDF5 opens for a source, by the search that H5Pset_virtual documents."""
    if name == ".":
        return virtual
    given = Path(name.replace("%%", "%"))
    relative = Path(given.name) if given.is_absolute() else given
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(virtual.parent))
    folders = [Path(prefix) for prefix in prefixes.split(":") if prefix]
    folders += [virtual.parent, Path(), virtual.resolve().parent]
    places = [given] * given.is_absolute() + [folder / relative for folder in folders]
    return next((place for place in places if place.is_file()), None)
