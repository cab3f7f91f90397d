"""Plain HDF5 matrices, however they are stored."""

import os

import h5py
import numpy as np
import pytest
from oracle import assert_modes_of, prepared, whole, with_spectrum

import mpieof
from mpieof import InputError
from mpieof.options import Options
from mpieof.readers.inputs import open_input

DATA = with_spectrum(300 / np.arange(1, 30), 53, 37, mean=100)


def write(team, path, name="a", data=DATA, attrs=None, **how):
    def create():
        with h5py.File(path, "a") as file:
            file.create_dataset(name, data=data, **how).attrs.update(attrs or {})

    team.on_root(create)
    return path


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", ">f8", "u1", "i2", ">i4", "i8"])
@pytest.mark.parametrize("chunks", [None, (53, 1), (1, 37), (10, 8)])
def test_types_and_layouts(team, tmp_path, monkeypatch, dtype, chunks):
    monkeypatch.setattr("mpieof.preparation.memory.piece_bytes", lambda *_, **__: 900)
    data = DATA.astype(dtype)
    how = {"chunks": chunks, "compression": "gzip" if chunks else None}
    result = mpieof.pca(write(team, tmp_path / "a.dat", "deep/down/a", data, **how), 5)
    assert_modes_of(result, prepared(data), np.float64 if dtype == ">f8" else np.float32)


def test_large_integers_lose_no_digits(team, tmp_path):
    data = DATA.astype("i4") + 2_000_000_000
    assert_modes_of(mpieof.pca(write(team, tmp_path / "a.h5", data=data)), prepared(data))


def test_fill_values_and_packing(team, tmp_path):
    packed = np.round((DATA - 100) * 100).astype("i2")
    packed[3], packed[7, 7] = -9999, -9999
    attrs = {"_FillValue": np.int16(-9999), "scale_factor": 0.01, "add_offset": 100.0}
    result = mpieof.pca(write(team, tmp_path / "a.h5", data=packed, attrs=attrs), gaps="zero")
    values = np.delete(np.where(packed == -9999, np.nan, packed * 0.01 + 100), 3, axis=0)
    assert_modes_of(result, prepared(values))
    np.testing.assert_allclose(whole(team, result.mean)[:3], values[:3].mean(axis=1))


def test_files_stack_by_rows_in_the_order_given(team, tmp_path):
    parts = {"c": DATA[:30], "empty": DATA[:0], "a": DATA[30:31], "b": DATA[31:]}
    paths = [write(team, tmp_path / f"{name}.h5", data=data) for name, data in parts.items()]
    result = mpieof.pca(paths, 5)
    assert_modes_of(result, prepared(DATA), np.float64)
    assert result.to_xarray().row.values.tolist() == list(range(53))
    narrow = write(team, tmp_path / "narrow.h5", data=DATA[:, 1:])
    with pytest.raises(InputError, match=r"c\.h5 has 37 columns and .*narrow\.h5 has 36"):
        mpieof.pca([*paths, narrow])
    with pytest.raises(InputError, match="2 times"):
        mpieof.pca([*paths, paths[0]])


def test_choosing_the_dataset(team, tmp_path):
    path = write(team, tmp_path / "a.h5", "ocean/temperature")
    write(team, path, "latitude", DATA[:, :1])
    assert_modes_of(mpieof.pca(path), prepared(DATA))
    write(team, path, "salt", 2 * DATA)
    assert_modes_of(mpieof.pca(path, var="temperature"), prepared(DATA))
    for options in ({}, {"var": "sst"}):
        with pytest.raises(InputError, match=r"--var.*ocean/temperature, salt"):
            mpieof.pca(path, **options)


@pytest.mark.parametrize("chunks", [None, (1, 53), (37, 1), (8, 10)])
@pytest.mark.parametrize(
    ("attrs", "stored", "options"),
    [
        ({}, DATA.T, {"time_dim": 0}),
        ({"MATLAB_class": np.bytes_("double")}, DATA.T, {}),
        ({"MATLAB_class": np.bytes_("double")}, DATA, {"time_dim": 0}),
    ],
)
def test_time_first_and_matlab(team, tmp_path, monkeypatch, chunks, attrs, stored, options):
    monkeypatch.setattr("mpieof.preparation.memory.piece_bytes", lambda *_, **__: 900)
    chunks = chunks and tuple(np.minimum(chunks, stored.shape))
    path = write(team, tmp_path / "a.mat", data=stored, attrs=attrs, chunks=chunks)
    write(team, path, "titles", np.ones((9, 4), "u2"), {"MATLAB_class": np.bytes_("char")})
    write(team, path, "#refs#/b", DATA)
    assert_modes_of(mpieof.pca(path, 5, **options), prepared(DATA), np.float64)


