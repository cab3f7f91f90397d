"""Holds time stamps and their bounds against each other, and mends what cannot be true.

Each function returns an axis whose coordinates say what was settled, so a result remembers it.
"""

import numpy as np

from mpieof.climate.time import clock
from mpieof.climate.time.axis import UNSURE, TimeAxis
from mpieof.climate.time.calendars import DAY

_HOUR = 3600
_NEAR_THE_FIRST = 4 * DAY  # months of equal length stray from the calendar's by less


def with_credible_bounds(time: TimeAxis) -> TimeAxis:
    """The axis without bounds that miss their stamps, or that are not those of one step."""
    bare = time.without_bounds()
    if not (time.bounds and bare.calendar and time.size):
        return time
    stamps, calendar = bare.dates()
    ends = np.full((time.size, 2), np.nan)
    written = (np.abs(time.bounds.values) < 1e20).all(axis=1)
    try:
        ends[written] = clock.moments_of(time.bounds.values[written], time.units, calendar)
    except clock.NoDates:
        return bare.remarking("time bounds that are no dates ignored")
    ends.sort(axis=1)
    slack = 0.02 * np.ptp(ends, axis=1) + 1
    holds = (ends[:, 0] - slack <= stamps) & (stamps <= ends[:, 1] + slack)
    if holds.mean() <= 0.5:
        return bare.remarking("time bounds that do not hold their stamps ignored")
    if _cover_other_steps(ends[holds]):
        return bare.remarking("time bounds that cover many steps ignored")
    if holds.all():
        return time
    # Ignoring all bounds for the sake of a few would move every mean that is stamped at its end.
    ends[~holds] = stamps[~holds, None] + np.median((ends - stamps[:, None])[holds], axis=0)
    return time.redated(stamps, ends, calendar).remarking("wrong time bounds made like the others")


def _cover_other_steps(ends: np.ndarray) -> bool:
    """Whether bounds are those of a climatology or a running total, whose middle is no date."""
    starts, stops = np.unique(ends, axis=0).T
    widths = (stops - starts)[:-1]
    overlapping = (stops[:-1] - starts[1:] > widths / 2) & (widths > 0)
    undating = overlapping & ((widths > 370 * DAY) | (np.diff(starts) == 0))
    return bool(undating.sum() > len(undating) / 2)


def on_own_clocks(axes: list[TimeAxis]) -> list[TimeAxis]:
    """Whole days or months of a time zone keep their dates, which in UTC may be a day earlier."""
    zones = [clock.zone_of(axis.units) for axis in axes]
    if not (any(zones) and all(axis.calendar for axis in axes)):
        return axes
    for axis, zone in zip(axes, zones, strict=True):
        marks = axis.dates().moments if axis.ends is None else axis.ends
        if (np.abs(_past(marks + zone, DAY)) > 1).any():
            return axes
    return [
        axis.redated(
            stamps_of(axis) + zone,
            None if axis.ends is None else axis.ends + zone,
            axis.dates().calendar,
        ).remarking("dates in the input's time zone")
        for axis, zone in zip(axes, zones, strict=True)
    ]


def stamps_of(time: TimeAxis) -> np.ndarray:
    """The moments of a dated axis's own values, whatever their bounds."""
    return clock.moments_of(time.coords[time.name or ""].values, time.units, time.dates().calendar)


def settled(time: TimeAxis, bare: np.ndarray, may_end: np.ndarray, side: str | None) -> TimeAxis:
    """A whole record, with each step in its own day and month.

    For each step, `bare` says that its file gives no bounds, and `may_end` that the file may stamp
    means at their end. `side` is the user's word on that.
    """
    had_bounds = time.bounds is not None
    time = with_credible_bounds(time)
    if not time.calendar:
        return time
    if (ends := time.ends) is not None:
        days = np.ptp(ends, axis=1) / DAY
        if side and not days.any():
            time = time.without_bounds()
        elif 27 <= np.median(days) <= 32 and _firsts_near(*time.dates()) is not None:
            time = time.without_bounds().remarking(
                "time bounds from mid-month to mid-month ignored"
            )
    if time.bounds or not time.calendar:
        return time
    time = _unrounded(time)
    stamps, calendar = time.dates()
    bare = bare | had_bounds
    if not (bare.any() and _are_firsts(stamps[bare], calendar)):
        return time
    if side:
        return _bounded(time, bare & (side == "end")).remarking(
            f"stamps on the 1st taken for {side}s"
        )
    return time.remarking(UNSURE) if (bare & may_end).any() else time


def _are_firsts(stamps: np.ndarray, calendar: str) -> bool:
    """Whether all stamps are on the 1st, and not the hours of one such day."""
    steps = np.diff(np.unique(stamps))
    return bool((clock.dates_of(stamps, calendar)[2] == 1).all() and (steps > DAY).all())


def _bounded(time: TimeAxis, at_end: np.ndarray) -> TimeAxis:
    """Monthly steps, or yearly ones on 1 January, with the bounds of their periods."""
    stamps, calendar = time.dates()
    months = clock.months_of(stamps, calendar) // 1
    length = 12 if np.ptp(months) and not (months % 12).any() else 1
    starts = months - length * at_end
    return time.redated(stamps, clock.at_months(starts[:, None] + [0, length], calendar), calendar)


def _unrounded(time: TimeAxis) -> TimeAxis:
    """Stamps that fall now before and now after the start of a month or day, moved onto it."""
    stamps, calendar = time.dates()
    firsts = _firsts_near(stamps, calendar)
    if firsts is not None and _straddle(stamps, firsts):
        return time.redated(firsts, None, calendar).remarking("stamps near the 1st moved onto it")
    for unit in (DAY, _HOUR):
        whole = stamps - _past(stamps, unit)
        apart = len(np.unique(whole)) == len(np.unique(stamps))
        near = np.abs(stamps - whole).max() < unit / 20
        redates = ((stamps + clock.SLACK) // DAY != whole // DAY).any()
        if apart and near and redates and _straddle(stamps, whole):
            return time.redated(whole, None, calendar)
    return time


def _firsts_near(moments: np.ndarray, calendar: str) -> np.ndarray | None:
    """The nearest start of a month, if all moments are near one and a month or more apart."""
    firsts = clock.at_months(np.round(clock.months_of(moments, calendar)), calendar)
    steps = np.diff(np.sort(moments))
    steps = steps[steps > 2 * _HOUR]  # files may repeat a step
    near = np.abs(moments - firsts).max() <= _NEAR_THE_FIRST
    return firsts if near and len(steps) and steps.min() >= 27 * DAY else None


def _straddle(stamps: np.ndarray, marks: np.ndarray) -> bool:
    """Whether stamps change from one side of their marks to the other, in a usual step.

    In a longer one, a file that stamps a month's last day may follow one that stamps its first.
    """
    order = np.argsort(stamps)
    early = (stamps + clock.SLACK < marks)[order]
    steps = np.diff(stamps[order])
    return bool(len(steps) and (np.diff(early) & (steps <= 1.2 * np.median(steps))).any())


def _past(moments: np.ndarray, unit: float) -> np.ndarray:
    """The seconds since the nearest whole unit."""
    return moments - unit * np.round(moments / unit)
