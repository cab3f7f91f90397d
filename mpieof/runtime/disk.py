"""Arrays at offsets of files, and the scratch file for what does not fit in memory."""

import os
import tempfile
import weakref
from pathlib import Path

import numpy as np

from mpieof.errors import blaming

# macOS refuses a read or a write of 2 GiB or more.
MAX_TRANSFER_BYTES = 2**30


def write_at(descriptor: int, array: np.ndarray, offset: int) -> None:
    """Write all of an array, in C order, at an offset of a file."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    while len(data):
        written = os.pwrite(descriptor, data[:MAX_TRANSFER_BYTES].data, offset)
        data, offset = data[written:], offset + written


def read_at(descriptor: int, array: np.ndarray, offset: int) -> np.ndarray:
    """Fill a C-contiguous array from an offset of a file."""
    data = array.reshape(-1).view(np.uint8)
    while len(data):
        count = os.preadv(descriptor, [data[:MAX_TRANSFER_BYTES].data], offset)
        if count == 0:
            raise OSError("the file is cut short")
        data, offset = data[count:], offset + count
    return array


class ScratchFile:
    """A file without a name, so that nothing is left however the process ends.

    Its room is given back by `close`, or else once nothing refers to it.
    """

    def __init__(self, directory: Path | None) -> None:
        self.description = (
            f"the scratch file in {directory or tempfile.gettempdir()} (see --scratch)"
        )
        with blaming(self.description):
            self._file = tempfile.TemporaryFile(buffering=0, prefix=".mpieof-", dir=directory)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def write(self, array: np.ndarray, offset: int) -> None:
        """Store an array at an offset."""
        with blaming(self.description):
            write_at(self._file.fileno(), array, offset)

    def read(self, array: np.ndarray, offset: int) -> np.ndarray:
        """Fill a C-contiguous array from an offset.

        A failure stays an OSError, which ends the job, since solvers read between collectives.
        """
        return read_at(self._file.fileno(), array, offset)
