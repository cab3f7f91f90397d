"""Where samples lie among evenly spaced steps, for the methods that count in steps."""

from typing import NamedTuple

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.climate.time.calendars import DAY, YEAR_DAYS
from mpieof.errors import InputError
from mpieof.options.parsers import Duration

# A stamp may lie this far from its even place, as a fraction of a step.
JITTER = 0.1


class Spacing(NamedTuple):
    """Months count as even steps, and so do years."""

    numbers: np.ndarray  # each sample's number of steps since the first
    days: float | None  # the mean length of a step, if there are dates
    year: float | None  # the calendar's days in a year

    def steps_in(self, period: Duration, purpose: str) -> float:
        """A period's length in steps."""
        if self.days is None or self.year is None:
            raise InputError(f"{purpose} needs dates. Give the input a CF time coordinate.")
        return round(
            period.count * {"d": 1, "m": self.year / 12, "y": self.year}[period.unit] / self.days, 6
        )


def spacing_of(samples: Samples, purpose: str) -> Spacing:
    """The spacing of samples whose steps are even, but for some that may be left out."""
    time, positions = samples.time, samples.time.positions
    if positions is None or time.size == 1:
        return Spacing(samples.step, None, None)
    year = YEAR_DAYS[time.calendar] if time.calendar else None
    if year and time.cadence in ("monthly", "annual"):
        years, months, _ = clock.dates_of(*time.dates(purpose))
        counts = years * 12 + months if time.cadence == "monthly" else years * 12
        stride = np.gcd.reduce(np.diff(counts))
        numbers, days = (counts - counts[0]) / abs(stride), abs(stride) * year / 12
    else:
        gaps = np.diff(positions)
        length = (
            DAY
            if time.cadence == "daily"
            else np.median(gaps[gaps < 1.5 * gaps.min()] if gaps.min() > 0 else 1)
        )
        numbers, days = np.r_[0, np.cumsum(gaps / length)], length / DAY
    gaps = np.diff(numbers)
    whole = np.round(gaps)
    if len(wrong := np.flatnonzero((whole < 1) | (np.abs(gaps - whole) > JITTER))):
        raise _uneven(samples, purpose, wrong[0], wrong[0] + 1)
    numbers = np.r_[0, np.cumsum(whole)].astype(np.int64)
    return Spacing(numbers[samples.step], float(days) if year else None, year)


def even_spacing(samples: Samples, purpose: str) -> Spacing:
    """The spacing of samples of which no member lacks a step between its first and its last."""
    spacing = spacing_of(samples, purpose)
    broken = (np.diff(spacing.numbers) != 1) & samples.neighbours
    if broken.any():
        raise _uneven(samples, purpose, *samples.step[broken.argmax() :][:2])
    return spacing


def _uneven(samples: Samples, purpose: str, step: int, following: int) -> InputError:
    before, after = samples.time.label(step), samples.time.label(following)
    return InputError(
        f"{purpose} needs evenly spaced steps, but {before} is followed by {after}. "
        "Choose an unbroken period with --select time=LO:HI, or take means with --resample."
    )
