"""Dates as real files give them: stamps and bounds that disagree, and spellings beside CF's."""

import cftime
import netCDF4
import numpy as np
import pytest
import xarray
from cf_files import DAYS, LAT, alone, assert_analysis, assert_read, cells, letters, noise, regular
from mpi4py import MPI

import mpieof
from mpieof import InputError
from mpieof.climate.time.axis import TimeAxis

STEPS = np.arange(24)
DATA, MONTHS = noise(24, 4, 6), STEPS % 12


def firsts(count=25, units=DAYS["units"], year=2000, calendar="standard"):
    dates = [
        cftime.datetime(year + i // 12, i % 12 + 1, 1, calendar=calendar) for i in range(count)
    ]
    return np.array(cftime.date2num(dates, units, calendar), float)


EDGES = firsts()
STARTS, MIDDLES, ENDS = EDGES[:-1], EDGES[:-1] + 14, EDGES[1:]


def dated(path, values, attrs=DAYS, bounds=None, data=DATA, about=(), **others):
    attrs = attrs | ({} if bounds is None else {"bounds": "b"})
    b = None if bounds is None else ("time two", bounds)
    regular(path, data, **{"time": ("time", values, attrs), "b": b} | others)
    with netCDF4.Dataset(path, "a") as file:
        file.setncatts(dict(about))
    return path


def assert_months(source, **options):
    """The steps are taken for January to December, twice."""
    assert_read(alone(source, months=[1, 3], **options), DATA[[0, 2, 12, 14]])
    assert_analysis(result := alone(source, anomaly="monthly", **options), DATA, groups=MONTHS)
    return result


def since(epoch, unit="days", **attrs):
    return {"units": f"{unit} since {epoch}", **attrs}


def spoilt(bounds, step, wrong):
    bounds[step] = wrong
    return bounds


HALFWAY = cells(np.r_[-15.5, (EDGES[1:] + EDGES[:-1]) / 2])
SECONDS = since("1900-01-01", "seconds")
PALEO = [32, 29, 32, 31, 31, 30, 29, 29, 29, 31, 31, 31]
LEAPING = {"month_lengths": PALEO, "leap_year": 4, "leap_month": 1, "calendar": "126 kyr B.P."}
MONTHLY = {
    "bounds halfway between firsts": (STARTS, DAYS, HALFWAY),
    "float32 seconds": (firsts(24, SECONDS["units"]).astype("f4"), SECONDS),
    "months of equal length": (STEPS * 365.25 / 12, DAYS),
    "the last days of months": (ENDS - 1, DAYS),
    "bounds over many years": (MIDDLES, DAYS, np.c_[firsts(24, year=1971), ENDS]),
    "bounds of a running total": (ENDS - 1, DAYS, np.c_[0 * ENDS, ENDS - 1]),
    "bounds a month off": (MIDDLES, DAYS, cells(EDGES) + 31),
    "bounds never written": (MIDDLES, DAYS, np.full((24, 2), 9.969209968386869e36)),
    "one wrong bound": (ENDS, DAYS, spoilt(cells(EDGES), 2, 0)),
    "bounds backwards": (ENDS, DAYS, cells(EDGES)[:, ::-1]),
    "year 0": (firsts(24, "days since 0-1-1", 850, "proleptic_gregorian"), since("0000-01-01")),
    "gregorian_proleptic": (STARTS, DAYS | {"calendar": "gregorian_proleptic"}),
    "ROMS": (30.0 * STEPS, DAYS | {"calendar": "360.0 days in every year"}),
    "GFDL": (30.0 * STEPS, DAYS | {"calendar_type": "THIRTY_DAY_MONTHS"}),
    "a calendar that is a number": (30.0 * STEPS, DAYS | {"calendar": 360}),
    "an epoch of digits": (STARTS, since("20000101")),
    "a comma": (STARTS, since("2000-1-1, 00:00:00")),
    "a time zone": (STARTS, since("2000-01-01 00:00:00 +02:00")),
    "a named time zone": (STARTS, since("2000-01-01 00:00:00 CET")),
    "decimal years": (2000 + (STEPS + 0.5) / 12, {"units": "year A.D."}),
    "rounded decimal years": (np.round(1979 + STEPS / 12, 2), {}),
    "month_lengths": (np.cumsum(PALEO * 2) - 0.5, since("1-1-1", month_lengths=PALEO)),
    "leap months": (np.cumsum([0, 33, *PALEO[1:], *PALEO[:-1]]), since("8-1-1", **LEAPING)),
}


@pytest.mark.parametrize("kind", MONTHLY)
def test_one_step_in_each_month(tmp_path, kind):
    assert_months(dated(tmp_path / "a.nc", *MONTHLY[kind]))


def test_stamps_are_settled_across_files_and_the_result_remembers(team, tmp_path):
    def make():
        for i in STEPS:
            dated(tmp_path / f"in{i}.nc", [i * 365.25 / 12], data=DATA[[i]])

    team.on_root(make)
    mpieof.pca(tmp_path / "in*", 99, months=[2, 3], anomaly="monthly").save(tmp_path / "result.nc")
    loaded = mpieof.load(tmp_path / "result.nc")
    assert_read(loaded, DATA[[1, 2, 13, 14]])
    assert "2000-02-01 to 2001-03-01, standard calendar; stamps near the 1st" in str(loaded)


def test_yearly_means_keep_their_bounds_though_their_middle_is_near_a_first(tmp_path):
    edges = firsts(61)[::12]
    path = dated(tmp_path / "a.nc", edges[1:], bounds=cells(edges), data=DATA[:5])
    assert_read(alone(path, select="time=2000:2002"), DATA[:3])


def test_days_in_float32_seconds(tmp_path):
    seconds = (86400.0 * (36524 + STEPS)).astype("f4")
    path = dated(tmp_path / "a.nc", seconds, SECONDS)
    for day in (3, 4, 5):
        days = f"time=2000-01-0{day}:2000-01-0{day + 2}"
        assert_read(alone(path, select=days), DATA[day - 1 : day + 2])


@pytest.mark.parametrize("form", ["DataArray", "lost bounds", "NCAR-CSM", "from February"])
def test_stamps_that_may_end_their_month(tmp_path, form):
    path = tmp_path / "a.nc"
    if form == "DataArray":
        source = xarray.load_dataset(dated(path, ENDS, bounds=cells(EDGES))).v
    elif form == "lost bounds":
        source = dated(path, ENDS, DAYS | {"bounds": "time_bnds"})
    elif form == "from February":
        source = xarray.load_dataset(dated(path, ENDS)).v.assign_attrs(cell_methods="time: mean")
    else:
        source = dated(path, ENDS, about={"Conventions": "NCAR-CSM"})
    with pytest.raises(InputError, match=r"--months needs.*--stamps start or --stamps end"):
        alone(source, months=1)
    assert_analysis(unsure := alone(source, anomaly="monthly"), DATA, groups=MONTHS)
    assert "taken for the starts" in str(unsure)
    assert_read(alone(source, months=2, stamps="start"), DATA[[0, 12]])
    assert_months(source, stamps="end").save(tmp_path / "result.nc")
    loaded = mpieof.load(tmp_path / "result.nc", comm=MPI.COMM_SELF)
    assert "2000-01-16 to 2001-12-16" in str(loaded)
    assert_read(loaded, DATA)


def test_means_that_begin_in_january_start_their_months(tmp_path):
    source = xarray.load_dataset(dated(tmp_path / "a.nc", STARTS)).v
    assert_months(source.assign_attrs(cell_methods="time: mean"))


def test_stamps_is_only_for_the_files_without_bounds(tmp_path):
    dated(tmp_path / "a.nc", ENDS[:12], bounds=cells(EDGES)[:12], data=DATA[:12])
    dated(tmp_path / "b.nc", ENDS[12:], data=DATA[12:])
    assert_months(tmp_path / "*.nc", stamps="end")


@pytest.mark.parametrize("steps", [1, 12])
def test_monthly_files_whose_calendars_differ(tmp_path, steps):
    for i in STEPS[::steps]:
        calendar = "360_day" if i < 12 else "noleap"
        times = firsts(24, calendar=calendar)[i : i + steps]
        attrs = DAYS | {"calendar": calendar}
        dated(tmp_path / f"{i}.nc", times, attrs, data=DATA[i : i + steps])
    assert "joined by year and month" in str(assert_months(tmp_path / "*.nc"))


def test_one_step_files_that_hold_a_month_twice(tmp_path):
    for i, day in enumerate([*MIDDLES[:4], MIDDLES[2] + 1]):
        dated(tmp_path / f"{i}.nc", [day], data=DATA[[i]])
    with pytest.raises(InputError, match=r"2\.nc and .*4\.nc both hold 2000-03"):
        alone(tmp_path / "*.nc")
    assert_read(alone(tmp_path / "*.nc", overlap="last"), DATA[[0, 1, 4, 3]])


@pytest.mark.parametrize("days", [1, 15, 30])
@pytest.mark.parametrize("bounded", [False, True])
def test_one_step_files_that_are_not_monthly_repeat_nothing(tmp_path, days, bounded):
    for i in range(5):
        day = 182.0 + days * i
        bounds = [[day - days / 2, day + days / 2]] if bounded else None
        dated(tmp_path / f"{i}.nc", [day], bounds=bounds, data=DATA[[i]])
    assert_read(result := alone(tmp_path / "*.nc"), DATA[:5])
    assert "Steps" not in str(result)


def test_variables_are_paired_by_month(tmp_path):
    field = {"v": None, "w": ("time lat lon", DATA)}
    dated(tmp_path / "a.nc", MIDDLES)
    dated(tmp_path / "b.nc", 30.0 * STEPS, DAYS | {"calendar": "360_day"}, **field)
    assert len(alone(tmp_path / "*.nc", var=["v", "w"]).pcs) == 24
    dated(tmp_path / "b.nc", ENDS, **field)
    with pytest.raises(InputError, match="2000-01-15 against 2000-02-01"):
        alone(tmp_path / "*.nc", var=["v", "w"])


def test_files_dated_by_their_coverage(tmp_path):
    for i, name in enumerate("dbca"):
        # A composite of satellite passes begins in the last minutes of the month before.
        about = {
            "time_coverage_start": f"2000-0{i + 1}-{ENDS[i] - STARTS[i]:.0f}T23:50:00Z",
            "time_coverage_end": f"20000{i + 3}01T020000Z",
        }
        dated(tmp_path / f"{name}.nc", [], about=about, time=None, v=("lat lon", DATA[i]))
    assert_read(alone(tmp_path / "*.nc", months=[2, 3, 5]), DATA[[0, 1, 3]])


REFERENCE = DAYS | {"standard_name": "forecast_reference_time"}


@pytest.mark.parametrize(
    ("start", "lead"),
    [
        (("", 0.0), ("n", 24 * MIDDLES, {"units": "hours"})),
        (("n", 0 * STEPS), ("n", MIDDLES, {"units": "days"})),
        (("", 0.0), ("n", STEPS + 0.5, {"units": "months"})),
        (("n", MIDDLES - 40), ("", 40.0, {"units": "days"})),
    ],
)
def test_forecasts_with_lead_times(tmp_path, start, lead):
    v = "n lat lon", DATA, {"coordinates": "start lead"}
    assert_months(regular(tmp_path / "a.nc", time=None, v=v, start=(*start, REFERENCE), lead=lead))


def texts(form, steps=STEPS):
    return "Time n", letters(form.format(2000 + i // 12, i % 12 + 1) for i in steps)


@pytest.mark.parametrize("epoch", ["1999-06-01 00:00:00", "simulation start"])
def test_wrf_is_dated_by_its_text(tmp_path, epoch):
    xtime = "Time", (1440 * STARTS).astype("f4"), since(epoch, "minutes")
    v, times = ("Time lat lon", DATA, {"coordinates": "XTIME"}), texts("{}-{:02}-01_00:00:00")
    assert_months(regular(tmp_path / "a.nc", time=None, v=v, XTIME=xtime, Times=times))


def test_mpas_means_are_dated_by_their_start_in_the_models_calendar(tmp_path):
    path = dated(
        tmp_path / "a.nc",
        [],
        about={"config_calendar_type": "gregorian_noleap"},
        time=None,
        v=("Time lat lon", DATA),
        xtime=texts("{}-{:02}-01_00:00:00", STEPS + 1),
        xtime_startMonthly=texts("{}-{:02}-01_00:30:00"),
    )
    assert "noleap calendar" in str(assert_months(path))


@pytest.mark.parametrize("attrs", [DAYS | {"calendar": [1, 2]}, {"units": [1.0, 2.0], "axis": "T"}])
def test_a_calendar_or_units_that_are_not_text(tmp_path, attrs):
    assert_analysis(result := alone(path := dated(tmp_path / "a.nc", STARTS, attrs)), DATA)
    result.save(tmp_path / "result.nc")
    with pytest.raises(InputError, match="needs dates"):
        alone(path, months=1)


@pytest.mark.parametrize("dim", ["lev", "member", "p"])
def test_levels_and_members_are_not_time(tmp_path, dim):
    p = ("p", 10.0 * STEPS, {"units": "hPa"}) if dim == "p" else None
    path = regular(tmp_path / "a.nc", time=None, v=(f"{dim} lat lon", DATA), p=p, unlimited=[dim])
    with pytest.raises(InputError, match=rf"clearly time\. Choose with --time-dim: {dim}\."):
        alone(path)


def test_the_grid_is_never_offered_as_time(tmp_path):
    path = regular(tmp_path / "a.nc", time=None, v=("lat lon", DATA[0]), unlimited=["lat"])
    with pytest.raises(InputError, match=r"clearly time\. If it is a single step"):
        alone(path)


@pytest.mark.parametrize(
    "layout",
    [
        {"v": ("station obs", DATA[:4, 0]), "time": ("station obs", DATA[:4, 1], DAYS)},
        {"count": ("station", [6] * 4, {"sample_dimension": "obs"})},
        {"index": ("obs", STEPS % 4, {"instance_dimension": "station"})},
        {"lat": ("obs", 1.0 * STEPS)},
    ],
)
def test_stations_with_times_of_their_own(tmp_path, layout):
    usual = {"v": ("obs", DATA[:, 0, 0]), "time": ("obs", STARTS, DAYS), "lat": ("station", LAT)}
    variables = usual | layout
    variables["v"] += ({"coordinates": "time lat"},)
    with pytest.raises(InputError, match="this layout is not read"):
        alone(regular(tmp_path / "a.nc", lon=None, **variables), var="v")


@pytest.mark.parametrize(
    ("days", "cadence"),
    [
        (np.r_[0:9, 20:30], "daily"),
        (np.delete(STARTS, [3, 4, 9]), "monthly"),
        (np.r_[STARTS[:12], MIDDLES[12:]], "monthly"),
        (firsts(120)[::12], "annual"),
        (STEPS / 4, None),
        (STEPS * 5, None),
        (STARTS[::3], None),
        (np.array([0, 1, 2.4, 3.9, 5.2]), None),
    ],
)
def test_cadence(days, cadence):
    start = 86400.0 * 730485  # 2000-01-01
    time = TimeAxis("time", 0, {}).redated(start + 86400.0 * days, None, "standard")
    assert time.cadence == cadence
