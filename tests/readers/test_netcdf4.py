"""NetCDF-4 files are read as HDF5: as the NetCDF library would, and where it could not."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from cf_files import DATA, alone, assert_read, noise, regular

from mpieof import InputError
from mpieof.readers.cf import tiles
from mpieof.readers.netcdf.file import NetcdfFile


def declared(path, shape, kind="f4", **storage):
    """An open file with a variable `v` that is still to be written."""
    file = netCDF4.Dataset(path, "w")
    dims = [file.createDimension(d, n) for d, n in zip(("time", "y", "x"), shape, strict=False)]
    file.createVariable("v", kind, dims, **storage)
    return file


def test_headers_and_values_are_those_of_the_netcdf_library(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.setncatts({"title": "Zürich", "empty": "", "many": ["a", "b"], "pair": [1.5, 2]})
        for dim, size in {"time": None, "x": 3, "y": 2, "z": 2}.items():
            file.createDimension(dim, size)
        file.createVariable("long", "f4", ("time", "x"))[:] = noise(4, 3)
        file.createVariable("short", ">i2", ("time", "x"), endian="big")[:2] = noise(2, 3)
        file.createVariable("text", str, ("time",))[:2] = np.array(["é", "two"], object)
        file.createVariable("letters", "S1", ("x", "y"))[:] = np.full((3, 2), b"a")
        file.createVariable("x", "f8", ("x", "y"))[:] = noise(
            3, 2
        )  # named like its first dimension
        file.createVariable("y", "i4", ("z",))[:] = [5, 6]  # and like another
        file.createVariable("inner/deep/w", "u1", ("x", "y"))[:] = noise(3, 2)
        file.createVariable("single", "f8", ()).units = "m"
    with netCDF4.Dataset(path) as theirs, NetcdfFile(path) as mine:
        theirs.set_auto_maskandscale(False)
        assert set(mine.headers) == {*theirs.variables, "inner/deep/w"}
        assert mine.unlimited == {"time"}
        np.testing.assert_equal(mine.attrs, vars(theirs))
        for name, header in mine.headers.items():
            variable = theirs[name]
            assert (header.dims, header.shape) == (variable.dimensions, variable.shape)
            assert header.attrs == vars(variable)
            values = mine.read(name, tuple(slice(0, size) for size in header.shape))
            expected = np.asarray(variable[...])
            if header.is_numeric:
                values, expected = map(header.encoding.decode, (values, expected))
            np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("plugin", ["LZ4", "Blosc", "Bitshuffle"])
def test_filters_from_plugins(tmp_path, plugin):
    import hdf5plugin

    hdf5plugin.register(force=True)  # netCDF4's own plugins cannot write through h5py
    with h5py.File(regular(tmp_path / "a.nc", v=None), "r+") as file:
        v = file.create_dataset("v", data=DATA, **getattr(hdf5plugin, plugin)())
        for dim, name in zip(v.dims, ("time", "lat", "lon"), strict=True):
            dim.attach_scale(file[name])
    assert_read(alone(tmp_path / "a.nc"), DATA)


@pytest.mark.parametrize("zlib", [False, True])
@pytest.mark.parametrize(("kind", "points"), [("f4", 8), ("i2", 8), ("f4", 5000)])
def test_unwritten_chunks_are_missing_even_with_filling_off(tmp_path, kind, points, zlib):
    data, half = noise(4, points), points // 2
    data[1, :half] = 0  # a chunk of true zeros
    storage = {"fill_value": False, "zlib": zlib, "chunksizes": (1, half)}
    with declared(tmp_path / "a.nc", data.shape, kind, **storage) as file:
        file["v"][:3, :half] = data[:3, :half]
    data[:, half:] = np.nan
    assert_read(alone(tmp_path / "a.nc"), data[:3])


def test_unwritten_bytes_without_a_fill_are_refused(tmp_path):
    with declared(tmp_path / "a.nc", (4, 8), "i1", chunksizes=(1, 8)) as file:
        file["v"][:3] = noise(3, 8)
    with pytest.raises(InputError, match=r"a\.nc: part of v was never written"):
        alone(tmp_path / "a.nc")


def test_one_read_touches_few_of_many_small_chunks(tmp_path, monkeypatch):
    data, touched, read = noise(4, 30, 40), [], h5py.Dataset.read_direct
    with declared(tmp_path / "a.nc", data.shape, chunksizes=(2, 1, 1)) as file:
        file["v"][:] = data

    def recorded(self, out, box, place):
        touched.append(out[place].size // 2)
        read(self, out, box, place)

    monkeypatch.setattr(h5py.Dataset, "read_direct", recorded)
    assert_read(alone(tmp_path / "a.nc"), data)
    assert sum(touched) == 2400
    assert max(touched) <= tiles.MOST_CHUNKS_A_READ
    with xarray.open_dataarray(tmp_path / "a.nc") as lazy:
        assert_read(alone(lazy), data)


@pytest.mark.parametrize("shape", [(10**9, 2, 2), (3, 10**12), (3, 10**5, 10**5)])
def test_a_tiny_file_that_declares_a_huge_field(tmp_path, shape):
    declared(tmp_path / "a.nc", shape, chunksizes=(2,) * len(shape)).close()
    with pytest.raises(InputError, match=r"a\.nc: v is declared as .* has only"):
        alone(tmp_path / "a.nc")


def test_a_file_that_xarray_has_open(tmp_path):
    path = regular(tmp_path / "a.nc", DATA, {"coordinates": "tag"}, tag=("time", ["0001"] * 5))
    with xarray.open_dataset(path) as dataset:
        for _ in range(2):
            assert_read(alone(path), DATA)
        np.testing.assert_array_equal(dataset.v, DATA)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_backslash_is_part_of_a_name(tmp_path, format):
    (tmp_path / "a").mkdir()
    regular(tmp_path / "a" / "b.nc", DATA + 1, format=format)
    path = regular(tmp_path / "c.nc", format=format).rename(tmp_path / "a\\b.nc")
    assert_read(alone(path), DATA)


def test_damaged_structures_are_called_damage(tmp_path):
    others = {f"group/v{i}": ("x", [1.0]) for i in range(12)}
    content = regular(tmp_path / "a.nc", **others).read_bytes()
    for signature in (b"OHDR", b"FRHP", b"BTHD", b"GCOL"):
        at = content.rindex(signature)
        (tmp_path / "b.nc").write_bytes(content[:at] + b"\xff" * 8 + content[at + 8 :])
        with pytest.raises(InputError, match=r"b\.nc is damaged"):
            alone(tmp_path / "b.nc")
