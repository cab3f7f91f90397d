"""ERA5's `expver` dimension: the final data and the preliminary, which has the newest steps."""

from functools import cached_property
from typing import Any

import numpy as np

from mpieof.parallel.pieces import Box
from mpieof.readers.dataset import Dataset, Header, Opener, short_name

VERSION = "expver"


class MergedVersions(Dataset):
    """A dataset without that dimension. Each value is that of the lowest version that has one."""

    def __init__(self, opener: Opener) -> None:
        self._whole = whole = opener()
        self.name, self.file_bytes = whole.name, whole.file_bytes

    @cached_property
    def headers(self) -> dict[str, Header]:  # type: ignore[override]
        headers = self._whole.headers.items()
        return {name: _merged(header) for name, header in headers if short_name(name) != VERSION}

    @property
    def unlimited(self) -> frozenset[str]:  # type: ignore[override]
        return self._whole.unlimited

    @property
    def attrs(self) -> dict[str, Any]:  # type: ignore[override]
        return self._whole.attrs

    def read(self, name: str, box: Box) -> np.ndarray:
        whole = self._whole
        header = whole.headers[name]
        if not has_versions(header):
            return whole.read(name, box)
        axis = header.dims.index(VERSION)
        every = (*box[:axis], slice(0, header.shape[axis]), *box[axis:])
        versions = np.moveaxis(whole.read(name, every), axis, 0)
        path = whole.seen_from(name).get(VERSION)
        first, *later = np.argsort(whole.array(path).values) if path else range(len(versions))
        merged = np.array(versions[first])
        for version in later:
            missing = header.encoding.is_fill(merged) | np.isnan(merged)
            np.copyto(merged, versions[version], where=missing)
        return merged

    def close(self) -> None:
        self._whole.close()


def has_versions(header: Header) -> bool:
    """Whether a variable has versions to merge."""
    return header.is_numeric and VERSION in header.dims and 0 not in header.shape


def _merged(header: Header) -> Header:
    if not has_versions(header):
        return header
    axis = header.dims.index(VERSION)
    dims, shape, chunks = (
        each and (*each[:axis], *each[axis + 1 :])
        for each in (header.dims, header.shape, header.chunks)
    )
    return header._replace(dims=dims, shape=shape, chunks=chunks)  # type: ignore[arg-type]
