"""The samples of two inputs that belong together, for `regress` and `mca`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.samples import INPUT_LABEL, Samples
from mpieof.climate.spacing import spacing_of
from mpieof.climate.time import clock
from mpieof.climate.time.axis import COLUMN, TimeAxis
from mpieof.climate.time.calendars import DAY
from mpieof.errors import InputError

Months = tuple[Sequence[int], Sequence[int]]  # the `--months` that each input was chosen by


def paired_columns(
    first: Samples, second: Samples, lag: int, purpose: str, months: Months = ((), ())
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each that pair, by member and then time. `second` is `lag` steps later.

    Years, months and days pair by their dates, whatever their stamps and calendars. Undated steps
    pair in order. If only one input has members, the other's columns repeat for each of them.
    """
    if first.time.calendar and second.time.calendar:
        mine, theirs = _date_keys(first, second, lag, purpose, months)
    else:
        mine, theirs = _order_keys(first.time, second.time, lag, purpose)
        mine, theirs = mine[first.step], theirs[second.step]
    if min(first.members.size, second.members.size) > 1:
        if difference := _members_difference(first.members, second.members):
            raise InputError(
                f"{purpose} pairs member with member, but they differ: {difference}. "
                "Give the same ones, in the same order."
            )
        keys, ranks = np.unique(np.r_[mine, theirs], return_inverse=True)
        mine, theirs = np.split(np.r_[first.member, second.member] * len(keys) + ranks, [len(mine)])
    if second.members.size > first.members.size:
        other_columns, columns = _found_among(theirs, mine)
    else:
        columns, other_columns = _found_among(mine, theirs)
    if not len(columns):
        raise InputError(
            f"{purpose} needs dates that both inputs have{f' at --lag {lag}' * bool(lag)}, but one "
            f"has {first.time.describe()}, and the other {second.time.describe()}."
            + " Both steps of a pair must lie in --months."
            * bool(lag and all(months))
        )
    return columns, other_columns


def _members_difference(first: Grid, second: Grid) -> str | None:
    """Why members do not pair in order. Files of two fields are free to have different names."""
    for dim, other in zip(first.dims, second.dims, strict=False):
        mine, theirs = first.coords.get(dim), second.coords.get(other)
        if not (mine and theirs) or set(mine.values.tolist()) & set(theirs.values.tolist()):
            continue
        if INPUT_LABEL in (mine.attrs.get("long_name"), theirs.attrs.get("long_name")):
            first = replace(first, coords={k: a for k, a in first.coords.items() if k != dim})
    return first.difference(second)


def _found_among(keys: np.ndarray, distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of the keys that are among some distinct ones, and their places there."""
    found, order = np.flatnonzero(np.isin(keys, distinct)), np.argsort(distinct)
    return found, order[np.searchsorted(distinct[order], keys[found])]


def _date_keys(
    first: Samples, second: Samples, lag: int, purpose: str, months: Months
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers that are equal for the columns whose dates pair."""
    cadences = [first.time.cadence, second.time.cadence]
    # Without bounds, one month of each year looks like annual data.
    if all(
        cadence == "monthly" or (cadence == "annual" and len(chosen) == 1)
        for cadence, chosen in zip(cadences, months, strict=True)
    ):
        cadences = ["monthly", "monthly"]
    elif cadences[0] != cadences[1]:  # yearly forecasts may hold for each month
        cadences = [_valid_cadence(first), _valid_cadence(second)]
    if cadences[0] != cadences[1]:
        steps = (cadence or "neither daily, monthly nor annual" for cadence in cadences)
        raise InputError(
            "{} pairs steps of one length, but one input is {}, and the other {}. "
            "Take the same means of both with --resample or --season.".format(purpose, *steps)
        )
    if cadences[0] == "monthly":
        first.time.check_months_match(second.time, purpose)
    return _date_key(first, cadences[0], 0, purpose), _date_key(second, cadences[1], lag, purpose)


def _valid_cadence(samples: Samples) -> str | None:
    """The cadence of the distinct dates for which some samples hold."""
    valid = samples.valid_time
    return valid.take(np.unique(valid.dates().moments, return_index=True)[1]).cadence


def _date_key(samples: Samples, cadence: str | None, lag: int, purpose: str) -> np.ndarray:
    """The date `lag` steps before each column, as a number that means the same in any calendar."""
    moments, calendar = samples.valid_time.dates(purpose)
    if cadence in ("monthly", "annual"):
        years, months, _ = clock.dates_of(moments, calendar)
        return (years * 12 + months if cadence == "monthly" else years) - lag
    if cadence == "daily":
        moments = (moments + clock.SLACK) // DAY * DAY - lag * DAY
    elif lag:
        moments = moments - lag * DAY * (spacing_of(samples, "--lag").days or 0)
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
