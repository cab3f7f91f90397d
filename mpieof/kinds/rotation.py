"""Varimax rotation with Kaiser normalisation, of loadings that are spread over the ranks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mpieof.errors import InputError
from mpieof.kinds.eof import Eof, patterns, variances
from mpieof.options import Options
from mpieof.parallel.pieces import slices
from mpieof.parallel.team import Team
from mpieof.results import summary
from mpieof.results.decomposition import MODE, Decomposition
from mpieof.results.signs import flip, largest_positive

TOLERANCE = 1e-9  # on the change of the rotation matrix in a step
NUDGE = 1e-5
MAX_STEPS = 100_000
# Up to this many modes the loadings' fourth moments are cheap, and then no step needs the points.
MOMENTS_UP_TO = 24
BLOCK_POINTS = 1024

Cubic = Callable[[np.ndarray], np.ndarray]


class Rotation(Eof):
    """The rotated EOFs have unit norm but are not orthogonal, and their PCs stay uncorrelated."""

    name, title, ordinary = "rotation", "rotated EOFs", False
    pattern = "Rotated EOF"

    def wanted(self, options: Options) -> bool:
        return False

    def table(self, result: Decomposition) -> list[str]:
        return summary.table_of_modes(self.columns(result))


def rotate(result: Decomposition, k: int) -> Decomposition:
    """The first k modes rotated, in order of their variance."""
    team, sigma = result.team, result["singular_values"][:k]
    with team.phase("rotate"), team.blas_threads(team.threads):
        turn = _varimax_of(result, k)
        norms = np.linalg.norm(sigma[:, None] * turn, axis=0)
        order = np.argsort(-norms, kind="stable")
        turn, norms = turn[:, order], norms[order]
        mixing = (sigma[:, None] * turn / norms).T
        eofs = [mixing @ field["eofs"][:k] for field in result.fields]
        pcs = result["pcs"][:, :k] / sigma @ turn * norms
        flip(largest_positive(team, eofs), pcs.T, *eofs)

    freedom = sigma[0] ** 2 / result["explained_variance"][0]
    arrays = variances(norms, freedom, result.attrs["total_variance"], pcs)
    arrays |= {name: array for name, array in result.arrays.items() if MODE not in array.dims}
    fields = []
    for field, own in zip(result.fields, eofs, strict=True):
        statistics = {name: each for name, each in field.maps.items() if MODE not in each.dims}
        fields.append(replace(field, maps=statistics | patterns(field, own, norms**2 / freedom)))
    attrs = {name: value for name, value in result.attrs.items() if name != "next_singular_value"}
    notes = [*result.notes, ("Rotation", f"varimax of {k} modes, Kaiser-normalised")]
    return replace(
        result, kind=Rotation.name, fields=fields, arrays=arrays, attrs=attrs, notes=notes
    )


def _varimax_of(result: Decomposition, k: int) -> np.ndarray:
    """The rotation of the first k modes."""
    team, loadings = result.team, list(_normalized_loadings(result, k))
    points = float(team.sum(sum(block.shape[1] for block in loadings)))
    second = team.sum(sum((block @ block.T for block in loadings), np.zeros((k, k))))
    if k > MOMENTS_UP_TO:
        return _varimax(team, _cubic_from_points(team, loadings), second / np.sqrt(points))
    cubic = _cubic_from_moments(team, loadings, k)
    return team.on_root(lambda: _varimax(Team(), cubic, second / np.sqrt(points)))


def _normalized_loadings(result: Decomposition, k: int) -> Iterator[np.ndarray]:
    """(k, points) parts of U·S with unit columns. Points that no mode touches have no say."""
    sigma = result["singular_values"][:k, None] / result["singular_values"][0]
    for field in result.fields:
        for part in slices(len(field.points), BLOCK_POINTS):
            loadings = field["eofs"][:k, part] * sigma
            lengths = np.linalg.norm(loadings, axis=0)
            yield loadings.compress(lengths > 0, axis=1) / lengths[lengths > 0]


def _cubic_from_points(team: Team, loadings: list[np.ndarray]) -> Cubic:
    """R ↦ Lᵀ·(L·R)³, by a pass over the loadings L."""

    def cubic(turn: np.ndarray) -> np.ndarray:
        total = np.zeros_like(turn, order="C")
        for block in loadings:
            turned = turn.T @ block
            total += block @ (turned * turned * turned).T
        return team.sum(total)

    return cubic


def _cubic_from_moments(team: Team, loadings: list[np.ndarray], k: int) -> Cubic:
    """The same function, from the sums of all products of four loadings."""
    i, j = np.triu_indices(k)
    packed = np.zeros((len(i), len(i)))
    for block in loadings:
        pairs = np.concatenate([block[a] * block[a:] for a in range(k)])
        packed += pairs @ pairs.T
    place = np.empty((k, k), int)
    place[i, j] = place[j, i] = np.arange(len(i))
    moments = team.sum(packed)[place.ravel()]
    twice = np.where(i == j, 1, 2)[:, None]

    def cubic(turn: np.ndarray) -> np.ndarray:
        quadratic = (moments @ (turn[i] * turn[j] * twice)).reshape(k, k, k)
        return (quadratic * turn).sum(axis=1)

    return cubic


def _varimax(team: Team, cubic: Cubic, second: np.ndarray) -> np.ndarray:
    """The rotation that maximises the variance of the squares. `second` is LᵀL / √points."""
    # Modes that mirror each other start at a minimum, and without a nudge would stay there.
    nudge = NUDGE * np.random.default_rng(0).standard_normal(second.shape)
    u, _, vt = np.linalg.svd(np.eye(len(second)) + nudge)
    turn, last_step, damping = team.broadcast_into(u @ vt), np.zeros_like(second), 0.0
    for count in range(MAX_STEPS):
        spread = second @ turn
        quartic = cubic(turn)
        gradient = quartic - spread * (turn * spread).sum(axis=0)
        # The least damping holds still the directions in which the criterion is flat.
        u, sizes, vt = np.linalg.svd(gradient + (damping + 1e-4 * np.abs(quartic).max()) * turn)
        step = team.broadcast_into(u @ vt) - turn
        turn = turn + step
        if np.abs(step).max() <= TOLERANCE:
            return turn
        if np.vdot(step, last_step) < -0.5 * np.vdot(step, step):  # it swings about the maximum
            damping += 0.1 * sizes[-1]
        last_step = step
        team.progress.update(count, unit=" steps")
    raise InputError(
        f"varimax has not converged in {MAX_STEPS} steps, as when one mode dwarfs the others "
        "after --anomaly none. Rotate fewer modes, or the modes of anomalies."
    )
