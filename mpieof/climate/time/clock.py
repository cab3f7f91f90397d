"""From the numbers and units of a time coordinate to moments: seconds on a calendar's days."""

import re
import warnings
from typing import Any

import numpy as np

from mpieof.climate.time.calendars import DAY, calendar_named, dates, day_number, month_length

SLACK = 1e-3  # seconds by which rounding may leave a moment short of midnight
_SECONDS = {
    **dict.fromkeys(("nanosecond", "ns"), 1e-9),
    **dict.fromkeys(("microsecond", "microsec", "us"), 1e-6),
    **dict.fromkeys(("millisecond", "millisec", "msec", "ms"), 1e-3),
    **dict.fromkeys(("second", "sec", "s"), 1),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("hour", "hr", "h"), 3600),
    **dict.fromkeys(("day", "d"), DAY),
    "week": 7 * DAY,
}
_MONTHS = {"month": 1, "mon": 1, "year": 12, "yr": 12, "common_year": 12}
_SINCE = re.compile(
    r"(?:calendar[ _])?(?P<unit>[a-z_]+) (?:since|after|from) "
    r"(?P<year>[-+]?\d{1,7})(?:[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?)?"
    r"(?:[ t_](?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)?"
    r" ?(?:z|utc|gmt)?(?: ?(?P<sign>[-+ ])(?P<zone>\d\d?)(?::?(?P<zone_minute>\d\d))?)?",
    re.ASCII,
)
# Dates written as digits, and how many pairs of digits follow the year.
_DIGITS = {
    **dict.fromkeys(("day as %y%m%d.%f", "yyyymmdd"), 2),
    **dict.fromkeys(("month as %y%m.%f", "yyyymm"), 1),
    **dict.fromkeys(("year as %y.%f", "yyyy"), 0),
}
_MOST_YEARS = 1e8


class NoDates(Exception):
    """Why some times are not dates."""


def _tidy(units: object) -> str:
    return " ".join(str(units).lower().split())


def counts_time(units: object) -> bool:
    """Whether units are meant for dates, even if they cannot be understood."""
    return " since " in _tidy(units) or _tidy(units) in _DIGITS or bool(_SINCE.match(_tidy(units)))


def moments_of(values: np.ndarray, units: object, calendar: str) -> np.ndarray:
    """The moments that these values stand for. Raises NoDates."""
    text, values = _tidy(units), values.astype(np.float64)
    if not np.isfinite(values).all():
        raise NoDates("some of its values are missing")
    largest = np.abs(values).max(initial=0)
    if text in _DIGITS and largest < _MOST_YEARS * 100 ** _DIGITS[text]:
        return _from_digits(values, _DIGITS[text], calendar)
    match = _SINCE.fullmatch(text)
    unit = _unit(match["unit"]) if match else ""
    if not match or unit not in _SECONDS | _MONTHS:
        raise NoDates(
            f'its units "{units}" are not like "days since 1850-01-01"'
            if text
            else "it has no units"
        )
    if largest * _SECONDS.get(unit, 365 * DAY) > _MOST_YEARS * 365 * DAY:
        raise NoDates(f'{largest:g} "{units}" is too far from the present')
    year, month, day, seconds = _epoch(match, calendar)
    calendar = calendar_of_epoch(units, calendar)
    if unit in _SECONDS:
        return DAY * day_number(calendar, year, month, day) + (seconds + values * _SECONDS[unit])
    return _after_months(values * _MONTHS[unit], calendar, year, month, day) + seconds


def calendar_of_epoch(units: object, calendar: str) -> str:
    """The standard calendar has no year 0, so a file that counts from it means the proleptic."""
    match = _SINCE.fullmatch(_tidy(units))
    from_zero = calendar == "standard" and match and int(match["year"]) == 0
    return "proleptic_gregorian" if from_zero else calendar


def zone_of(units: object) -> float:
    """The seconds by which the clock of some units is ahead of UTC."""
    if not (match := _SINCE.fullmatch(_tidy(units))):
        return 0
    minutes = 60 * int(match["zone"] or 0) + int(match["zone_minute"] or 0)
    return minutes * (-60 if match["sign"] == "-" else 60)


def later(moments: np.ndarray, spans: np.ndarray, units: object, calendar: str) -> np.ndarray:
    """The moments that follow others by some spans of time, in units such as "hours"."""
    unit = _unit(_tidy(units))
    if unit in _SECONDS:
        return moments + spans.astype(np.float64) * _SECONDS[unit]
    return at_months(months_of(moments, calendar) + spans * _MONTHS[unit], calendar)


def is_span(units: object) -> bool:
    """Whether units are those of a length of time."""
    return _unit(_tidy(units)) in _SECONDS | _MONTHS


def _unit(word: str) -> str:
    return word if word in _SECONDS else word.removesuffix("s")


