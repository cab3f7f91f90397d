"""NetCDF-4 files, read as the HDF5 files that they are (NetCDF User Guide, "File Formats").

The NetCDF library is not used for them: it cannot be told to take no lock, it lacks most filter
plugins, and it can crash on a file that the same process already has open.
"""

from collections.abc import Iterator
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mpieof.climate.encoding import Encoding
from mpieof.parallel.pieces import Box
from mpieof.readers.dataset import Header, short_name
from mpieof.readers.hdf5.library import filters_of, load_filters, open_hdf5, reading
from mpieof.readers.hdf5.stored import Stored
from mpieof.readers.hdf5.unwritten import fill_values
from mpieof.readers.source import CACHED_PIECE_BYTES

_HIDDEN = ("CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST")
_HIDDEN_PREFIXES = ("_Netcdf4", "_NCProperties", "_nc3_strict")
_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_NOT_A_COORDINATE = "_nc4_non_coord_"  # before the name of a variable that a dimension also has

Dimension = tuple[str, str]  # its group and its name


class Netcdf4:
    """An open file. Only `read` takes the libraries' lock for itself."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, open_hdf5(path)
        self._stored: dict[str, Stored] = {}

    def contents(self) -> tuple[dict[str, Header], frozenset[str], dict[str, Any]]:
        """The variables, the unlimited dimensions and the global attributes."""
        datasets = dict(_datasets(self._file, "", set()))
        dims = _dimensions(datasets)
        # A variable may hold fewer records than others along the same dimension.
        sizes: dict[Dimension, int] = {}
        unlimited = set()
        for path, dataset in datasets.items():
            for dim, size, most in zip(dims[path], dataset.shape, dataset.maxshape, strict=True):
                sizes[dim] = max(size, sizes.get(dim, 0))
                unlimited |= {dim} if most is None else set()
        headers = {
            path.replace(_NOT_A_COORDINATE, ""): Header(
                tuple(name for _, name in dims[path]),
                tuple(
                    sizes[dim] if dim in unlimited else size
                    for dim, size in zip(dims[path], dataset.shape, strict=True)
                ),
                _dtype(dataset),
                _attributes(dataset),
                _chunks(dataset),
            )
            for path, dataset in datasets.items()
            if not str(_attribute(dataset, "NAME")).startswith(_ONLY_A_DIMENSION)
        }
        return headers, frozenset(name for _, name in unlimited), _attributes(self._file)

    def read(self, name: str, box: Box) -> np.ndarray:
        """Stored numbers or text."""
        with reading(self._path):
            if name not in self._stored:
                group, slash, short = name.rpartition("/")
                other = f"{group}{slash}{_NOT_A_COORDINATE}{short}"
                dataset = self._file[other if other in self._file else name]
                if _dtype(dataset).kind not in "fiub" or not box:
                    return _read_small(dataset, box)
                fill_values(dataset)  # refuses one whose values lie in files that are missing
                blank = Encoding.of(_dtype(dataset), _attributes(dataset)).blank
                self._stored[name] = Stored(dataset, blank)
        return self._stored[name].read(box)

    def close(self) -> None:
        """Let go of the file."""
        self._file.close()


def _datasets(group: h5py.Group, prefix: str, seen: set[Any]) -> Iterator[tuple[str, h5py.Dataset]]:
    """All datasets by path. Links may lead nowhere, or in a circle."""
    seen.add(group.id)
    inner = {}
    for name in group:
        hard = isinstance(group.get(name, getlink=True), h5py.HardLink)
        item = group[name] if hard else group.get(name)
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            yield prefix + name, item
        elif isinstance(item, h5py.Group):
            inner[name] = item
    for name, item in inner.items():
        if item.id not in seen:
            yield from _datasets(item, f"{prefix}{name}/", seen)


def _dimensions(datasets: dict[str, h5py.Dataset]) -> dict[str, list[Dimension]]:
    """Each dataset's dimensions. Those that it does not name get ncdump's names, by their size."""
    scales = {
        dataset.id: (path.rpartition("/")[0], short_name(path))
        for path, dataset in datasets.items()
        if dataset.ndim and str(_attribute(dataset, "CLASS")) == "DIMENSION_SCALE"
    }
    by_id = {dataset.id: dataset for dataset in datasets.values()}
    numbered = {_attribute(by_id[key], "_Netcdf4Dimid"): dim for key, dim in scales.items()}
    sizes = {dim: by_id[key].shape[0] for key, dim in scales.items()}
    found, phony = {}, (f"phony_dim_{i}" for i in count(len(scales)))
    for path, dataset in datasets.items():
        group, dims = path.rpartition("/")[0], list[Dimension | None]()
        if dataset.id in scales:
            others = dataset.attrs.get("_Netcdf4Coordinates", [])[1:]
            dims = [scales[dataset.id], *map(numbered.get, others)]
        else:
            for links in dataset.attrs.get("DIMENSION_LIST", []):
                target = h5py.h5r.dereference(links[-1], dataset.id) if len(links) else None
                dims.append(scales.get(target))
        found[path] = named = list[Dimension]()
        for size, dim in zip(dataset.shape, dims + [None] * dataset.ndim, strict=False):
            if dim is None:
                free = (d for d in sizes if d[0] == group and d not in (*dims, *named))
                dim = next((d for d in free if sizes[d] == size), None) or (group, next(phony))
                sizes[dim] = size
            named.append(dim)
    return found


def _dtype(dataset: h5py.Dataset) -> np.dtype:
    if h5py.check_string_dtype(dataset.dtype) and dataset.dtype != "S1":
        return np.dtype(str)
    return np.dtype(dataset.dtype.str)


def _chunks(dataset: h5py.Dataset) -> tuple[int, ...] | None:
    """The chunks, unless they are large and can be read in parts because they have no filter."""
    large = prod(dataset.chunks or ()) * dataset.dtype.itemsize > 16 * CACHED_PIECE_BYTES
    return None if large and not filters_of(dataset) else dataset.chunks


def _attributes(item: h5py.HLObject) -> dict[str, Any]:
    names = (n for n in item.attrs if isinstance(n, str) and n not in _HIDDEN)
    values = {n: _attribute(item, n) for n in names if not n.startswith(_HIDDEN_PREFIXES)}
    return {name: value for name, value in values.items() if value is not None}


def _attribute(item: h5py.HLObject, name: str) -> Any:
    """A text, a number or several of either. None if it is absent or of another type."""
    value = item.attrs.get(name)
    if value is None or isinstance(value, h5py.Empty):
        return value and ("" if value.dtype.kind in "SO" else None)
    values = np.ravel(value)
    if values.dtype.kind not in "fiu":
        if not all(isinstance(each, str | bytes) for each in values):
            return None
        texts = [_text(each) for each in values]
        return texts[0] if len(texts) == 1 else texts
    values = values.astype(values.dtype.newbyteorder("="))
    return values[0] if values.size == 1 else values


def _text(value: str | bytes) -> str:
    raw = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return raw.decode(errors="replace").replace("\0", "")


def _read_small(dataset: h5py.Dataset, box: Box) -> np.ndarray:
    """A single value, or text, which is empty in the records that were never written."""
    load_filters(dataset)
    if _dtype(dataset).kind == "U":
        values = np.asarray(dataset.asstr("utf-8", "replace")[box], str)
    else:
        values = np.asarray(dataset[box])
    out = np.zeros([side.stop - side.start for side in box], values.dtype.str)
    out[tuple(map(slice, values.shape))] = values
    return out
