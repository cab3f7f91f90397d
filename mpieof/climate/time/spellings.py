"""The many ways in which files write a time coordinate, put into CF's one way."""

import re
from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.time import clock
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.time.calendars import DAY, calendar_named, day_number, month_length

_UNITS = (
    (r"(since \d{4})(\d\d)(\d\d)[T _]?(\d\d)(\d\d)(\d\d)\b", r"\1-\2-\3 \4:\5:\6"),
    (r"(since \d{4})(\d\d)(\d\d)(?!\d)", r"\1-\2-\3"),
    (r"(?<=\d)\s*,\s*", " "),
    (r"(?<=\d) +(?!UTC|GMT)\(?[A-Z]{1,4}T\)?$", ""),  # a named zone: dates stay on its clock
)
_CALENDARS = {
    r"gregorian.proleptic|proleptic": "proleptic_gregorian",
    r"gregorian.noleap|365(\.0*)? days in every year|all years have exactly 365 days\.?": "noleap",
    r"360(\.0*)? days in every year|gregorian.360day": "360_day",
    r"366(\.0*)? days in every year": "all_leap",
    r"365\.250* days in every year": "julian",
}
_YEARS = re.compile(
    r"((decimal|fractional|calendar)[ _]?)?(years?|yrs?)[ _]?\(?(a\.?d\.?|c\.?e\.?|decimal)?\)?",
    re.I,
)
_OWN_CALENDAR = "month_lengths", "leap_year", "leap_month"


def calendar_meant(spelling: object) -> str | None:
    """CF's name of a calendar in any model's spelling, or None for one that is not known."""
    text = str(spelling).strip()
    names = (name for pattern, name in _CALENDARS.items() if re.fullmatch(pattern, text, re.I))
    return next(names, calendar_named(text))


def respelt(times: Array) -> Array:
    """Some times with their units and calendar as text, in CF's spelling."""
    attrs = dict(times.attrs)
    if "units" in attrs:
        attrs["units"] = str(attrs["units"])
        for pattern, replacement in _UNITS if clock.counts_time(attrs["units"]) else ():
            attrs["units"] = re.sub(pattern, replacement, attrs["units"].strip())
    if "month_lengths" in attrs:
        attrs.setdefault("calendar", "month_lengths")  # so that it does not pass for the standard
    if "calendar" in attrs:
        attrs["calendar"] = str(attrs["calendar"])
        if not calendar_named(attrs["calendar"]):
            attrs["calendar"] = calendar_meant(attrs["calendar"]) or attrs["calendar"]
    named = calendar_named(attrs.get("calendar", ""))
    if named and (meant := clock.calendar_of_epoch(attrs.get("units", ""), named)) != named:
        attrs["calendar"] = meant
    return replace(times, attrs=attrs)


def in_cf_terms(time: TimeAxis) -> TimeAxis:
    """An axis of decimal years, or with months of its own, as dates. Others stay as they are."""
    times = time.coords.get(time.name or "")
    if not (times and time.size and np.isfinite(times.values).all()):
        return time
    named = calendar_named(times.attrs.get("calendar", "proleptic_gregorian"))
    own_months = "month_lengths" in times.attrs and not named
    if not (own_months or _are_years(times)):
        return time
    calendar = named or "noleap"

    def moments(array: Array) -> np.ndarray:
        values = array.values.astype(np.float64)
        return (
            _in_own_months(values, times, calendar) if own_months else _in_years(values, calendar)
        )

    try:
        ends = (
            moments(time.bounds) if time.bounds and np.isfinite(time.bounds.values).all() else None
        )
        dated = time.redated(moments(times), ends, calendar)
    except clock.NoDates:
        return time
    return dated.remarking("months as in month_lengths") if own_months else dated


def _are_years(times: Array) -> bool:
    """Whether numbers are years of the common era. A bare "years" may as well be a duration."""
    units = str(times.attrs.get("units", "")).strip()
    match = _YEARS.fullmatch(units or str(times.attrs.get("long_name", "")))
    if match and (match[1] or match[4]):
        return bool(np.abs(times.values).max() < 1e6)
    steps = np.diff(times.values)
    twelfths = not units and len(steps) and (np.abs(12 * steps - 1) < 0.12).all()
    return bool((match or twelfths) and times.values.min() >= 1000 and times.values.max() < 3000)


def _in_years(years: np.ndarray, calendar: str) -> np.ndarray:
    """Twelfths of a year are months; any other fraction is of the year's days."""
    half_months = np.round(24 * years)
    if (np.abs(24 * years - half_months) < 0.13).all():
        return clock.at_months(half_months / 2, calendar)
    start, end = (day_number(calendar, np.floor(years) + more, 1, 1) for more in (0, 1))
    return DAY * (start + years % 1 * (end - start))


def _in_own_months(values: np.ndarray, times: Array, calendar: str) -> np.ndarray:
    """Times of a calendar that the file defines (CF 4.4), at the same parts of the same months."""
    given, leap_year, leap_month = (np.ravel(times.attrs.get(key, ())) for key in _OWN_CALENDAR)
    numbers = all(each.dtype.kind in "fiu" for each in (given, leap_year, leap_month))
    if not (numbers and len(given) == 12 and (given >= 1).all()):
        raise clock.NoDates
    lengths = np.tile(given.astype(np.float64), (4, 1))
    if len(leap_year):
        lengths[int(leap_year[0]) % 4, (int(leap_month[0]) - 1) % 12 if len(leap_month) else 1] += 1
    starts = np.r_[0, lengths.cumsum()]  # of the months of four years, in days
    # Any calendar serves to read the date of the epoch, and the days since.
    epoch = clock.moments_of(np.zeros(1), times.attrs.get("units", ""), "all_leap")
    since = (clock.moments_of(values, times.attrs["units"], "all_leap") - epoch) / DAY
    [month] = clock.months_of(epoch, "all_leap")
    cycle, first = divmod(int(month), 48)
    since += starts[first] + month % 1 * month_length("all_leap", 0, first + 1)
    cycles, days = np.divmod(since, starts[-1])
    return clock.at_months(48 * (cycle + cycles) + np.interp(days, starts, np.arange(49)), calendar)
