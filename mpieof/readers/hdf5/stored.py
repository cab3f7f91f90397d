"""Reading boxes of an HDF5 dataset, whatever its chunks and filters, in bounded memory."""

from math import prod

import h5py
import numpy as np

from mpieof.errors import InputError
from mpieof.matrix.kernels.choice import THREAD_BYTES, job
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import Box, slices
from mpieof.readers.cf import tiles
from mpieof.readers.hdf5.contiguous import Contiguous
from mpieof.readers.hdf5.deflated import Deflated
from mpieof.readers.hdf5.library import load_filters, reading

# HDF5 counts a chunk index by its size on disk, and it takes ten times as much in memory.
_INDEX_CACHE_BYTES = 2**20
# HDF5 inflates a smaller chunk before Python has called libdeflate.
_QUICK_FROM = 2**11


class Stored:
    """A dataset of numbers, with `blank` wherever nothing was written.

    A `blank` of None says that no number means "missing": a part never written is then an error.
    """

    def __init__(self, dataset: h5py.Dataset, blank: float | None) -> None:
        self._dataset, self._path, self._chunk = dataset, dataset.file.filename, dataset.chunks
        self._shape, self._dtype = dataset.shape, np.dtype(dataset.dtype.str)
        self._blank = None if blank is None else np.asarray(blank).astype(self._dtype)
        # For a chunk never written, HDF5 gives its own fill, or leaves the buffer as it was.
        settings = dataset.id.get_create_plist()
        undefined = settings.fill_value_defined() == h5py.h5d.FILL_VALUE_UNDEFINED
        self._unfilled = undefined or settings.get_fill_time() == h5py.h5d.FILL_TIME_NEVER
        self._marker = (self._blank or 0) if self._unfilled else dataset.fillvalue
        load_filters(dataset)
        _limit_index_cache(dataset.file)
        large = self._chunk and prod(self._chunk) >= _QUICK_FROM
        self._quick: Deflated | Contiguous | None = None
        if large and Deflated.suits(dataset):
            self._quick = Deflated(dataset)
        elif Contiguous.suits(dataset):
            self._quick = Contiguous(dataset)

    def read(self, box: Box, out: np.ndarray | None = None) -> np.ndarray:
        """The numbers in a box, which may reach beyond the dataset. Threads may call it at once.

        `out` is for them, if it is given. It must be C-contiguous, and of the dataset's type.
        """
        if out is None:
            out = np.empty([side.stop - side.start for side in box], self._dtype)
        held = tuple(slice(s.start, min(s.stop, n)) for s, n in zip(box, self._shape, strict=True))
        if held != box:  # a NetCDF variable may have fewer records than its dimension
            self._leave_blank(out)
        if any(side.start >= side.stop for side in held):
            return out

        def read_parts(parts: list[Box]) -> None:
            for part in parts:
                place = tiles.within(part, box)
                if not (self._quick and self._quick.copy(part, out[place])):
                    with reading(self._path):
                        self._read_plainly(part, out, place)

        threads = job().threads if self._quick and out.nbytes > THREAD_BYTES else 1
        if self._chunk:
            most = 1 if self._quick else tiles.MOST_CHUNKS_A_READ
            parts = list(tiles.parts(held, self._chunk, most))
        else:
            top, bottom = held[0].start, held[0].stop
            parts = [
                (down, *held[1:]) for down in slices(bottom, -((top - bottom) // threads), top)
            ]
        shares = [parts[share] for share in slices(len(parts), -(-len(parts) // threads))]
        list(threaded_map(read_parts, shares, threads))
        return out

    def _read_plainly(self, part: Box, out: np.ndarray, place: Box) -> None:
        target = out[place]
        if not self._chunk:
            if self._dataset.id.get_storage_size() or self._dataset.is_virtual:
                self._dataset.read_direct(out, part, place)
            else:
                self._leave_blank(target)
            return
        if self._unfilled:
            target[...] = self._marker
        self._dataset.read_direct(out, part, place)
        if self._marker != self._marker or self._marker == self._blank:
            return
        # The marker, often 0, could be data too. Only a chunk that is full of it is looked up.
        sides = list(map(tiles.cuts, part, self._chunk))
        firsts = np.ix_(*([cut.start - side[0].start for cut in side] for side in sides))
        for index in np.argwhere(target[firsts] == self._marker):
            cell = tuple(side[i] for side, i in zip(sides, index, strict=True))
            values = target[tiles.within(cell, part)]
            if (values == self._marker).all() and not self._is_written(cell):
                self._leave_blank(values)

    def _is_written(self, cell: Box) -> bool:
        corner = tuple(s.start - s.start % n for s, n in zip(cell, self._chunk, strict=True))
        try:
            self._dataset.id.read_direct_chunk(corner)  # HDF5's query would scan the whole index
        except (RuntimeError, OSError, MemoryError):
            return False
        return True

    def _leave_blank(self, out: np.ndarray) -> None:
        if self._blank is None:
            raise InputError(
                f"{self._path}: part of {self._dataset.name.lstrip('/')} was never written, and it "
                "has no _FillValue to stand for that. Write it in full, or leave that part out."
            )
        out[...] = self._blank


def _limit_index_cache(file: h5py.File) -> None:
    settings = file.id.get_mdc_config()
    settings.set_initial_size = True
    settings.initial_size = settings.min_size = settings.max_size = _INDEX_CACHE_BYTES
    file.id.set_mdc_config(settings)
