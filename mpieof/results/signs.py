"""The sign of each mode, which the mathematics leaves open."""

import numpy as np

from mpieof.results.decomposition import Decomposition

# Entries this close to the largest count as equal to it, so that rounding cannot flip a mode.
TIE = 1e-4


def fix_signs(result: Decomposition) -> None:
    """Make positive, in each EOF, the first of the entries of largest magnitude."""
    team, modes = result.team, len(result.singular_values)
    maps = [part.eofs for part in result.fields]
    highs = np.array([np.fmax.reduce(eofs, axis=1, initial=0) for eofs in maps])
    lows = np.array([np.fmin.reduce(eofs, axis=1, initial=0) for eofs in maps])
    large = (1 - TIE) * np.max(team.allgather(np.maximum(highs, -lows)), axis=(0, 1))
    votes = (highs >= large).astype(int) - (-lows >= large)
    for i, mode in np.argwhere((highs >= large) & (-lows >= large)):
        eof = maps[i][mode]
        votes[i, mode] = np.sign(eof[np.argmax(np.abs(eof) >= large[mode])])
    in_order = np.stack(team.allgather(votes), axis=1).reshape(-1, modes)  # by variable, then rank
    for mode in np.flatnonzero(in_order[np.argmax(in_order != 0, axis=0), range(modes)] < 0):
        result.pcs[:, mode] *= -1
        for eofs in maps:
            eofs[mode] *= -1
