"""The one way into the HDF5 and NetCDF libraries, which are imported only when they are used."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mpieof.errors import InputError, blaming

if TYPE_CHECKING:
    import h5py

# Neither library is safe for threads, and they may share one copy of HDF5. The lock is re-entrant
# because the garbage collector may close an abandoned reading's files in the middle of another.
LOCK = threading.RLock()
_FIRST_PLUGIN = 256  # HDF5 keeps the lower filter numbers for its own


def open_hdf5(path: Path, mode: str = "r") -> "h5py.File":
    """A file without HDF5's lock, which many parallel file systems lack, and without a cache."""
    import h5py

    with LOCK:
        try:
            return h5py.File(path, mode, locking=False, rdcc_nbytes=0)
        except OSError as error:
            if "locking" not in str(error):
                raise
            # The caller has the file open too, and HDF5 wants the same settings for both.
            return h5py.File(path, mode, rdcc_nbytes=0)


def filters_of(dataset: "h5py.Dataset") -> list[int]:
    """The numbers of a dataset's filters, in the order in which they were applied."""
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(i)[0] for i in range(settings.get_nfilters())]


def load_filters(dataset: "h5py.Dataset") -> None:
    """Make a dataset readable that was compressed by a plugin, such as LZ4, Blosc or Zstandard."""
    import h5py

    for number in filters_of(dataset):
        if number >= _FIRST_PLUGIN and number != h5py.h5z.FILTER_LZF:
            import hdf5plugin  # noqa: F401
        if not h5py.h5z.filter_avail(number):
            raise InputError(
                f"{dataset.file.filename}: {dataset.name.lstrip('/')} needs HDF5's filter "
                f"{number}, which is not installed. Set HDF5_PLUGIN_PATH to its directory."
            )


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Hold the lock, and turn what the libraries raise about `path` into an InputError."""
    faults = (RuntimeError, KeyError, ValueError, TypeError, OverflowError)
    with LOCK, blaming(f"{path} is damaged or truncated", *faults):
        try:
            yield
        except OSError as error:
            if "to lock" in str(error):
                raise InputError(
                    f"{path} cannot be locked. If no program is writing it, run with "
                    "HDF5_USE_FILE_LOCKING=FALSE in the environment."
                ) from error
            if isinstance(error, FileNotFoundError | PermissionError):
                raise InputError(f"{path}: {error.strerror}") from error
            raise
