"""Time: calendars and units against cftime, finding the axis, and joining files."""

import random
import re
import warnings

import cftime
import netCDF4
import numpy as np
import pytest
import xarray
from cf_files import (
    DATA,
    DAYS,
    LAT,
    LON,
    NORTH,
    alone,
    assert_analysis,
    assert_read,
    assert_usable,
    cells,
    dates_of,
    letters,
    noise,
    regular,
)

import mpieof
from mpieof import InputError
from mpieof.climate.time import clock

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
TWO_YEARS, MONTHS = noise(24, 4, 6), np.arange(24) % 12


def stamps(values, units, calendar):
    return [clock.spelt(m, calendar, True) for m in clock.moments_of(values, units, calendar)]


def cftime_stamps(values, units, calendar):
    return [str(date)[:16] for date in cftime.num2date(values, units, calendar)]


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(
    "units",
    ["days since 1-1-1", "hours since 1582-10-01 06:30", "days since 1900-02-28T23:00:00+02:00"],
)
def test_dates_are_those_of_cftime(calendar, units):
    values = np.r_[np.arange(800), np.random.default_rng(0).integers(0, 4 * 10**6, 300) / 4]
    assert stamps(values, units, calendar) == cftime_stamps(values, units, calendar)


def test_mutated_units_give_the_dates_of_cftime_or_none():
    rng, values, compared = random.Random(0), np.array([0, 1.5, 400]), 0
    # Only the plain form has a single reading: cftime passes over text that it does not know.
    plain = re.compile(r"\w+ since [1-9]\d{0,3}-\d\d?-\d\d?( \d\d?:\d\d?(:\d\d?)?)?")
    seeds = "days since 1850-01-21", "hours since 1979-2-28 06:30:00", "months since 1-1", "yyyymm"
    for _ in range(3000):
        text, calendar = list(rng.choice(seeds)), rng.choice(CALENDARS)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text[at : at + rng.randint(0, 1)] = rng.choice([*"0123456789-+:. TZe٣", "", "9" * 30])
        units = "".join(text)
        try:
            mine = stamps(values, units, calendar)
        except clock.NoDates:
            continue
        if plain.fullmatch(units):
            try:
                with warnings.catch_warnings(action="error"):
                    theirs = cftime_stamps(values, units, calendar)
            except ValueError:
                continue
            compared += 1
            assert mine == theirs, (units, calendar)
    assert compared > 50


@pytest.mark.parametrize(
    ("calendar", "days"), [("360_day", [30] * 12), ("365_day", [31, 28, 31, 30, 31, 30, 31, 31])]
)
def test_seasons_and_periods_are_in_the_files_calendar(tmp_path, calendar, days):
    days = np.tile([*days, 30, 31, 30, 31][:12], 2)
    # The last day of each month of 2400, which is a leap year in the standard calendar.
    times = np.cumsum(days) - 1.0 + 400 * days[:12].sum()
    path = regular(
        tmp_path / "a.nc", TWO_YEARS, time=("time", times, DAYS | {"calendar": calendar})
    )
    assert_analysis(alone(path, anomaly="monthly"), TWO_YEARS, groups=MONTHS)
    assert_read(alone(path, select="time=2400-02:2400-12-31"), TWO_YEARS[1:12])
    assert_read(alone(path, months="12,1"), TWO_YEARS[[0, 11, 12, 23]])


@pytest.mark.parametrize(
    ("values", "units"),
    [
        (np.arange(24.0), "months since 1979-01-01"),
        (0.5 + np.arange(24.0), "months since 1960-01-01"),
        (19790115.5 + 100 * MONTHS + 10000 * (np.arange(24) // 12), "day as %Y%m%d.%f"),
        (1979 + (0.5 + np.arange(24)) / 12, "years since 0-1-1"),
    ],
)
def test_time_that_cftime_rejects_but_is_plain(tmp_path, values, units):
    path = regular(tmp_path / "a.nc", TWO_YEARS, time=("time", values, {"units": units}))
    assert_read(alone(path, months=[1, 3]), TWO_YEARS[[0, 2, 12, 14]])
    assert_analysis(result := alone(path, anomaly="monthly"), TWO_YEARS, groups=MONTHS)
    assert_usable(result, path, tmp_path)
    with xarray.open_dataset(tmp_path / "result.nc") as opened:
        np.testing.assert_array_equal(opened.time, values)
        assert opened.time.source_units == units


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        (("time", np.zeros(5), DAYS), "do not tell the steps apart"),
        (("time", np.arange(5.0), {"units": "fortnights since the flood"}), "are not like"),
        (("time", np.arange(5.0), DAYS | {"calendar": "martian"}), "martian"),
        (("time", [0, 1, np.nan, 3, 4], DAYS), "missing"),
        (None, "no time coordinate"),
    ],
)
def test_time_without_dates(tmp_path, time, cause):
    path = regular(tmp_path / "a.nc", time=time)
    assert_analysis(result := alone(path, detrend=True), DATA, times=np.arange(5.0))
    assert_usable(result, path, tmp_path)
    xarray.open_dataset(tmp_path / "result.nc").close()
    for options in ({"anomaly": "monthly"}, {"months": 1}):
        with pytest.raises(InputError, match=f"needs dates.*{cause}"):
            alone(path, **options)


