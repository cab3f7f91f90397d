"""However a field is stored and shared among the ranks, each value is read once, into its place."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from cf_files import DAYS, EAST, NORTH, field_of, noise, write

import mpieof
from mpieof.preparation import memory
from mpieof.readers.cf import tiles
from mpieof.readers.netcdf.file import NetcdfFile


@pytest.fixture
def reads(monkeypatch):
    """This rank's reads of `v`, as (file, chunk shape, box)."""
    seen, read = [], NetcdfFile.read

    def recorded(self, name, box):
        if name == "v":
            seen.append((self.name, self.headers[name].chunks, box))
        return read(self, name, box)

    monkeypatch.setattr(NetcdfFile, "read", recorded)
    return seen


def chunks_read(team, reads):
    """How often the whole job has read each chunk."""
    return Counter(
        (file, *chunk)
        for own in team.allgather(reads)
        for file, shape, box in own
        if shape
        for chunk in product(
            *(range(s.start // n, (s.stop - 1) // n + 1) for s, n in zip(box, shape, strict=True))
        )
    )


def random_files(directory, data, rng, alike):
    """The data in a random order of dimensions, over files that are chunked `alike` or not."""
    dims = rng.permutation(["time", "z", "lat", "lon"]).tolist()
    axes = [["time", "z", "lat", "lon"].index(dim) for dim in dims]
    steps, (_, _, rows, columns) = np.arange(len(data)), data.shape
    files = np.sort(rng.integers(0, rng.integers(1, 7), len(data)))
    files = rng.permutation(files) if rng.random() < 0.3 else files
    shared = rng.integers(1, 6, 4)
    for file in np.unique(files):
        values = data[files == file].transpose(axes)
        chunks = np.minimum(shared if alike else rng.integers(1, 6, 4), values.shape)
        storage = {"chunksizes": chunks.tolist(), "zlib": rng.random() < 0.7}
        format = "NETCDF4" if alike or rng.random() < 0.5 else "NETCDF3_CLASSIC"
        stored = np.nan_to_num(values, nan=-1).astype(rng.choice(["i2", "f4", "f8"]))
        write(
            directory / f"{rng.integers(1000)}-{file}.nc",
            format,
            time=("time", steps[files == file].astype(float), DAYS),
            lat=("lat", np.arange(float(rows)), NORTH),
            lon=("lon", 360 / columns * np.arange(columns), EAST),
            v=(" ".join(dims), stored, {"_FillValue": -1}, storage if format == "NETCDF4" else {}),
        )
    return [axis for axis in axes if axis]


@pytest.mark.parametrize("seed", range(30))
def test_any_storage_gives_the_same_matrix(team, tmp_path, monkeypatch, reads, seed):
    rng = np.random.default_rng(seed)
    shape = steps, _, rows, columns = rng.integers([6, 1, 2, 2], [16, 4, 8, 10])
    data = noise(*shape, seed=seed)
    data[:, 1:][:, rng.random(data[0, 1:].shape) < 0.3] = np.nan
    first, last = rng.integers(0, 3), steps - 1 - rng.integers(0, 3)
    south, west = rng.integers(0, rows), rng.integers(-columns, columns)
    around = west + np.arange(rng.integers(1, columns))
    select = {
        "time": (f"2000-01-{first + 1}", f"2000-01-{last + 1}"),
        "lat": (south, None),
        "lon": (360 / columns * around[0], 360 / columns * around[-1]),
    }
    expected = data[first : last + 1, :, south:][..., around % columns]
    if seed % 3 == 0:
        select, expected = None, data
    limit = int(rng.choice([200, 2000, 10**6]))
    monkeypatch.setattr(memory, "piece_bytes", lambda *_, **__: limit)
    monkeypatch.setattr(tiles, "SMALLEST_READ", int(rng.choice([2, 1024])))
    monkeypatch.setattr("mpieof.readers.hdf5.stored._QUICK_FROM", int(rng.choice([0, 2**15])))
    alike = seed % 2 == 0
    order = team.on_root(lambda: random_files(tmp_path, data, rng, alike))
    result = mpieof.pca(tmp_path / "*.nc", 99, select=select, weights="none", method="gram")
    expected = expected.transpose(0, *order).reshape(len(expected), -1)
    np.testing.assert_array_equal(field_of(result).round(), expected)
    if alike:  # else no tile need suit all files
        assert set(chunks_read(team, reads).values()) == {1}


def test_chunks_outside_the_selection_are_not_read(team, tmp_path, reads):
    v = "time x", noise(8, 40), {}, {"chunksizes": (2, 10), "zlib": True}
    path = team.on_root(lambda: write(tmp_path / "a.nc", time=("time", np.arange(8), DAYS), v=v))
    mpieof.pca(path, 1, select=["time=2000-01-04:2000-01-06", "x=15:25"])
    assert chunks_read(team, reads) == Counter(product([str(path)], [1, 2], [1, 2]))


def test_no_rank_opens_all_of_many_files(team, tmp_path, monkeypatch, reads):
    data, opened, start = noise(40, 30), set(), NetcdfFile.__init__

    def make():
        for i in range(40):
            v = "time x", data[[i]], {}, {"zlib": True}
            write(tmp_path / f"{i:02}.nc", time=("time", [i], DAYS), v=v)

    def recorded(self, path):
        opened.add(path)
        start(self, path)

    team.on_root(make)
    monkeypatch.setattr(NetcdfFile, "__init__", recorded)
    np.testing.assert_array_equal(field_of(mpieof.pca(tmp_path / "*.nc", 99)).round(), data)
    assert list(chunks_read(team, reads).values()) == [1] * 40
    # Its share of the headers, its share of the data, and the file that gives the grid.
    assert max(team.allgather(len(opened))) <= 2 * -(-40 // team.size) + 1
