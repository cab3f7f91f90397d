"""The sign of each mode, which the mathematics leaves open."""

from itertools import chain
from pathlib import Path

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.sphere import unit_vectors
from mpieof.errors import InputError
from mpieof.loading.field import Field
from mpieof.options import Options
from mpieof.options.recipes import LANDMARKS
from mpieof.parallel.team import Team

# Entries this close to the largest count as equal to it, so that rounding cannot flip a mode.
TIE = 1e-4


def mode_signs(
    team: Team, fields: list[Field], maps: list[np.ndarray], options: Options
) -> np.ndarray:
    """The factor that gives each mode the sign that the options ask for. Collective.

    `maps` has (mode, this rank's points) patterns in weighted space, for each field. The factors
    are 1 or -1 for real ones, and of magnitude 1 for complex ones.
    """
    # The evidence is a number for each mode that is to become positive, or 0 if there is none.
    evidence = np.zeros(len(maps[0]), maps[0].dtype)
    if options.positive_at:
        evidence = values_at(team, fields, maps, *options.positive_at)
    elif options.align_to:
        from mpieof.results.alignment import overlaps

        evidence = overlaps(team, fields, maps, Path(options.align_to))
    else:
        for mode, (lat, lon, sign) in enumerate(landmarks(options)[: len(evidence)]):
            evidence[mode] = sign * values_at(team, fields[:1], maps[:1], lat, lon)[mode]
    if not evidence.all():
        evidence = np.where(evidence == 0, _strongest(team, maps), evidence)
    return np.conj(evidence / np.abs(evidence))


def landmarks(options: Options) -> list[tuple[float, float, int]]:
    """The places by which a recipe tells its leading modes apart, each with that mode's sign."""
    ordinary = not (options.hilbert or options.lags)
    return LANDMARKS.get(options.recipe or "", []) if ordinary else []


def mode_order(
    team: Team, fields: list[Field], maps: list[np.ndarray], options: Options
) -> list[int]:
    """The modes in the order of a recipe's landmarks, and otherwise as they are. Collective."""
    order, places = list(range(len(maps[0]))), landmarks(options)
    for first, (lat, lon, _) in enumerate(places[: len(order)]):
        sizes = np.abs(values_at(team, fields[:1], maps[:1], lat, lon))
        order.insert(first, order.pop(first + int(sizes[order[first : len(places)]].argmax())))
    return order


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
    if not (best := team.combine(offers, _nearest)):
        raise InputError(
            "--positive-at and --recipe need latitudes or longitudes, and the input has none."
        )
    return best[3]


def _nearest(offers: list[list[tuple]]) -> tuple:
    return min(chain.from_iterable(offers), key=lambda offer: offer[:3], default=())


def _angles(grid: Grid, points: np.ndarray, lat: float, lon: float) -> list[np.ndarray]:
    """The latitudes and longitudes of some points. `lat` or `lon` serves where a grid has none."""
    shape = grid.shape or (1,)
    return [
        np.broadcast_to(angles.spread_over(grid.dims) if angles else default, shape).flat[points]
        for angles, default in ((grid.latitude, lat), (grid.longitude, lon))
    ]


def _strongest(team: Team, maps: list[np.ndarray]) -> np.ndarray:
    """The first of each mode's largest entries, by variable and then by point; 1 if all are 0."""
    peaks = np.array([[np.fmax.reduce(np.abs(m), initial=0) for m in each] for each in maps])
    large = (1 - TIE) * team.combine(peaks, lambda everyone: np.max(everyone, axis=(0, 1)))
    offers = np.zeros(peaks.shape, maps[0].dtype)
    for number, mode in np.argwhere((peaks >= large) & (peaks > 0)):
        values = maps[number][mode]
        offers[number, mode] = values[np.argmax(np.abs(values) >= large[mode])]

    def first_of(everyone: list[np.ndarray]) -> np.ndarray:
        in_order = np.stack(everyone, axis=1).reshape(-1, len(large))
        return in_order[np.argmax(in_order != 0, axis=0), range(len(large))]

    first = team.combine(offers, first_of)
    return np.where(first == 0, 1, first)


def largest_positive(team: Team, maps: list[np.ndarray]) -> np.ndarray:
    """The factor, 1 or -1, that makes the first of each real mode's largest entries positive."""
    return np.sign(_strongest(team, maps))


def flip(signs: np.ndarray, *by_mode: np.ndarray) -> None:
    """Multiply arrays whose first axis is the mode by `signs`, in place."""
    for mode in np.flatnonzero(signs < 0):
        for values in by_mode:
            values[mode] *= -1
