"""The subplots of a result's figure: a map, a PC, the spectrum."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.climate.time.axis import COLUMN, TimeAxis
from mpieof.climate.time.calendars import DAY, day_number
from mpieof.plotting.sheet import VERTICAL, Axis, Sheet
from mpieof.results.chart import Curves, Spectrum

SPECTRUM_MODES = 30
MOST_TICKS = 6
RED, BLUE, GREY, LAND = "#c0392b", "#2c6fad", "#9aa0a6", "#b9b4a8"


def aspect(sheet: Sheet) -> float:
    """Height over width: true to the ground at the middle latitude, within reason."""
    x, y = sheet.x, sheet.y
    if y is None or (x.kind, y.kind) != ("lon", "lat") or np.ptp(x.values) == 0:
        return 0.4
    if _pole(sheet):
        return 1.0
    width = np.ptp(x.values) * np.cos(np.radians((y.values.min() + y.values.max()) / 2))
    return float(np.clip(np.ptp(y.values) / width, 0.22, 1.5))


def _pole(sheet: Sheet) -> int:
    """1 or -1 for a raster that goes all round the north or the south pole, else 0."""
    x, y = sheet.x, sheet.y
    if y is None or (x.kind, y.kind) != ("lon", "lat") or sheet.points.ndim < 2:
        return 0
    side = int(np.sign(y.values[0]))
    lat, all_round = side * y.values, len(x.values) >= 36 and np.ptp(_edges(x)) > 359
    return side if all_round and lat.min() >= 15 and lat.max() >= 70 else 0


def draw_map(axes: Any, sheet: Sheet, values: np.ndarray, units: str) -> None:
    """`values` at the sheet's points, on a scale centred on zero. NaN is left as land."""
    x, y = sheet.x, sheet.y
    if y is None:
        _draw_line(axes, x, values, units)
        return
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    limit = np.quantile(sizes, 0.995) if sizes.size else 1.0  # a few outliers must not pale it all
    style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    if pole := _pole(sheet):
        image = _draw_cap(axes, pole, _edges(x), _edges(y), values, style)
    else:
        if values.ndim == 1:
            image = axes.scatter(x.values, y.values, c=values, edgecolors="0.3", **style)
        else:
            axes.set_facecolor(LAND)
            image = axes.pcolorfast(_edges(x), _edges(y), values, **style)
        _label(axes.xaxis, x)
        _label(axes.yaxis, y)
    axes.set_box_aspect(shape := aspect(sheet))
    beside = axes.inset_axes([1.02, 0, 0.025 * max(1, 2 * shape), 1])
    bar = axes.figure.colorbar(image, cax=beside, extend="both")
    bar.set_label(units)
    bar.formatter.set_powerlimits((-3, 4))
    bar.ax.yaxis.set_offset_position("left")


def _draw_cap(
    axes: Any, pole: int, lon: np.ndarray, lat: np.ndarray, values: np.ndarray, style: Any
) -> Any:
    """Cells seen from over a pole, with 0° below the north pole and above the south."""

    def place(lon: Any, lat: Any) -> tuple[np.ndarray, np.ndarray]:
        radius, angle = 90 - pole * lat, np.radians(lon)
        return radius * np.sin(angle), -pole * radius * np.cos(angle)

    rim, circle = lat[0] if pole > 0 else lat[-1], np.linspace(0, 360, 181)
    axes.fill(*place(circle, rim), color=LAND, linewidth=0, zorder=0)
    image = axes.pcolormesh(*place(lon, lat[:, None]), values, rasterized=True, **style)
    axes.plot(*place(circle, rim), color="black", linewidth=0.8)
    for parallel in range(80, int(abs(rim)) + 4, -10 if abs(rim) >= 45 else -20):
        axes.plot(*place(circle, pole * parallel), color="0.3", linewidth=0.4, linestyle=":")
        axes.text(*place(45, pole * parallel), _degrees(pole * parallel, "SN"), size=7, ha="center")
    outside = pole * (90 - 1.17 * (90 - abs(rim)))
    for meridian in range(0, 360, 60):
        name = _degrees(meridian, "WE")
        axes.text(*place(meridian, outside), name, size=8, ha="center", va="center")
    reach = 1.25 * (90 - abs(rim))
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    axes.set_axis_off()
    return image


def _draw_line(axes: Any, along: Axis, values: np.ndarray, units: str) -> None:
    style = {"color": BLUE, "linewidth": 1, "marker": "." if len(values) < 100 else ""}
    if along.kind in VERTICAL:
        axes.axvline(0, color=GREY, linewidth=0.6)
        axes.plot(values, along.values, **style)
        axes.set_xlabel(units)
        _label(axes.yaxis, along)
        return
    axes.axhline(0, color=GREY, linewidth=0.6)
    if along.names is None:
        axes.plot(along.values, values, **style)
    else:
        axes.bar(along.values, values, color=_colours(values))
    axes.set_ylabel(units)
    _label(axes.xaxis, along)


def _colours(values: np.ndarray) -> list[str]:
    return np.where(values > 0, RED, BLUE).tolist()


