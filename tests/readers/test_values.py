"""What a file declares of its values is held against them, by path and through xarray."""

import os

import h5py
import numpy as np
import pytest
import xarray
from cf_files import DATA, DAYS, alone, assert_analysis, assert_read, noise, regular, write

import mpieof
from mpieof import InputError
from mpieof.climate import units
from mpieof.readers.netcdf.file import NetcdfFile

f4, i1, i2 = np.float32, np.int8, np.int16


@pytest.mark.parametrize("distinct", [16, 17])
def test_a_valid_range_may_reject_only_flags(team, tmp_path, distinct):
    data = noise(40, 4, 6)
    data[:, 3, 5] = 200
    data[1].flat[: distinct - 1] = 201 + np.arange(distinct - 1)  # spread over the ranks
    path = team.on_root(lambda: regular(tmp_path / "a.nc", data, {"valid_max": 100.0}))
    if distinct > 16:
        with pytest.raises(InputError, match=r"valid_max = 100\.0.*--valid-range ignore"):
            mpieof.pca(path, 3)
    applied = mpieof.pca(path, 3, valid_range="apply" if distinct > 16 else None, gaps="zero")
    assert_analysis(applied, np.where(data > 100, np.nan, data))
    assert applied.attrs["values_out_of_range"] == 39 + distinct
    assert_analysis(mpieof.pca(path, 3, valid_range="ignore"), data)


def test_plain_matrices_and_projected_data_are_checked_too(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=noise(24, 5)).attrs["valid_range"] = [870.0, 1150]
    with pytest.raises(InputError, match=r"valid_range = 870\.0, 1150\.0"):
        alone(tmp_path / "a.h5")
    result = alone(regular(tmp_path / "a.nc"))
    with pytest.raises(InputError, match="valid_min = 50"):
        result.project(regular(tmp_path / "b.nc", attrs={"valid_min": 50.0}))


@pytest.mark.parametrize(
    ("kind", "fill"), [("f4", 1e20), ("f8", -99.9), ("f4", 999.9), ("i2", -9999), ("f8", f4(1e36))]
)
def test_a_fill_that_is_not_declared(team, tmp_path, kind, fill):
    data = noise(20, 4, 6)
    data[3, 2, 1] = data[:, 0, 0] = fill
    path = team.on_root(lambda: regular(tmp_path / "a.nc", data.astype(kind)))
    with pytest.raises(InputError, match="looks like a fill value") as error:
        mpieof.pca(path, 3)
    advised = str(error.value).split("--missing-value=")[1].split()[0]
    result = mpieof.pca(path, 3, missing_value=advised, gaps="zero")
    assert_analysis(result, np.where(data == fill, np.nan, data))


def test_numbers_that_only_look_like_fills(tmp_path):
    data = 10 * DATA
    data[0, 0, 0] = 999  # the largest, but close to the others
    assert_read(alone(regular(tmp_path / "a.nc", data)), data)
    data[0, 0, 0] = 32767  # the wettest day, packed
    assert_read(alone(regular(tmp_path / "c.nc", i2(data), {"scale_factor": 2.0})), 2 * data)
    data[0, 0, 0] = 9999
    assert_read(alone(regular(tmp_path / "b.nc", data), missing_value="none"), data)


@pytest.mark.parametrize("attrs", [{"missing_value": "-99,9"}, {"scale_factor": np.nan}])
def test_attributes_that_are_no_numbers(tmp_path, attrs):
    with pytest.raises(InputError, match=rf"a\.nc: v: {next(iter(attrs))} is"):
        alone(regular(tmp_path / "a.nc", attrs=attrs))


