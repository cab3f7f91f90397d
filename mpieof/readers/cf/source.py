"""A CF variable of one or many datasets, read in pieces that suit how it is stored."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import prod
from typing import NamedTuple

import numpy as np

from mpieof.climate.encoding import packing_by_column
from mpieof.climate.region import Region
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.time.joining import Joined
from mpieof.matrix.kernels.choice import job
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import Indices, Piece, as_index, groups_of
from mpieof.parallel.team import Team
from mpieof.readers.cf import tiles
from mpieof.readers.cf.tiles import Span
from mpieof.readers.dataset import Dataset, Header, Opener
from mpieof.readers.source import CACHED_PIECE_BYTES, Source, held_as

MOST_OPEN_FILES = 32


class Part(NamedTuple):
    """One dataset's share of a field."""

    dataset: str
    name: str
    header: Header
    time: TimeAxis
    grid_mark: bytes  # equal for grids that are the same bit for bit

    def grain(self) -> tuple[int, list[int]]:
        """The least that is worth reading: in steps, and along each axis of the grid."""
        dims, shape, _, _, chunks = self.header
        by_dim = dict(zip(dims, tiles.grain(shape, chunks), strict=True))
        return by_dim.pop(self.time.dim, 1), list(by_dim.values())


class _Read(NamedTuple):
    """Some steps of one file."""

    file: int
    steps: Span
    columns: np.ndarray


