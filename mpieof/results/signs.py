"""The sign of each mode, which the mathematics leaves open."""

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.sphere import unit_vectors
from mpieof.errors import InputError
from mpieof.loading.field import Field
from mpieof.options import Options
from mpieof.parallel.team import Team

# Entries this close to the largest count as equal to it, so that rounding cannot flip a mode.
TIE = 1e-4


def mode_signs(
    team: Team, fields: list[Field], maps: list[np.ndarray], options: Options
) -> np.ndarray:
    """The factor, 1 or -1, that gives each mode the sign that the options ask for. Collective.

    `maps` has real (mode, this rank's points) patterns in weighted space, for each field.
    """
    signs = largest_positive(team, maps)
    if options.positive_at:
        evidence = values_at(team, fields, maps, *options.positive_at)
    else:
        return signs
    return np.where(evidence == 0, signs, np.sign(evidence)).astype(int)


def values_at(
    team: Team, fields: list[Field], maps: list[np.ndarray], lat: float, lon: float
) -> np.ndarray:
    """Each mode's value at the nearest point that varies. The first variable and level win ties."""
    place, offers = unit_vectors(np.array([lat]), np.array([lon])), []
    for number, (field, values) in enumerate(zip(fields, maps, strict=True)):
        if not (field.grid.latitude or field.grid.longitude):
            continue
        varying = np.flatnonzero(np.nan_to_num(values[0]))
        points = unit_vectors(*_angles(field.grid, varying + field.points.start, lat, lon))
        distances = np.nan_to_num(np.linalg.norm(points - place, axis=0), nan=2).round(6)
        if len(varying):
            nearest = distances.argmin()
            offers.append((distances[nearest], number, team.rank, values[:, varying[nearest]]))
    offers = [offer for theirs in team.allgather(offers) for offer in theirs]
    if not offers:
        raise InputError("--positive-at needs latitudes or longitudes, and the input has none.")
    return min(offers, key=lambda offer: offer[:3])[3]


def _angles(grid: Grid, points: np.ndarray, lat: float, lon: float) -> list[np.ndarray]:
    """The latitudes and longitudes of some points. `lat` or `lon` serves where a grid has none."""
    shape = grid.shape or (1,)
    return [
        np.broadcast_to(angles.spread_over(grid.dims) if angles else default, shape).flat[points]
        for angles, default in ((grid.latitude, lat), (grid.longitude, lon))
    ]


def largest_positive(team: Team, maps: list[np.ndarray]) -> np.ndarray:
    """The factor, 1 or -1, that makes the first of each mode's largest entries positive.

    `maps` has (mode, this rank's points) values for each variable. Collective.
    """
    highs = np.array([np.fmax.reduce(each, axis=1, initial=0) for each in maps])
    lows = np.array([np.fmin.reduce(each, axis=1, initial=0) for each in maps])
    large = (1 - TIE) * np.max(team.allgather(np.maximum(highs, -lows)), axis=(0, 1))

    votes = (highs >= large).astype(np.int8) - (-lows >= large)
    for i, mode in np.argwhere((highs >= large) & (-lows >= large)):
        values = maps[i][mode]
        votes[i, mode] = np.sign(values[np.argmax(np.abs(values) >= large[mode])])
    # The votes are ordered by variable and then by rank, as the points are.
    in_order = np.stack(team.allgather(votes), axis=1).reshape(-1, len(large))
    return np.where(in_order[np.argmax(in_order != 0, axis=0), range(len(large))] < 0, -1, 1)


def flip(signs: np.ndarray, *by_mode: np.ndarray) -> None:
    """Multiply arrays whose first axis is the mode by `signs`, in place."""
    for mode in np.flatnonzero(signs < 0):
        for values in by_mode:
            values[mode] *= -1
