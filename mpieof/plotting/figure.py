"""The figure of a result: for each mode its maps and its PC, and the spectrum."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from mpieof.errors import InputError
from mpieof.options import parse_modes
from mpieof.parallel.pieces import slices
from mpieof.plotting import subplots as panels
from mpieof.plotting.canvas import new_figure
from mpieof.plotting.sheet import Sheet, cropped, position, sheet_of, shown_dims
from mpieof.results.decomposition import Decomposition, Field

MOST_MODES = 20


@dataclass(frozen=True)
class _Picture:
    """One variable's regression maps, as they are drawn."""

    sheet: Sheet
    values: np.ndarray  # (mode, *sheet.points.shape)
    caption: str
    units: str


def modes_to_draw(modes: Iterable[int] | int | str | None, have: int) -> list[int]:
    """The numbers of the modes asked for, or of the first four."""
    chosen = parse_modes(range(1, min(have, 4) + 1) if modes is None else modes, have)
    if len(chosen) > MOST_MODES:
        raise InputError(f"a figure holds at most {MOST_MODES} modes. Choose fewer with --modes.")
    return chosen


def draw(result: Decomposition, modes: list[int]) -> Figure | None:
    """The figure on rank 0, which is sent only the points that it shows."""
    pictures = [_picture(result, part, [mode - 1 for mode in modes]) for part in result.fields]
    if not result.team.is_root:
        return None
    aspects = [panels.aspect(picture.sheet) for picture in pictures]
    height = float(np.clip(4.6 * max(aspects), 1.3, 3.0))
    widths = [max(3.3, min(4.8, 3.0 / aspect)) for aspect in aspects] + [4.4]
    heights = [(height + 0.65) * len(modes), 2.0]
    with new_figure(sum(widths) + 1.4 * len(pictures) + 0.8, sum(heights) + 0.4) as figure:
        top, bottom = figure.subfigures(2, height_ratios=heights, squeeze=False)[:, 0]
        rows = top.subplots(len(modes), len(widths), squeeze=False, width_ratios=widths)
        for i, (mode, (*maps, series)) in enumerate(zip(modes, rows, strict=True)):
            share = f"{100 * result.explained_variance_ratio[mode - 1]:.1f}%"
            name = f"Rotated EOF {mode}" if result.rotated else f"EOF {mode}"
            for axes, picture in zip(maps, pictures, strict=True):
                panels.draw_map(axes, picture.sheet, picture.values[i], picture.units)
                axes.set_title(f"{name} ({share}){picture.caption}")
            panels.draw_pc(series, result, mode)
        panels.draw_spectrum(bottom.subplots(), result, modes)
        names = map(_name, result.fields)
        figure.suptitle(f"{' and '.join(names)}, regressed on the standardized PCs", fontsize=14)
    return figure


def _name(part: Field) -> str:
    standard = str(part.attrs.get("standard_name", "")).replace("_", " ").capitalize()
    return str(part.attrs.get("long_name") or standard or part.name)


def _picture(result: Decomposition, part: Field, modes: list[int]) -> _Picture:
    team, grid, first = result.team, part.grid, int(part.owners[result.team.rank])
    fixed = _strongest_layer(result, part, modes)
    sheet = team.on_root(lambda: sheet_of(grid, fixed))
    mine = (sheet.points >= first) & (sheet.points < first + len(part.weights))
    values = np.zeros((len(modes), *sheet.points.shape))
    for picture, mode in zip(values, modes, strict=True):
        picture[mine] = result.regression_of(part, mode, sheet.points[mine] - first)
    team.sum(values)[:, sheet.points < 0] = np.nan
    sheet, values = cropped(sheet, values)
    said = [part.name] * (len(result.fields) > 1) + [position(grid, *at) for at in fixed.items()]
    caption = "".join(f", {words}" for words in said)
    return _Picture(sheet, values, caption, str(part.attrs.get("units", "")))


def _strongest_layer(result: Decomposition, part: Field, modes: list[int]) -> dict[str, int]:
    """The index, along each dimension that is not shown, at which the first mode is strongest."""
    grid, first, shown = part.grid, int(part.owners[result.team.rank]), shown_dims(part.grid)
    hidden = [i for i, dim in enumerate(grid.dims) if dim not in shown]
    if not hidden:
        return {}
    sizes = [grid.shape[i] for i in hidden]
    strength = np.zeros(np.prod(sizes))
    for block in slices(len(part.weights), 2**18):
        places = np.unravel_index(np.arange(block.start, block.stop) + first, grid.shape)
        layers = np.ravel_multi_index([places[i] for i in hidden], sizes)
        strength += np.bincount(
            layers, np.nan_to_num(part.eofs[modes[0], block] ** 2), len(strength)
        )
    best = np.unravel_index(result.team.broadcast(result.team.sum(strength).argmax()), sizes)
    return {grid.dims[i]: int(index) for i, index in zip(hidden, best, strict=True)}