def recounted(values: np.ndarray, units: object, like: dict[str, Any]) -> np.ndarray:
    """Times in `units`, in those of a coordinate with the attributes `like`; NaN if unclear."""
    calendar = calendar_named(like.get("calendar", "")) or "standard"
    try:
        zero, one = moments_of(np.arange(2), like.get("units", ""), calendar)
        return (moments_of(values, units, calendar) - zero) / (one - zero)
    except NoDates:
        return np.full(values.shape, np.nan)


def _epoch(match: re.Match[str], calendar: str) -> tuple[int, int, int, float]:
    year, month, day = (int(match[part] or 1) for part in ("year", "month", "day"))
    hour, minute, second, zone, zone_minute = (
        float(match[part] or 0) for part in ("hour", "minute", "second", "zone", "zone_minute")
    )
    if month == day == 0:  # as old models write the start of a year
        month = day = 1
    if year < 0 and calendar in ("standard", "julian"):
        year += 1
    last = max(int(month_length(calendar, year, month)), 29 * (year < 1582))
    exists = 1 <= month <= 12 and day <= last
    clear = match["month"] or len(match["year"]) <= 4  # 185001 may be a year or a month
    if not (exists and clear) or hour > 24 or max(minute, second, zone_minute) > 60 or zone > 14:
        raise NoDates(f'"{match[0]}" names no moment of the {calendar} calendar')
    return year, month, day, hour * 3600 + minute * 60 + second - zone_of(match[0])


def _after_months(months: np.ndarray, calendar: str, year: Any, month: Any, day: int) -> np.ndarray:
    """Months are the calendar's own, whatever their length: that is what files mean by them."""
    months = np.where(np.abs(months - np.round(months)) < 2e-3, np.round(months), months)
    whole = np.floor(months).astype(np.int64)
    length = month_length(calendar, year, month + whole)
    start = day_number(calendar, year, month + whole, np.minimum(day, length))
    return DAY * (start + (months - whole) * length)


def _from_digits(values: np.ndarray, pairs: int, calendar: str) -> np.ndarray:
    if pairs == 0:
        return _after_months(12 * values, calendar, 0, 1, 1)
    whole = np.floor(values).astype(np.int64)
    digits = whole if pairs == 2 else 100 * whole + 1
    year, month, day = digits // 10000, digits // 100 % 100, digits % 100
    wrong = (month < 1) | (month > 12) | (day < 1) | (day > month_length(calendar, year, month))
    if wrong.any():
        raise NoDates(f"{whole[wrong][0]} is not a date of the {calendar} calendar")
    if pairs == 1:
        return _after_months(values - whole, calendar, year, month, 1)
    return DAY * (day_number(calendar, year, month, day) + (values - whole))


def dates_of(moments: np.ndarray, calendar: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The year, month and day of each moment."""
    return dates(calendar, ((moments + SLACK) // DAY).astype(np.int64))


def months_of(moments: np.ndarray, calendar: str) -> np.ndarray:
    """Months since the start of year 0. The whole part is 12 × year + month - 1."""
    year, month, _ = dates_of(moments, calendar)
    start, end = (day_number(calendar, year, month + more, 1) for more in (0, 1))
    return 12 * year + month - 1 + np.maximum(moments / DAY - start, 0) / (end - start)


def at_months(months: np.ndarray, calendar: str) -> np.ndarray:
    """The inverse of `months_of`."""
    whole = np.floor(months)
    start, end = (day_number(calendar, 0, whole + more, 1) for more in (1, 2))
    return DAY * (start + (months - whole) * (end - start))


def spelt(moment: float, calendar: str, with_hour: bool = False) -> str:
    """A moment in ISO form."""
    year, month, day = (int(part[0]) for part in dates_of(np.array([moment]), calendar))
    minutes = int((moment + SLACK) % DAY // 60)
    hour = f" {minutes // 60:02}:{minutes % 60:02}" if with_hour else ""
    return f"{year:04}-{month:02}-{day:02}{hour}"


def readable(values: np.ndarray, attrs: dict[str, Any]) -> dict[str, Any]:
    """The attributes of some times, such that programs built on cftime can open them."""
    import cftime

    attrs = dict(attrs)
    if "calendar" in attrs:
        spelling = attrs["calendar"]
        if spelling not in ("gregorian", "365_day", "366_day"):
            attrs["calendar"] = calendar_named(spelling) or spelling
    if counts_time(attrs.get("units", "")):
        calendar = attrs.get("calendar", "standard")
        try:
            moments_of(values, attrs["units"], calendar_named(calendar) or "standard")
            with warnings.catch_warnings(action="error"):
                cftime.num2date([values.min(), values.max()], attrs["units"], calendar)
        except (NoDates, ValueError, TypeError, OverflowError, Warning):
            attrs["source_units"] = attrs.pop("units")
    return attrs
