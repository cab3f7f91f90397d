"""Plain HDF5 matrices, and those of MATLAB 7.3. Several files stack by rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from mpieof.climate.encoding import Encoding, packing_by_column
from mpieof.climate.grid import Grid
from mpieof.errors import InputError
from mpieof.parallel.pieces import Piece, slices
from mpieof.parallel.team import Team
from mpieof.readers.cf.tiles import FEWEST_STEPS, cached_bytes, inflating_bytes
from mpieof.readers.hdf5.library import open_hdf5, reading
from mpieof.readers.hdf5.stored import Stored
from mpieof.readers.hdf5.unwritten import fill_values
from mpieof.readers.source import Source, held_as

# Where a step's values lie together in the file, one read takes at least this many of them.
_RUN_OF_POINTS = 4096
_LONGEST_UNCHECKED_SIDE = 10**8


def is_netcdf(path: Path) -> bool:
    """Whether an HDF5 file has NetCDF-4's named dimensions."""
    with reading(path), open_hdf5(path) as file:
        return "_NCProperties" in file.attrs or any(
            "DIMENSION_LIST" in dataset.attrs for dataset in _datasets(file).values()
        )


def _datasets(group: h5py.Group, depth: int = 8) -> dict[str, h5py.Dataset]:
    """All datasets by path. Links are followed, and may form a circle, so the depth is limited."""
    found = {}
    for name in group:
        is_link = isinstance(group.get(name, getlink=True), h5py.SoftLink | h5py.ExternalLink)
        item = group.get(name) if is_link else group[name]  # only a link may lead nowhere
        if isinstance(item, h5py.Dataset):
            found[name] = item
        elif isinstance(item, h5py.Group) and depth and name not in ("#refs#", "#subsystem#"):
            found |= {f"{name}/{inner}": d for inner, d in _datasets(item, depth - 1).items()}
    return found


def _is_matrix(dataset: h5py.Dataset) -> bool:
    """MATLAB also keeps its text and its objects as matrices of integers."""
    is_text = str(_attributes(dataset).get("MATLAB_class")) == "char"
    is_object = "MATLAB_object_decode" in dataset.attrs
    return dataset.ndim == 2 and dataset.dtype.kind in "fiub" and not (is_text or is_object)


def _attributes(dataset: h5py.Dataset) -> dict[str, Any]:
    return {
        key: value.decode(errors="replace") if isinstance(value, bytes) else value
        for key, value in dataset.attrs.items()
    }


class _Matrix(NamedTuple):
    """One file's matrix. Its `shape` and `chunks` are (points, steps), however it is stored."""

    path: Path
    name: str
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None
    is_turned: bool  # whether it is stored as (steps, points)
    dtype: np.dtype
    attrs: dict[str, Any]
    encoding: Encoding


def _describe(path: Path, name: str | None, time_first: bool) -> _Matrix:
    with reading(path), open_hdf5(path) as file:
        datasets = _datasets(file)
        name = _choose(path, datasets, name)
        dataset, attrs = datasets[name], _attributes(datasets[name])
        _check_sides(path, name, dataset)
        is_turned = time_first != ("MATLAB_class" in attrs)  # MATLAB stores column after column
        order = slice(None, None, -1 if is_turned else 1)
        try:
            encoding = Encoding.of(dataset.dtype, attrs, netcdf=False)
        except InputError as error:
            raise InputError(f"{path}: {name}: {error}") from None
        own = [np.array(fill).astype(encoding.dtype)[()] for fill in fill_values(dataset)]
        fills = dict.fromkeys([*encoding.fills, *(fill for fill in own if fill == fill)])
        return _Matrix(
            path=path,
            name=name,
            shape=dataset.shape[order],
            chunks=dataset.chunks and dataset.chunks[order],
            is_turned=is_turned,
            dtype=dataset.dtype,
            attrs={key: str(attrs[key]) for key in ("units", "long_name") if key in attrs},
            encoding=replace(encoding, fills=tuple(fills)),
        )


def _check_sides(path: Path, name: str, dataset: h5py.Dataset) -> None:
    """Arrays as long as a side are made before any value is read, so a false one is refused now.

    Even when compressed, real data takes more than a byte for a thousand rows or columns.
    """
    if dataset.is_virtual or max(dataset.shape) <= _LONGEST_UNCHECKED_SIDE:
        return
    if (written := dataset.id.get_storage_size()) < max(dataset.shape) // 1000:
        declared = " × ".join(f"{side:,}" for side in dataset.shape)
        raise InputError(
            f"{path}: {name} is declared as {declared}, but only {written:,} bytes of it were "
            "written, so more memory or ranks would not help. Write it again."
        )


def _choose(path: Path, datasets: dict[str, h5py.Dataset], name: str | None) -> str:
    matrices = [n for n, dataset in datasets.items() if _is_matrix(dataset)]
    if not matrices:
        held = ", ".join(f"{n} ({d.dtype}, {d.shape})" for n, d in datasets.items())
        raise InputError(f"{path} holds no 2-D dataset of real numbers: {held or 'it is empty'}.")
    if name is None:  # a single row or column beside a matrix is its coordinate
        meant = [n for n in matrices if min(datasets[n].shape) > 1] or matrices
    else:
        meant = [n for n in matrices if n == name.strip("/")]
        meant = meant or [n for n in matrices if n.endswith(f"/{name}")]
    if len(meant) != 1:
        problem = "several matrices" if meant else f"no matrix {name}"
        raise InputError(f"{path} has {problem}. Choose with --var: {', '.join(matrices)}.")
    return meant[0]