PACKED = {"scale_factor": f4(0.0137), "add_offset": f4(273.15)}
TOP = 99 * 0.0137 + 273.15


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize(
    ("kind", "marker", "attrs"),
    [
        ("f4", -77.7, {"missing_value": "-77.7f"}),
        ("f4", 7e19, {"missing_value": "-5, 7.D+19"}),
        ("f4", -77.7, {"missing_value": -77.7}),
        ("f4", -77, {"fill_value": f4(-77)}),
        ("i2", -32767, PACKED),
        ("i2", -32767, {"missing_value": i2(-5)}),
        ("i2", 100, PACKED | {"valid_range": i2([1, 99])}),
        ("i2", 100, PACKED | {"valid_max": f4(TOP)}),
        ("i2", 100, {"scale_factor": -0.1, "valid_max": i2(99)}),
        ("f4", 100, PACKED | {"valid_range": f4([1, 99])}),
        ("i1", -2, {"_Unsigned": "true", "_FillValue": i1(-1), "valid_range": i1([0, -3])}),
        ("i1", -1, {"_Unsigned": "true", "missing_value": i2(-1)}),
    ],
)
def test_xarray_and_the_path_agree_on_what_is_missing(tmp_path, kind, marker, attrs):
    stored = DATA.astype(kind)
    stored[0, 0, :2], stored[:, 1, 2] = (1, 99), marker
    expected = stored * float(attrs.get("scale_factor", 1)) + float(attrs.get("add_offset", 0))
    expected = np.where(stored == stored[0, 1, 2], np.nan, expected)
    path = regular(tmp_path / "a.nc", stored, attrs)
    for data in (path, xarray.load_dataarray(path)):
        assert_read(result := alone(data), expected)
        assert result.attrs["gaps_filled"] == 0


@pytest.mark.parametrize("kind", ["i2", "f4"])
def test_era5_in_two_versions(team, tmp_path, kind):
    mixed = np.full((5, 2, 4, 6), -1, kind)
    mixed[3:, 0], mixed[:4, 1] = DATA[3:], DATA[:4]
    mixed[3, 0] += 7  # preliminary values that the final ones have replaced
    v = "time expver lat lon", mixed, {"_FillValue": -1}
    path = team.on_root(lambda: regular(tmp_path / "a.nc", v=v, expver=("expver", [5, 1])))
    for data in (path, xarray.load_dataset(path)):
        assert_analysis(result := mpieof.pca(data, 3), DATA)
        assert "expver" in str(result)
    assert_analysis(mpieof.pca(path, 3, select="expver=1"), DATA[:4])


@pytest.mark.parametrize("change", ["rewritten", "cut short"])
@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_an_input_that_changes_during_the_run(team, tmp_path, monkeypatch, format, change):
    path, read = team.on_root(lambda: regular(tmp_path / "a.nc", format=format)), NetcdfFile.read
    os.utime(path, (0, 0))
    size = path.stat().st_size
    team.barrier()

    def read_after_a_change(self, name, box):
        if name == "v":
            with path.open("r+b") as file:
                file.seek(size - 8)
                file.truncate() if change == "cut short" else file.write(bytes(8))
        return read(self, name, box)

    monkeypatch.setattr(NetcdfFile, "read", read_after_a_change)
    with pytest.raises(InputError, match=r"a\.nc changed while it was being read"):
        mpieof.pca(path, 3)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("1e-3", "0.001", True),
        ("psu", "PSU", True),
        ("PSS-78", "0.001", True),
        ("kg/(m2 s)", "kg m**-2 s**-1", True),
        ("degrees C", "Celsius", True),
        ("mb", "hPa", True),
        ("gpm", "metres", True),
        ("Widgets", "widgets", True),
        ("K", "degC", False),
        ("Pa", "hPa", False),
        ("mPa", "MPa", False),
        ("s", "s-1", False),
        ("%", "1", False),
        ("mm/day", "kg m-2 s-1", False),
        ("widgets", "K", False),
        ("", "K", False),
    ],
)
def test_spellings_of_units(one, other, same):
    assert units.same(one, other) == units.same(other, one) == same


def test_a_valid_range_of_bytes_may_say_that_they_are_unsigned(tmp_path):
    stored, attrs = (DATA + 120).astype("u1").view(i1), {"valid_range": i2([0, 255])}
    path = write(tmp_path / "a.nc", time=("time", range(5), DAYS), v=("time y x", stored, attrs))
    assert_read(alone(path), DATA + 120)


def test_units_are_compared_though_the_first_file_has_none(tmp_path):
    for i, attrs in enumerate([{}, {"units": "K"}, {"units": "degC"}]):
        regular(tmp_path / f"{i}.nc", attrs=attrs, time=("time", np.arange(5.0) + 5 * i, DAYS))
    with pytest.raises(InputError, match=r"1\.nc and .*2\.nc have v in K and in degC"):
        alone(tmp_path / "?.nc")
