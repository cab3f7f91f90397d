"""What makes a picture a map: its outline, coastlines and labelled graticule."""

from typing import Any

import numpy as np
from matplotlib.patches import Polygon

from mpieof.plotting.canvas import inches
from mpieof.plotting.coasts import coastlines
from mpieof.plotting.projection import Conic, MapProjection, Polar, projection_for
from mpieof.plotting.sheet import Sheet

_STEPS = np.r_[np.outer(10.0 ** np.arange(-5, 1), [1, 2, 5]).ravel(), 10, 20, 30, 60, 90, 120, 180]


def projection_of(sheet: Sheet) -> MapProjection | None:
    """The projection of a sheet that is a map."""
    x, y = sheet.x, sheet.y
    if y is None or (x.kind, y.kind) != ("lon", "lat"):
        return None
    if sheet.points.ndim == 2:
        return projection_for(*x.edges[[0, -1]], *y.edges[[0, -1]])
    margin = 0.15 * max(np.ptp(x.values), np.ptp(y.values)) or 1
    sides = min(margin, 180 - np.ptp(x.values) / 2)
    south, north = np.clip([y.values.min() - margin / 2, y.values.max() + margin / 2], -90, 90)
    return projection_for(x.values.min() - sides, x.values.max() + sides, south, north)


def draw_geography(axes: Any, projection: MapProjection, ground: str) -> None:
    """Draw all of a map but its data, which lies between the `ground` and the lines."""
    x, y = projection.outline()
    edge = Polygon(np.c_[x, y], facecolor=ground, linewidth=0, zorder=0)
    axes.add_artist(edge)
    axes.plot(x, y, color="0.15", linewidth=0.8, clip_on=False)
    (coasts,) = axes.plot(*coastlines(projection), color="0.15", linewidth=0.5, label="_coasts")
    coasts.set_clip_path(edge)
    room = 0.09 * np.ptp(x) * isinstance(projection, Polar)  # for the labels around the rim
    above = room or 0.09 * np.ptp(y) * (_rim(projection) == projection.north)
    axes.set(xlim=(x.min() - room, x.max() + room), ylim=(y.min() - room, y.max() + above))
    axes.set_box_aspect(projection.aspect() * np.ptp(axes.get_ylim()) / (np.ptp(y) + 2 * room))
    axes.set_axis_off()
    _draw_graticule(axes, projection)


def _rim(projection: MapProjection) -> float:
    """The edge along which meridians are named: the lower one, unless it is near the south pole."""
    turned = isinstance(projection, Conic) and projection.south < -60
    return projection.north if turned else projection.south


def _draw_graticule(axes: Any, projection: MapProjection) -> None:
    west, east, south, north = vars(projection).values()
    polar = isinstance(projection, Polar)
    scale = np.array(inches(axes)) / [np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())]

    def on_paper(lon: Any, lat: Any) -> np.ndarray:
        return np.stack(projection(lon, lat), axis=-1) * scale

    def length(line: np.ndarray) -> float:
        return float(np.linalg.norm(np.diff(line, axis=0), axis=1).sum())

    taken: list[tuple[np.ndarray, np.ndarray]] = []

    def label(text: str, lon: float, lat: float, east: float, north: float) -> None:
        """Write beside the edge, which runs in this direction with the map on its left."""
        at = on_paper(lon, lat)
        along = on_paper(lon + 1e-4 * east, lat + 1e-4 * north) - at
        outwards = along[::-1] * [1, -1] / np.linalg.norm(along)
        half = np.array([0.035 * len(text), 0.05])
        centre = at + outwards * (0.04 + abs(outwards) @ half)
        # The title lies above the map, and the colour bar to its right.
        _, right, bottom, top = axes.axis() * scale.repeat(2)
        free = centre[1] < top + 0.02 and (centre[1] < bottom or centre[0] + half[0] < right + 0.1)
        if free and all((abs(centre - other) > half + own).any() for other, own in taken):
            taken.append((centre, half))
            axes.text(*centre / scale, text, size="small", ha="center", va="center_baseline")

    rim = _rim(projection)
    lons, lats = np.linspace(west, east, 91), np.linspace(south, north, 46)
    meridians = _round(west, east - polar, 6 if polar else length(on_paper(lons, rim)) / 0.47)
    parallels = _round(south, north, length(on_paper(west, lats)) / (0.35 if polar else 0.27))
    parallels = parallels[(abs(parallels) < 90) & ~(polar & (abs(parallels - rim) < 5))]
    for lon in meridians:
        label(degrees(lon, "WE"), lon, rim, 1 if rim == south else -1, 0)
    for lat in parallels:
        if polar:
            axes.text(*projection(150, lat), degrees(lat, "SN"), size="x-small", ha="center")
        else:
            label(degrees(lat, "SN"), west, lat, 0, -1)
    lines = [projection(lon, np.r_[lats, np.nan]) for lon in meridians]
    lines += [projection(np.r_[lons, np.nan], lat) for lat in parallels]
    axes.plot(*np.hstack([np.empty((2, 0)), *lines]), color="0.3", alpha=0.35, linewidth=0.4)


def _round(low: float, high: float, most: float) -> np.ndarray:
    """Round angles between two, with at most so many steps to the whole way."""
    step = _STEPS[np.searchsorted(_STEPS[:-1], (high - low) / max(most, 2))]
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)


def degrees(value: float, directions: str) -> str:
    """An angle such as 30°W."""
    value = round((value + 180) % 360 - 180, 6)
    return f"{abs(value):g}°" + ("" if value % 180 == 0 else directions[int(value > 0)])
