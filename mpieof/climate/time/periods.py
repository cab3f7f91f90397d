"""Days, months, years and seasons, and what each step counts for in the mean of its period."""

from typing import NamedTuple

import numpy as np

from mpieof.climate.time import clock
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.time.calendars import DAY
from mpieof.errors import InputError

# Steps that are meant to be even, as the thirds of a month are, differ by up to this fraction.
UNEVENNESS = 0.12
# A step without bounds lasts as long as the median of so many intervals on each side of it.
_NEIGHBOURS = 4


class Period(NamedTuple):
    """A run of `months` that begins every `cycle` months, or a day if those are 0."""

    noun: str
    months: int = 0
    cycle: int = 0
    first: int = 1  # the calendar month in which one of them begins

    def numbers(self, moments: np.ndarray, calendar: str) -> np.ndarray:
        """The number of the last period that has begun at each moment."""
        if not self.months:
            return ((moments + clock.SLACK) // DAY).astype(np.int64)
        year, month, _ = clock.dates_of(moments, calendar)
        return (12 * year + month - self.first) // self.cycle

    def ends(self, numbers: np.ndarray, calendar: str) -> np.ndarray:
        """The (periods, 2) moments at which they begin and end."""
        if not self.months:
            return DAY * (numbers[:, None] + np.array([0.0, 1.0]))
        starts = numbers * self.cycle + self.first - 1
        return clock.at_months(starts[:, None] + np.array([0, self.months]), calendar)


PERIODS = {
    "daily": Period("day"),
    "monthly": Period("month", 1, 1),
    "annual": Period("year", 12, 12),
}


class Shares(NamedTuple):
    """How columns make up means. Means are in the order of their members, and then of time."""

    mean: np.ndarray  # the mean that each column goes into, or -1
    share: np.ndarray  # each column's part of its period
    member: np.ndarray  # of each mean
    period: np.ndarray  # the number of each mean's period
    cut: int  # how many periods are dropped because a record begins or ends within them


def durations(time: TimeAxis) -> np.ndarray:
    """Each step's seconds: by its bounds, or else by the calendar or by the steps around it."""
    moments, calendar = time.dates()
    if (ends := time.ends) is not None and (widths := np.ptp(ends, axis=1)).all():
        return widths
    if period := PERIODS.get(time.cadence or ""):
        return np.ptp(period.ends(period.numbers(moments, calendar), calendar), axis=1)
    distinct, which = np.unique(moments, return_inverse=True)
    if len(distinct) == 1:
        return np.zeros(time.size)
    intervals = np.pad(np.diff(distinct), _NEIGHBOURS + 1, "symmetric")
    around = np.lib.stride_tricks.sliding_window_view(intervals, 2 * _NEIGHBOURS + 1)
    return np.median(around, axis=1)[:-1][which]


def is_averaged(time: TimeAxis, period: Period, purpose: str) -> bool:
    """Whether there is one step a period already. Refuses steps that do not fit into one."""
    moments, calendar = time.dates(purpose)
    numbers = period.numbers(moments, calendar)
    starts, stops = period.ends(numbers, calendar).T
    single, ends = len(np.unique(numbers)) == time.size, time.ends
    if single and ends is not None:
        slack = (stops - starts) / 100
        wrong = (ends.min(axis=1) < starts - slack) | (ends.max(axis=1) > stops + slack)
    elif single:  # a season's steps are a year apart, however short it is
        wrong = durations(time) > 1.5 * (period.ends(numbers + 1, calendar)[:, 0] - starts)
        wrong &= wrong.all() and (period.cycle < 12 or time.cadence is not None)
    else:
        wrong = durations(time) > (1 + UNEVENNESS) * (stops - starts)
        wrong &= ends is not None
    if wrong.any():
        raise InputError(
            f"{purpose}: the step of {time.label(int(wrong.argmax()))} does not lie within one "
            f"{period.noun}. Give finer data, or a --season or --resample that holds it whole."
        )
    return single


def shares_of(time: TimeAxis, step: np.ndarray, member: np.ndarray, period: Period) -> Shares:
    """The means of columns that are these steps of these members. All lie in some period.

    A mean's shares add up to 1, or to less if some of its steps are absent.
    """
    order = np.lexsort((time.dates().moments[step], member))
    moments, calendar = time.dates().moments[step[order]], time.dates().calendar
    lasts, member = durations(time)[step[order]], member[order]
    numbers = period.numbers(moments, calendar)
    starts, stops = period.ends(numbers, calendar).T

    begins_member = np.diff(member, prepend=-1) != 0
    begins = begins_member | (np.diff(numbers, prepend=numbers[0]) != 0)
    group = np.cumsum(begins) - 1
    # A step is absent wherever the period has room for the middle of one more.
    late = begins & (moments - starts > 0.999 * lasts)
    early = np.roll(begins, -1) & (stops - moments > (1 + UNEVENNESS) * lasts)
    hole = ~begins & (moments - np.roll(moments, 1) > 0.75 * (lasts + np.roll(lasts, 1)))
    cut = (late & begins_member) | (early & np.roll(begins_member, -1))

    kept, present = np.bincount(group, cut) == 0, np.bincount(group, lasts)
    lacking = np.bincount(group, late | early | hole) > 0
    whole = np.where(lacking, np.maximum(present, (stops - starts)[begins]), present)
    mean, share = np.empty(len(order), np.int64), np.empty(len(order))
    mean[order] = np.where(kept, np.cumsum(kept) - 1, -1)[group]
    share[order] = lasts / whole[group]
    return Shares(mean, share, member[begins][kept], numbers[begins][kept], int(np.sum(~kept)))


def axis_of(like: TimeAxis, period: Period, numbers: np.ndarray) -> TimeAxis:
    """Some periods, each dated at its middle, with the names of another axis."""
    name, calendar = like.name or like.dim, like.dates().calendar
    bare = TimeAxis(like.dim, like.size, {name: like.without_bounds().coords[name]})
    ends = period.ends(numbers, calendar)
    return bare.redated(ends.mean(axis=1), ends, calendar)


def in_years_of_middles(time: TimeAxis, period: Period) -> TimeAxis:
    """An axis with a step a period, dated anew if its stamps are in other years than the middles.

    Seasons pair by year, so a winter that is stamped on 1 December would pair with the one before.
    """
    moments, calendar = time.dates()
    middles = axis_of(time, period, period.numbers(moments, calendar))
    before, after = (clock.dates_of(*axis.dates())[0] for axis in (time, middles))
    return time if np.array_equal(before, after) else middles
