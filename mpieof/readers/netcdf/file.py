"""NetCDF files as datasets."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.parallel.pieces import Box
from mpieof.readers.dataset import Dataset, Header
from mpieof.readers.hdf5.library import reading


class NetcdfFile(Dataset):
    """A file that is open until `close`. Its headers are read only if they are asked for."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        # A buffer would read 128 KiB or more of every file for these three bytes.
        with reading(path), path.open("rb", buffering=0) as file:
            classic, self.file_bytes = file.read(3) == b"CDF", path.stat().st_size
            if classic:
                from mpieof.readers.netcdf.classic import Netcdf3
            else:
                from mpieof.readers.netcdf.enhanced import Netcdf4
            self._file = Netcdf3(path) if classic else Netcdf4(path)

    @cached_property
    def _contents(self) -> tuple[dict[str, Header], frozenset[str], dict[str, Any]]:
        with reading(self.name):
            return self._file.contents()

    @cached_property
    def headers(self) -> dict[str, Header]:  # type: ignore[override]
        return self._contents[0]

    @cached_property
    def unlimited(self) -> frozenset[str]:  # type: ignore[override]
        return self._contents[1]

    @cached_property
    def attrs(self) -> dict[str, Any]:  # type: ignore[override]
        return self._contents[2]

    def read(self, name: str, box: Box) -> np.ndarray:
        return self._file.read(name, box)

    def close(self) -> None:
        with reading(self.name):
            self._file.close()