def test_files_with_time_first_follow_each_other_in_time(team, tmp_path):
    data = DATA.T.copy()
    paths = [write(team, tmp_path / f"{i}.h5", data=x) for i, x in enumerate(np.split(data, [9]))]
    assert_modes_of(mpieof.pca(paths, 5, time_dim=0), prepared(DATA), np.float64)
    data[11, 40] = np.inf
    paths[1] = write(team, tmp_path / "bad.h5", data=data[9:])
    with pytest.raises(InputError, match=r"bad\.h5: a, row 2, column 40"):
        mpieof.pca(paths, time_dim=0)


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize(
    "how",
    [
        {"fillvalue": -999},
        {"chunks": (10, 8), "fillvalue": -999},
        {"chunks": (10, 8)},
        {"chunks": (10, 8), "fillvalue": 0, "compression": "gzip"},
        {"chunks": (10, 8), "fillvalue": -999, "fill_time": "never"},
    ],
)
def test_what_was_never_written_is_missing(team, tmp_path, how, time_first):
    data = DATA.copy()
    data[::3, ::2] = 0

    def create():
        with h5py.File(tmp_path / "a.h5", "w") as file:
            if time_first:
                file.create_dataset("a", (37, 56), "f8", **how)[:, :48] = data.T[:, :48]
            else:
                file.create_dataset("a", (53, 40), "f8", **how)[:50, :32] = data[:50, :32]

    team.on_root(create)
    result = mpieof.pca(tmp_path / "a.h5", 5, time_dim=0 if time_first else 1)
    assert_modes_of(result, prepared(data[:48] if time_first else data[:50, :32]), np.float64)


@pytest.mark.parametrize("shape", [(10, 10**12), (10**9, 10)])
def test_a_tiny_file_that_declares_a_vast_matrix(team, tmp_path, shape):
    path = write(team, tmp_path / "a.h5", data=None, shape=shape, dtype="f4", chunks=(10, 10))
    with pytest.raises(InputError, match="only 0 bytes of it were written"):
        open_input(team, path, Options())


def test_a_dataset_that_was_never_written(team, tmp_path):
    with pytest.raises(InputError, match="a was never written"):
        mpieof.pca(write(team, tmp_path / "a.h5", data=None, shape=(9, 9), dtype="f4"))


@pytest.mark.parametrize(
    ("second", "mapped", "fill", "words"),
    [
        ({"data": DATA[30:]}, 53, None, None),
        ({"data": DATA[30:]}, 30, np.nan, None),
        ({"data": DATA[30:]}, 30, None, "leave part of it empty"),
        (None, 53, None, r"source a in two\.h5 is missing"),
        ({"data": DATA[30:], "name": "b"}, 53, None, r"source a in .*two\.h5 is missing"),
        ({"data": DATA[30:50]}, 53, None, "too short"),
        ({"data": None, "shape": (23, 37), "dtype": "f8"}, 53, None, "not written in full"),
    ],
)
@pytest.mark.parametrize("part", [..., slice(0, 23)])
def test_virtual_datasets(team, tmp_path, second, mapped, fill, words, part):
    def create():
        layout = h5py.VirtualLayout(DATA.shape, "f8")
        layout[:30] = h5py.VirtualSource("one.h5", "a", (30, 37))
        if mapped > 30:
            source = h5py.VirtualSource("two.h5", "a", (23, 37))
            layout[30:] = source if part is ... else source[part]
        with h5py.File(tmp_path / "all.h5", "w") as file:
            file.create_virtual_dataset("a", layout, fill)

    write(team, tmp_path / "one.h5", data=DATA[:30])
    if second:
        write(team, tmp_path / "two.h5", **second)
    team.on_root(create)
    if words:
        with pytest.raises(InputError, match=words):
            mpieof.pca(tmp_path / "all.h5")
    else:
        assert_modes_of(mpieof.pca(tmp_path / "all.h5", 5), prepared(DATA[:mapped]), np.float64)


def test_external_storage(team, tmp_path):
    raw = tmp_path / "raw"
    path = write(team, tmp_path / "a.h5", external=[(raw, 16, h5py.h5f.UNLIMITED)])
    assert_modes_of(mpieof.pca(path, 5), prepared(DATA), np.float64)
    for spoil, words in (
        (lambda: os.truncate(raw, DATA.nbytes), "has under"),
        (raw.unlink, "is mis"),
    ):
        team.on_root(spoil)
        with pytest.raises(InputError, match=f"raw, which {words}"):
            mpieof.pca(path)


@pytest.mark.parametrize("plugin", ["LZ4", "Blosc", "Bitshuffle"])
def test_filters_of_plugins(team, tmp_path, plugin):
    import hdf5plugin

    hdf5plugin.register(force=True)  # the plugins that netCDF4 brings cannot write through h5py
    path = write(team, tmp_path / "a.h5", **getattr(hdf5plugin, plugin)())
    assert_modes_of(mpieof.pca(path, 5), prepared(DATA), np.float64)


@pytest.mark.parametrize("signature", [b"TREE", b"HEAP", b"SNOD"])
def test_a_damaged_group(team, tmp_path, signature):
    path = tmp_path / "a.h5"

    def create():
        with h5py.File(path, "w", libver="earliest") as file:
            file["ocean/a"] = DATA
        path.write_bytes(b"....".join(path.read_bytes().rsplit(signature, 1)))

    team.on_root(create)
    with pytest.raises(InputError, match=r"a\.h5 is damaged"):
        mpieof.pca(path)
