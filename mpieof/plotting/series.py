"""Series over time, and the spectrum."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.climate.time.axis import COLUMN, TimeAxis
from mpieof.climate.time.calendars import DAY, day_number
from mpieof.plotting.canvas import BLUE, GREY, PLAIN, RED, inches
from mpieof.results.chart import Curves, Spectrum

SPECTRUM_MODES = 30
MOST_MEMBERS = 100  # more lines than these could not be told apart
BINS = 1000  # a much longer series is drawn as its extremes in so many spans of time
_LINES = "#1a1a1a", "#d9711a"


class Timeline(NamedTuple):
    """Where each sample lies along the x axis."""

    places: np.ndarray
    runs: list[slice]
    label: str
    calendar: str | None = None  # if the places are moments, to be labelled with dates
    seasonal: bool = False  # whether steps are seasons or longer


def timeline_of(samples: Samples) -> Timeline:
    """Dates for a short record, years for a long one, and numbers for one without dates."""
    time, steps, runs = samples.time, samples.step, samples.runs
    if time.size == 1:
        return Timeline(np.arange(samples.size), [slice(None)], "sample", seasonal=True)
    if samples.lead and time.calendar:
        time, steps = samples.valid_time, np.arange(samples.size)
    if (years := time.years()) is None:
        places = time.positions
        return Timeline(steps if places is None else places[steps], runs, _undated(time))
    seasonal = bool(np.median(np.diff(np.unique(years))) > 0.2)
    if np.ptp(years) >= 3:
        return Timeline(years[steps], runs, "year", seasonal=seasonal)
    moments, calendar = time.dates()
    return Timeline(moments[steps], runs, "", calendar, seasonal)


def _undated(time: TimeAxis) -> str:
    if time.positions is None or COLUMN in time.coords:
        return COLUMN if time.dim == COLUMN else "step"
    return f"{time.name} ({time.units})" if time.units else str(time.name)


def draw_curves(axes: Any, timeline: Timeline, curves: Curves) -> None:
    """One series is filled in by its sign. Several, and members with their mean, are lines."""
    series = {}
    for name, values in curves.series.items():
        parts = {" real": values.real, " imaginary": values.imag}
        for part, own in parts.items() if np.iscomplexobj(values) else [("", values)]:
            series[(name + part).strip()] = own
    times, step = np.unique(timeline.places, return_inverse=True)
    for i, (name, values) in enumerate(series.items()):
        colour, mean = _LINES[i % len(_LINES)], np.bincount(step, values) / np.bincount(step)
        if len(timeline.runs) > 1:
            runs = timeline.runs[:: -(-len(timeline.runs) // MOST_MEMBERS)]
            lines = [_line(timeline.places[run], values[run]) for run in runs]
            opacity = np.clip(2 / len(runs), 0.15, 0.4)
            axes.add_collection(LineCollection(lines, colors=colour, alpha=opacity, linewidths=0.5))
            name = f"{name} mean of {len(timeline.runs):,}".strip()
        if name or len(series) > 1:
            alone = "." if timeline.seasonal and len(times) < 30 else ""
            axes.plot(*_line(times, mean).T, color=colour, linewidth=1, marker=alone, label=name)
        else:
            _draw_by_sign(axes, times, mean, timeline.seasonal)
    if axes.get_legend_handles_labels()[1]:
        corner = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        axes.legend(ncols=2, frameon=False, fontsize="small", handlelength=1.2, **corner)
    axes.axhline(0, color="0.2", linewidth=0.6)
    axes.margins(x=0.015)
    axes.set_ylabel("std. deviations", size="small")
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    _label_times(axes, timeline)


def _extremes(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ascending times, with the least and greatest value in each bin if there are many."""
    if len(times) <= 2 * BINS:
        return times, values, values
    bins = ((times - times[0]) * (BINS / np.ptp(times))).astype(int)
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    return times[starts], np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)


def _after_gaps(times: np.ndarray) -> np.ndarray:
    """The steps that follow months that were left out, across which no line is drawn."""
    steps = np.diff(times)
    return 1 + np.flatnonzero(steps > 3 * np.median(steps)) if len(steps) else np.empty(0, int)


