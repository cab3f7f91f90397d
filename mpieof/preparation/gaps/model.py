"""What gaps are filled from: a row is a sum of series that all rows share, and noise.

This is probabilistic PCA with missing values (Tipping and Bishop 1999; Ilin and Raiko 2010). Its
filled values are those of DINEOF's iteration (Beckers and Rixen 2003) with each mode shrunk
towards zero by its share of noise (Josse and Husson 2012).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.matrix.kernels.gappy import DTYPE, Gaps
from mpieof.options import Options
from mpieof.preparation.anomaly import calendar_labels
from mpieof.preparation.gaps.ridge import Ridge
from mpieof.preparation.harmonics import minutes_of_day

# The variance of rounding in a standardized row. Neither noise nor a mode is taken for less.
LEAST_VARIANCE = 1e-13


def known_series(options: Options, samples: Samples) -> np.ndarray:
    """An orthonormal basis of the climatology and trend. Its first series is the constant.

    Whatever else the later steps remove, such as the members' differences, is left to the modes.
    """
    terms = [np.ones(samples.size)]
    if options.anomaly == "monthly":
        terms.append(_indicators(calendar_labels(samples, "monthly")))
    elif options.anomaly == "daily":
        count = Options.harmonics if options.harmonics == "none" else options.harmonics
        years = np.asarray(samples.time.years())[samples.step]
        waves = np.exp(2j * np.pi * np.outer(years % 1, np.arange(1, int(count) + 1)))
        terms += [waves.real, waves.imag, _indicators(minutes_of_day(samples))]
    if options.detrend:
        elapsed = samples.time.elapsed(samples.time)[samples.step]
        terms.append(elapsed / (np.ptp(elapsed) or 1))
    series = np.column_stack(terms)
    basis, sizes, _ = np.linalg.svd(series - series.mean(axis=0), full_matrices=False)
    return np.c_[np.full(samples.size, samples.size**-0.5), basis[:, sizes > 1e-8]]


def _indicators(labels: np.ndarray) -> np.ndarray:
    return labels[:, None] == np.unique(labels)


@dataclass(frozen=True)
class Model:
    """The series, and how large their factors and the noise are in a standardized row."""

    series: np.ndarray  # (samples, terms) and orthonormal: the known series, then the modes
    known: int
    usual: np.ndarray  # the mean of the rows' factors
    covariance: np.ndarray  # of the factors, about that mean
    noise: float  # the variance of what the series leave

    @property
    def modes(self) -> int:
        return self.series.shape[1] - self.known

    @cached_property
    def regression(self) -> Ridge:
        """Gives rows their most probable factors. Nothing is assumed about a row's mean."""
        sizes, axes = np.linalg.eigh(self.covariance[1:, 1:])
        penalty = np.zeros_like(self.covariance)
        penalty[1:, 1:] = (axes * (self.noise / sizes.clip(LEAST_VARIANCE))) @ axes.T
        return Ridge(self.series, penalty, self.usual)

    @cached_property
    def _across(self) -> np.ndarray:
        return np.ascontiguousarray(self.series.T, DTYPE)

    def residual(self, factors: np.ndarray, values: np.ndarray, gaps: Gaps) -> np.ndarray:
        """What some factors leave of their rows, and zero in the gaps."""
        residual = factors.astype(DTYPE) @ self._across
        np.subtract(values, residual, out=residual)
        residual *= gaps.valid
        return residual

    def noise_share(self, valid: float) -> float:
        """The share of a gap's squared error that is noise, in rows with this share `valid`.

        The rest comes from doubt about the factors, and lies along the series.
        """
        return 1 / (1 + np.trace(self.regression.uncertainty(valid)) / len(self.series))

    def with_modes(self, modes: np.ndarray) -> tuple["Model", np.ndarray]:
        """The model with as many other modes, and the matrix that turns factors into its own."""
        series, triangle = np.linalg.qr(np.c_[self.series[:, : self.known], modes])
        covariance = triangle @ self.covariance @ triangle.T
        return Model(series, self.known, triangle @ self.usual, covariance, self.noise), triangle.T