@contextmanager
def _opened(matrix: _Matrix) -> Iterator[Stored]:
    """The libraries' lock is held only for each call, since the reading is spread over time."""
    with reading(matrix.path):
        file = open_hdf5(matrix.path)
    try:
        with reading(matrix.path):
            if (dataset := file[matrix.name]).is_virtual:
                fill_values(dataset)  # this also loads the filters of its sources, on this rank
            elif not dataset.id.get_storage_size():
                raise InputError(f"{matrix.path}: {matrix.name} was never written. Write it again.")
            stored = Stored(dataset, matrix.encoding.blank)
        yield stored
    finally:
        with reading(matrix.path):
            file.close()


class Hdf5Source(Source):
    """A 2-D dataset of each file, one below another. With `time_first`, its rows are steps."""

    def __init__(self, team: Team, paths: list[Path], name: str | None, time_first: bool) -> None:
        with team.agreed():
            mine = [_describe(paths[i], name, time_first) for i in team.share(len(paths))]
        self._matrices = matrices = team.concatenate(mine)
        self._stacked = stacked = int(time_first)  # the axis of A along which the files follow
        first = matrices[0]
        for matrix in matrices:
            if (columns := matrix.shape[1 - stacked]) != first.shape[1 - stacked]:
                raise InputError(
                    f"{first.path} has {first.shape[1 - stacked]} columns and {matrix.path} has "
                    f"{columns}. Files that stack by rows need the same columns."
                )
        # Where each matrix starts in A.
        self._corners = np.zeros((len(matrices), 2), np.int64)
        self._corners[1:, stacked] = np.cumsum([matrix.shape[stacked] for matrix in matrices[:-1]])
        points, self.steps = (self._corners[-1] + matrices[-1].shape).tolist()
        self.name, self.grid, self.attrs = first.name, Grid.plain(points), first.attrs
        self.dtype = np.result_type(*(held_as(matrix.dtype) for matrix in matrices))
        # Packing is undone by column, so files that differ in it must be unpacked here.
        self._unpacks = len({(m.encoding.scale, m.encoding.offset) for m in matrices}) > 1
        if self._unpacks:
            self.dtype = np.dtype(np.float64)
        elif first.encoding.packed:
            self.packing = packing_by_column([first.encoding], np.zeros(self.steps, int))
        self.reading_bytes = max(inflating_bytes(m.chunks, m.dtype, self.dtype) for m in matrices)

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        buffer = np.empty(0, np.uint8)
        for index, tiles in groupby(self._tiles(team, limit), lambda tile: tile[0]):
            matrix, (top, left) = self._matrices[index], self._corners[index].tolist()
            # Such a matrix gives each rank its own rows, whole, and as the store holds them.
            as_held = not (matrix.chunks or matrix.is_turned or self._stacked or self._unpacks)
            landing = self.landing if as_held and matrix.dtype == self.dtype else None
            with _opened(matrix) as stored:
                for _, down, across in tiles:
                    box = (across, down) if matrix.is_turned else (down, across)
                    shape = [side.stop - side.start for side in box]
                    if (out := landing and landing(shape[0])) is None:
                        if len(buffer) < (size := prod(shape) * matrix.dtype.itemsize):
                            buffer = np.empty(size, np.uint8)
                        out = np.ndarray(shape, matrix.dtype.str, buffer)
                    values = self._decoded(stored.read(box, out), matrix.encoding)
                    rows = range(top + down.start, top + down.stop)
                    columns = range(left + across.start, left + across.stop)
                    yield Piece(rows, columns, values.T if matrix.is_turned else values)

    def _decoded(self, stored: np.ndarray, encoding: Encoding) -> np.ndarray:
        values = stored.astype(self.dtype, copy=False)
        if encoding.hides or encoding.dtype.kind != stored.dtype.kind:
            self.rejected += encoding.mask(stored, values, self.range_check)
        return values * encoding.scale + encoding.offset if self._unpacks else values

    def _tiles(self, team: Team, limit: int) -> Iterator[tuple[int, slice, slice]]:
        """This rank's (file, points, steps): its own points, or whole chunks that lie near them."""
        mine, entries = team.share(self.grid.size), limit // self.dtype.itemsize
        cached = min(limit, cached_bytes()) // self.dtype.itemsize
        for index, matrix in enumerate(self._matrices):
            (points, steps), start = matrix.shape, int(self._corners[index, 0])
            low, high = (min(max(end - start, 0), points) for end in (mine.start, mine.stop))
            if low == high or not steps:
                continue
            if not matrix.chunks:
                height, width = cached // steps, steps
                if matrix.is_turned:
                    # Runs a power of two apart would compete for a few places in the cache.
                    height = max(height, _RUN_OF_POINTS, cached // FEWEST_STEPS - 16)
                    height = max(1, min(height, high - low, cached))
                    width = cached // height
                for down in slices(high, height, low):
                    yield from ((index, down, across) for across in slices(steps, width))
                continue
            height, width = matrix.chunks
            bands = list(slices(steps, width * max(1, entries // (height * width))))
            height *= max(1, cached // (height * steps))
            for top in range(low - low % height, high, height):
                down = slice(top, min(top + height, points))
                # A band of chunks is shared among the ranks that own rows of it.
                for j, across in enumerate(bands):
                    if low <= top + j * (down.stop - top) // len(bands) < high:
                        yield index, down, across

    def origin(self, point: int, column: int) -> str:
        place, stacked = np.array([point, column]), self._stacked
        index = int(np.searchsorted(self._corners[:, stacked], place[stacked], "right")) - 1
        row, column = (place - self._corners[index])[[stacked, 1 - stacked]]
        matrix = self._matrices[index]
        return f"{matrix.path}: {matrix.name}, row {row}, column {column}"
