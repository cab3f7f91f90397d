"""How NetCDF files store a field: formats, types, packing, missing values, damage."""

import netCDF4
import numpy as np
import pytest
from cf_files import (
    AREAS,
    DATA,
    DAYS,
    EAST,
    LAT,
    LON,
    NORTH,
    alone,
    assert_analysis,
    assert_read,
    assert_usable,
    cells,
    edges,
    noise,
    regular,
    write,
)

import mpieof
from mpieof import InputError
from mpieof.readers.netcdf.file import NetcdfFile

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.mark.parametrize("format", [*CLASSIC, "NETCDF4_CLASSIC", "NETCDF4"])
def test_every_format_is_read_alike(team, tmp_path, format):
    path = team.on_root(lambda: regular(tmp_path / "a.dat", format=format, unlimited=["time"]))
    assert_analysis(mpieof.pca(path, 3), DATA)


@pytest.mark.parametrize("size", ["small", "large"])  # large variables are inflated another way
@pytest.mark.parametrize(
    ("kind", "storage"),
    [
        (">f4", {"endian": "big"}),
        (">i2", {"endian": "big", "compression": "zlib"}),
        ("f8", {"compression": "zlib", "shuffle": False}),
        ("f4", {"compression": "zlib", "fletcher32": True}),
        ("f4", {"compression": "zstd"}),
        ("u1", {}),
        ("i8", {"compression": "zlib"}),
    ],
)
def test_types_and_filters(tmp_path, kind, storage, size):
    if storage.get("compression") == "zstd" and not netCDF4.__has_zstandard_support__:
        pytest.skip("this NetCDF library has no zstd")
    data = noise(3, 7 if size == "small" else 11_000)
    path = write(tmp_path / "a.nc", v=("time x", data.astype(kind), {}, storage))
    assert_read(alone(path), data)


def test_each_file_is_unpacked_with_its_own_scale(team, tmp_path):
    def packed(i, scale, offset):
        stored = ((DATA + i - offset) / scale).astype("i2")
        attrs = {"scale_factor": scale, "add_offset": offset, "_FillValue": -32767}
        return regular(tmp_path / f"{i}.nc", stored, attrs, time=("time", days + 5 * i, DAYS))

    days = np.arange(5.0)
    paths = team.on_root(lambda: [packed(0, 0.5, 100.0), packed(1, -0.25, 7.0)])
    assert_read(mpieof.pca(paths, 99), np.r_[DATA, DATA + 1])


f4, i1, i2 = np.float32, np.int8, np.int16


@pytest.mark.parametrize(
    ("kind", "marker", "attrs"),
    [
        ("f4", np.nan, {}),
        ("f4", 1e20, {"_FillValue": 1e20}),
        ("f4", -9.99e8, {"missing_value": -9.99e8}),  # the attribute is a double
        ("f8", f4(1e20), {"missing_value": 1e20}),  # the data was once single
        ("f4", -2, {"missing_value": f4([-1, -2])}),
        ("f4", -999, {"missing_value": "-999."}),
        ("f4", 9.969209968386869e36, {}),
        ("i2", -32767, {}),
        ("f4", 101, {"valid_range": f4([0, 100])}),
        ("f4", -1, {"valid_min": f4(0)}),
        ("i2", 101, {"valid_max": i2(100), "scale_factor": 2.0}),
        ("i2", 101, {"valid_range": f4([0, 200]), "scale_factor": 2.0}),  # in the data's units
        ("i2", 32766, {"missing_value": i2(32766), "scale_factor": 2.0}),
        ("i2", -999, {"missing_value": f4(-9.99), "scale_factor": 0.01}),
    ],
)
def test_missing_values_are_never_data(tmp_path, kind, marker, attrs):
    stored, expected = DATA.astype(kind), DATA * attrs.get("scale_factor", 1)
    stored[:, 1, 2:4], expected[:, 1, 2:4] = marker, np.nan
    result = alone(regular(tmp_path / "a.nc", stored, attrs))
    assert_read(result, expected)
    assert result.attrs["points_without_data"] == 2
    assert result.attrs["values_out_of_range"] == 10 * any(k.startswith("valid") for k in attrs)


def test_unsigned_bytes(tmp_path):
    data = DATA + 120
    data[:, 0, 0] = 255
    attrs = {"_Unsigned": "true", "_FillValue": i1(-1), "valid_range": i1([0, -2])}
    path = regular(tmp_path / "a.nc", data.astype("u1").view(i1), attrs, format=CLASSIC[0])
    assert_read(alone(path), np.where(data == 255, np.nan, data))


