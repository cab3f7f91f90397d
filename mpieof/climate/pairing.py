"""The samples of two inputs that belong together, for `regress` and `mca`."""

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.spacing import spacing_of
from mpieof.climate.time import clock
from mpieof.climate.time.axis import COLUMN, TimeAxis
from mpieof.climate.time.calendars import DAY
from mpieof.errors import InputError


def paired_columns(
    first: Samples, second: Samples, lag: int, purpose: str
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each that pair, by member and then time. `second` is `lag` steps later.

    Years, months and days pair by their dates, whatever their stamps and calendars. Undated steps
    pair in order. If only one input has members, the other's columns repeat for each of them.
    """
    if first.time.calendar and second.time.calendar:
        keys = _date_keys(first.time, second.time, lag, purpose)
    else:
        keys = _order_keys(first.time, second.time, lag, purpose)
    _, steps, other_steps = np.intersect1d(*keys, return_indices=True)
    if min(first.members.size, second.members.size) > 1 and (
        difference := first.members.difference(second.members)
    ):
        raise InputError(
            f"{purpose} pairs member with member, but they differ: {difference}. "
            "Choose the same ones with --select."
        )
    mine, theirs = np.broadcast_arrays(_table(first)[:, steps], _table(second)[:, other_steps])
    if not (both := (mine >= 0) & (theirs >= 0)).any():
        raise InputError(
            f"{purpose} needs dates that both inputs have{f' at --lag {lag}' * bool(lag)}, but one "
            f"has {first.time.describe()}, and the other {second.time.describe()}."
        )
    return mine[both], theirs[both]


def _table(samples: Samples) -> np.ndarray:
    """The column of each member and step, or -1."""
    table = np.full((samples.members.size, samples.time.size), -1)
    table[samples.member, samples.step] = np.arange(samples.size)
    return table


def _date_keys(
    first: TimeAxis, second: TimeAxis, lag: int, purpose: str
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers that are equal for the steps that pair."""
    if first.cadence != second.cadence:
        steps = (time.cadence or "neither daily, monthly nor annual" for time in (first, second))
        raise InputError(
            "{} pairs steps of one length, but one input is {}, and the other {}. "
            "Take the same means of both with --resample or --season.".format(purpose, *steps)
        )
    if first.cadence == "monthly":
        first.check_months_match(second, purpose)
    return _date_key(first, 0, purpose), _date_key(second, lag, purpose)


def _date_key(time: TimeAxis, lag: int, purpose: str) -> np.ndarray:
    """The date `lag` steps before each step, as a number that means the same in any calendar."""
    moments, calendar = time.dates(purpose)
    if time.cadence in ("monthly", "annual"):
        years, months, _ = clock.dates_of(moments, calendar)
        return (years * 12 + months if time.cadence == "monthly" else years) - lag
    if time.cadence == "daily":
        moments = (moments + clock.SLACK) // DAY * DAY - lag * DAY
    elif lag:
        moments = moments - lag * DAY * (spacing_of(Samples(time), "--lag").days or 0)
    moments = np.round(moments)
    years, months, days = clock.dates_of(moments, calendar)
    return ((years * 12.0 + months) * 31 + days) * DAY + moments % DAY


def _order_keys(
    first: TimeAxis, second: TimeAxis, lag: int, purpose: str
) -> tuple[np.ndarray, np.ndarray]:
    """The steps' places in their inputs. Column numbers allow for steps that were dropped."""
    mine, theirs = (
        time.coords[COLUMN].values.astype(int) if COLUMN in time.coords else np.arange(time.size)
        for time in (first, second)
    )
    if mine.max() != theirs.max():
        raise InputError(
            f"{purpose} pairs undated steps in order, but one input has {mine.max() + 1:,} and the "
            f"other {theirs.max() + 1:,}. Give both the same steps, or a CF time coordinate."
        )
    return mine, theirs - lag
