"""Datasets that lie in one stretch of their file. Threads read them without HDF5 or its lock."""

from itertools import product
from math import prod

import h5py
import numpy as np

from mpieof.errors import blaming
from mpieof.parallel.pieces import Box
from mpieof.runtime.disk import read_at

# HDF5 reads shorter runs in less time than Python takes to ask for them.
_QUICK_FROM_BYTES = 2**14


class Contiguous:
    """A dataset whose bytes in the file are those of a NumPy array."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._descriptor, self._start = dataset.file.id.get_vfd_handle(), dataset.id.get_offset()
        self._shape, self._subject = dataset.shape, f"{dataset.file.filename} is truncated"
        size = dataset.dtype.itemsize
        self._strides = [size * prod(self._shape[axis + 1 :]) for axis in range(dataset.ndim)]

    @staticmethod
    def suits(dataset: h5py.Dataset) -> bool:
        """Whether a dataset is such, and this process cannot have changed it in HDF5's buffers."""
        layout, file = dataset.id.get_create_plist().get_layout(), dataset.file
        return (
            layout == h5py.h5d.CONTIGUOUS
            and not dataset.external
            and dataset.id.get_storage_size() == dataset.nbytes > 0
            and (file.mode, file.driver) == ("r", "sec2")
            and dataset.dtype.kind in "fiu"
            and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        )

    def copy(self, box: Box, out: np.ndarray) -> bool:
        """Copy a box. False if it is left to HDF5."""
        # A run of the file reaches over the last axis that the box cuts, and over those after it.
        cut = max((i for i, size in enumerate(out.shape) if size < self._shape[i]), default=0)
        if not out.flags.c_contiguous or prod(out.shape[cut:]) * out.itemsize < _QUICK_FROM_BYTES:
            return False
        steps = [range(s.start * n, s.stop * n, n) for s, n in zip(box, self._strides, strict=True)]
        runs, start = out.reshape(prod(out.shape[:cut]), -1), self._start + steps[cut][0]
        with blaming(self._subject):
            for run, offsets in zip(runs, product(*steps[:cut]), strict=True):
                read_at(self._descriptor, run, start + sum(offsets))
        return True
