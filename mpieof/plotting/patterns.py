"""A frame as a map, a section, a profile or bars."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mpieof.plotting.canvas import BLUE, GREY, LETTER, PLAIN, RED, inches
from mpieof.plotting.frames import AMPLITUDE, PHASE, SIGNED, Frame
from mpieof.plotting.geography import degrees, draw_geography, projection_of
from mpieof.plotting.projection import Conic, EqualEarth
from mpieof.plotting.sheet import VERTICAL, Axis, Sheet

UNUSED = "#cfccc4"
DOTS = 16  # of stippling, to the inch
# Only a weak amplitude may look pale. Every other band is darker, which draws lines of equal phase.
_HUES = np.cos(np.radians(np.c_[-170:180:20] - [20, 150, 260]))
_WHEEL = ListedColormap(0.53 + _HUES * [0.36, 0.2, 0.33] + 0.09 * (np.c_[:18] % 2))
_COLOUR_MAPS = {SIGNED: "RdBu_r", AMPLITUDE: "YlOrRd", PHASE: _WHEEL}
_OPEN_ENDS = {SIGNED: "both", AMPLITUDE: "max", PHASE: "neither"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def aspect(sheet: Sheet) -> float:
    """A picture's height over its width."""
    projection = projection_of(sheet)
    return projection.aspect() if projection else 0.5


def draw_frame(axes: Any, frame: Frame, style: dict[str, Any], with_scale: bool = True) -> None:
    """Draw a frame. `style` may give the `cmap`, `vmin` and `vmax` of all but phases."""
    sheet, x, y = frame.sheet, frame.sheet.x, frame.sheet.y
    if y is None:
        _draw_line(axes, frame)
        return
    low = 0 if frame.quantity == AMPLITUDE else -frame.limit
    colours = {"cmap": _COLOUR_MAPS[frame.quantity], "vmin": low, "vmax": frame.limit}
    if frame.quantity != PHASE:
        colours |= {"vmin": -style["vmax"]} if low and "vmax" in style else {}
        colours |= style
    projection = projection_of(sheet)
    place: Any = projection or np.broadcast_arrays
    if projection:
        axes.set_box_aspect(projection.aspect())
    if frame.values.ndim == 1:
        centres, marks = place(x.values, y.values), frame.stippled
        image = axes.scatter(*centres, c=frame.values, edgecolors="0.2", zorder=3, **colours)
        for name, *at in zip(x.names, *centres, strict=True) if x.names is not None else ():
            offset: dict[str, Any] = {"xytext": (0, 6), "textcoords": "offset points"}
            offset["bbox"] = {"color": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5}
            axes.annotate(name, at, ha="center", size="small", **offset, **PLAIN)
    else:
        centres, marks = place(x.values, y.values[:, None]), _thinned(axes, frame.stippled)
        image = _draw_cells(axes, frame, place, colours)
    _stipple(axes, centres[0][marks], centres[1][marks])
    if projection:
        draw_geography(axes, projection, UNUSED if frame.values.ndim == 2 else "white")
    else:
        axes.set_facecolor(UNUSED)
        _label(axes.xaxis, x)
        _label(axes.yaxis, y)
    if with_scale:
        _draw_scale(axes, image, frame)


def _draw_cells(axes: Any, frame: Frame, place: Any, colours: dict[str, Any]) -> Any:
    """Coarse cells of a curved map are drawn in parts, so that their sides bend with it."""
    curved = isinstance(place, EqualEarth | Conic)
    edges, cells = [], []
    for axis in frame.sheet.y, frame.sheet.x:
        assert axis
        count = len(axis.values)
        parts = int(np.ceil(np.ptp(axis.edges) / count / 5)) if curved else 1
        edges.append(np.interp(np.arange(count * parts + 1) / parts, range(count + 1), axis.edges))
        cells.append(np.arange(count).repeat(parts))
    corners, values = place(edges[1], edges[0][:, None]), frame.values[np.ix_(*cells)]
    image = axes.pcolormesh(*corners, values, rasterized=True, **colours)
    if frame.opacity is not None:
        veil = np.ones((*values.shape, 4))
        veil[..., 3] = np.isfinite(values) * (1 - frame.opacity[np.ix_(*cells)])
        axes.pcolormesh(*corners, veil, rasterized=True)
    return image


