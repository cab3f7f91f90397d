"""The values that `--select` terms choose, and the steps that they and `--months` choose."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import isfinite
from string import ascii_letters

import numpy as np

from mpieof.climate.base_units import pascals
from mpieof.climate.grid import ROUNDING, Array
from mpieof.climate.time import clock
from mpieof.climate.time.axis import COLUMN, TimeAxis
from mpieof.climate.time.calendars import DAY, day_number, month_length
from mpieof.errors import InputError
from mpieof.options.selectors import Selector

_DATE = re.compile(
    r"(-?\d{1,7})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d(?:\.\d+)?))?)?Z?)?)?)?",
    re.ASCII,
)
_MOST_HECTOPASCALS = 1100  # no pressure of the air is higher


def ends_of(term: Selector, units: object = "") -> tuple[float, float]:
    """The two ends in an axis's units, infinite where open. A single value is both."""
    ends = term.low, term.low if term.high is None else term.high
    (low, low_unit), (high, high_unit) = map(_quantity, (term, term), ends, (-np.inf, np.inf))
    if not (low_unit or high_unit):
        given = [abs(end) for end in (low, high) if isfinite(end)]
        if pascals(units) == 1 and 0 < max(given, default=0) <= _MOST_HECTOPASCALS:
            span = term.low if term.high is None else f"{term.low}:{term.high}"
            hpa, pa = (re.sub(r"(?<=[\d.])(?=:?$)", unit, span) for unit in ("hPa", "Pa"))
            raise term.error(f"the axis is in Pa, but this looks like hPa. Give {hpa} or {pa}.")
        return low, high
    if not (scale := pascals(units)):
        raise term.error(
            f'the axis has the units "{units}", not those of a pressure. Give bare numbers.'
        )
    # In 200:850hPa the one unit serves both ends.
    return (
        low * pascals(low_unit or high_unit) / scale,
        high * pascals(high_unit or low_unit) / scale,
    )


def _quantity(term: Selector, end: str, default: float) -> tuple[float, str]:
    """An end's number, and the unit of pressure that follows it, if any."""
    number = end.rstrip(ascii_letters)
    unit = end[len(number) :]
    with suppress(ValueError):
        if not end or (isfinite(float(number)) and (not unit or pascals(unit))):
            return float(number or default), unit
    raise term.error(
        f"{end} is not a number. Give values in the file's units, as in lat=-30:30, or a "
        "pressure such as 500hPa."
    )


def among(term: Selector, axis: Array) -> np.ndarray:
    """Which values of an axis lie between the ends, or are the nearest to a given value."""
    values = axis.values
    if not axis.is_numeric:
        return _names_among(term, values)
    keep = np.zeros(values.shape, bool)
    slack = ROUNDING / 2 if values.dtype.kind == "f" else 0
    values = values.astype(np.float64)
    for choice in term.choices():
        low, high = sorted(ends_of(choice, axis.attrs.get("units", "")))
        if term.high is None:
            keep |= nearest(values - low)
        else:
            keep |= (values >= _widened(low, -slack)) & (values <= _widened(high, slack))
    return keep


def _names_among(term: Selector, names: np.ndarray) -> np.ndarray:
    if term.high is not None:
        raise term.error(f"{term.axis} holds names. Give one of them, or a list.")
    if (keep := names == term.low).any():  # a name may itself hold a comma
        return keep
    wanted = [choice.low for choice in term.choices()]
    return np.isin(names, wanted) & np.isin(wanted, names).all()


def _widened(end: float, slack: float) -> float:
    return end + slack * abs(end) if isfinite(end) else end


def is_far_outside(values: np.ndarray, low: float, high: float, scattered: bool = False) -> bool:
    """Whether `low` to `high` lies beyond some values, by more than their step at that end.

    The values of `scattered` cells, which cover a plane, lie closer together than the cells do.
    """
    distinct = np.unique(values[np.isfinite(values)]).astype(np.float64)
    if not len(distinct):
        return True
    # A single value has no step, so the allowance is only for a value that the user has rounded.
    steps = np.diff(distinct) if len(distinct) > 1 else [max(0.5, 0.01 * abs(distinct[0]))]
    least = np.ptp(distinct) / np.sqrt(values.size) if scattered else 0
    below, above = distinct[0] - max(steps[0], least), distinct[-1] + max(steps[-1], least)
    return bool(high < below or low > above)


