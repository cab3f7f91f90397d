"""The report's figure: time by phase, and scaling where the rank counts differ."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from mpieof.experiments.history import Run
from mpieof.experiments.report import phases_of
from mpieof.options import completed, options_with
from mpieof.plotting.canvas import new_figure

MAX_HEIGHT_INCHES = 100


def draw(runs: list[Run]) -> Figure:
    """The figure of `runs`."""
    series = _scaling_series(runs)
    bars_height, scaling_height = min(1.4 + 0.3 * len(runs), MAX_HEIGHT_INCHES), 4
    heights = [bars_height, scaling_height] if series else [bars_height]
    with new_figure(10, sum(heights)) as figure:
        panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        _draw_phases(panels[0].subplots(), runs)
        if series:
            _draw_scaling(panels[1].subplots(1, 2), series)
    return figure


def _draw_phases(axes: Axes, runs: list[Run]) -> None:
    places, left = np.arange(len(runs)), np.zeros(len(runs))
    for phase in phases_of(runs):
        seconds = np.array([run.seconds.get(phase, 0.0) for run in runs])
        axes.barh(places, seconds, left=left, label=phase)
        left = left + seconds
    names = [run.name + ("" if run.status == "finished" else f" ({run.status})") for run in runs]
    axes.set_yticks(places, names)
    axes.set(title="Time by phase", xlabel="seconds", ylim=(len(runs) - 0.4, -0.6))
    if left.any():
        axes.set_xlim(0, 1.02 * left.max())
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _scaling_series(runs: list[Run]) -> list[list[Run]]:
    """The sets of finished runs that differ in their ranks alone, each in order of ranks."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.ranks):
        if run.status == "finished":
            settings = completed(run.settings)
            choices = [settings.get(key) for key in ("platform", *options_with("solver"))]
            groups[run.command, run.matrix, str(choices)].append(run)
    return [group for group in groups.values() if group[0].ranks < group[-1].ranks]


def _draw_scaling(pair: list[Axes], series: list[list[Run]]) -> None:
    times, efficiency = pair
    for runs in series:
        ranks, seconds = np.array([(run.ranks, run.total) for run in runs]).T
        ideal = seconds[0] * ranks[0] / ranks
        [line] = times.plot(ranks, seconds, "o-")
        times.plot(ranks, ideal, ":", color=line.get_color())
        efficiency.plot(ranks, 100 * ideal / seconds, "o-", color=line.get_color())
    counts = sorted({run.ranks for runs in series for run in runs})
    for axes in pair:
        axes.set(xscale="log", xlabel="ranks")
        axes.set_xticks(counts, map(str, counts))
        axes.set_xticks([], minor=True)
    times.set(title="Scaling (dotted: ideal)", yscale="log", ylabel="seconds")
    times.yaxis.set_minor_locator(LogLocator(subs=(2, 5)))
    times.yaxis.set_major_formatter("{x:g}")
    times.yaxis.set_minor_formatter("{x:g}")
    efficiency.set(title="Parallel efficiency", ylabel="%", ylim=(0, None))
    efficiency.legend(efficiency.lines, map(_label, series), frameon=False)


def _label(runs: list[Run]) -> str:
    settings = runs[0].settings
    if "method" not in settings:
        return runs[0].command
    place = f" on {settings['platform']}" if "platform" in settings else ""
    return f"{settings['method']}, k = {settings.get('k')}{place}"
