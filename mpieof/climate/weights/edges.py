"""Where the cells along a 1-D coordinate begin and end."""

import numpy as np

from mpieof.climate.grid import ROUNDING

Direction = str  # "latitude" or "longitude", which may have holes, or "other"
HOLE = 3  # a step this many times as long as those beside it is a hole


def holes(steps: np.ndarray) -> np.ndarray:
    """Which steps along the last axis are holes. NaN stands for a step that is not known."""
    padded = np.pad(steps, [(0, 0)] * (steps.ndim - 1) + [(2, 2)], constant_values=np.nan)
    count = steps.shape[-1]
    second_last, last, following, second = (padded[..., i : i + count] for i in (0, 1, 3, 4))
    found = steps > HOLE * np.fmax(last, following)
    # A lone cell may stand between two holes.
    found |= np.minimum(steps, following) > HOLE * np.maximum(last, second)
    return found | (np.minimum(steps, last) > HOLE * np.maximum(second_last, following))


def places(values: np.ndarray, kind: Direction) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in rising order, and which of them each value is.

    Longitudes are brought within one turn. A missing value lies between its neighbours.
    """
    values, known = values.astype(np.float64), np.flatnonzero(np.isfinite(values))
    line = np.unwrap(values[known], period=360) if kind == "longitude" else values[known]
    values = np.interp(np.arange(len(values)), known, line) if len(known) else np.zeros(len(values))
    slack = 0.0
    if kind == "longitude" and len(values) > 1:
        slack = min(0.01, 0.01 * np.median(np.abs(np.diff(values))))
        values = values - 360 * np.floor((values - values.min() + slack) / 360)
    distinct, which = np.unique(values, return_inverse=True)
    new = np.diff(distinct, prepend=-np.inf) > slack
    return distinct[new], (np.cumsum(new) - 1)[which]


def cell_edges(values: np.ndarray, bounds: np.ndarray | None, kind: Direction) -> np.ndarray:
    """(cells, 2): the bounds where they fit, and elsewhere halfway to the next values."""
    distinct, which = places(values, kind)
    steps, gaps = _steps(distinct, kind)
    kept = np.where(gaps, np.nan, steps)
    sides = np.stack([kept[:-1], kept[1:]], axis=1)
    sides = np.where(np.isnan(sides), sides[:, ::-1], sides)
    known = np.flatnonzero(~np.isnan(sides[:, 0]))
    lone = np.interp(np.arange(len(sides)), known, sides[known].min(axis=1)) if len(known) else 1.0
    reach = np.where(np.isnan(sides.T), lone, sides.T).T[which] * [-0.5, 0.5]
    if bounds is not None:
        stated = _reach(values, bounds, kind)
        reach = np.where(fitting(values, bounds, kind)[:, None], stated, reach)
    return distinct[which, None] + reach


def fitting(values: np.ndarray, bounds: np.ndarray, kind: Direction) -> np.ndarray:
    """Which cells have bounds that can be believed.

    Bounds may never have been written, be left over from before their axis was shifted or flipped,
    or have been guessed across a hole.
    """
    distinct, which = places(values, kind)
    steps, gaps = _steps(distinct, kind)
    room, open_side = (np.stack([a[:-1], a[1:]], axis=1)[which] for a in (steps, gaps))
    with np.errstate(invalid="ignore", over="ignore"):
        outward = _reach(values, bounds, kind) * [-1, 1]
        width = outward.sum(axis=1, keepdims=True)
        near = (outward >= -width / 2) & (
            width > ROUNDING * np.nan_to_num(np.fmin(*room.T))[:, None]
        )
        covers_another = outward > 1.01 * room
        guessed = open_side & np.isclose(outward, room / 2, rtol=1e-4, atol=0)
    return np.all(near & np.isfinite(width) & ~covers_another & ~guessed, axis=1)


def intervals_holding(values: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
    """(values, 2) positions of the `ends` on either side of each, if each has its own interval."""
    order = np.argsort(ends)
    above = np.searchsorted(ends[order], values)
    above[values == ends[order[0]]] = 1
    if above.min() < 1 or above.max() >= len(ends) or len(np.unique(above)) < len(values):
        return None
    return np.sort(order[np.stack([above - 1, above], axis=1)], axis=1)


def is_even(values: np.ndarray, kind: Direction) -> bool:
    """Whether most steps of an axis are alike."""
    steps = np.diff(places(values, kind)[0])
    return len(steps) < 2 or np.isclose(steps, np.median(steps), rtol=0.01, atol=0).mean() > 0.5


def _steps(distinct: np.ndarray, kind: Direction) -> tuple[np.ndarray, np.ndarray]:
    """The steps before, between and after some rising values, and which of them no cell fills."""
    steps = np.diff(distinct, prepend=np.nan, append=np.nan)
    if kind != "longitude" or len(distinct) < 2:
        return steps, holes(steps) & (kind == "latitude")
    circle = np.diff(distinct, append=distinct[0] + 360)
    gaps = holes(np.pad(circle, 2, "wrap"))[2:-2]
    gaps[-1] |= circle[-1] > 1.01 * circle[:-1].max()  # the axis does not go all the way round
    return np.r_[circle[-1], circle], np.r_[gaps[-1], gaps]


def _reach(values: np.ndarray, bounds: np.ndarray, kind: Direction) -> np.ndarray:
    """(cells, 2): how far the lower and the upper bound lie above each value."""
    with np.errstate(invalid="ignore"):
        reach = bounds.astype(np.float64) - values[:, None]
        if kind == "longitude":  # bounds such as 359 and 1
            reach = np.where(np.abs(reach) > 180, reach - 360 * np.sign(reach), reach)
    return np.sort(reach, axis=1)
