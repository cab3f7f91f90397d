"""From the pictures of a chart, which the ranks share, to the frames that rank 0 draws."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.region import Region, axes_of, axis_named
from mpieof.options.selectors import Selector
from mpieof.parallel.pieces import slices
from mpieof.parallel.team import Team
from mpieof.plotting.sheet import Sheet, cropped, position, sheet_of, shown_dims
from mpieof.results.chart import Chart, Picture

SIGNED, AMPLITUDE, PHASE = "signed", "amplitude", "phase"


class Frame(NamedTuple):
    """What one axes shows of a picture: real values at the points of a sheet."""

    sheet: Sheet
    values: np.ndarray
    title: str
    units: str
    quantity: str  # SIGNED, AMPLITUDE or PHASE
    limit: float  # where the colours saturate
    stippled: np.ndarray
    opacity: np.ndarray | None = None


def frames_of(team: Team, chart: Chart, select: Sequence[Selector]) -> list[list[list[Frame]]]:
    """Each row's frames, in groups that share a scale. Only rank 0 gets any. Collective."""
    by_field = [
        [list(pictures) for _, pictures in groupby(row.pictures, lambda each: id(each.field))]
        for row in chart.rows
    ]
    grids = [pictures[0].field.grid for pictures in by_field[0]]
    for selector in select:
        if not any(axis_named(grid, selector.axis) for grid in grids):
            known = ", ".join(dict.fromkeys(name for grid in grids for name in axes_of(grid)))
            raise selector.error(f"the maps have no axis {selector.axis}. They have: {known}.")
    rows: list[list[list[Frame]]] = [[] for _ in chart.rows]
    for column in zip(*by_field, strict=True):
        pictures = [picture for group in column for picture in group]
        sheet, layers, place = _gathered(team, pictures, select)
        if team.is_root:
            for row, group, own in zip(rows, column, np.split(layers, len(rows)), strict=True):
                row += _groups(sheet, group, own, place)
    return rows


def _groups(
    sheet: Sheet, pictures: list[Picture], layers: np.ndarray, place: str
) -> list[list[Frame]]:
    """The frames of one field in one row, where a complex picture takes two."""
    values = layers[:, 0] + 1j * layers[:, 1]
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    limit = np.quantile(sizes, 0.995) if sizes.size else 1.0  # a few outliers must not pale it all
    groups: dict[str, list[Frame]] = {}
    for picture, own, marks in zip(pictures, values, layers[:, 2] > 0, strict=True):
        title = picture.title + place
        frames = [Frame(sheet, own.real, title, picture.units, SIGNED, limit, marks)]
        if np.iscomplexobj(picture.values):
            opacity = np.nan_to_num(4 * abs(own) / limit).clip(0, 1)  # a weak wave's phase is noise
            phase = np.angle(own, deg=True)
            frames = [
                Frame(
                    sheet, abs(own), f"{title}: amplitude", picture.units, AMPLITUDE, limit, marks
                ),
                Frame(sheet, phase, f"{title}: phase", "degrees", PHASE, 180, marks, opacity),
            ]
        for frame in frames:
            groups.setdefault(frame.quantity, []).append(frame)
    return list(groups.values())


def _gathered(
    team: Team, pictures: list[Picture], select: Sequence[Selector]
) -> tuple[Sheet, np.ndarray, str]:
    """One field's sheet; its pictures' real parts, imaginary parts and marks; its layer's name."""
    grid, points = pictures[0].field.grid, pictures[0].field.points
    chosen = _chosen(grid, select)
    fixed = _strongest_layer(team, pictures[0], chosen)
    sheet = team.on_root(lambda: sheet_of(grid, fixed))
    shown = (sheet.points >= 0) & _among(grid, sheet.points.clip(0), chosen)
    mine = shown & (sheet.points >= points.start) & (sheet.points < points.stop)
    index = sheet.points[mine] - points.start
    layers = np.zeros((len(pictures), 3, *sheet.points.shape))
    for (real, imaginary, marks), picture in zip(layers, pictures, strict=True):
        real[mine], imaginary[mine] = picture.values[index].real, picture.values[index].imag
        if picture.stippled is not None:
            marks[mine] = picture.stippled[index]
    team.sum(layers)[..., ~shown] = np.nan
    place = "".join(f", {position(grid, *at)}" for at in fixed.items())
    return *cropped(sheet, layers), place


def _chosen(grid: Grid, select: Sequence[Selector]) -> dict[str, np.ndarray]:
    """The indices that the selectors keep, along each dimension that they narrow."""
    if not select:
        return {}
    indices = Region.of(grid, select).indices
    return {
        d: indices[d] for d, n in zip(grid.dims, grid.shape, strict=True) if len(indices[d]) < n
    }


def _among(grid: Grid, points: np.ndarray, chosen: dict[str, np.ndarray]) -> np.ndarray:
    kept = np.ones(points.shape, bool)
    for dim, indices in chosen.items():
        kept &= np.isin(np.unravel_index(points, grid.shape)[grid.dims.index(dim)], indices)
    return kept


def _strongest_layer(team: Team, picture: Picture, chosen: dict[str, np.ndarray]) -> dict[str, int]:
    """The index, along each dimension that is not shown, of the largest chosen values."""
    field = picture.field
    grid, shown = field.grid, shown_dims(field.grid)
    hidden = [i for i, dim in enumerate(grid.dims) if dim not in shown]
    if not hidden:
        return {}
    weighted = np.abs(picture.values) * field["weights"] / field["scale"]
    sizes = [grid.shape[i] for i in hidden]
    strength, count = totals = np.zeros((2, np.prod(sizes)))
    for part in slices(len(weighted), 2**18):
        points = np.arange(part.start, part.stop) + field.points.start
        places, kept = np.unravel_index(points, grid.shape), _among(grid, points, chosen)
        layers = np.ravel_multi_index([places[i] for i in hidden], sizes)
        strength += np.bincount(layers, kept * np.nan_to_num(weighted[part] ** 2), len(strength))
        count += np.bincount(layers, kept, len(count))
    strength, count = team.sum(totals)
    best = np.unravel_index(team.broadcast(np.where(count, strength, -1).argmax()), sizes)
    return {grid.dims[i]: int(index) for i, index in zip(hidden, best, strict=True)}
