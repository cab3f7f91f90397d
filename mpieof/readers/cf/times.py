"""When a variable's steps are, from wherever its file says so."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.time import clock
from mpieof.climate.time.axis import REMARK, TimeAxis
from mpieof.climate.time.calendars import DAY, day_number
from mpieof.climate.time.spellings import calendar_meant, in_cf_terms, respelt
from mpieof.climate.time.stamps import with_credible_bounds
from mpieof.readers.cf.timedims import (
    is_named_for_time,
    is_reference_time,
    lead_times,
    time_coordinates,
    time_dim,
)
from mpieof.readers.dataset import Dataset, Header, short_name

_WRF_TIMES = "Times"
_MPAS_TIMES = "xtime_startMonthly", "xtime_startDaily", "xtime"  # xtime is at the end of a mean
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?")
_GREGORIAN = "proleptic_gregorian"


def time_of(dataset: Dataset, name: str, given: str | None) -> TimeAxis:
    """A variable's steps. One with a single time and no dimension for it has one step."""
    singles, covered = time_coordinates(dataset, name, ()), _coverage(dataset)
    dim = time_dim(dataset, name, given, single=bool(singles or covered))
    paths = time_coordinates(dataset, name, (dim,)) if dim else singles
    if dim:
        time = _steps_along(dataset, name, dim, paths, given)
    elif paths:
        time = TimeAxis(
            short_name(paths[0]), 1, _with_bounds(dataset, paths[0], short_name(paths[0]))
        )
    else:
        time = TimeAxis("time", 1, {})
    if not time.size:
        return time
    time = _when_valid(dataset, name, with_credible_bounds(in_cf_terms(time)), dim, paths + singles)
    # WRF's XTIME is float32, and may count from another start than its units name.
    words = [_WRF_TIMES] if time.calendar else [time.dim, _WRF_TIMES, *_MPAS_TIMES]
    time = _written_dates(dataset, name, time, words) or time
    if covered and time.size == 1 and not time.calendar:
        ends = np.array([covered]) if len(covered) == 2 else None
        time = TimeAxis(time.dim, 1, {}).redated(np.array(covered[:1]), ends, _GREGORIAN)
    may_end = _may_stamp_ends(dataset, paths) or _starts_a_month_late(dataset.headers[name], time)
    return replace(time, may_stamp_ends=may_end)


def has_single_time(dataset: Dataset, name: str) -> bool:
    """Whether a variable without a time dimension can be dated."""
    return bool(time_coordinates(dataset, name, ()) or _coverage(dataset))


def _steps_along(
    dataset: Dataset, name: str, dim: str, paths: list[str], given: str | None
) -> TimeAxis:
    header, coords = dataset.headers[name], dict[str, Array]()
    for path in dict.fromkeys([*paths[:1], *dataset.linked(name)]):
        along, word = dataset.headers[path], short_name(path)
        # An axis takes its first numeric coordinate for its times. So another series, such as a
        # climate index, is kept only where true times come before it.
        timely = word in (dim, given) or is_named_for_time(word)
        harmless = paths or timely or dim in coords or not along.is_numeric
        if along.value_dims == (dim,) and along.is_plain and harmless:
            coords |= _with_bounds(dataset, path, dim)
    return TimeAxis(dim, header.shape[header.dims.index(dim)], coords)


def _with_bounds(dataset: Dataset, path: str, dim: str) -> dict[str, Array]:
    """A coordinate of the steps, or a single time as one step, and its bounds by name."""
    header, array = dataset.headers[path], dataset.array(path)
    attrs = {key: value for key, value in array.attrs.items() if key != REMARK}
    if "calendar" not in attrs and clock.counts_time(attrs.get("units", "")):
        # GFDL's models, and those that name one calendar for the whole file.
        elsewhere = attrs.get("calendar_type", dataset.attrs.get("calendar"))
        attrs |= {"calendar": calendar} if (calendar := calendar_meant(elsewhere)) else {}
    array = respelt(Array((dim,), array.values.reshape(-1), attrs))
    coords = {short_name(path): array}
    if not (array.is_numeric and (bounds_path := _bounds_of(dataset, path))):
        return coords
    bounds = respelt(dataset.array(bounds_path))
    sides = [each for each in bounds.dims if each not in header.dims]
    if not (bounds.is_numeric and len(sides) == 1 and bounds.values.size == 2 * array.values.size):
        return coords
    values = np.moveaxis(bounds.values, bounds.dims.index(sides[0]), -1).reshape(-1, 2)
    units = bounds.attrs.get("units")
    if clock.counts_time(units) and units != array.attrs.get("units"):
        values = clock.recounted(values, units, array.attrs)
    array.attrs["bounds"] = short_name(bounds_path)
    return coords | {short_name(bounds_path): Array((dim, sides[0]), values)}


