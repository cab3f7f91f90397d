"""A chart as a figure: a row for each mode, with its maps and its series, and the spectrum."""

import numpy as np
from matplotlib.figure import Figure

from mpieof.loading.field import Field
from mpieof.parallel.pieces import slices
from mpieof.parallel.team import Team
from mpieof.plotting import subplots
from mpieof.plotting.canvas import new_figure
from mpieof.plotting.sheet import Sheet, cropped, position, sheet_of, shown_dims
from mpieof.results.chart import Chart, Picture


def draw(team: Team, chart: Chart) -> Figure | None:
    """The figure on rank 0, which is sent only the points that it shows. Collective."""
    columns = [_rasters(team, c) for c in zip(*(row.pictures for row in chart.rows), strict=True)]
    if not team.is_root:
        return None

    aspects = [subplots.aspect(sheet) for sheet, _, _ in columns]
    height = float(np.clip(4.6 * max(aspects), 1.3, 3.0))
    widths = [max(3.3, min(4.8, 3.0 / aspect)) for aspect in aspects] + [4.4]
    heights = [(height + 0.65) * len(chart.rows), 2.0]
    with new_figure(sum(widths) + 1.4 * len(columns) + 0.8, sum(heights) + 0.4) as figure:
        top, bottom = figure.subfigures(2, height_ratios=heights, squeeze=False)[:, 0]
        grid = top.subplots(len(chart.rows), len(widths), squeeze=False, width_ratios=widths)
        for i, (row, (*maps, series)) in enumerate(zip(chart.rows, grid, strict=True)):
            for axes, picture, (sheet, values, place) in zip(
                maps, row.pictures, columns, strict=True
            ):
                subplots.draw_map(axes, sheet, values[i], picture.units)
                axes.set_title(picture.title + place)
            if row.curves:
                subplots.draw_curves(series, chart.samples, row.curves)
        if chart.spectrum:
            subplots.draw_spectrum(bottom.subplots(), chart.spectrum)
        figure.suptitle(chart.title, fontsize=14)
    return figure


def _rasters(team: Team, pictures: tuple[Picture, ...]) -> tuple[Sheet, np.ndarray, str]:
    """Pictures of one field as they are drawn, and the layer that they show, in words."""
    field = pictures[0].field
    grid, points = field.grid, field.points
    fixed = _strongest_layer(team, field, pictures[0].values)
    sheet = team.on_root(lambda: sheet_of(grid, fixed))
    mine = (sheet.points >= points.start) & (sheet.points < points.stop)
    values = np.zeros((len(pictures), *sheet.points.shape))
    for raster, picture in zip(values, pictures, strict=True):
        raster[mine] = picture.values[sheet.points[mine] - points.start]
    team.sum(values)[:, sheet.points < 0] = np.nan
    place = "".join(f", {position(grid, *at)}" for at in fixed.items())
    return *cropped(sheet, values), place


def _strongest_layer(team: Team, field: Field, values: np.ndarray) -> dict[str, int]:
    """The index, along each dimension that is not shown, of the largest weighted values."""
    grid, shown = field.grid, shown_dims(field.grid)
    hidden = [i for i, dim in enumerate(grid.dims) if dim not in shown]
    if not hidden:
        return {}
    sizes, weighted = [grid.shape[i] for i in hidden], values * field["weights"] / field["scale"]
    strength = np.zeros(np.prod(sizes))
    for part in slices(len(values), 2**18):
        places = np.unravel_index(np.arange(part.start, part.stop) + field.points.start, grid.shape)
        layers = np.ravel_multi_index([places[i] for i in hidden], sizes)
        strength += np.bincount(layers, np.nan_to_num(weighted[part] ** 2), len(strength))
    best = np.unravel_index(team.broadcast(team.sum(strength).argmax()), sizes)
    return {grid.dims[i]: int(index) for i, index in zip(hidden, best, strict=True)}
