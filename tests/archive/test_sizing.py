"""The transpose's writes, room and rounds, counted as it runs and held against its model."""

import os
import shutil
import tracemalloc
from contextlib import nullcontext

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from avro_files import names, noise
from numpy.testing import assert_array_equal

from mpieof.archive import pipeline, transpose
from mpieof.archive.sizing import size_transpose
from mpieof.errors import InputError
from mpieof.readers.avro.source import AvroSource
from mpieof.readers.parquet import layout as parquet_layout
from mpieof.readers.parquet.layout import Layout
from mpieof.runtime.disk import read_scattered
from mpieof.runtime.sizes import GIB, MIB
from mpieof.writers.avro import write_avro
from mpieof.writers.parquet import RowWriter, create_parquet


def run(team, directory, **options):
    paths = directory / "chunk", directory / "A.parquet", directory / "names.txt"
    return transpose(*paths, team=team, **options)


@pytest.mark.parametrize("shape", [(3001, 3001), (45, 200_003)])
def test_writes_are_large_aligned_and_as_the_model_says(team, tmp_path, monkeypatch, shape):
    team.on_root(lambda: write_avro(tmp_path / "chunk0", names(shape[0]), noise(*shape)))
    sizing = size_transpose(*shape, np.float32, team.size, 8 * MIB)
    writes, files, pwrite = [], set(), os.pwrite

    def counting(descriptor, data, offset):
        writes.append((offset, len(data)))
        files.add(os.fstat(descriptor).st_ino)
        return pwrite(descriptor, data, offset)

    monkeypatch.setattr(os, "pwrite", counting)
    monkeypatch.setattr(pipeline, "kernels_for", lambda *_: nullcontext())  # it reserves addresses
    tracemalloc.start()
    run(team, tmp_path, memory=8 * MIB)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    offsets, sizes = np.array([write for each in team.allgather(writes) for write in each]).T
    output = (tmp_path / "A.parquet").stat()
    assert sizing.spilled_bytes > 0
    assert files == {output.st_ino}
    assert (offsets + sizes).max() == output.st_size <= sizing.disk_bytes
    assert sizes.sum() == output.st_size + sizing.spilled_bytes
    assert len(sizes) == pytest.approx(sizing.writes, rel=0.25)
    assert np.count_nonzero(offsets % 4096) <= team.size * sizing.slices + 1
    assert sizing.memory_bytes <= 8 * MIB
    assert peak < 2 * 8 * MIB  # the decoder's few MiB are part of the program


@pytest.mark.parametrize("memory", [3 * GIB, 6 * GIB, 12 * GIB])
def test_the_reference_job_suits_a_parallel_file_system(memory):
    sizing = size_transpose(46_752, 54_843_120, np.float32, 960, memory)
    assert sizing.write_bytes >= 4 * MIB
    assert sizing.disk_bytes <= 1.01 * sizing.matrix_bytes
    assert sizing.memory_bytes <= memory
    assert sizing.layout.groups <= 32_767
    assert sizing.rounds == 49  # a whole record from every rank in each


@pytest.mark.parametrize("most_groups", [7, 500])
def test_row_groups_grow_to_keep_their_number(tmp_path, monkeypatch, most_groups):
    """Without a limit, this is the layout of the first release. Both are read directly."""
    monkeypatch.setattr(parquet_layout, "PAGE_BYTES", 64)
    monkeypatch.setattr(parquet_layout, "GROUP_PAGES", 2)
    monkeypatch.setattr(Layout.__init__, "__defaults__", (7,))
    matrix, path = noise(500, 5), tmp_path / "A.parquet"
    layout = Layout(*matrix.shape, matrix.dtype, most_groups)
    create_parquet(path, layout)
    with path.open("r+b") as file:
        writer = RowWriter(file.fileno(), layout, 0, 1000)
        writer.add(matrix.T.copy(), np.arange(5))
        writer.flush()
        assert Layout.of_file(file.fileno()) == layout
        assert_array_equal(layout.read(file.fileno(), 0, np.empty_like(matrix)), matrix)
    assert pq.read_metadata(path).num_row_groups == {7: 7, 500: 84}[most_groups]
    assert duckdb.read_parquet(str(path)).fetchall() == list(enumerate(matrix.tolist()))


@pytest.mark.parametrize("full", ["output", "scratch"])
def test_room_is_checked_before_the_values_are_read(team, tmp_path, monkeypatch, full):
    scratch = tmp_path / "scratch"
    team.on_root(lambda: (scratch.mkdir(), write_avro(tmp_path / "chunk0", "ab", noise(2, 900))))

    def usage(directory):
        return GIB, 0, 100 if (directory == scratch) == (full == "scratch") else GIB

    monkeypatch.setattr(shutil, "disk_usage", usage)
    monkeypatch.delattr(AvroSource, "pieces")
    words = {"output": "A.parquet needs", "scratch": "Leave out --scratch"}[full]
    with pytest.raises(InputError, match=words):
        run(team, tmp_path, column_chunks=2, scratch=scratch)
    assert team.on_root(lambda: sorted(p.name for p in tmp_path.iterdir())) == ["chunk0", "scratch"]


def test_a_disk_that_fills_during_a_spill(team, tmp_path, monkeypatch):
    team.on_root(lambda: write_avro(tmp_path / "chunk0", names(40), noise(40, 9000)))
    pwrite = os.pwrite

    def failing(descriptor, data, offset):
        if team.rank == team.size - 1 and len(data) > 2000:
            raise OSError(28, "No space left on device")
        return pwrite(descriptor, data, offset)

    monkeypatch.setattr(os, "pwrite", failing)
    with pytest.raises(InputError, match=r"cannot write .*A\.parquet: No space"):
        run(team, tmp_path, memory=2**16)
    assert team.on_root(lambda: [path.name for path in tmp_path.iterdir()]) == ["chunk0"]


def test_a_scattered_read_that_stops_short_goes_on(tmp_path, monkeypatch):
    data = np.random.default_rng(0).integers(256, size=9000, dtype=np.uint8)
    (tmp_path / "a").write_bytes(b"head" + data.tobytes())
    preadv = os.preadv
    monkeypatch.setattr(os, "preadv", lambda *arguments: min(preadv(*arguments), 100))
    target = np.zeros((3000, 3), np.uint8)
    with (tmp_path / "a").open("rb") as file:
        read_scattered(file.fileno(), target[::-1], 4)
    assert_array_equal(target[::-1].ravel(), data)
