"""xarray objects mean what their files do; and public files, as they come."""

from pathlib import Path

import iris_sample_data
import numpy as np
import pandas as pd
import pytest
import xarray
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
    assert_areas,
    assert_read,
    assert_usable,
    cells,
    dates_of,
    noise,
    regular,
    write,
)

import mpieof
from mpieof import InputError

SAMPLES = Path(iris_sample_data.path)
TWO_YEARS = noise(24, 4, 6)


def labelled(time):
    return xarray.DataArray(DATA, {"time": time, "lat": LAT, "lon": LON}, ("time", "lat", "lon"))


@pytest.mark.parametrize("how", [{}, {"decode_cf": False}, {"chunks": {"time": 5, "lon": 4}}])
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_data_array_gives_the_same_as_its_file(team, tmp_path, calendar, how):
    if "chunks" in how:
        pytest.importorskip("dask")
    stored = TWO_YEARS.astype("i2")
    stored[:, 0, 0], stored[:, 1, 1] = -1, 500
    attrs = {"scale_factor": 0.5, "add_offset": 270.0, "_FillValue": -1, "valid_max": np.int16(99)}
    time = "time", 15 + 30.2 * np.arange(24), DAYS | {"calendar": calendar}
    path = team.on_root(lambda: regular(tmp_path / "a.nc", stored, attrs, time=time))
    options = {"anomaly": "monthly", "detrend": True, "select": ["lon=-70:130", "time=2000-02:"]}
    expected = mpieof.pca(path, 3, **options)
    with xarray.open_dataset(path, **how) as dataset:
        result = mpieof.pca(dataset.v, 3, **options)
    np.testing.assert_allclose(result.singular_values, expected.singular_values, rtol=1e-6)
    np.testing.assert_allclose(result.eofs, expected.eofs, atol=1e-5)
    assert dates_of(result) == dates_of(expected)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("coords", [True, "all"])
def test_a_dataset_keeps_its_bounds_and_areas(tmp_path, coords, calendar):
    ends, areas = np.array([0.0, 31, 59.5, 90.5, 120.5, 151.5]), noise(4, 6)
    path = regular(
        tmp_path / "a.nc",
        attrs={"cell_measures": "area: a"},
        time=("time", ends[1:], DAYS | {"bounds": "b", "calendar": calendar}),
        b=("time two", cells(ends)),
        a=("lat lon", areas),
    )
    with xarray.open_dataset(path, decode_coords=coords) as dataset:
        assert_analysis(result := alone(dataset, months=[1, 2, 3]), DATA[:3], areas)
        assert_usable(result, dataset, tmp_path, months=[1, 2, 3])


@pytest.mark.parametrize(
    "time",
    [
        pd.date_range("2001-01-30", periods=5),
        pd.date_range("2001-01-30", periods=5, unit="s"),
        pd.period_range("2001-01-30", periods=5),
        xarray.date_range("0005-01-29", periods=5, calendar="360_day", use_cftime=True),
        ["2001-01-30", "2001-01-31", "2001-02-01", "2001-02-02", "2001-02-03"],
    ],
)
def test_arrays_that_were_never_a_file(tmp_path, time):
    assert_analysis(result := alone(labelled(time), months=2), DATA[2:])
    assert_usable(result, labelled(time), tmp_path, months=2)


def test_a_calendar_that_was_converted(tmp_path):
    time = "time", np.arange(57.0, 62), DAYS | {"calendar": "noleap"}
    with xarray.open_dataset(regular(tmp_path / "a.nc", time=time)) as dataset:
        array = dataset.v.load()
    days = pd.date_range("2000-02-27", periods=5)
    array["time"] = array.time.copy(data=days).variable
    assert array.time.encoding["calendar"] == "noleap"
    assert_read(alone(array, months=2), DATA[:3])


