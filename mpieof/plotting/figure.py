"""A chart as a figure: each mode's maps and series, and then the spectrum.

The layout is worked out here, in inches, as matplotlib's would draw everything several times.
"""

from collections.abc import Callable, Sequence
from functools import partial
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from mpieof.errors import InputError, blaming
from mpieof.options.selectors import Selector
from mpieof.parallel.team import Team
from mpieof.plotting.canvas import LETTER, PLAIN, inches, new_figure
from mpieof.plotting.frames import Frame, frames_of
from mpieof.plotting.patterns import aspect, draw_frame
from mpieof.plotting.series import draw_curves, draw_spectrum, timeline_of
from mpieof.results.chart import Chart

WIDTH, TALLEST_MAP = 9.0, 2.5
LEFT, BELOW, SCALE, EDGE, TEXT = 0.65, 0.5, 0.8, 0.4, 0.19  # room beside axes, and for a line


class Cell(NamedTuple):
    """Something to draw on one axes."""

    title: str
    draw: Callable[..., None]
    aspect: float | None = None  # None for what may take any shape
    beside: float = EDGE


def draw(
    team: Team, chart: Chart, select: Sequence[Selector], axes: Any, style: dict[str, Any]
) -> Any:
    """The figure on rank 0, which is sent only the points that it shows. Collective."""
    with team.agreed(), blaming("the colours", ValueError, TypeError):
        colormaps.get_cmap(style.get("cmap") or "gray")  # without one, any name will do
        Normalize(style.get("vmin"), style.get("vmax"))(0)
    frames = frames_of(team, chart, select)
    with team.agreed():
        return _figure(chart, frames, axes, style) if team.is_root else None


def _figure(chart: Chart, frames: list[list[list[Frame]]], axes: Any, style: dict[str, Any]) -> Any:
    timeline, rows = timeline_of(chart.samples), []
    for row, groups in zip(chart.rows, frames, strict=True):
        cells = [_cells(group, style, shared=axes is None) for group in groups]
        if curves := row.curves:
            drawing = partial(draw_curves, timeline=timeline, curves=curves)
            cells.append([Cell(curves.title, drawing)])
        rows.append(cells)
    last = []
    if spectrum := chart.spectrum:
        last = [Cell(spectrum.title, partial(draw_spectrum, spectrum=spectrum))]
    if axes is not None:
        return _draw_on(axes, [[cell for group in row for cell in group] + last for row in rows])
    lines = [line for row in rows for line in _lines(row)] + [last] * bool(last)
    return _draw_lines(chart.title, lines)


def _cells(group: list[Frame], style: dict[str, Any], shared: bool) -> list[Cell]:
    """If the scale is `shared`, only the last frame of each line shows it."""
    cells = []
    for count, frame in enumerate(group, 1):
        scale = not shared or count % _across(len(group)) == 0 or count == len(group)
        drawing = partial(draw_frame, frame=frame, style=style, with_scale=scale)
        coloured = scale and frame.sheet.y is not None
        cells.append(Cell(frame.title, drawing, aspect(frame.sheet), SCALE if coloured else 0.1))
    return cells


def _across(count: int) -> int:
    """How many frames of one scale go side by side."""
    return 2 if count in (2, 4) else 3


def _lines(groups: list[list[Cell]]) -> list[list[Cell]]:
    """A row's cells in lines. A group has lines of its own, and single cells go in pairs."""
    lines: list[list[Cell]] = []
    has_room = False
    for group in groups:
        if has_room and len(group) == 1:
            lines[-1] += group
            has_room = False
        else:
            across = _across(len(group))
            lines += [group[i : i + across] for i in range(0, len(group), across)]
            has_room = len(group) == 1
    return lines


def _draw_lines(title: str, lines: list[list[Cell]]) -> Any:
    title = fill(title, int((WIDTH - LEFT) / (1.15 * LETTER)), max_lines=3)
    top, placed = 0.2 + 1.15 * TEXT * len(title.splitlines()), []
    shares = [list(zip(line, _shares(line), strict=True)) for line in lines]
    widest = min(share for pairs in shares for cell, share in pairs if cell.aspect)  # of a map
    for line, pairs in zip(lines, shares, strict=True):
        if len(line) < max(map(len, lines)) and line[-1].aspect:  # it is not full
            pairs = [(cell, widest) for cell in line]
        widths = [min(widest, TALLEST_MAP / c.aspect) if c.aspect else w for c, w in pairs]
        heights = [w * cell.aspect for w, cell in zip(widths, line, strict=True) if cell.aspect]
        height = max(*heights, 0.6) if heights else 1.1
        titles = [_wrapped(cell.title, share + 0.3) for cell, share in pairs]
        top += 0.1 + TEXT * max(len(text.splitlines()) for text in titles)
        left = 0.0
        for (cell, share), width, text in zip(pairs, widths, titles, strict=True):
            own = width * cell.aspect if cell.aspect else min(height, 1.8)
            placed.append((cell, text, left + LEFT + (share - width) / 2, top + own, width, own))
            left += LEFT + share + cell.beside
        top += height + BELOW
    with new_figure(WIDTH, top, layout="none") as figure:
        figure.suptitle(title, y=1 - 0.1 / top, size="large")
        for cell, text, left, bottom, width, height in placed:
            box = left / WIDTH, 1 - bottom / top, width / WIDTH, height / top
            _draw_cell(figure.add_axes(box), cell, text)
    return figure


def _shares(line: list[Cell]) -> list[float]:
    """The width that each cell's axes may take."""
    weights = [1.2 if cell.aspect else 1 for cell in line]
    room = WIDTH - sum(LEFT + cell.beside for cell in line)
    return [room * weight / sum(weights) for weight in weights]


def _draw_on(axes: Any, rows: list[list[Cell]]) -> Any:
    """Draw on the caller's axes, of which each mode gets an equal number."""
    given = np.array(axes, object).ravel()
    real = [each for each in given if each is not None]
    most = min(map(len, rows))
    if not real or not all(isinstance(each, Axes) for each in real):
        raise InputError("`axes` must be matplotlib's Axes, or a list or an array of them.")
    if len(given) % len(rows) or len(given) > most * len(rows):
        raise InputError(
            f"{len(given)} axes do not suit {len(rows)} modes. Give each mode the same number, "
            f"at most {most}: for its maps, its series and the spectrum."
        )
    for own, cells in zip(given.reshape(len(rows), -1), rows, strict=True):
        for each, cell in zip(own, cells, strict=False):
            if each is not None:
                _draw_cell(each, cell, _wrapped(cell.title, inches(each)[0]))
    return real[0].figure.figure  # the whole, if the axes are a subfigure's


def _wrapped(title: str, width: float) -> str:
    return fill(title, max(12, int(width / LETTER)), max_lines=3)


def _draw_cell(axes: Any, cell: Cell, title: str) -> None:
    cell.draw(axes)
    axes.set_title(title, loc="left", y=1, size="medium", **PLAIN)  # a given y saves measuring
