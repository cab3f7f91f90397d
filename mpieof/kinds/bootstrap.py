"""Ordinary EOFs, with their uncertainty from a block bootstrap.

A is split as L·V + E. The few orthonormal rows of V span the modes and many that follow them, and
L = A·Vᵀ. A resampling only weights the steps, so its modes are found from L·V alone, with no pass.
To first order E changes no variance, as it is orthogonal to the modes. It does change the maps,
and that part is estimated from a few random sums of its rows.
"""

from typing import NamedTuple

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.errors import InputError
from mpieof.kinds.blocks import CONFIDENCE, FEWEST_BLOCKS, Blocks, basis_size
from mpieof.kinds.eof import Columns, Eof
from mpieof.loading.field import Map
from mpieof.options import Options
from mpieof.parallel.pieces import slices
from mpieof.preparation.base_period import base_of
from mpieof.preparation.memory import Demand
from mpieof.preparation.pipeline import Prepared
from mpieof.results import summary
from mpieof.results.chart import Spectrum
from mpieof.results.decomposition import MODE, Decomposition, by_mode
from mpieof.runtime.sizes import counted
from mpieof.svd.space import Space
from mpieof.svd.tsqr import CACHED_ROWS, r_factor

POWER_STEPS = 2
PROBES = 8


class Reduced(NamedTuple):
    """A as L·V + E."""

    left: np.ndarray  # L, (this rank's rows, vectors)
    basis: np.ndarray  # V, (vectors, samples)
    pcs: np.ndarray  # (samples, at most as many): L·V on orthonormal patterns, the modes first
    rest: np.ndarray  # the squared length of each of this rank's rows of E
    probes: np.ndarray  # (PROBES, samples): sums of the rows of E with random signs


class Scatter(NamedTuple):
    """How the resamplings differ, by mode. A regression map is A·z for some series z."""

    log_variance: np.ndarray  # the variance of the logarithm of the explained variance
    mean: np.ndarray  # the variance of the standardized PC's mean
    reduced: np.ndarray  # (mode, vectors, vectors): the covariance of V·z
    rest: np.ndarray  # the variance of E·z, summed over all points


class Bootstrap(Eof):
    name, title = "bootstrap", "EOFs with bootstrap errors"

    def demand(self, options: Options) -> Demand:
        return Demand(basis=basis_size(options.k))

    def check(self, samples: Samples, options: Options) -> None:
        if (count := np.arange(samples.size)[base_of(options, samples)].size) < 2 * FEWEST_BLOCKS:
            raise InputError(
                f"--bootstrap needs at least {2 * FEWEST_BLOCKS} samples to draw from, "
                f"not {count}. Give a longer record."
            )

    def solve(self, prepared: Prepared, options: Options) -> Decomposition:
        self.check(prepared.loaded.samples, options)
        result = super().solve(prepared, options)
        team, pcs, count = result.team, result["pcs"][prepared.base], options.bootstrap or 0
        runs = result.samples.take(prepared.base).runs
        with team.phase("resample"):
            blocks = team.on_root(lambda: Blocks.for_series(pcs, runs))
            reduced = _reduce(prepared, pcs, options.seed)
            with team.blas_threads(1):
                spread = _resample(prepared, reduced, result.modes, blocks, options)
            with team.blas_threads(team.threads):
                errors = np.sqrt(blocks.inflation * _map_variances(prepared, reduced, spread))
        del reduced
        for field, own in zip(result.fields, prepared.on_grids(errors), strict=True):
            own *= field["scale"] / field["weights"]
            meaning = "standard error of the regression, by the bootstrap"
            field.maps["regression_error"] = Map((MODE,), own, meaning, field.units, precise=False)
        factors = blocks.interval(spread.log_variance, count)
        # A persistent PC has lost some of its variance with its mean, so the truth may be higher.
        factors[1] *= 1 + blocks.inflation * spread.mean
        for end, factor in zip(("low", "high"), factors, strict=True):
            result.arrays[f"explained_variance_{end}"] = by_mode(
                result["explained_variance"] * factor,
                f"{end} end of the variance's {CONFIDENCE:.0%} interval, by the bootstrap",
            )
        result.attrs["block_length"] = blocks.length
        return result

    def columns(self, result: Decomposition) -> summary.Columns:
        return {
            **super().columns(result),
            "low": (result["explained_variance_low"], ".4g"),
            "high": (result["explained_variance_high"], ".4g"),
        }

    def table(self, result: Decomposition) -> list[str]:
        return [
            *super().table(result),
            f"Low and high bound the variance with {CONFIDENCE:.0%} confidence, by "
            f"{result.settings['bootstrap']} resamplings in blocks of "
            f"{counted(result.attrs['block_length'], 'step')}.",
        ]

    def spectrum(self, result: Decomposition, modes: list[int]) -> Spectrum:
        percent = 100 / result.attrs["total_variance"]
        low, high = result["explained_variance_low"], result["explained_variance_high"]
        title = f"Explained variance, with {CONFIDENCE:.0%} bootstrap intervals"
        usual = super().spectrum(result, modes)
        return usual._replace(title=title, interval=(percent * low, percent * high))