def test_a_mean_stamped_at_its_end_belongs_to_its_own_month(tmp_path):
    ends = 30.0 * np.arange(25)
    time = "time", ends[1:], DAYS | {"calendar": "360_day", "bounds": "b"}
    path = regular(tmp_path / "a.nc", TWO_YEARS, time=time, b=("time two", cells(ends)))
    assert_read(alone(path, months=1), TWO_YEARS[[0, 12]])
    assert_read(alone(path, select="time=2000"), TWO_YEARS[:12])
    with pytest.raises(InputError, match=r"one step for each calendar month.*nothing is left"):
        alone(path, select="time=2000", anomaly="monthly")


def test_a_trend_is_against_time_not_position(tmp_path):
    times = np.array([0.0, 1, 2, 30, 31])
    path = regular(tmp_path / "a.nc", time=("time", times, DAYS))
    assert_analysis(alone(path, detrend=True), DATA, times=times)
    regular(path, attrs={"coordinates": "nino"}, time=None, nino=("time", times))
    assert_analysis(alone(path, detrend=True), DATA, times=np.arange(5.0))


@pytest.mark.parametrize(
    ("dim", "changes", "options"),
    [
        ("n", {"n": ("n", np.arange(5.0), DAYS)}, {}),
        ("n", {"n": ("n", np.arange(5.0), {"axis": "T"})}, {}),
        ("n", {"when": ("n", np.arange(5.0), DAYS)}, {}),
        ("Time", {}, {}),
        ("timestep", {}, {}),
        ("frtime", {"frtime": ("frtime", np.arange(5.0), {"units": "hours"})}, {}),
        ("n", {"unlimited": ["n"]}, {}),
        ("n", {}, {"time_dim": "n"}),
        ("n", {"member": ("n", np.arange(5))}, {"time_dim": "member"}),
    ],
)
def test_time_is_found_in_any_position(tmp_path, dim, changes, options):
    v = f"lat {dim} lon", DATA.transpose(1, 0, 2), {"coordinates": "when"}
    assert_analysis(alone(regular(tmp_path / "a.nc", time=None, v=v, **changes), **options), DATA)


@pytest.mark.parametrize("time_dim", [None, "step"])
def test_unclear_time_names_the_option(tmp_path, time_dim):
    path = regular(tmp_path / "a.nc", time=None, v=("n m lat lon", np.stack([DATA, DATA])))
    with pytest.raises(InputError, match=r"a\.nc: v has no dimension.*--time-dim: n, m\."):
        alone(path, time_dim=time_dim)


FIRSTS = [f"2001-0{month}-01" for month in range(1, 6)]


@pytest.mark.parametrize(
    ("dim", "dates"),
    [
        ("Time", {"Times": ("Time n", letters(f"{day}_06:00:00" for day in FIRSTS))}),
        ("Time", {"xtime": ("Time n", letters(f"{day}_06:00:00   " for day in FIRSTS))}),
        ("time", {"time": ("time", FIRSTS)}),
        ("date", {"date": ("date", [int(day.replace("-", "")) for day in FIRSTS])}),
    ],
)
def test_dates_that_are_written_out(tmp_path, dim, dates):
    path = regular(tmp_path / "a.nc", **{"time": None, "v": (f"{dim} lat lon", DATA)} | dates)
    assert_read(result := alone(path, months=[2, 4, 5]), DATA[[1, 3, 4]])
    assert_usable(result, path, tmp_path, months=[2, 4, 5])


def test_a_forecast_belongs_to_the_time_for_which_it_holds(tmp_path):
    days = np.arange(29.0, 34)
    path = regular(
        tmp_path / "a.nc",
        attrs={"coordinates": "number step valid_time expver"},
        time=("time", days - 1, DAYS | {"standard_name": "forecast_reference_time"}),
        valid_time=("time", days, DAYS | {"standard_name": "time"}),
        expver=("time", ["0001"] * 4 + ["0005"]),
        step=("", 24.0, {"units": "hours", "standard_name": "forecast_period"}),
        number=("", 0),
    )
    assert_read(result := alone(path, months=2), DATA[2:])
    assert_usable(result, path, tmp_path, months=2)


# Several files


def test_files_out_of_order_and_each_with_its_own_epoch(team, tmp_path):
    def make():
        units = ["days since 2000-01-04", "hours since 2000-01-01", "days since 1999-12-31"]
        parts = zip([[3, 4], [0, 2], [1]], [[0.0, 1], [0.0, 48], [2.0]], units, strict=True)
        for i, (steps, values, unit) in enumerate(parts):
            regular(tmp_path / f"{i}.nc", DATA[steps], time=("time", values, {"units": unit}))

    team.on_root(make)
    assert_read(result := mpieof.pca(tmp_path / "*.nc"), DATA)
    assert dates_of(result) == [f"2000-01-0{day} 00:00:00" for day in range(1, 6)]


