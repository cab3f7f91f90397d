"""The phase of each complex mode, which the mathematics leaves open."""

import numpy as np

from mpieof.loading.field import Field
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.results.signs import TIE, mode_signs, values_at


def mode_phases(
    team: Team, fields: list[Field], maps: list[np.ndarray], options: Options
) -> np.ndarray:
    """The unit factor that makes each mode's phase zero where the options say. Collective.

    `maps` has (mode, this rank's points) patterns in weighted space, for each field.
    """
    turns = zero_at_strongest(team, maps)
    if options.positive_at:
        values = values_at(team, fields, maps, *options.positive_at)
        return np.where(values == 0, turns, np.exp(-1j * np.angle(values)))
    if options.align_to:
        real_parts = [(own * turns[:, None]).real for own in maps]
        return turns * mode_signs(team, fields, real_parts, options)
    return turns


def zero_at_strongest(team: Team, maps: list[np.ndarray]) -> np.ndarray:
    """The unit factor that makes the first of each mode's largest entries positive. Collective."""
    peaks = [[np.fmax.reduce(np.abs(mode), initial=0) for mode in own] for own in maps]
    large = (1 - TIE) * np.max(team.allgather(peaks), axis=(0, 1))
    offers = np.zeros((len(maps), len(large)), complex)
    for i, mode in np.argwhere((peaks >= large) & (large > 0)):
        values = maps[i][mode]
        offers[i, mode] = values[np.argmax(np.abs(values) >= large[mode])]
    # The offers are ordered by variable and then by rank, as the points are.
    in_order = np.stack(team.allgather(offers), axis=1).reshape(-1, len(large))
    return np.exp(-1j * np.angle(in_order[np.argmax(in_order != 0, axis=0), range(len(large))]))