def _thinned(axes: Any, marks: np.ndarray) -> np.ndarray:
    """The marks on a lattice that is no denser than DOTS."""
    rows, columns = (
        np.arange(count) % np.ceil(count / (DOTS * length)) == 0
        for count, length in zip(marks.shape, inches(axes)[::-1], strict=True)
    )
    return marks & rows[:, None] & columns


def _stipple(axes: Any, x: np.ndarray, y: np.ndarray) -> None:
    if len(x):
        axes.plot(x, y, "ko", markersize=1.1, markeredgewidth=0, zorder=4, label="_stippling")


def _draw_scale(axes: Any, image: Any, frame: Frame) -> None:
    width, height = inches(axes)
    length = min(1, 1.8 / height)
    beside = axes.inset_axes([1 + 0.1 / width, (1 - length) / 2, 0.1 / width, length])
    ticks = MaxNLocator(6 if height > 1.3 else 4, steps=[1, 2, 5, 10])
    bar = axes.figure.colorbar(
        image,
        cax=beside,
        extend=_OPEN_ENDS[frame.quantity],
        ticks=range(-180, 181, 90) if frame.quantity == PHASE else ticks,
    )
    beside.tick_params(labelsize="small", length=2, pad=2)
    _label_values(bar.ax.yaxis, frame.units, max(abs(image.norm.vmin), abs(image.norm.vmax)))


def _label_values(side: Any, units: str, largest: float) -> None:
    """Name the units, with a power of ten if the numbers would be long."""
    power = int(np.floor(np.log10(largest or 1)))
    power *= not -2 <= power <= 3
    side.set_major_formatter(FuncFormatter(lambda v, _: f"{v / 10.0**power:g}".replace("-", "−")))
    units = f"10{str(power).translate(_RAISED)} " * bool(power) + units * (units != "1")
    side.set_label_text(fill(units, 22, max_lines=2), size="small", **PLAIN)


def _draw_line(axes: Any, frame: Frame) -> None:
    along, values, marks = frame.sheet.x, frame.values, frame.stippled
    upright = along.kind in VERTICAL
    order = slice(None, None, -1 if upright else 1)
    (axes.axvline if upright else axes.axhline)(0, color=GREY, linewidth=0.6)
    if along.names is None:
        style = "." if frame.quantity == PHASE else ".-" if len(values) < 100 else "-"
        axes.plot(*(along.values, values)[order], style, color=BLUE, linewidth=1)
    else:
        axes.bar(along.values, values, color=np.where(values > 0, RED, BLUE))
    _stipple(axes, *(along.values[marks], values[marks])[order])
    positions, amounts = (axes.xaxis, axes.yaxis)[order]
    _label(positions, along)
    _label_values(amounts, frame.units, frame.limit)
    axes.spines[["top", "right"]].set_visible(False)


def _label(side: Any, axis: Axis) -> None:
    length = inches(side.axes)[side.axis_name == "y"]
    if axis.kind in ("lat", "lon"):
        directions = "SN" if axis.kind == "lat" else "WE"
        steps = [1, 2, 3, 6, 10] if np.ptp(axis.values) > 100 else [1, 2, 5, 10]
        side.set_major_locator(MaxNLocator(max(3, int(length / 0.55)), steps=steps))
        side.set_major_formatter(FuncFormatter(lambda value, _: degrees(value, directions)))
        return
    side.set_label_text(axis.label, **PLAIN)
    side.set_inverted(axis.kind == "down" and side.axis_name == "y")
    if axis.names is not None:
        letters = np.strings.str_len(axis.names).max() + 1 if side.axis_name == "x" else 2
        stride = 1 + int(letters * LETTER * len(axis.names) / length)
        side.set_ticks(axis.values[::stride], axis.names[::stride], **PLAIN)