class VariableSource(Source):
    """The `region` of a variable at the `joined` steps of its `parts`."""

    def __init__(
        self, openers: Sequence[Opener], parts: Sequence[Part], joined: Joined, region: Region
    ) -> None:
        self._openers, self._parts, self._joined, self._region = openers, parts, joined, region
        used, which = np.unique(joined.files, return_inverse=True)
        self._encodings = {file: parts[file].header.encoding for file in used.tolist()}
        first = parts[used[0]]
        self.name, self.grid, attrs = first.name, region.grid, first.header.attrs
        self._time_last = first.header.dims[-1:] == (first.time.dim,)
        self.attrs = {
            k: str(attrs[k]) for k in ("units", "long_name", "standard_name") if k in attrs
        }
        self.dtype = np.result_type(*{held_as(e.dtype) for e in self._encodings.values()})
        self.packing = packing_by_column(list(self._encodings.values()), which)
        self.excluded = int(region.excluded().sum()) if region.outside else 0
        self.reading_bytes = max(
            tiles.inflating_bytes(header.chunks, header.dtype, self.dtype)
            for header in (parts[file].header for file in self._encodings)
        )

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        buffer, datasets = np.empty(0, self.dtype), dict[int, Dataset]()
        with ExitStack() as open_files:
            for box, reads in self._tasks(team, limit // self.dtype.itemsize):
                files = {read.file for read in reads}
                if len(datasets.keys() | files) > MOST_OPEN_FILES:
                    open_files.close()
                    datasets.clear()
                for file in sorted(files - datasets.keys()):
                    datasets[file] = open_files.enter_context(self._openers[file]())
                rows, columns = self._rows(box), np.concatenate([read.columns for read in reads])
                lines, length = len(columns), len(rows)
                if self._time_last:
                    lines, length = length, lines
                # Long lines are padded: a power of two apart, they would share cache sets.
                stride = -(-length // 32) * 32 + 16 if length > 256 else length
                if buffer.size < lines * stride:
                    buffer = np.empty(lines * stride, self.dtype)
                values = buffer[: lines * stride].reshape(lines, stride)[:, :length]
                values = values.T if self._time_last else values
                targets = np.split(values, np.cumsum([len(read.columns) for read in reads])[:-1])
                calls = [(datasets[r.file], r, box, t) for r, t in zip(reads, targets, strict=True)]
                threads = max(team.threads, calls[0][0].reads_at_once)
                self.rejected += sum(threaded_map(lambda c: self._fill(*c), calls, threads))
                yield Piece(rows, columns, values.T)

    def _tasks(self, team: Team, entries: int) -> Iterator[tuple[list[Span], list[_Read]]]:
        """This rank's pieces: a span along each axis of the grid, and the steps to read there."""
        axes, batches = self._plan(team.size, entries)
        shape = [len(axis) for axis in axes]
        places = prod(shape)
        for task in team.share(places * len(batches)):
            if len(self._encodings) >= team.size:
                # Each rank has its own files. It starts at its own points, so that the ranks do
                # not all send to the same one.
                batch, place = divmod(task, places)
                place = (place + batch * places // len(batches)) % places
            else:  # each rank has the tiles near its own points
                place, batch = divmod(task, len(batches))
            corner = np.unravel_index(place, shape)
            yield [axis[i] for axis, i in zip(axes, corner, strict=True)], batches[batch]

    def _plan(self, ranks: int, entries: int) -> tuple[list[list[Span]], list[list[_Read]]]:
        """All spans along each axis of the grid, and the batches of steps that make up a piece."""
        whole, indices, joined = self._region.whole, self._region.indices, self._joined
        parts = [self._parts[file] for file in self._encodings]
        step_grains, space_grains = zip(*(part.grain() for part in parts), strict=True)
        grain = np.max(space_grains, axis=0).astype(int).tolist()
        steps = min(joined.time.size, max(tiles.FEWEST_STEPS, *step_grains))
        if self._time_last:
            steps = joined.time.size
        points = entries // steps
        if len(parts) < ranks:  # so that a rank reads mostly its own points
            points = min(points, max(8 * tiles.SMALLEST_READ, self.grid.size // ranks // 4))
        tile = tiles.grown(grain, whole.shape, points)
        sizes = zip(whole.dims, grain, tile, strict=True)
        axes = [tiles.spans(indices[dim], least, most) for dim, least, most in sizes]

        kept = prod(max(len(span.places) for span in axis) for axis in axes)
        rounds = -(-ranks // prod(map(len, axes)))  # enough pieces for every rank
        widest = max(1, min(entries // kept, -(-joined.time.size // rounds)))
        # Each thread gets a few reads of a piece, so that none waits long for the others.
        read_bytes = min(tiles.cached_bytes(), entries * self.dtype.itemsize) // job().threads // 2
        read_entries = max(read_bytes, CACHED_PIECE_BYTES) // self.dtype.itemsize
        cached = read_entries // prod(map(min, tile, whole.shape))
        extent = widest if self._time_last else min(widest, cached)
        by_file = groups_of(joined.files)
        reads = [
            _Read(file, span, columns[span.places])
            for file, columns, least in zip(self._encodings, by_file, step_grains, strict=True)
            for span in tiles.spans(joined.steps[columns], least, extent)
        ]
        return axes, list(_batched(sorted(reads, key=lambda read: read.columns[0]), widest))

    def _rows(self, box: list[Span]) -> Indices:
        """The numbers of a tile's points."""
        rows = np.zeros(1, np.int64)
        for span, size in zip(box, self.grid.shape, strict=True):
            rows = np.add.outer(rows * size, span.places).reshape(-1)
        return range(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows

    def _fill(self, dataset: Dataset, read: _Read, box: list[Span], out: np.ndarray) -> int:
        """Read into (steps, points). Returns how many values the valid range rejected."""
        part, spans = self._parts[read.file], [read.steps, *box]
        dims = part.header.dims
        if part.time.dim in dims:
            axis = dims.index(part.time.dim)
            runs = [span.run for span in (*box[:axis], read.steps, *box[axis:])]
            stored = np.moveaxis(dataset.read(part.name, tuple(runs)), axis, 0)
        else:
            stored = dataset.read(part.name, tuple(span.run for span in box))[None]
        for axis, span in enumerate(spans):
            stored = stored[(slice(None),) * axis + (as_index(span.picks),)]
        out, encoding = out.reshape(stored.shape), self._encodings[read.file]
        if not self._region.outside:
            return encoding.mask(stored, out, self.range_check)
        places = {dim: span.places for dim, span in zip(self._region.grid.dims, box, strict=True)}
        inside = ~self._region.excluded(places)
        values = np.empty((len(stored), np.count_nonzero(inside)), self.dtype)
        rejected = encoding.mask(stored[:, inside], values, self.range_check)
        out[...] = np.nan
        out[:, inside] = values
        return rejected

    def origin(self, point: int, column: int) -> str:
        part, whole = self._parts[self._joined.files[column]], self._region.whole
        where = zip(whole.dims, np.unravel_index(point, self.grid.shape), strict=True)
        place = "".join(f", {dim} index {self._region.indices[dim][i]}" for dim, i in where)
        return f"{part.dataset}: {part.name} at {self._joined.time.label(column)}{place}"


def _batched(reads: list[_Read], widest: int) -> Iterator[list[_Read]]:
    """Runs of reads with up to `widest` columns from a few files, or single reads."""
    batch: list[_Read] = []
    columns, files = 0, set[int]()
    for read in reads:
        columns += len(read.columns)
        files.add(read.file)
        if batch and (columns > widest or len(files) > MOST_OPEN_FILES):
            yield batch
            batch, columns, files = [], len(read.columns), {read.file}
        batch.append(read)
    yield batch
