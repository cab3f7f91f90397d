"""A panel as a map, a section, a profile or bars."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mpieof.plotting.canvas import BLUE, GREY, LETTER, PLAIN, RED, inches
from mpieof.plotting.geography import degrees, draw_geography, projection_of
from mpieof.plotting.panels import AMPLITUDE, PHASE, SIGNED, Panel
from mpieof.plotting.projection import Conic, EqualEarth
from mpieof.plotting.sheet import VERTICAL, Axis, Sheet

UNUSED = "#cfccc4"
DOTS = 16  # of stippling, to the inch
# Hues of much the same lightness, so that only a weak amplitude looks pale.
_WHEEL = ListedColormap(
    [0.6, 0.56, 0.55] + [0.36, 0.2, 0.4] * np.cos(np.radians(np.c_[-175:180:10] - [0, 150, 265]))
)
_COLOUR_MAPS = {SIGNED: "RdBu_r", AMPLITUDE: "YlOrRd", PHASE: _WHEEL}
_OPEN_ENDS = {SIGNED: "both", AMPLITUDE: "max", PHASE: "neither"}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def aspect(sheet: Sheet) -> float:
    """A picture's height over its width."""
    projection = projection_of(sheet)
    return projection.aspect() if projection else 0.5


def draw_panel(axes: Any, panel: Panel, style: dict[str, Any], with_scale: bool = True) -> None:
    """Draw a panel. `style` may give the `cmap`, `vmin` and `vmax` of all but phases."""
    sheet, x, y = panel.sheet, panel.sheet.x, panel.sheet.y
    if y is None:
        _draw_line(axes, panel)
        return
    low = 0 if panel.quantity == AMPLITUDE else -panel.limit
    colours = {"cmap": _COLOUR_MAPS[panel.quantity], "vmin": low, "vmax": panel.limit}
    if panel.quantity != PHASE:
        colours |= {"vmin": -style["vmax"]} if low and "vmax" in style else {}
        colours |= style
    projection = projection_of(sheet)
    place: Any = projection or np.broadcast_arrays
    if projection:
        axes.set_box_aspect(projection.aspect())
    if panel.values.ndim == 1:
        centres, marks = place(x.values, y.values), panel.stippled
        image = axes.scatter(*centres, c=panel.values, edgecolors="0.2", zorder=3, **colours)
        for name, *at in zip(x.names, *centres, strict=True) if x.names is not None else ():
            offset = {"xytext": (0, 5), "textcoords": "offset points"}
            axes.annotate(name, at, ha="center", size="small", **offset, **PLAIN)
    else:
        centres, marks = place(x.values, y.values[:, None]), _thinned(axes, panel.stippled)
        image = _draw_cells(axes, panel, place, colours)
    _stipple(axes, centres[0][marks], centres[1][marks])
    if projection:
        draw_geography(axes, projection, UNUSED if panel.values.ndim == 2 else "white")
    else:
        axes.set_facecolor(UNUSED)
        _label(axes.xaxis, x)
        _label(axes.yaxis, y)
    if with_scale:
        _draw_scale(axes, image, panel)


def _draw_cells(axes: Any, panel: Panel, place: Any, colours: dict[str, Any]) -> Any:
    """Coarse cells of a curved map are drawn in parts, so that their sides bend with it."""
    curved = isinstance(place, EqualEarth | Conic)
    edges, cells = [], []
    for axis in panel.sheet.y, panel.sheet.x:
        assert axis
        count = len(axis.values)
        parts = int(np.ceil(np.ptp(axis.edges) / count / 5)) if curved else 1
        edges.append(np.interp(np.arange(count * parts + 1) / parts, range(count + 1), axis.edges))
        cells.append(np.arange(count).repeat(parts))
    corners, values = place(edges[1], edges[0][:, None]), panel.values[np.ix_(*cells)]
    image = axes.pcolormesh(*corners, values, rasterized=True, **colours)
    if panel.opacity is not None:
        veil = np.ones((*values.shape, 4))
        veil[..., 3] = np.isfinite(values) * (1 - panel.opacity[np.ix_(*cells)])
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


def _draw_scale(axes: Any, image: Any, panel: Panel) -> None:
    width, height = inches(axes)
    length = min(1, 1.8 / height)
    beside = axes.inset_axes([1 + 0.1 / width, (1 - length) / 2, 0.1 / width, length])
    ticks = MaxNLocator(6 if height > 1.3 else 4, steps=[1, 2, 5, 10])
    bar = axes.figure.colorbar(
        image,
        cax=beside,
        extend=_OPEN_ENDS[panel.quantity],
        ticks=range(-180, 181, 90) if panel.quantity == PHASE else ticks,
    )
    beside.tick_params(labelsize="small", length=2, pad=2)
    _label_values(bar.ax.yaxis, panel.units, max(abs(image.norm.vmin), abs(image.norm.vmax)))


def _label_values(side: Any, units: str, largest: float) -> None:
    """Name the units, with a power of ten if the numbers would be long."""
    power = int(np.floor(np.log10(largest or 1)))
    power *= not -2 <= power <= 3
    side.set_major_formatter(FuncFormatter(lambda v, _: f"{v / 10.0**power:g}".replace("-", "−")))
    units = f"10{str(power).translate(_RAISED)} " * bool(power) + units * (units != "1")
    side.set_label_text(fill(units, 22, max_lines=2), size="small", **PLAIN)


def _draw_line(axes: Any, panel: Panel) -> None:
    along, values, marks = panel.sheet.x, panel.values, panel.stippled
    upright = along.kind in VERTICAL
    order = slice(None, None, -1 if upright else 1)
    (axes.axvline if upright else axes.axhline)(0, color=GREY, linewidth=0.6)
    if along.names is None:
        style = "." if panel.quantity == PHASE else ".-" if len(values) < 100 else "-"
        axes.plot(*(along.values, values)[order], style, color=BLUE, linewidth=1)
    else:
        axes.bar(along.values, values, color=np.where(values > 0, RED, BLUE))
    _stipple(axes, *(along.values[marks], values[marks])[order])
    positions, amounts = (axes.xaxis, axes.yaxis)[order]
    _label(positions, along)
    _label_values(amounts, panel.units, panel.limit)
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
