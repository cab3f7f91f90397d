"""NetCDF-3 and NetCDF-4 files as datasets."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from mpieof.climate.areas import Box
from mpieof.errors import blaming
from mpieof.formats.dataset import Dataset, Header
from mpieof.formats.libraries import LOCK
from mpieof.formats.netcdf3 import check_length

# Below this size a variable is read before the quicker way to inflate it has been set up.
_QUICK_FROM = 2**15


class NetcdfFile(Dataset):
    """A file that is open until `close`."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        self._deflated: dict[str, Any] = {}
        with blaming(path), path.open("rb") as file:
            if file.read(3) == b"CDF":
                check_length(file, path)
        with self._library(), warnings.catch_warnings(action="ignore"):  # of types that it skips
            self._file = netCDF4.Dataset(path.absolute())
            self._file.set_auto_maskandscale(False)
            self._file.set_auto_chartostring(False)
            self.attrs = vars(self._file)
            groups = list(_groups(self._file))
            self._variables = {
                f"{group.path}/{name}".lstrip("/"): variable
                for group in groups
                for name, variable in group.variables.items()
            }
            self.headers = {name: _header(variable) for name, variable in self._variables.items()}
            dims = (dim for group in groups for dim in group.dimensions.values())
            self.unlimited = frozenset(dim.name for dim in dims if dim.isunlimited())

    @contextmanager
    def _library(self) -> Iterator[None]:
        with LOCK, blaming(f"{self.name} is damaged or truncated", RuntimeError, UnicodeError):
            yield

    def read(self, name: str, box: Box) -> np.ndarray:
        header = self.headers[name]
        with self._library():
            if name not in self._deflated and header.chunks and prod(header.shape) >= _QUICK_FROM:
                from mpieof.formats.deflated import Deflated

                self._deflated[name] = Deflated.open(self._path, name, header.shape)
                self._variables[name].set_var_chunk_cache(0)  # no chunk is wanted twice
            if not (quick := self._deflated.get(name)):
                values = np.asarray(self._variables[name][box or ...])
                return values.astype(str) if header.dtype.kind == "U" else values
        return quick.read(box)

    def close(self) -> None:
        with self._library():
            for quick in filter(None, self._deflated.values()):
                quick.close()
            self._file.close()


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for inner in group.groups.values():
        yield from _groups(inner)


def _header(variable: Any) -> Header:
    ragged = isinstance(variable.datatype, netCDF4.VLType) and variable.dtype is not str
    dtype, chunks = np.dtype(object if ragged else variable.dtype), variable.chunking()
    chunks = tuple(chunks) if isinstance(chunks, list) else None
    return Header(variable.dimensions, variable.shape, dtype, vars(variable), chunks)