def test_other_kinds_of_coordinates(tmp_path):
    array = labelled(pd.to_timedelta(np.arange(5), "h")).assign_coords(
        zone=("lat", pd.Categorical(list("ssnn"))),
        name=("lon", pd.array(list("abcdef"), "string")),
        land=(("lat", "lon"), DATA[0] > 50),
        run="r1",
        start=np.datetime64("2001-01-01"),
    )
    array.lat.attrs |= {"a": None, "b": [[1], [1, 2]], "c": np.ones((2, 2)), "d": True, "e": [1, 2]}
    assert_analysis(result := alone(array.transpose("lat", "time", "lon")), DATA)
    assert_usable(result, array, tmp_path)


def test_stacked_points(tmp_path):
    array = labelled(np.arange(5)).stack(point=["lat", "lon"])
    with pytest.raises(InputError, match="--weights"):
        alone(array)
    result = alone(array, weights="coslat")
    np.testing.assert_allclose(result.weights**2, np.repeat(np.cos(np.radians(LAT)), 6))
    assert_usable(result, array, tmp_path)


def test_stacked_steps(tmp_path):
    array = labelled(pd.date_range("2001", periods=5)).expand_dims(member=2)
    array = array.stack(sample=["member", "time"])
    assert_analysis(result := alone(array), np.r_[DATA, DATA], AREAS)
    assert_usable(result, array, tmp_path)


def test_a_field_has_the_latitudes_that_its_file_names(tmp_path):
    lat, lon = np.meshgrid(LAT, LON, indexing="ij")
    path = write(
        tmp_path / "a.nc",
        ULAT=("y x", lat + 10, NORTH),
        TLAT=("y x", lat, NORTH),
        TLONG=("y x", lon, EAST),
        u=("time y x", DATA, {"coordinates": "TLONG ULAT"}),
        t=("time y x", DATA, {"coordinates": "TLONG TLAT"}),
    )
    with xarray.open_dataset(path) as dataset:
        for name in "tu":
            assert_areas(alone(dataset[name]), alone(path, var=name).weights ** 2)


def test_el_nino_in_the_ostia_analysis(team):
    result = mpieof.pca(SAMPLES / "ostia_monthly.nc", 1, anomaly="monthly")
    assert f"{result.explained_variance_ratio[0]:.1%}" == "65.9%"


@pytest.mark.parametrize("name", ["A1B_north_america.nc", "NEMO/*.nc", "SOI_Darwin.nc"])
def test_public_files_give_usable_results(tmp_path, name):
    assert_usable(alone(SAMPLES / name, 2), SAMPLES / name, tmp_path)


@pytest.mark.parametrize("zone", ["+09:00", "+05:30", "-03:30"])
def test_months_of_a_time_zone_survive_decoding(tmp_path, zone):
    firsts = pd.date_range("2000-01", periods=24, freq="MS")
    time = "time", (firsts - firsts[0]).days, {"units": f"days since 2000-01-01T00:00:00{zone}"}
    path = regular(tmp_path / "a.nc", time=time, v=("time lat lon", TWO_YEARS))
    januaries = alone(xarray.load_dataset(path), months=[1], k=1)
    assert list(januaries.to_xarray().time.values) == list(firsts[::12])


def test_the_counts_of_a_ragged_array_are_not_taken_for_its_data():
    counts = "station", [6] * 4, {"sample_dimension": "obs"}
    ragged = xarray.Dataset({"count": counts, "v": ("obs", TWO_YEARS[:, 0, 0])})
    with pytest.raises(InputError, match="v is a ragged array"):
        alone(ragged)


def test_dates_that_xarray_has_decoded_in_the_wrong_calendar_are_refused():
    attrs = {"units": "days since 2000-01-01", "month_lengths": [30] * 11 + [35]}
    values = np.random.default_rng(0).standard_normal((24, 5))
    stored = xarray.Dataset(
        {"v": (("time", "x"), values)}, {"time": ("time", 30 * np.arange(24), attrs)}
    )
    with pytest.raises(InputError, match="month_lengths"):
        alone(xarray.decode_cf(stored))