def nearest(offsets: np.ndarray) -> np.ndarray:
    """Which offsets equal the first of those nearest to zero."""
    return offsets == offsets.flat[np.argmin(np.nan_to_num(np.abs(offsets), nan=np.inf))]


def is_time_term(term: Selector, time: TimeAxis) -> bool:
    """Whether a term chooses steps."""
    return term.axis.lower() == "time" or term.axis in (time.dim, time.name)


def chosen_steps(time: TimeAxis, terms: Iterable[Selector], months: Sequence[int]) -> np.ndarray:
    """The steps that all of the time terms and `months` allow."""
    keep, asked = np.ones(time.size, bool), []
    for term in terms:
        keep &= np.any([_steps_within(each, time) for each in term.choices()], axis=0)
        asked.append(f"--select {term}")
    if months:
        keep &= np.isin(clock.dates_of(*time.sure_dates("--months"))[1], months)
        asked.append(f"--months {','.join(map(str, months))}")
    if not keep.any():
        raise InputError(f"{' '.join(asked)} leaves no step. The data is of {time.describe()}.")
    return np.flatnonzero(keep)


def _steps_within(term: Selector, time: TimeAxis) -> np.ndarray:
    undated = time.name and not time.calendar and COLUMN not in time.coords
    if undated and not clock.counts_time(time.units):
        axis = time.coords[time.name or ""]
        far = term.high is None and is_far_outside(axis.values, *ends_of(term))
        keep = among(term, axis)
    else:
        moments, calendar = time.dates(f"--select {term}")
        moments = moments + clock.SLACK
        start, stop = _start_and_stop(term, calendar)
        keep, far = (moments >= start) & (moments < stop), False
        if term.high is None and not keep.any():
            far = is_far_outside(moments - start, 0, stop - start)
            keep = nearest(moments - (start + stop) / 2)
    if far:
        raise term.error(f"{term.low} lies far outside the data, which is of {time.describe()}.")
    return keep


def _start_and_stop(term: Selector, calendar: str) -> tuple[float, float]:
    periods = [
        _period(term, end, calendar) if end else (side, side)
        for end, side in ((term.low, -np.inf), (term.high, np.inf))
        if end is not None
    ]
    if periods[0][0] >= periods[-1][1]:
        periods.reverse()
    return periods[0][0], periods[-1][1]


def _period(term: Selector, text: str, calendar: str) -> tuple[float, float]:
    """The moments at which the year, month, day, … that a text names begins and ends."""
    match = _DATE.fullmatch(text)
    parts = [float(part) for part in match.groups() if part is not None] if match else []
    limits = ((-np.inf, np.inf), (1, 13), (1, 32), (0, 24), (0, 60), (0, 60))
    if not parts or not all(a <= part < b for part, (a, b) in zip(parts, limits, strict=False)):
        raise term.error(f"{text} is not a date such as 1979, 1979-01 or 1979-01-31T06:00.")
    year, month, day, hour, minute, second = parts + [0, 1, 1, 0, 0, 0][len(parts) :]

    def start(year: float, month: float, day: float) -> float:
        # So that 12-31 ends a year in the 360-day calendar too.
        if day > month_length(calendar, int(year), int(month)):
            month, day = month + 1, 1
        return DAY * float(day_number(calendar, int(year), int(month), int(day)))

    if len(parts) <= 3:
        after = [(year + 1, 1, 1), (year, month + 1, 1), (year, month, day + 1)][len(parts) - 1]
        return start(year, month, day), start(*after)
    moment = start(year, month, day) + 3600 * hour + 60 * minute + second
    return moment, moment + (3600, 60, 1)[len(parts) - 4]
