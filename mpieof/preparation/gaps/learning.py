"""The model of the training rows, with as many modes as cross-validation finds useful."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from mpieof.matrix.kernels.gappy import Gaps
from mpieof.parallel.pieces import slices
from mpieof.preparation.gaps.model import LEAST_VARIANCE, Model
from mpieof.preparation.gaps.ridge import Ridge

NUMBERS_OF_MODES = 1, 2, 3, 4, 6, 9, 14, 20, 30, 44, 64
# More modes must take this share off the squared error, and the search ends after so many failures.
LEAST_GAIN, PATIENCE = 0.01, 2
HIDDEN_SHARE, LEAST_HIDDEN_SHARE, ENOUGH_HIDDEN = 0.06, 0.02, 200
# Values are hidden in patches. Large ones keep the gaps' shapes, and many give a
# steady estimate, so a short record is cut into regions as well as stretches of time.
PATCHES = 256
# An iteration has settled when a round changes the squared residual by less than this share.
SETTLED, MOST_ROUNDS = 0.01, 60
STEPS_A_ROUND = 3
ROUNDING_VARIANCE = 100 * LEAST_VARIANCE  # errors this small say nothing about the model
# Modes that bring this gain need only nearly settle before more are tried.
PLAIN_GAIN, NEARLY_SETTLED = 0.03, 0.05


@dataclass(frozen=True)
class Fit:
    """A model with the factors of the training rows."""

    model: Model
    factors: np.ndarray
    settled: bool = True


class Learned(NamedTuple):
    """A model, and what cross-validation says of it."""

    model: Model
    squared_errors: np.ndarray  # each row's sum over its hidden values, in standardized units
    hidden: np.ndarray  # how many values each row had hidden
    fitted_errors: np.ndarray  # what that sum would be, were they like the values that were fitted
    unsettled: bool  # whether more modes were given up because their iteration did not settle


def learn(values: np.ndarray, gaps: Gaps, known: np.ndarray, most_modes: float) -> Learned:
    """Hide some standardized values, add modes while they are foretold better, then fit all."""
    rng, terms = np.random.default_rng(0), known.shape[1]
    hidden = hide(~gaps.missing, rng)
    shown, unseen = Gaps(gaps.missing | hidden), Gaps(~hidden)

    def squared_errors(fit: Fit, without: Gaps) -> np.ndarray:
        errors = fit.model.residual(fit.factors, values, without)
        return np.vecdot(errors, errors).astype(float)

    def settled(fit: Fit) -> Fit:
        return fit if fit.settled else iterate(fit, values, shown)

    blank = Model(known, terms, np.zeros(terms), np.eye(terms) * len(known), 1.0)
    fit = iterate(Fit(blank, np.zeros((len(values), terms))), values, shown)
    better, failures, unsettled, counts = [fit], 0, False, hidden.sum(axis=1)
    least, floor = squared_errors(fit, unseen), ROUNDING_VARIANCE * counts.sum()
    most = min(most_modes, 0.8 * min(len(values), len(known) - terms))
    for modes in (count for count in NUMBERS_OF_MODES if count <= most):
        if failures == PATIENCE or least.sum() <= floor:
            break
        fit = iterate(widened(fit, values, shown, modes, rng), values, shown, NEARLY_SETTLED)
        errors = squared_errors(fit, unseen)
        if errors.sum() > (1 - PLAIN_GAIN) * least.sum():
            fit, better[-1] = settled(fit), settled(better[-1])
            errors, least = squared_errors(fit, unseen), squared_errors(better[-1], unseen)
        gains = (least - errors)[counts > 0]
        # To use any modes at all, the gain must be twice its standard error.
        chance = 2 * gains.std() * len(gains) ** 0.5 if len(better) == 1 else 0
        failures += 1
        if gains.sum() > max(LEAST_GAIN * least.sum(), chance):
            better.append(fit)
            least, failures = errors, 0
        elif gains.sum() > LEAST_GAIN * least.sum():
            failures = 0  # more modes may make the gain plain

    better[-1] = settled(better[-1])
    while not (final := iterate(better[-1], values, gaps)).settled and better[1:]:
        better.pop()
        unsettled = True
    errors = squared_errors(better[-1], unseen)
    fitted = counts * (squared_errors(final, gaps) / gaps.counts).clip(ROUNDING_VARIANCE)
    return Learned(final.model, errors, counts, fitted, unsettled)


def hide(valid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Valid values to hide: those under the real gaps, when these are moved to other times.

    That keeps the shapes of clouds and the lengths of outages. Scattered values are far easier to
    foretell, so they only make up the number where there are very few gaps.
    """
    hidden, (rows, samples), total = np.zeros_like(valid), valid.shape, valid.sum()
    stretches = list(slices(samples, -(-samples // PATCHES)))
    regions = slices(rows, -(-rows // (PATCHES // len(stretches))))
    patches, count = list(product(regions, stretches)), 0
    for i in np.tile(rng.permutation(len(patches)), 4):
        region, stretch = here = patches[i]
        elsewhere = (np.arange(stretch.start, stretch.stop) + rng.integers(1, samples)) % samples
        new = valid[here] & ~valid[region, elsewhere] & ~hidden[here]
        hidden[here] |= new
        if (count := count + new.sum()) >= HIDDEN_SHARE * total:
            break
    least = np.clip(ENOUGH_HIDDEN, LEAST_HIDDEN_SHARE * total, 2 * HIDDEN_SHARE * total)
    if (lacking := least - count) > 0:
        hidden.flat[rng.integers(valid.size, size=int(lacking) + 1)] = True
    hidden &= valid
    hidden[~(valid & ~hidden).any(axis=1)] = False  # no row is left with nothing
    return hidden


def widened(fit: Fit, values: np.ndarray, gaps: Gaps, modes: int, rng: np.random.Generator) -> Fit:
    """A fit with more modes, which start as the leading ones of its residual."""
    model, added = fit.model, modes - fit.model.modes
    residual = model.residual(fit.factors, values, gaps)
    new = rng.standard_normal((len(model.series), added))
    for _ in range(2):
        new = residual.T @ (residual @ new.astype(residual.dtype))
        new = np.linalg.qr(np.c_[model.series, new])[0][:, -added:]
    factors = residual @ new
    # Series that the noise has hidden so far are given another chance.
    covariance = np.pad(model.covariance + model.noise * np.eye(len(model.covariance)), (0, added))
    share = gaps.counts.sum() / values.size
    covariance[-added:, -added:] = factors.T @ factors / (len(values) * share**2)
    usual = np.pad(model.usual, (0, added))
    wider = Model(np.c_[model.series, new], model.known, usual, covariance, model.noise)
    return Fit(wider, np.c_[fit.factors, factors])


def iterate(fit: Fit, values: np.ndarray, gaps: Gaps, enough: float = SETTLED) -> Fit:
    """Fit the rows to the series and the modes to the rows, by turns, until little changes."""
    model, factors = fit.model, fit.factors
    (rows, samples), count, known = values.shape, float(gaps.counts.sum()), model.known
    share, last = count / values.size, np.inf
    for _ in range(MOST_ROUNDS):
        regression = model.regression
        residual = model.residual(factors, values, gaps)
        factors, by_row = regression.solve(residual, gaps, STEPS_A_ROUND, factors)
        squares = float(by_row.sum())
        freedom = count - rows * regression.freedom(share) - samples * model.modes
        noise = max(squares / max(freedom, 0.1 * count), LEAST_VARIANCE)
        doubt = noise * regression.uncertainty(share)
        spread = factors - (usual := factors.mean(axis=0))
        model = Model(model.series, known, usual, spread.T @ spread / rows + doubt, noise)
        if (change := abs(last - squares) - LEAST_VARIANCE * count) <= enough * squares:
            return Fit(model, factors, settled=change <= SETTLED * squares)
        last = squares
        if model.modes:
            # The factors are in doubt, and a mode of unit norm has entries of variance 1/samples.
            penalty = rows * share * doubt[known:, known:] + noise * samples * np.eye(model.modes)
            columns = Ridge(factors[:, known:], penalty, np.zeros(model.modes))
            residual, start = model.residual(factors, values, gaps).T, model.series[:, known:]
            modes, _ = columns.solve(residual, gaps.transposed, STEPS_A_ROUND, start)
            model, turn = model.with_modes(modes)
            factors = factors @ turn
    return Fit(model, factors, settled=False)
