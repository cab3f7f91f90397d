"""Zarr stores as datasets, by xarray's "Zarr Encoding Specification"."""

import base64
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from zarr import AsyncArray
from zarr.api import asynchronous
from zarr.storage import StorePath

from mpieof.errors import InputError
from mpieof.parallel.pieces import Box
from mpieof.parallel.team import Team
from mpieof.readers.cf.tiles import cuts
from mpieof.readers.dataset import Dataset, Header, Opener, short_name
from mpieof.readers.locations import url_of
from mpieof.readers.zarr.stores import finish, guarded, open_store

_LONE_ARRAY = "data"  # the name of an array that is a store by itself
_REQUESTS_AT_ONCE = 16
_DATE_UNITS = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}


class Contents(NamedTuple):
    """A store's metadata, which one rank reads for all."""

    attrs: dict[str, Any]
    headers: dict[str, Header]
    arrays: dict[str, tuple[str, Any]]  # each one's path, and zarr's metadata of it


class ZarrStore(Dataset):
    """A store that is open until `close`."""

    def __init__(self, location: str, contents: Contents) -> None:
        self.name, (self.attrs, self.headers, self._metadata) = location, contents
        self.reads_at_once = _REQUESTS_AT_ONCE if url_of(location) else 1
        self._arrays: dict[str, AsyncArray] = {}
        with _reading(location):
            self._top = open_store(location)

    def read(self, name: str, box: Box) -> np.ndarray:
        try:
            values = self._stored(name, box, name)
        except InputError:
            if name in self._arrays and not url_of(self.name):
                self._blame_a_chunk(name, box)
            raise
        if values.dtype.kind == "M":
            return (values - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
        return np.array(values.tolist(), str) if values.dtype.kind in "OT" else values

    def _stored(self, name: str, box: Box, subject: str) -> np.ndarray:
        with _reading(f"{self.name}: {subject}"):
            if name not in self._arrays:
                self._arrays[name] = self._array(name)
            return np.asarray(finish(self._arrays[name].getitem(box)))

    def _blame_a_chunk(self, name: str, box: Box) -> None:
        """Raise the error of the first file in a box that fails by itself. zarr names none."""
        array = self._arrays[name]
        sizes = array.shards or array.chunks
        for part in product(*map(cuts, box, sizes)):
            cell = tuple(side.start // size for side, size in zip(part, sizes, strict=True))
            self._stored(name, part, f"{name}/{array.metadata.encode_chunk_key(cell)}")

    def _array(self, name: str) -> AsyncArray:
        (path, metadata), header = self._metadata[name], self.headers[name]
        array = AsyncArray(metadata, StorePath(self._top.store, path))
        # Without a fill value, zarr gives zeros for a chunk that was never written. That is right
        # only for coordinates, whose chunk of zeros it does not write.
        if array.metadata.fill_value is None and header.is_numeric and len(header.dims) > 1:
            blanked = replace(array.metadata, fill_value=self.encoding(name).blank)
            return AsyncArray(blanked, guarded(array))
        return AsyncArray(array.metadata, guarded(array))

    def close(self) -> None:
        self._top.store.close()


def zarr_openers(team: Team, locations: list[str]) -> list[Opener]:
    """An opener for each store. The ranks share the reading of their metadata."""
    with team.agreed():
        mine = [contents_of(locations[i]) for i in team.share(len(locations))]
    contents = team.concatenate(mine)
    return [partial(ZarrStore, *pair) for pair in zip(locations, contents, strict=True)]


def contents_of(location: str) -> Contents:
    """Read a store's metadata."""
    with _reading(location), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about stray files, and types that have no standard yet
        top = open_store(location)
        try:
            attrs, arrays = finish(_arrays_in(top, location))
        finally:
            top.store.close()
        return Contents(
            _plain(attrs),
            {name: _header(name, array) for name, array in arrays.items()},
            {name: (array.path, array.metadata.to_dict()) for name, array in arrays.items()},
        )


async def _arrays_in(top: StorePath, location: str) -> tuple[dict[str, Any], dict[str, AsyncArray]]:
    try:
        # Consolidated metadata may be out of date, so it serves only where listing is dear.
        consolidated = None if url_of(location) else False
        group = await asynchronous.open_group(top, mode="r", use_consolidated=consolidated)
    except (FileNotFoundError, ValueError) as error:
        if [await (top / name).exists() for name in (".zarray", "zarr.json")] != [False, False]:
            return {}, {_LONE_ARRAY: await asynchronous.open_array(store=top, mode="r")}
        if isinstance(error, ValueError) and not isinstance(error, FileNotFoundError):
            raise
        raise InputError(
            f"{location}: there is no Zarr store there. Other formats are read only from a disk."
        ) from None
    if location.startswith(("http:", "https:")) and group.metadata.consolidated_metadata is None:
        raise InputError(
            f"{location} has no consolidated metadata, and HTTP cannot list its arrays. "
            "Add it with zarr.consolidate_metadata, or download the store."
        )
    members = {name: member async for name, member in group.members(max_depth=None)}
    return group.attrs, {n: m for n, m in sorted(members.items()) if isinstance(m, AsyncArray)}


def _header(name: str, array: AsyncArray) -> Header:
    attrs, dtype = dict(array.attrs), np.dtype(array.dtype)
    named: Any = getattr(array.metadata, "dimension_names", None) or attrs.get("_ARRAY_DIMENSIONS")
    if named and len(named) != array.ndim:
        raise ValueError(f"{name} has {array.ndim} dimensions, but names {len(named)}")
    dims = [short_name(dim or f"dim_{i}") for i, dim in enumerate(named or [None] * array.ndim)]
    fill = array.metadata.fill_value
    if array.metadata.zarr_format == 3:
        if dtype.kind == "f" and _is_coded_float(coded := attrs.get("_FillValue")):
            [attrs["_FillValue"]] = struct.unpack("<d", base64.b64decode(str(coded)))
    # Zero is zarr's default, and so is data, unless the variable is packed.
    elif dtype.kind in "fiu" and fill is not None and (fill != 0 or "scale_factor" in attrs):
        attrs["missing_value" if "_FillValue" in attrs else "_FillValue"] = fill
    if dtype.kind == "M":
        dtype, attrs = np.dtype(float), attrs | _DATE_UNITS
    dtype = np.dtype(str) if dtype.kind in "OT" else dtype
    return Header(tuple(dims), array.shape, dtype, _plain(attrs), array.chunks)


def _is_coded_float(value: Any) -> bool:
    """Whether it is eight bytes in base64, as xarray writes the fill value of floats."""
    return isinstance(value, str) and len(value) == 12 and value.endswith("=")


def _plain(attrs: dict[str, Any]) -> dict[str, Any]:
    """JSON's attributes as NetCDF could hold them: numbers, arrays of numbers, or text."""

    def plain(value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        if items and all(
            type(item) in (int, float) or isinstance(item, np.number) for item in items
        ):
            return np.array(value)[()]
        return " ".join(map(str, items))

    return {key: plain(value) for key, value in attrs.items() if value is not None}


@contextmanager
def _reading(subject: str) -> Iterator[None]:
    """Blame the store for any failure, since each codec and each client has errors of its own."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(". ") or type(error).__name__
        raise InputError(
            f"{subject} cannot be read: {cause}. Check that the store is whole and can be reached."
        ) from error