def _line(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The (vertices, 2) of a series, with NaN at its gaps."""
    order = np.argsort(times, kind="stable")
    times, low, high = _extremes(times[order], values[order])
    vertices = np.c_[times, low, times, high]
    return np.insert(vertices, _after_gaps(times), np.nan, axis=0).reshape(-1, 2)


def _draw_by_sign(axes: Any, times: np.ndarray, values: np.ndarray, as_bars: bool) -> None:
    if as_bars or len(times) > 2 * BINS or len(_after_gaps(times)):
        times, low, high = _extremes(times, values)
        step = 72 * inches(axes)[0] * np.median(np.diff(times)) / np.ptp(times)  # in points
        width = np.clip(0.75 * step, 0.6, 8)
        for ends, colour in (high.clip(0), RED), (low.clip(None, 0), BLUE):
            stems = np.c_[times, np.zeros(len(ends)), times, ends][ends != 0].reshape(-1, 2, 2)
            axes.add_collection(LineCollection(stems, colors=colour, linewidths=width))
        axes.autoscale_view()
        return
    before = np.flatnonzero(values[:-1] * values[1:] < 0)
    share = values[before] / (values[before] - values[before + 1])
    times = np.insert(
        times.astype(float), before + 1, times[before] + share * np.diff(times)[before]
    )
    values = np.insert(values, before + 1, 0)
    for part, colour in (values.clip(0), RED), (values.clip(None, 0), BLUE):
        axes.fill_between(times, part, color=colour, linewidth=0.3)


def _label_times(axes: Any, timeline: Timeline) -> None:
    width, places, calendar = inches(axes)[0], timeline.places, timeline.calendar
    axes.set_xlabel(timeline.label, **PLAIN)
    if calendar is None:
        count = max(3, int(width / 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(count, integer=True, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="x", useOffset=False)
        return
    ticks, letters = _round_moments(places.min(), places.max(), calendar, max(2, width / 0.9))
    labels = [clock.spelt(tick, calendar, True).replace(" ", "\n") for tick in ticks]
    axes.set_xticks(ticks, [label[:letters] for label in labels])


def _round_moments(
    start: float, end: float, calendar: str, most: float
) -> tuple[np.ndarray, int | None]:
    """Beginnings of months, days or hours, `most` to the whole, and where to cut their spelling."""
    least = (end - start) / most
    if end - start > 70 * DAY:
        year = clock.dates_of(np.array([start]), calendar)[0][0]
        months = next((n for n in (1, 2, 3, 4, 6) if 36 * DAY * n >= least), 12)
        ticks = DAY * day_number(calendar, year, np.arange(1, 50, months), 1)
        return ticks[(ticks >= start) & (ticks <= end)], -len("-01\n00:00")
    hours = np.array([1 / 60, 1 / 6, 0.5, 1, 2, 3, 6, 12, 24, 48, 72, 120, 168, 240, 336, 504, 840])
    length = 3600 * hours[np.searchsorted(hours[:-1], least / 3600)]
    first = min(length, DAY) * np.ceil(start / min(length, DAY))
    ticks = np.arange(first, end + 1, length)
    return ticks, -len("\n00:00") if length >= DAY else None


def draw_spectrum(axes: Any, spectrum: Spectrum) -> None:
    """A bar for each leading mode, with those that are drawn picked out."""
    count = min(len(spectrum.values), max(SPECTRUM_MODES, max(spectrum.chosen) + 1))
    modes, values = np.arange(1, count + 1), spectrum.values[:count]
    colours = [BLUE if mode in spectrum.chosen else GREY for mode in range(count)]
    axes.bar(modes, np.where(np.isfinite(values), values, np.nan), color=colours, width=0.6)
    if spectrum.interval:
        low, high = np.array(spectrum.interval)[:, :count]
        style = {"fmt": "none", "color": "0.1", "capsize": 2.5, "linewidth": 1}
        axes.errorbar(modes, (low + high) / 2, abs(high - low) / 2, **style)
    if spectrum.label.startswith("%"):
        axes.set_ylim(0, min(100, axes.get_ylim()[1]))
    axes.set(xlabel="mode", xlim=(0.4, count + 0.6))
    axes.set_ylabel(spectrum.label, size="small")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5], min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