def _reduce(prepared: Prepared, pcs: np.ndarray, seed: int) -> Reduced:
    """Extend the PCs to a basis by subspace iteration (Halko et al. 2011, SIAM Rev. 53)."""
    matrix, team = prepared.matrix, prepared.matrix.team
    operator = Columns(matrix, prepared.base)
    space, known = Space(operator, seed), pcs.T / np.linalg.norm(pcs, axis=0)[:, None]

    def with_known(vectors: np.ndarray) -> np.ndarray:
        return team.on_root(lambda: np.linalg.qr(np.vstack([known, vectors]).T).Q.T)

    size = min(basis_size(len(known)), len(pcs))
    with operator.solving(size):
        basis = with_known(space.random(size - len(known)))
        for _ in range(POWER_STEPS * (size < len(pcs))):
            basis = with_known(operator.quick().normal_times(basis[len(known) :]))
        left = operator.times(basis)
        in_base = operator.transform(np.ones((1, len(pcs))), 0)
        rest = (matrix.squares_times(in_base)[:, 0] - np.vecdot(left, left)).clip(0)
        probes = space.beyond(basis, operator.adjoint_times(_random_signs(prepared, seed)))
    return Reduced(left, basis, (team.broadcast(r_factor(team, left)) @ basis).T, rest, probes)


def _random_signs(prepared: Prepared, seed: int) -> np.ndarray:
    """(rows, PROBES) of ±1, by SplitMix64 of each row's point, whichever rank holds it."""
    fields = prepared.loaded.fields
    keys = np.random.default_rng(seed).integers(2**62, size=len(fields))
    bits = np.concatenate([f.row_points + key for f, key in zip(fields, keys, strict=True)])
    bits = bits.astype(np.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return 1.0 - 2.0 * (bits[:, None] >> np.arange(64 - PROBES, 64, dtype=np.uint64) & 1)


def _resample(
    prepared: Prepared, reduced: Reduced, k: int, blocks: Blocks, options: Options
) -> Scatter:
    """The ranks share the resamplings, each of which has its own seed."""
    from scipy.optimize import linear_sum_assignment

    team, count, (size, steps) = prepared.matrix.team, options.bootstrap or 0, reduced.basis.shape
    readings = np.vstack([reduced.basis, reduced.probes])

    def measured(weights: np.ndarray) -> np.ndarray:
        """By mode: the logarithm of the variance, the PC's mean, V·z, and the probes times z."""
        means = (options.anomaly != "none") * (weights @ reduced.pcs) / steps
        pcs = reduced.pcs - means
        weighted = pcs * (weights[:, None] / (steps - 1))
        values, vectors = np.linalg.eigh(weighted.T @ pcs)
        modes, matches = linear_sum_assignment(vectors[:k] ** 2, maximize=True)
        # A resampling may miss the few steps that make a mode, and must still have a logarithm.
        variances = values[matches].clip(own_variances / steps)
        turn = vectors[:, matches] * np.copysign(variances**-0.5, vectors[modes, matches])
        return np.c_[
            np.log(variances), means[:k] / np.sqrt(own_variances), (readings @ (weighted @ turn)).T
        ]

    own_variances = np.sum(reduced.pcs[:, :k] ** 2, axis=0) / (steps - 1)
    origin = team.broadcast(measured(np.ones(steps)))
    sums, products = np.zeros_like(origin), np.zeros((*origin.shape, origin.shape[1]))
    for number in team.share(count):
        rng = np.random.default_rng([options.seed, number])
        change = measured(blocks.weights(rng)) - origin
        sums += change
        products += change[:, :, None] * change[:, None]
    sums, products = team.sum(sums), team.sum(products)
    covariance = (products - sums[:, :, None] * sums[:, None] / count) / (count - 1)
    variances = np.einsum("mii->mi", covariance).clip(0)
    within, rest = slice(2, 2 + size), variances[:, -PROBES:].mean(axis=1)
    return Scatter(variances[:, 0], variances[:, 1], covariance[:, within, within], rest)


def _map_variances(prepared: Prepared, reduced: Reduced, spread: Scatter) -> np.ndarray:
    """(rows, mode). A row's share of the variance from E is its share of E's squares."""
    total = float(prepared.matrix.team.sum(reduced.rest.sum()))
    variances = np.outer(reduced.rest / (total or 1), spread.rest)
    for part in slices(len(variances), CACHED_ROWS // 4):
        rows = reduced.left[part]
        variances[part] += np.vecdot(rows @ spread.reduced, rows).T
    return variances.clip(0)