def _edges(axis: Axis) -> np.ndarray:
    middles = (axis.values[1:] + axis.values[:-1]) / 2
    edges = np.r_[2 * axis.values[0] - middles[0], middles, 2 * axis.values[-1] - middles[-1]]
    return edges.clip(-90, 90) if axis.kind == "lat" else edges


def _degrees(value: float, directions: str) -> str:
    value = round((value + 180) % 360 - 180, 6)
    return f"{abs(value):g}°" + ("" if value % 180 == 0 else directions[int(value > 0)])


def _label(side: Any, axis: Axis) -> None:
    if axis.kind in ("lat", "lon"):
        directions = "SN" if axis.kind == "lat" else "WE"
        steps = [1, 2, 3, 6, 10] if np.ptp(axis.values) > 100 else [1, 2, 5, 10]
        bins: Any = 7 if axis.kind == "lon" else "auto"
        side.set_major_locator(MaxNLocator(bins, steps=steps, min_n_ticks=3))
        side.set_major_formatter(FuncFormatter(lambda value, _: _degrees(value, directions)))
        return
    side.set_label_text(axis.label)
    side.set_inverted(axis.kind == "down" and side.axis_name == "y")
    if axis.names is not None:
        stride = 1 + int(np.strings.str_len(axis.names).max() + 2) * len(axis.names) // 70
        side.set_ticks(axis.values[::stride], axis.names[::stride])


def _time_axis(axes: Any, time: TimeAxis) -> np.ndarray:
    """Label the x axis, and return each step's place on it."""
    years, places = time.years(), time.positions
    if years is not None and np.ptp(years) < 3:
        moments, calendar = time.dates("a figure")
        ticks, letters = _round_moments(moments.min(), moments.max(), calendar)
        start = moments.min()
        labels = [clock.spelt(tick, calendar, True).replace(" ", "\n") for tick in ticks]
        axes.set_xticks(ticks - start, [label[:letters] for label in labels])
        return moments - start
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(axis="x", useOffset=False)
    if years is not None:
        axes.set_xlabel("year")
        return years
    if places is None or COLUMN in time.coords:
        axes.set_xlabel(COLUMN if time.dim == COLUMN else "step")
    else:
        axes.set_xlabel(f"{time.name} ({time.units})" if time.units else time.name)
    return np.arange(time.size) if places is None else places


def _round_moments(start: float, end: float, calendar: str) -> tuple[np.ndarray, int | None]:
    """A few beginnings of months, days or hours, and where to cut their spelling."""
    if end - start > 100 * DAY:
        year = clock.dates_of(np.array([start]), calendar)[0][0]
        months = (
            DAY * day_number(calendar, year, np.arange(1, 50, n), 1) for n in (1, 2, 3, 6, 12)
        )
        inside = (ticks[(ticks >= start) & (ticks <= end)] for ticks in months)
        return next(ticks for ticks in inside if len(ticks) <= MOST_TICKS), -len("-01\n00:00")
    lengths = 60 * np.array([1, 10, 30, 60, 120, 180, 360, 720, 1440, 2880, 7200, 14400, 28800])
    length = lengths[np.argmax((end - start) / lengths <= MOST_TICKS - 1)]
    ticks = length * np.arange(np.ceil(start / length), end // length + 1)
    return ticks, -len("\n00:00") if length >= DAY else None


def draw_curves(axes: Any, samples: Samples, curves: Curves) -> None:
    """A mode's PC over time, in standard deviations."""
    times, [pc] = _time_axis(axes, samples.time)[samples.step], curves.series.values()
    order = np.argsort(times, kind="stable")
    times, pc = times[order], pc[order]
    steps = np.diff(times)
    if steps.max() > 3 * np.median(steps):  # no line is drawn across the months that were left out
        width = np.clip(250 * np.median(steps) / np.ptp(times), 0.7, 8)
        axes.vlines(times, 0, pc, colors=_colours(pc), linewidth=width)
    else:
        for sign, colour in ((1, RED), (-1, BLUE)):  # the outline keeps narrow peaks from fading
            where = sign * pc >= 0
            axes.fill_between(times, pc, where=where, interpolate=True, color=colour, linewidth=0.4)
    axes.axhline(0, color="0.2", linewidth=0.6)
    axes.margins(x=0.01)
    axes.set(title=curves.title, ylabel="std. deviations")
    axes.spines[["top", "right"]].set_visible(False)


def draw_spectrum(axes: Any, spectrum: Spectrum) -> None:
    """A bar for each leading mode, with those that are drawn picked out."""
    count = min(len(spectrum.values), max(SPECTRUM_MODES, max(spectrum.chosen) + 1))
    values, ends = spectrum.values[:count], spectrum.interval
    axes.bar(
        np.arange(1, count + 1),
        values,
        color=[BLUE if mode in spectrum.chosen else GREY for mode in range(count)],
        yerr=ends and np.abs(np.array(ends)[:, :count] - values),
        capsize=3,
        width=0.6,
    )
    axes.set(title=spectrum.title, xlabel="mode", ylabel=spectrum.label, xlim=(0.4, count + 0.6))
    axes.set_ylim(0, min(100, axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(SPECTRUM_MODES + 1, integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
