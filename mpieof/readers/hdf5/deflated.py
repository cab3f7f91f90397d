"""Deflated HDF5 chunks, inflated by libdeflate: quicker than by HDF5, and free to use threads."""

from math import prod

import deflate
import h5py
import numpy as np

from mpieof.errors import blaming
from mpieof.matrix.kernels.moving import unshuffle
from mpieof.parallel.pieces import Box
from mpieof.readers.hdf5.library import LOCK, filters_of

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE


class Deflated:
    """A dataset whose chunks are deflated, and perhaps shuffled first."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self._shuffled = dataset, dataset.shuffle
        self._chunk, self._dtype = dataset.chunks, dataset.dtype
        self._subject = f"{dataset.file.filename} is damaged"

    @staticmethod
    def suits(dataset: h5py.Dataset) -> bool:
        """Whether a dataset has no other filters."""
        filters = filters_of(dataset)
        return filters in ([_DEFLATE], [_SHUFFLE, _DEFLATE]) and dataset.dtype.kind in "fiu"

    def copy(self, box: Box, out: np.ndarray) -> bool:
        """Copy a box that lies within one chunk. False if that chunk is left to HDF5."""
        corner = tuple(s.start - s.start % n for s, n in zip(box, self._chunk, strict=True))
        part = tuple(slice(s.start - c, s.stop - c) for s, c in zip(box, corner, strict=True))
        try:
            with LOCK:
                skipped, stored = self._dataset.id.read_direct_chunk(corner)
        except (RuntimeError, OSError, MemoryError):  # it was never written, or cannot be read
            return False
        if skipped:
            return False
        size = self._dtype.itemsize
        with blaming(self._subject, deflate.DeflateError, ValueError):
            inflated = deflate.zlib_decompress(stored, prod(self._chunk) * size)
            data = np.frombuffer(inflated, np.uint8)
            if self._shuffled:
                unshuffle(data.reshape(size, *self._chunk)[:, *part], out)
            else:
                out[...] = data.view(self._dtype).reshape(self._chunk)[part]
        return True
