"""NetCDF-3 files, and the length that one must have by its header."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import netCDF4
import numpy as np

from mpieof.errors import InputError
from mpieof.parallel.pieces import Box
from mpieof.readers.dataset import Header
from mpieof.readers.hdf5.library import reading


class Netcdf3:
    """An open file. Only `read` takes the libraries' lock for itself."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            _check_length(file, path)
            # The library would take a backslash for a slash, and so open another file.
            name = f"/dev/fd/{file.fileno()}" if "\\" in str(path.absolute()) else path.absolute()
            self._file = netCDF4.Dataset(name)
        self._file.set_auto_maskandscale(False)
        self._file.set_auto_chartostring(False)

    def contents(self) -> tuple[dict[str, Header], frozenset[str], dict[str, Any]]:
        """The variables, the unlimited dimensions and the global attributes."""
        file = self._file
        headers = {
            name: Header(v.dimensions, v.shape, v.dtype, vars(v), None)
            for name, v in file.variables.items()
        }
        unlimited = frozenset(name for name, dim in file.dimensions.items() if dim.isunlimited())
        return headers, unlimited, vars(file)

    def read(self, name: str, box: Box) -> np.ndarray:
        """Stored numbers or letters."""
        with reading(self._path):
            return np.asarray(self._file.variables[name][box or ...])

    def close(self) -> None:
        """Let go of the file."""
        self._file.close()


def _check_length(file: BinaryIO, path: Path) -> None:
    """Refuse a NetCDF-3 file that ends before its data: the library would read zeros there."""
    size = path.stat().st_size
    try:
        needed = _classic_length(file, size)
    except (EOFError, LookupError):
        raise InputError(f"{path} is truncated or damaged in its header. Copy it again.") from None
    if size < needed:
        raise InputError(
            f"{path} is truncated: it has {size:,} of {needed:,} bytes. Copy it again."
        )


def _classic_length(file: BinaryIO, size: int) -> int:
    """Where the last value ends, by the header."""
    file.seek(len(b"CDF"))
    value_bytes = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))

    def number(width: int) -> int:
        if len(digits := file.read(width)) < width:
            raise EOFError
        return int.from_bytes(digits)

    count_bytes, offset_bytes = {1: (4, 4), 2: (4, 8), 5: (8, 8)}[number(1)]

    def skip(unit: int = 1) -> None:
        file.seek(min(size, -(-number(count_bytes) * unit // 4) * 4), 1)

    def named_items() -> Iterator[None]:
        number(4)
        for _ in range(number(count_bytes)):
            skip()
            yield

    def skip_attributes() -> None:
        for _ in named_items():
            skip(value_bytes[number(4)])

    records = number(count_bytes)
    dims = [number(count_bytes) for _ in named_items()]
    skip_attributes()
    fixed, recorded = [0], []
    for _ in named_items():
        shape = [dims[number(count_bytes)] for _ in range(number(count_bytes))]
        skip_attributes()
        nbytes = value_bytes[number(4)] * prod(filter(None, shape))
        number(count_bytes)
        end = number(offset_bytes) + nbytes
        if shape[:1] == [0]:  # along the record dimension
            recorded.append((end, nbytes))
        else:
            fixed.append(end)
    # Each variable's part of a record is padded to four bytes, unless it is the only one.
    record = sum(-(-nbytes // 4) * 4 if len(recorded) > 1 else nbytes for _, nbytes in recorded)
    return max(fixed + [end + (records - 1) * record for end, _ in recorded if records])
