"""Arrays at offsets of files, and the scratch file for what does not fit in memory."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from mpieof.errors import InputError, blaming
from mpieof.runtime.sizes import MIB, format_size

# macOS refuses a read or a write of 2 GiB or more.
MAX_TRANSFER_BYTES = 2**30
_MOST_RUNS = 1024  # that one call may fill: IOV_MAX on Linux and macOS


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


def read_scattered(descriptor: int, targets: Iterable[np.ndarray], offset: int) -> None:
    """Fill arrays of bytes in turn from an offset of a file, many with each call."""
    waiting: list[np.ndarray] = []
    size = 0

    def read() -> None:
        done = os.preadv(descriptor, [t.data for t in waiting], offset) if len(waiting) > 1 else 0
        start = 0
        for target in waiting if done < size else ():  # a call may stop short
            read_at(descriptor, target[max(0, done - start) :], offset + max(start, done))
            start += len(target)

    for target in targets:
        if len(waiting) == _MOST_RUNS or size + len(target) > MAX_TRANSFER_BYTES:
            read()
            waiting, offset, size = [], offset + size, 0
        waiting.append(target)
        size += len(target)
    read()


def require_room(directory: Path, nbytes: int, purpose: str, advice: str) -> None:
    """Refuse a directory whose file system says that it has less room."""
    with blaming(directory):
        total, _, free = shutil.disk_usage(directory)
    if total and free < nbytes:  # some file systems in user space report no sizes
        raise InputError(
            f"{purpose} needs {format_size(nbytes)}, and {directory} has {format_size(free)} "
            f"free. {advice}"
        )


def alignment_for(capacity: int) -> int:
    """What an Appender of this capacity aligns its writes to: at most Lustre's usual stripe."""
    return min(MIB, 1 << max(0, capacity.bit_length() - 4))


class Appender:
    """Consecutive bytes of a file, gathered into writes of about `capacity` bytes.

    Every write but the last ends at a multiple of `alignment_for(capacity)`. If the bytes are
    `final`, they start for the disk at once, so that a later fsync has little to wait for.
    """

    def __init__(self, descriptor: int, offset: int, capacity: int, final: bool = False) -> None:
        self._descriptor, self._offset, self._final = descriptor, offset, final
        self._buffer, self._filled = np.empty(capacity, np.uint8), 0
        self._alignment = alignment_for(capacity)

    def reserve(self, count: int) -> np.ndarray:
        """The next `count` bytes, for the caller to fill before its next call."""
        if self._filled + count > len(self._buffer):
            self._write(self._filled - (self._offset + self._filled) % self._alignment)
        if (short := self._filled + count - len(self._buffer)) > 0:
            self._buffer = np.pad(self._buffer, (0, short + self._alignment))
        self._filled += count
        return self._buffer[self._filled - count : self._filled]

    def append(self, lines: np.ndarray) -> None:
        """Add a matrix of any strides, in C order."""
        most = max(1, self._alignment // lines.itemsize)
        height = max(1, most // lines.shape[1])
        for top in range(0, len(lines), height):
            for left in range(0, lines.shape[1], most):
                part = lines[top : top + height, left : left + most]
                np.ndarray(part.shape, part.dtype, self.reserve(part.nbytes))[...] = part

    def flush(self) -> None:
        """Write all that has been added."""
        self._write(self._filled)

    def _write(self, count: int) -> None:
        if count <= 0:
            return
        write_at(self._descriptor, self._buffer[:count], self._offset)
        if self._final and hasattr(os, "posix_fadvise"):
            with suppress(OSError):  # Linux answers this advice by starting to write the pages out
                os.posix_fadvise(self._descriptor, self._offset, count, os.POSIX_FADV_DONTNEED)
        self._buffer[: self._filled - count] = self._buffer[count : self._filled]
        self._offset, self._filled = self._offset + count, self._filled - count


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
        self.descriptor = self._file.fileno()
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
