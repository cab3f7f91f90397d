"""Several files' steps as one time axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpieof.climate.selection import chosen_steps
from mpieof.climate.time import clock
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.time.calendars import DAY
from mpieof.climate.time.stamps import on_own_clocks, settled, stamps_of
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.options.selectors import Selector
from mpieof.runtime.sizes import counted


class Joined(NamedTuple):
    """Column j of A is step `steps[j]` of file `files[j]`."""

    time: TimeAxis
    files: np.ndarray
    steps: np.ndarray
    note: str


def join(
    axes: Sequence[TimeAxis], names: Sequence[str], options: Options, terms: list[Selector]
) -> Joined:
    """The chosen steps of some files, in time order. One file keeps its own order."""
    filled = [i for i, axis in enumerate(axes) if axis.size]
    if not filled:
        raise InputError(f"{names[0]} has no time step.")
    timed = axes[filled[0]].positions is not None
    filled, time = _record(axes, filled, names, options.stamps)
    files = np.repeat(filled, [axes[i].size for i in filled])
    steps = np.concatenate([np.arange(axes[i].size) for i in filled])
    chosen, note = np.arange(time.size), ""
    if terms or options.months:
        chosen = chosen_steps(time, terms, options.months)
    if options.season:
        months = clock.dates_of(*time.sure_dates("--season"))[1]
        if not len(chosen := chosen[np.isin(months[chosen], options.season)]):
            raise InputError(f"--season leaves no step. The data is of {time.describe()}.")
    if not timed and len(filled) > 1:
        note = "the files have no usable time, so they are joined in the order given"
    elif timed:
        if time.calendar:
            labels = _labels(time, files)
        else:
            labels = np.concatenate([axes[i].positions for i in filled])
        in_order = chosen[np.argsort(labels[chosen], kind="stable")]
        repeats = np.flatnonzero(np.diff(labels[in_order]) == 0)
        if len(repeats) and options.overlap:
            in_order = np.delete(in_order, repeats + (options.overlap == "first"))
            note = f"{counted(len(repeats), 'repeated step')} dropped, the {options.overlap} kept"
        elif len(repeats):
            first, second = in_order[repeats], in_order[repeats + 1]
            for j in np.flatnonzero(files[first] != files[second])[:1]:
                raise InputError(
                    f"{names[files[first[j]]]} and {names[files[second[j]]]} both hold "
                    f"{time.label(first[j])}. Keep one with --overlap first or --overlap last. "
                    "If they are members of an ensemble, give --samples files."
                )
            note = f"{counted(len(repeats), 'step')} with the time of another kept (see --overlap)"
        chosen = in_order if len(filled) > 1 else np.sort(in_order)
    return Joined(_readable(time.take(chosen)), files[chosen], steps[chosen], note)


def _record(
    axes: Sequence[TimeAxis], filled: list[int], names: Sequence[str], side: str | None
) -> tuple[list[int], TimeAxis]:
    """The `filled` files in the order of their starts, and all their steps with settled dates."""
    first, refusal = axes[filled[0]], None
    own = dict(zip(filled, on_own_clocks([axes[i] for i in filled]), strict=True))
    for i in filled:
        if mismatch := first.mismatch(axes[i]):
            both = f"{names[filled[0]]} and {names[i]}"
            refusal = InputError(f"{both} cannot be joined in time: {mismatch}.")
            if not (first.calendar and axes[i].calendar):
                raise refusal
            own[i] = _in_calendar(own[i], first.calendar)
    if first.positions is None:
        return filled, _concatenated(list(own.values())).numbered()
    filled = sorted(filled, key=lambda i: _span(own[i]))
    parts, sizes = [own[i] for i in filled], [own[i].size for i in filled]
    time = _concatenated(parts)
    if time.calendar:
        bare = np.repeat([part.bounds is None for part in parts], sizes)
        may_end = np.repeat([part.may_stamp_ends for part in parts], sizes)
        time = time.remarking(*(remark for part in parts for remark in part.remarks))
        time = settled(time, bare, may_end, side)
    if refusal and not (time.calendar and _is_monthly(time, np.repeat(filled, sizes))):
        raise refusal
    return filled, time.remarking("other calendars joined by year and month") if refusal else time


def step_apart(time: TimeAxis, other: TimeAxis) -> str | None:
    """How the steps of two variables differ, if they do."""
    if time.size != other.size:
        return " against ".join(f"{t.size:,} steps of {t.describe()}" for t in (time, other))
    if time.cadence == other.cadence == "monthly":
        time.check_months_match(other, "pairing the variables")
        apart = np.flatnonzero(_months(time) != _months(other))
    elif mismatch := time.mismatch(other):
        return mismatch
    elif time.positions is None or other.positions is None:
        return None
    else:
        # A mean over a step is stamped at its middle, and a snapshot of it at its start.
        reach = np.abs(np.diff(time.positions)).min(initial=np.inf) * 0.75
        apart = np.flatnonzero(np.abs(time.positions - other.positions) > reach)
    return f"{time.label(apart[0])} against {other.label(apart[0])}" if len(apart) else None


def _span(axis: TimeAxis) -> tuple[float, float]:
    positions = np.asarray(axis.positions)
    return positions.min(), positions.max()


def _months(time: TimeAxis) -> np.ndarray:
    return clock.months_of(*time.dates()) // 1


def _in_calendar(time: TimeAxis, calendar: str) -> TimeAxis:
    """Steps at the same parts of the same months of another calendar."""

    def moved(moments: np.ndarray) -> np.ndarray:
        return clock.at_months(clock.months_of(moments, time.dates().calendar), calendar)

    ends = None if time.ends is None else moved(time.ends)
    return time.redated(moved(stamps_of(time)), ends, calendar)


def _is_monthly(time: TimeAxis, files: np.ndarray) -> bool:
    """Whether several files hold monthly steps, though some may hold the same month."""
    moments, months = time.dates().moments, _months(time)
    if np.ptp(files) == 0 or np.unique([files, months], axis=1).shape[1] < time.size:
        return False
    steps = np.diff(np.unique(moments)) / DAY
    if len(steps) > 1 and np.ptp(steps) < 0.01 and len(np.unique(months)) <= len(steps):
        return False  # even steps of 30 days fall twice in some months
    if time.ends is not None and (widths := np.ptp(time.ends, axis=1) / DAY).any():
        steps = widths
    elif (same_file := np.diff(files) == 0).any():
        steps = np.abs(np.diff(moments))[same_file] / DAY
    # Each repeated month makes a short step, and each gap a long one.
    return bool(len(steps) and np.mean((steps > 26.5) & (steps < 31.5)) >= 1 / 3)


def _labels(time: TimeAxis, files: np.ndarray) -> np.ndarray:
    """Ascending numbers that are equal for the same step, however each file stamps it."""
    if _is_monthly(time, files):
        return _months(time)
    distinct, which = np.unique(time.dates().moments, return_inverse=True)
    return np.cumsum(np.diff(distinct, prepend=-np.inf) > 10 * clock.SLACK)[which]


def _concatenated(axes: list[TimeAxis]) -> TimeAxis:
    """The steps one after another. Times that are counted differently get one new epoch."""
    first, size = axes[0], sum(axis.size for axis in axes)

    def alike(name: str) -> bool:
        kinds = {
            (a.values.shape[1:], str(a.attrs.get("units")), str(a.attrs.get("bounds")))
            for axis in axes
            if (a := axis.coords.get(name))
        }
        return len(kinds) == 1 and all(name in axis.coords for axis in axes)

    coords = {
        name: replace(array, values=np.concatenate([axis.coords[name].values for axis in axes]))
        for name, array in first.coords.items()
        if alike(name)
    }
    same_calendar = len({axis.calendar for axis in axes}) == 1
    if first.name is None or (first.name in coords and same_calendar):
        return TimeAxis(first.dim, size, coords)
    if first.positions is None:
        return TimeAxis(first.dim, size, {})
    main = first.without_bounds().coords[first.name]
    values = np.concatenate([np.asarray(axis.positions) for axis in axes])
    time = TimeAxis(first.dim, size, {first.name: replace(main, values=values)})
    if not first.calendar:
        return time
    if len(ends := [axis.ends for axis in axes if axis.ends is not None]) == len(axes):
        stamps = np.concatenate([stamps_of(axis) for axis in axes])
        return time.redated(stamps, np.concatenate(ends), first.calendar)
    return time.redated(values, None, first.calendar)


def _readable(time: TimeAxis) -> TimeAxis:
    coords = {
        name: replace(array, attrs=clock.readable(array.values, array.attrs))
        for name, array in time.coords.items()
    }
    return replace(time, coords=coords)