@pytest.mark.parametrize("dims", ["", "time"])
def test_files_of_one_step_whose_field_has_no_time_dimension(tmp_path, dims):
    for step in range(5):
        when = np.full([1] * len(dims.split()), float(step))
        regular(
            tmp_path / f"day{9 - step}.nc",
            time=(dims, when, DAYS | {"bounds": "b"}),
            b=(f"{dims} two", when[..., None] + [0, 1]),
            began=("", step - 1.0, DAYS | {"standard_name": "forecast_reference_time"}),
            v=("lat lon", DATA[step], {"coordinates": "began time"}),
        )
    assert_analysis(result := alone(tmp_path / "day*"), DATA)
    assert dates_of(result)[-1] == "2000-01-05 00:00:00"
    assert_read(result, DATA)
    assert_usable(result, tmp_path / "day*", tmp_path)


def test_the_same_step_in_two_files(team, tmp_path):
    def make():
        late = regular(tmp_path / "a.nc", DATA + 1, time=("time", np.arange(4.0, 9), DAYS))
        return [late, regular(tmp_path / "b.nc")]

    paths = team.on_root(make)
    with pytest.raises(InputError, match=r"b\.nc and .*a\.nc both hold 2000-01-05.*--overlap"):
        mpieof.pca(paths)
    assert_read(mpieof.pca(paths, overlap="first"), np.r_[DATA, DATA[1:] + 1])
    assert_read(mpieof.pca(paths, overlap="last"), np.r_[DATA[:4], DATA + 1])
    assert_read(mpieof.pca(paths, select="time=2000-01-06:"), DATA[1:] + 1)


def test_the_same_month_stamped_on_different_days(tmp_path):
    starts, attrs = 30.0 * np.arange(5), DAYS | {"calendar": "360_day"}
    regular(tmp_path / "a.nc", time=("time", starts, attrs))
    regular(tmp_path / "b.nc", time=("time", starts + 135, attrs))
    with pytest.raises(InputError, match="both hold 2000-05"):
        alone(tmp_path / "*.nc")


LATER = "time", np.arange(5.0, 10)


def level(value):
    return {"p": ("", value, {"units": "hPa"})}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lat": ("lat", LAT + 1, NORTH)}, "different grids: lat -50.0 against -49.0"),
        ({"lat": ("lat", LAT[::-1], NORTH)}, "different grids"),
        ({"data": DATA[..., :3], "lon": ("lon", LON[:3])}, "4 × 6 points against 4 × 3"),
        (level(850.0), "p 500.0 against 850.0"),
        ({"time": (*LATER, DAYS | {"calendar": "noleap"})}, "standard calendar against the noleap"),
        ({"attrs": {"units": "degC"}}, "in K and in degC"),
    ],
)
def test_files_that_do_not_belong_together(team, tmp_path, changes, message):
    def make():
        usual = {"attrs": {"units": "K", "coordinates": "p"}, **level(500.0)}
        regular(tmp_path / "a.nc", **usual)
        regular(tmp_path / "b.nc", **usual | {"time": (*LATER, DAYS)} | changes)

    team.on_root(make)
    with pytest.raises(InputError, match=rf"a\.nc and .*b\.nc.*{message}"):
        mpieof.pca(tmp_path / "*.nc")


def test_files_that_differ_only_in_spelling_and_rounding(tmp_path):
    regular(tmp_path / "a.nc", attrs={"units": "m/s"}, lat=("lat", LAT + 0.1, NORTH))
    regular(
        tmp_path / "b.nc",
        attrs={"units": "m s**-1"},
        lat=("lat", (LAT + 0.1).astype("f4"), NORTH),
        time=(*LATER, DAYS | {"calendar": "proleptic_gregorian"}),
    )
    assert_read(alone(tmp_path / "*.nc"), np.r_[DATA, DATA])


def test_variables_in_their_own_files_on_their_own_grids(tmp_path):
    other = noise(5, 3, 6, seed=1)
    for i, steps in enumerate([[0, 1], [2, 3, 4]]):
        regular(tmp_path / f"in{i}.nc", DATA[steps], time=("time", np.array(steps, float), DAYS))
    regular(tmp_path / "in2.nc", v=None, lat=("lat", LAT[:3] + 5, NORTH), w=("time lat lon", other))
    result = alone(tmp_path / "in*", var=["v", "w"])
    assert_read(result, np.c_[DATA.reshape(5, -1), other.reshape(5, -1)])
    assert_usable(result, tmp_path / "in*", tmp_path)
    with netCDF4.Dataset(tmp_path / "result.nc") as file:
        assert file["eofs_w"].dimensions == ("mode", "lat_w", "lon")
        np.testing.assert_array_equal(file["lat_w"][:], LAT[:3] + 5)
    with pytest.raises(InputError, match="v and w are not at the same times"):
        alone([tmp_path / "in1.nc", tmp_path / "in2.nc"], var=["v", "w"])
