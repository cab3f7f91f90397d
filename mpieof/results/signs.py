"""The sign of each mode, which the mathematics leaves open."""

import numpy as np

from mpieof.parallel.team import Team

# Entries this close to the largest count as equal to it, so that rounding cannot flip a mode.
TIE = 1e-4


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
    in_order = np.stack(team.allgather(votes), axis=1).reshape(
        -1, len(large)
    )  # variable, then rank
    return np.where(in_order[np.argmax(in_order != 0, axis=0), range(len(large))] < 0, -1, 1)


def flip(signs: np.ndarray, *by_mode: np.ndarray) -> None:
    """Multiply arrays whose first axis is the mode by `signs`, in place."""
    for mode in np.flatnonzero(signs < 0):
        for values in by_mode:
            values[mode] *= -1
