"""Reading boxes of an HDF5 dataset, whatever its chunks and filters, in bounded memory."""

from itertools import product
from math import prod

import h5py
import numpy as np

from mpieof.climate.areas import Box
from mpieof.errors import InputError
from mpieof.formats import tiles
from mpieof.formats.deflated import Deflated
from mpieof.formats.libraries import load_filters, reading

# HDF5 takes about 7 kB for each chunk that one read touches, however small the chunks are.
MOST_CHUNKS_A_READ = 512
# HDF5 counts a chunk index by its size on disk, and it takes ten times as much in memory.
_INDEX_CACHE_BYTES = 2**20
# HDF5 inflates a smaller chunk before Python has called libdeflate.
_QUICK_FROM = 2**11


class Stored:
    """A dataset of numbers, with `blank` wherever nothing was written.

    A `blank` of None says that no number means "missing": a part never written is then an error.
    """

    def __init__(self, dataset: h5py.Dataset, blank: float | None) -> None:
        self._dataset, self._blank, self._path = dataset, blank, dataset.file.filename
        self._shape, self._dtype = dataset.shape, np.dtype(dataset.dtype.str)
        self._chunk, self._own_fill = dataset.chunks, dataset.fillvalue
        load_filters(dataset)
        _limit_index_cache(dataset.file)
        large = self._chunk and prod(self._chunk) >= _QUICK_FROM
        self._quick = Deflated(dataset) if large and Deflated.suits(dataset) else None

    def read(self, box: Box) -> np.ndarray:
        """The numbers in a box, which may reach beyond the dataset. Threads may call it at once."""
        out = np.empty([side.stop - side.start for side in box], self._dtype)
        held = tuple(slice(s.start, min(s.stop, n)) for s, n in zip(box, self._shape, strict=True))
        if held != box:  # a NetCDF variable may have fewer records than its dimension
            self._leave_blank(out)
        if any(side.start >= side.stop for side in held):
            return out
        cell = self._chunk or self._shape
        most = prod(cell) * (1 if self._quick else MOST_CHUNKS_A_READ)
        counts = [side.stop - side.start + n - 1 for side, n in zip(held, cell, strict=True)]
        for part in product(*map(tiles.cuts, held, tiles.grown(cell, counts, most))):
            place = _within(part, box)
            if not (self._quick and self._quick.copy(part, out[place])):
                with reading(self._path):
                    self._read_plainly(part, out, place)
        return out

    def _read_plainly(self, part: Box, out: np.ndarray, place: Box) -> None:
        target = out[(*place, ...)]
        if not self._chunk:
            if self._dataset.id.get_storage_size() or self._dataset.is_virtual:
                self._dataset.read_direct(out, part, place)
            else:
                self._leave_blank(target)
            return
        # A chunk never written comes back as HDF5's fill, often 0, or is left as it was. So only
        # chunks that begin with that number need be looked up.
        sides = list(map(tiles.cuts, part, self._chunk))
        firsts = np.ix_(*([cut.start - side[0].start for cut in side] for side in sides))
        target[firsts] = fill = self._own_fill
        self._dataset.read_direct(out, part, place)
        for index in np.argwhere((target[firsts] == fill) | (target[firsts] != target[firsts])):
            cell = tuple(side[i] for side, i in zip(sides, index, strict=True))
            if not self._is_written(cell):
                self._leave_blank(target[_within(cell, part)])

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


def _within(inner: Box, outer: Box) -> Box:
    """Where `inner` lies in an array that holds `outer`."""
    pairs = zip(inner, outer, strict=True)
    return tuple(slice(i.start - o.start, i.stop - o.start) for i, o in pairs)


def _limit_index_cache(file: h5py.File) -> None:
    settings = file.id.get_mdc_config()
    settings.set_initial_size = True
    settings.initial_size = settings.min_size = settings.max_size = _INDEX_CACHE_BYTES
    file.id.set_mdc_config(settings)