@pytest.mark.parametrize("points", [8, 12_000])
def test_chunks_that_were_never_written(tmp_path, points):
    data = noise(4, points)
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = file.createDimension("time", 4), file.createDimension("x", points)
        v = file.createVariable("v", "f4", dims, zlib=True, chunksizes=(1, points // 2))
        v[:3, : points // 2] = data[:3, : points // 2]
    data[:, points // 2 :] = np.nan
    assert_read(alone(tmp_path / "a.nc"), data[:3])


def test_the_gap_rule_and_its_counts(team, tmp_path):
    data = noise(21, 4, 6)
    data[7] = data[:, 0, 0] = data[:3, 1, 1] = data[:2, 2, 2] = np.nan
    result = mpieof.pca(team.on_root(lambda: regular(tmp_path / "a.nc", data)), 3, gaps="zero")
    data[:, 1, 1] = np.nan
    assert_analysis(result, np.delete(data, 7, axis=0))
    counts = {name: value for name, value in result.attrs.items() if isinstance(value, int)}
    assert {name: count for name, count in counts.items() if count} == {
        "steps_without_data": 1,
        "points_without_data": 1,
        "points_with_too_many_gaps": 1,
        "gaps_filled": 2,
    }
    assert "2 gaps" in repr(result)


def test_constant_cells_are_zero_when_standardized(tmp_path):
    data = DATA.copy()
    data[:, 0], data[:, 1, 0] = 0, 271.35
    eofs = alone(regular(tmp_path / "a.nc", data.astype(f4)), standardize=True).eofs
    assert (eofs[:, :7] == 0).all()
    assert (eofs[:, 7:] != 0).all()


def test_helpers_are_never_taken_for_data(tmp_path):
    links = {"ancillary_variables": "flag", "cell_measures": "area: a", "grid_mapping": "crs"}
    path = regular(
        tmp_path / "a.nc",
        attrs=links,
        lat=("lat", LAT, NORTH | {"bounds": "sides"}),
        sides=("lat two", cells(edges(LAT))),
        time_bnds=("time two", cells(np.arange(6.0))),
        flag=("time lat lon", DATA * 0),
        a=("lat lon", AREAS),
        mask=("lat lon", AREAS * 0),
        co2=("time", np.arange(5.0)),
        crs=("", np.int32(0), {"grid_mapping_name": "latitude_longitude"}),
    )
    assert_read(result := alone(path), DATA)
    assert_usable(result, path, tmp_path)


@pytest.mark.parametrize(
    ("var", "message"),
    [(None, "several variables.*--var: v, w"), ("x", "no variable x.*v, w"), ("s", "real numbers")],
)
def test_the_variable_must_be_clear(tmp_path, var, message):
    path = regular(tmp_path / "a.nc", w=("time lat lon", DATA), s=("time", list("abcde")))
    with pytest.raises(InputError, match=f"a.nc.*{message}"):
        alone(path, var=var)


def test_groups_that_reuse_the_names_of_dimensions(tmp_path):
    variables = {
        "land/time": ("time", [1.0, 2], DAYS),
        "land/lat": ("lat", [0.0, 80], NORTH),
        "land/v": ("time lat", noise(2, 2)),
        "sea/lat": ("lat", LAT, NORTH),
        "sea/lon": ("lon", LON, EAST),
        "sea/v": ("time lat lon", DATA),
        "ice/v": ("time lat", DATA[:, :3, 0]),
    }
    path = write(tmp_path / "a.nc", **variables)
    assert_analysis(result := alone(path, var="/sea/v"), DATA)
    assert_usable(result, path, tmp_path)
    assert_analysis(alone(path, var="ice/v"), DATA[:, :3, 0], np.ones(3))
    with pytest.raises(InputError, match=r"several v.*land/v, sea/v"):
        alone(path, var="v")


@pytest.mark.parametrize("unlimited", [[], ["time"]])
@pytest.mark.parametrize("format", CLASSIC)
def test_classic_files_are_refused_just_when_data_is_cut_off(tmp_path, format, unlimited):
    rng, path = np.random.default_rng(0), tmp_path / "a.nc"
    for _ in range(12):
        variables = {}
        for i in range(rng.integers(1, 4)):
            dims = ["time", "time x", "x", ""][rng.integers(4)]
            values = np.full([{"time": 3, "x": 5}[dim] for dim in dims.split()], -1)
            attrs = {"note": "n" * rng.integers(1, 9), "ends": i2([1, 2, 3])}
            variables["v" * (i + 1)] = dims, values.astype(rng.choice(["i1", "i2", "i4"])), attrs
        content = write(path, format, unlimited, **variables).read_bytes()
        end = content.rindex(b"\xff") + 1  # every byte of a value is 255, and padding is not
        for length in (len(content), end):
            path.write_bytes(content[:length])
            NetcdfFile(path).close()
        for length in (end - 1, rng.integers(3, end)):
            path.write_bytes(content[:length])
            with pytest.raises(InputError, match=r"a\.nc is truncated"):
                NetcdfFile(path)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_one_truncated_file_is_an_error_on_every_rank(team, tmp_path, format):
    def make():
        content = regular(tmp_path / "a.nc", format=format).read_bytes()
        (tmp_path / "b.nc").write_bytes(content[:-100])

    team.on_root(make)
    with pytest.raises(InputError, match=r"b\.nc.*truncated"):
        mpieof.pca(tmp_path / "?.nc")


def test_a_file_may_be_closed_while_another_is_read(tmp_path):
    """The garbage collector does so, at any moment, with the files of a run that failed."""
    abandoned = NetcdfFile(regular(tmp_path / "a.nc"))

    class Box(tuple):
        def __bool__(self):
            abandoned.close()
            return True

    with NetcdfFile(regular(tmp_path / "b.nc")) as file:
        np.testing.assert_array_equal(file.read("lat", Box([slice(0, 4)])), LAT)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b"PK\x03\x04", "zip"), (b"<html>", "not a")],
)
def test_other_formats_are_named(tmp_path, content, message):
    (tmp_path / "a.nc").write_bytes(content)
    with pytest.raises(InputError, match=f"a.nc is .*{message}"):
        alone(tmp_path / "a.nc")