def _bounds_of(dataset: Dataset, path: str) -> str | None:
    """The variable that a coordinate names as its bounds, or else one that is named for that."""
    usual = [f"{short_name(path)}_{ending}" for ending in ("bnds", "bounds", "bound")]
    seen, header = dataset.seen_from(path), dataset.headers[path]
    words = header.words("bounds") or ([] if "climatology" in header.attrs else usual)
    return next((seen[word] for word in words if word in seen), None)


def _may_stamp_ends(dataset: Dataset, paths: list[str]) -> bool:
    """Whether the steps' bounds were lost, or are of NCAR's models, which stamp means' ends."""
    if "NCAR-CSM" in str(dataset.attrs.get("Conventions")).upper():
        return True
    if not (paths and dataset.headers[paths[0]].words("bounds")):
        return False
    path = _bounds_of(dataset, paths[0])
    return not (
        path and (bounds := dataset.array(path)).is_numeric and np.nan_to_num(bounds.values).any()
    )


def _starts_a_month_late(header: Header, time: TimeAxis) -> bool:
    """Whether monthly means begin in February, as whole years do that are stamped at their ends."""
    if not re.search(
        rf"\b(time|{re.escape(time.dim)}): *mean", str(header.attrs.get("cell_methods"))
    ):
        return False
    monthly = time.size > 1 and time.cadence == "monthly"
    return monthly and bool(clock.dates_of(*time.dates())[1][0] == 2)


def _when_valid(
    dataset: Dataset, name: str, time: TimeAxis, dim: str | None, paths: list[str]
) -> TimeAxis:
    """The times for which forecasts hold, where the file has only their start and lead times."""
    leads = [*(lead_times(dataset, name, (dim,)) if dim else ()), *lead_times(dataset, name, ())]
    dated = [p for p in paths if clock.counts_time(dataset.headers[p].attrs.get("units", ""))]
    if not (leads and dated and is_reference_time(dataset, dated[0])):
        return time
    lead, coords = dataset.array(leads[0]), _with_bounds(dataset, dated[0], time.dim)
    # The calendar is asked of one step, as an axis whose steps all share their start has no dates.
    starts = TimeAxis(time.dim, time.size, coords).without_bounds()
    calendar = starts.take(np.arange(1)).calendar
    if not (calendar and np.isfinite(lead.values).all()):
        return time
    with suppress(clock.NoDates):
        began = clock.moments_of(coords[short_name(dated[0])].values, starts.units, calendar)
        valid = clock.later(began, lead.values.reshape(-1), lead.attrs["units"], calendar)
        if len(valid) == time.size:
            return TimeAxis(time.dim, time.size, {}).redated(valid, None, calendar)
    return time


def _written_dates(
    dataset: Dataset, name: str, time: TimeAxis, words: list[str]
) -> TimeAxis | None:
    """The axis of dates that are written out: as ISO text, or as a `date` of 8 digits."""
    seen, dim = dataset.seen_from(name), time.dim
    for path in (seen[word] for word in words if word in seen):
        header = dataset.headers[path]
        if not (header.value_dims == (dim,) and header.is_plain):
            continue
        array = dataset.array(path)
        if array.is_numeric:
            digits = ((array.values >= 10**7) & (array.values < 10**8)).all()
            if digits and dim.lower() == "date" and "units" not in array.attrs:
                dates = replace(array, attrs=array.attrs | {"units": "day as %Y%m%d.%f"})
                return replace(time, coords={dim: dates})
            continue
        texts = np.char.rstrip(np.char.replace(array.values.astype(str), "_", "T"), "Z")
        if all(map(_ISO_DATE.fullmatch, texts)):
            with suppress(ValueError):  # a date of another calendar
                seconds = texts.astype("datetime64[s]").astype(np.int64)
                calendar = calendar_meant(dataset.attrs.get("config_calendar_type"))  # of MPAS
                calendar = calendar if calendar in ("noleap", "360_day") else _GREGORIAN
                days = day_number(calendar, *clock.dates_of(_since_1970(seconds), _GREGORIAN))
                return replace(time, coords={}).redated(DAY * days + seconds % DAY, None, calendar)
    return None


def _coverage(dataset: Dataset) -> list[float]:
    """The moments at which a file starts and ends by its global attributes (ACDD), if it says."""
    moments = []
    with suppress(KeyError, ValueError):
        for side in ("start", "end"):
            date = datetime.fromisoformat(str(dataset.attrs[f"time_coverage_{side}"]).strip())
            moments.append(float(_since_1970(date.replace(tzinfo=date.tzinfo or UTC).timestamp())))
    return moments if moments == sorted(moments) else moments[:1]


def _since_1970(seconds: np.ndarray | float) -> np.ndarray:
    return DAY * day_number(_GREGORIAN, 1970, 1, 1) + seconds
