"""`--resample` and `--season`: means over periods, which are taken while the input is read."""

from dataclasses import replace

import numpy as np

from mpieof.climate.time import periods
from mpieof.climate.time.calendars import DAY
from mpieof.errors import InputError
from mpieof.loading.means import MeanSource
from mpieof.options import Options
from mpieof.preparation.step import Opener, Step
from mpieof.readers.source import Input, Source
from mpieof.runtime.sizes import counted

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905


def _period(options: Options) -> tuple[periods.Period, str]:
    """The period, and the option that asks for it."""
    if options.resample:
        return periods.PERIODS[options.resample], f"--resample {options.resample}"
    names = [_MONTHS[month - 1] for month in options.season]
    span = " to ".join(dict.fromkeys([names[0], names[-1]]))
    return periods.Period(f"season ({span})", len(names), 12, options.season[0]), "--season"


class TimeMeans(Step):
    """The readers leave out the months that lie outside a season."""

    lost = "any variation within the periods of the time means"

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.resample or options.season)

    @staticmethod
    def opening(opener: Opener, options: Options) -> Input:
        if options.resample == "annual" and options.months:
            raise InputError(
                "--resample annual needs all months. For the mean of some, give --season."
            )
        period, option = _period(options)
        if period.cycle == 12 and options.anomaly == "daily":
            raise InputError(
                f"{option} leaves one step a year, which has no annual cycle. "
                "Leave out --anomaly daily."
            )
        return opener(options)

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        (period, option), time, samples = _period(options), data.time, data.samples
        time.dates(option)
        # A recipe takes monthly means only of finer data, and one month a year only looks coarser.
        lenient = options.recipe or (len(options.months) == 1 and time.ends is None)
        if lenient and period.cycle == 1 and periods.durations(time).min() > 45 * DAY:
            return data
        if periods.is_averaged(time, period, option):
            note = f"the input has one step for each {period.noun} already"
            time = periods.in_years_of_middles(time, period)
            return replace(data, time=time, notes=[*data.notes, ("Means", note)])
        time.sure_dates(option)
        shares = periods.shares_of(time, samples.step, samples.member, period)
        if not len(shares.period):
            raise InputError(
                f"{option}: {data.name} holds no whole {period.noun}. It is of {time.describe()}."
            )
        numbers, step = np.unique(shares.period, return_inverse=True)
        places = shares.member * len(numbers) + step
        used = places if len(places) < data.members.size * len(numbers) else None
        note = f"of each {period.noun}, from {counted(int(np.sum(shares.mean >= 0)), 'step')}"
        if shares.cut:
            note += f"; {counted(shares.cut, 'period')} cut by the record's start or end dropped"
        sources: list[Source] = [MeanSource(s, shares, options.max_missing) for s in data.sources]
        time, notes = periods.axis_of(time, period, numbers), [*data.notes, ("Means", note)]
        return replace(data, sources=sources, time=time, notes=notes, used=used)
