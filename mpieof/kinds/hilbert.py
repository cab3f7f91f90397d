"""Hilbert EOFs: the modes of each row's analytic signal (Horel 1984, J. Clim. Appl. Meteorol. 23).

The analytic signals are Z ≈ U·S·Vᴴ, so that a row is the real part of Σ EOF × PC.
"""

from dataclasses import replace

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.spacing import even_spacing
from mpieof.errors import InputError
from mpieof.kinds.eof import Eof, lag_1_sums
from mpieof.kinds.transformed import correlations, inner_products
from mpieof.loading.loaded import Loaded
from mpieof.matrix.rows import RowMatrix
from mpieof.options import Options
from mpieof.parallel.pieces import slices
from mpieof.preparation.memory import Demand
from mpieof.preparation.pipeline import Prepared
from mpieof.results import summary
from mpieof.results.decomposition import Decomposition, by_mode
from mpieof.results.reconstruct import Approximation, real_part
from mpieof.results.signs import mode_signs
from mpieof.svd.methods import settings_of, solve
from mpieof.svd.operators import Stack

LEAST_STEPS = 3  # fewer have no frequency whose phase can be shifted
VECTORS_AT_ONCE = 16


def analytic(series: np.ndarray, runs: list[slice]) -> np.ndarray:
    """Each row with its positive frequencies doubled and its negative ones removed, run by run.

    The mean and the highest frequency stay as they are (Marple 1999, IEEE Trans. Signal Process.
    47). As a matrix this is Hermitian.
    """
    signal = np.empty(series.shape, complex)
    for run in runs:
        steps = run.stop - run.start
        gains = 1 + np.sign(steps - 2 * np.arange(steps))
        gains[0] = 1
        signal[:, run] = np.fft.ifft(np.fft.fft(series[:, run]) * gains)
    return signal


class Analytic(Stack):
    """A·T, whose rows are the analytic signals of those of A."""

    def __init__(self, matrix: RowMatrix, runs: list[slice]) -> None:
        super().__init__(matrix, dtype=complex)
        self._runs = runs

    def transform(self, vectors: np.ndarray, part: int) -> np.ndarray:
        return analytic(vectors.conj(), self._runs).conj()

    transform_back = transform

    def undoubled(self) -> np.ndarray:
        """Each row's squares in the frequencies that stay as they are.

        By Parseval's theorem an analytic signal has twice its row's squares, less these.
        """
        matrix, width = self.matrices[0], self.shape[1]
        squares = np.zeros(matrix.local_rows)
        kept = [(run, 1) for run in self._runs]
        kept += [(run, -1) for run in self._runs if (run.stop - run.start) % 2 == 0]
        for batch in slices(len(kept), VECTORS_AT_ONCE):
            waves = np.zeros((len(kept[batch]), width))
            for wave, (run, sign) in zip(waves, kept[batch], strict=True):
                steps = run.stop - run.start
                wave[run] = sign ** np.arange(steps) / np.sqrt(steps)
            squares += np.sum(matrix.times(waves) ** 2, axis=1)
        return squares


class Hilbert(Eof):
    name, title, ordinary = "hilbert", "Hilbert EOFs", False
    pattern = "Hilbert EOF"

    def demand(self, options: Options) -> Demand:
        return Demand(cost=2, is_complex=True)

    def check(self, samples: Samples, options: Options) -> None:
        if options.base_period:
            raise InputError(
                "--hilbert and --base-period do not go together, as the transform takes in the "
                "whole record. Analyse those years with --select time=LO:HI, and then `project`."
            )
        _check_steps(samples)

    def solve(self, prepared: Prepared, options: Options) -> Decomposition:
        loaded, team = prepared.loaded, prepared.matrix.team
        self.check(loaded.samples, options)
        operator = Analytic(prepared.matrix, loaded.samples.runs)
        with team.phase("norms"), operator.solving(1):
            undoubled = operator.undoubled()
        found = solve(operator, settings_of(options))
        eofs = prepared.on_grids(found.left)
        turns = mode_signs(team, loaded.fields, eofs, options)
        for own in eofs:
            own *= turns[:, None]
        pcs = found.right.conj().T * found.values / turns
        norm = 2 * prepared.matrix.squared_norm - float(team.sum(undoubled.sum()))
        result = self.result(prepared, options, found, eofs, pcs, norm)

        sums = prepared.on_grids(undoubled[:, None])
        for field, own, (single,) in zip(result.fields, eofs, sums, strict=True):
            deviation = field["standard_deviation"] * field["weights"] / field["scale"]
            layers = correlations(own, found.values, 2 * (len(pcs) - 1) * deviation**2 - single)
            field.maps["correlation"] = replace(field.maps["correlation"], layers=layers)
        # A complex sample has two parts, which halves the variance in North's rule.
        result["explained_variance_error"][:] /= np.sqrt(2)
        days = even_spacing(loaded.samples, "--hilbert").days
        result.arrays["period"] = by_mode(
            _periods(pcs, loaded.samples) * (days or 1),
            "time in which the PC's phase turns once, at its mean rate",
            "days" if days else "steps",
        )
        result.notes.append(("Hilbert", "analytic signal by FFT, without padding"))
        return result

    def columns(self, result: Decomposition) -> summary.Columns:
        heading = f"period ({result.arrays['period'].attrs['units']})"
        return {**super().columns(result), heading: (result["period"], ",.1f")}

    def project(self, result: Decomposition, new: Loaded) -> np.ndarray:
        _check_steps(new.samples)
        products = inner_products(result, new, [field["eofs"] for field in result.fields])
        if len(unknown := np.flatnonzero(np.isnan(products).any(axis=0))):
            raise InputError(
                f"Hilbert PCs need every step, but {new.input.name} has too few values at "
                f"{new.samples.time.label(new.samples.step[unknown[0]])}. Fill its gaps with "
                "`mpieof fill`, or choose another period with --select time=LO:HI."
            )
        return analytic(products, new.samples.runs).T

    def reconstruct(self, result: Decomposition, modes: np.ndarray) -> Approximation:
        return real_part(result, "eofs", modes)


def _check_steps(samples: Samples) -> None:
    even_spacing(samples, "--hilbert")
    if (steps := min(run.stop - run.start for run in samples.runs)) < LEAST_STEPS:
        raise InputError(
            f"--hilbert needs at least {LEAST_STEPS} steps in a row, not {steps}. "
            "Give a longer record."
        )


def _periods(pcs: np.ndarray, samples: Samples) -> np.ndarray:
    """In steps, from the phase of each PC's lag-1 autocovariance. Infinite if it does not turn."""
    advance = np.angle(lag_1_sums(pcs, samples))
    with np.errstate(divide="ignore"):
        return 2 * np.pi / np.abs(advance)
