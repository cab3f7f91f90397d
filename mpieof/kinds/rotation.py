"""Rotated EOFs: varimax with Kaiser normalisation, and then perhaps promax."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Array
from mpieof.errors import InputError
from mpieof.kinds.eof import Eof, patterns, variances
from mpieof.kinds.varimax import varimax
from mpieof.parallel.pieces import slices
from mpieof.parallel.team import Team
from mpieof.results import summary
from mpieof.results.decomposition import MODE, Decomposition
from mpieof.results.signs import flip, mode_signs

BLOCK_POINTS = 1024
# Promax has merged two modes if it stretches one direction this much more than another.
MOST_OBLIQUE = 1e5


class Rotation(Eof):
    """Rotated EOFs have unit norm but are not orthogonal. Only promax correlates their PCs."""

    name, title, ordinary = "rotation", "rotated EOFs", False
    pattern = "Rotated EOF"

    def table(self, result: Decomposition) -> list[str]:
        columns = dict(self.columns(result))
        if "pc_correlation" not in result.arrays:
            return summary.table_of_modes(columns)
        del columns["cumulative %"]
        others = np.abs(result["pc_correlation"] - np.eye(result.modes))
        columns["largest |r| with another PC"] = others.max(axis=1), ".2f"
        remark = "The PCs are correlated, so the modes' variances do not add up."
        return [*summary.table_of_modes(columns), remark]


def rotate(result: Decomposition, k: int, promax: int | None = None) -> Decomposition:
    """The first k modes rotated, in order of their variance. `promax` is its power."""
    team, sigma = result.team, result["singular_values"][:k]
    with team.phase("rotate"), team.blas_threads(team.threads):
        loadings = list(_normalized_loadings(result, k))
        turn = varimax(team, loadings, k)
        if promax:
            turn = turn @ _promax(team, [turn.T @ block for block in loadings], k, promax)
        del loadings
        norms = np.linalg.norm(sigma[:, None] * turn, axis=0)
        order = np.argsort(-norms, kind="stable")
        turn, norms = turn[:, order], norms[order]
        mixing = (sigma[:, None] * turn / norms).T
        eofs = [mixing @ field["eofs"][:k] for field in result.fields]
        unmixing = np.linalg.inv(turn)
        pcs = result["pcs"][:, :k] / sigma @ unmixing.T * norms
        signs = mode_signs(team, result.fields, eofs, replace(result.options, align_to=None))
        flip(signs, pcs.T, unmixing, *eofs)

    freedom = sigma[0] ** 2 / result["explained_variance"][0]
    arrays = variances(norms, freedom, result.attrs["total_variance"], pcs)
    arrays |= {name: array for name, array in result.arrays.items() if MODE not in array.dims}
    words, correlation = f"varimax of {k} modes", unmixing @ unmixing.T
    if promax:
        words += f", then promax of power {promax}"
        about = {"long_name": "correlation between the principal components"}
        arrays["pc_correlation"] = Array((MODE, f"other_{MODE}"), correlation, about)
    fields = []
    for field, own in zip(result.fields, eofs, strict=True):
        maps = patterns(field, own, norms**2 / freedom)
        if promax and "correlation" in maps:
            # A point correlates with a PC through the other PCs too.
            layers = correlation @ maps["correlation"].values
            maps["correlation"] = replace(maps["correlation"], layers=layers)
        statistics = {name: each for name, each in field.maps.items() if MODE not in each.dims}
        fields.append(replace(field, maps=statistics | maps))
    attrs = {name: value for name, value in result.attrs.items() if name != "next_singular_value"}
    notes = [*result.notes, ("Rotation", f"{words}, Kaiser-normalised")]
    return replace(
        result, kind=Rotation.name, fields=fields, arrays=arrays, attrs=attrs, notes=notes
    )


def _normalized_loadings(result: Decomposition, k: int) -> Iterator[np.ndarray]:
    """(k, points) parts of U·S with unit columns. Points that no mode touches have no say."""
    sigma = result["singular_values"][:k, None] / result["singular_values"][0]
    for field in result.fields:
        for part in slices(len(field.points), BLOCK_POINTS):
            loadings = field["eofs"][:k, part] * sigma
            lengths = np.linalg.norm(loadings, axis=0)
            yield loadings.compress(lengths > 0, axis=1) / lengths[lengths > 0]


def _promax(team: Team, loadings: list[np.ndarray], k: int, power: int) -> np.ndarray:
    """The mixing that brings loadings nearest to their powers (Hendrickson and White 1964).

    It is scaled so that standardized PCs stay standardized.
    """
    sums = np.zeros((2, k, k))
    for block in loadings:
        sums += block @ block.T, block @ (block * np.abs(block) ** (power - 1)).T
    mixing = np.linalg.solve(*team.sum(sums))
    mixing = team.broadcast(mixing / np.linalg.norm(mixing, axis=0).clip(np.finfo(float).tiny))
    if team.broadcast(not np.linalg.cond(mixing) < MOST_OBLIQUE):
        raise InputError(
            f"--promax {power} merges some of the modes into one. Give a lower power, rotate fewer "
            "modes, or rotate the modes of anomalies."
        )
    return mixing * np.linalg.norm(np.linalg.inv(mixing), axis=1)
