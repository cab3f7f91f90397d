"""The varimax rotation (Kaiser 1958) of loadings that are spread over the ranks.

The criterion has several maxima. The usual fixed-point steps choose among them, as they do in other
programs, but then crawl, above all where one mode dwarfs the others. So Newton's method finishes
the climb, in a trust region on the manifold of rotations (Absil, Baker and Gallivan 2007).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mpieof.errors import InputError
from mpieof.parallel.team import Team

PLAIN_STEPS, MAX_NEWTON_STEPS = 500, 5000
# Plain steps that are shorter than this have chosen their maximum.
SETTLED = 1e-6
# Steps of at most this many radians follow the slope, and so climb the nearest of several maxima.
LONGEST_STEP = 0.1
NUDGE = 1e-5
# The criterion and its slope are sums over the points. This is the rounding error of each term.
ROUNDING = 1e-14
# Up to this many modes the loadings' fourth moments are cheap, and then no step needs the points.
MOMENTS_UP_TO = 32

# For rotated loadings y and a square W: the sums of yₐ·yⱼ²·(y·W)ⱼ over the points, by a and j.
Quartic = Callable[[np.ndarray], np.ndarray]
Moments = Callable[[np.ndarray], Quartic]  # from the rotation


def varimax(team: Team, loadings: list[np.ndarray], k: int) -> np.ndarray:
    """The (k, k) rotation of this rank's (k, points) blocks, whose columns have unit length."""
    points = float(team.sum(sum(block.shape[1] for block in loadings)))
    second = team.sum(sum((block @ block.T for block in loadings), np.zeros((k, k))))
    if k > MOMENTS_UP_TO:
        return _climb(team, _from_points(team, loadings), second, points)
    moments = _from_fourth_moments(team, loadings, k)
    return team.on_root(lambda: _climb(Team(), moments, second, points))


def _from_points(team: Team, loadings: list[np.ndarray]) -> Moments:
    """The moments by a pass over the loadings."""

    def quartic(turn: np.ndarray, square: np.ndarray) -> np.ndarray:
        total, both = np.zeros(turn.shape), np.vstack([turn.T, (turn @ square).T])
        for block in loadings:
            turned, moved = np.split(both @ block, 2)
            total += block @ (turned * turned * moved).T
        return turn.T @ team.sum(total)

    return lambda turn: partial(quartic, turn)


def _from_fourth_moments(team: Team, loadings: list[np.ndarray], k: int) -> Moments:
    """The same function, from the sums of all products of four loadings."""
    i, j = np.triu_indices(k)
    packed = np.zeros((len(i), len(i)))
    for block in loadings:
        pairs = np.concatenate([block[a] * block[a:] for a in range(k)])
        packed += pairs @ pairs.T
    packed, twice = team.sum(packed), np.where(i == j, 1, 2)[:, None]
    place = np.empty((k, k), int)
    place[i, j] = place[j, i] = np.arange(len(i))

    def moments(turn: np.ndarray) -> Quartic:
        by_mode = ((turn[i] * turn[j] * twice).T @ packed)[:, place]
        return lambda square: turn.T @ (by_mode @ (turn @ square).T[:, :, None])[:, :, 0].T

    return moments


class _Criterion:
    """¼·Σⱼ (the variance of yⱼ²) at a rotation, and its derivatives for further turns by exp(Ω)."""

    def __init__(self, turn: np.ndarray, moments: Moments, second: np.ndarray, points: float):
        self.turn, self._quartic, self._points = turn, moments(turn), points
        self._spread = turn.T @ second @ turn / points
        self.fourth = self._quartic(np.eye(len(turn))) / points
        self.gradient = self.fourth - self._spread * np.diag(self._spread)
        self.value, self.slope = np.trace(self.gradient) / 4, _skew(self.gradient)

    def bend(self, step: np.ndarray) -> np.ndarray:
        """Minus the Hessian times a skew-symmetric step."""
        spread, moved = self._spread, self._spread @ step
        change = 3 * self._quartic(step) / self._points
        change -= moved * np.diag(spread) + 2 * spread * np.diag(moved)
        return _skew(step @ (self.gradient - self.slope) - change)


def _climb(team: Team, moments: Moments, second: np.ndarray, points: float) -> np.ndarray:
    """The rotation at the maximum. Rank 0 makes every decision, so that no rank parts ways."""

    def nearest(square: np.ndarray) -> _Criterion:
        u, _, vt = np.linalg.svd(square)
        return _Criterion(team.broadcast_into(u @ vt), moments, second, points)

    # Modes that mirror each other start at a minimum, and without a nudge would stay there.
    identity, radius = np.eye(len(second)), LONGEST_STEP
    here = nearest(identity + NUDGE * np.random.default_rng(0).standard_normal(second.shape))
    here = _after_plain_steps(here, nearest)
    for count in range(MAX_NEWTON_STEPS):
        if team.broadcast(np.linalg.norm(here.slope) <= ROUNDING):
            return here.turn
        step = _newton_step(team, here, radius)
        promised = np.vdot(step, here.slope - here.bend(step) / 2)
        there = nearest(here.turn @ (identity + step))
        share = team.broadcast((there.value - here.value + ROUNDING) / (promised + ROUNDING))
        radius = min(radius * (0.25 if share < 0.25 else 2 if share > 0.75 else 1), LONGEST_STEP)
        here = there if share > 0.1 else here
        team.progress.update(count, unit=" steps")
    raise InputError(f"varimax has not converged in {MAX_NEWTON_STEPS} steps. Rotate fewer modes.")


def _after_plain_steps(here: _Criterion, nearest: Callable[[np.ndarray], _Criterion]) -> _Criterion:
    """Each step goes to the rotation that is nearest to the gradient."""
    last_step, damping = np.zeros_like(here.turn), 0.0
    for _ in range(PLAIN_STEPS):
        # The least damping holds still the directions in which the criterion is flat.
        aim = here.turn @ here.gradient + (damping + 1e-4 * here.fourth.max()) * here.turn
        step, here = -here.turn, nearest(aim)
        step += here.turn
        if np.abs(step).max() <= SETTLED:
            break
        if np.vdot(step, last_step) < -0.5 * np.vdot(step, step):  # it swings about the maximum
            damping += 0.1 * np.linalg.norm(aim, -2)
        last_step = step
    return here


def _newton_step(team: Team, here: _Criterion, radius: float) -> np.ndarray:
    """A step within the radius, by truncated conjugate gradients (Steihaug 1983)."""
    step, rest, direction = np.zeros_like(here.slope), here.slope, here.slope
    enough = max(1e-2 * float(np.linalg.norm(rest)), ROUNDING / 2)
    for _ in range(2 * step.size):
        bent, squared = here.bend(direction), np.vdot(rest, rest)
        along, length = np.vdot(step, direction), np.vdot(direction, direction)
        room = (np.sqrt(along**2 + length * (radius**2 - np.vdot(step, step))) - along) / length
        curvature = np.vdot(direction, bent)
        if team.broadcast(curvature * room <= squared):  # the maximum is not within reach
            return step + room * direction
        step, rest = step + squared / curvature * direction, rest - squared / curvature * bent
        if team.broadcast(np.linalg.norm(rest) <= enough):
            break
        direction = rest + np.vdot(rest, rest) / squared * direction
    return step


def _skew(square: np.ndarray) -> np.ndarray:
    return (square - square.T) / 2
