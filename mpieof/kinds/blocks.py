"""The circular block bootstrap of persistent series (Politis and Romano 1992), for variances."""

from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
FEWEST_BLOCKS = 5
# Persistence has ended where this many autocorrelations in a row could be chance.
QUIET_LAGS = 5


class Blocks(NamedTuple):
    """How samples are drawn."""

    runs: list[slice]  # the samples of each member
    length: int
    lost: np.ndarray  # by series: the share of its variance's uncertainty that the cuts remove

    @classmethod
    def for_series(cls, series: np.ndarray, runs: list[slice]) -> "Blocks":
        """Twice the longest blocks that Politis and White (2004, Econom. Rev. 23) give any column.

        Their rule has the least squared error, but makes intervals too short; hence the doubling.
        """
        steps, reaches = len(series), _mean_reaches(series, runs)
        longest = min(max(run.stop - run.start for run in runs), steps // FEWEST_BLOCKS)
        length = int(np.clip(np.ceil(2 * np.cbrt(1.5 * steps * reaches.max() ** 2)), 1, longest))
        return cls(runs, length, (reaches / length).clip(max=0.5))

    @property
    def steps(self) -> int:
        return self.runs[-1].stop

    @property
    def inflation(self) -> float:
        """Resamplings vary about the record's own mean, so they lack one block's variance."""
        return 1 / (1 - self.length / self.steps)

    def weights(self, rng: np.random.Generator) -> np.ndarray:
        """How often a resampling holds each sample. A block wraps round within its member."""
        starts = rng.integers(self.steps, size=(-(-self.steps // self.length), 1))
        ends = np.array([(run.start, run.stop) for run in self.runs])
        first, stop = ends[np.searchsorted(ends[:, 1], starts[:, 0], side="right")].T[:, :, None]
        columns = first + (starts - first + np.arange(self.length)) % (stop - first)
        return np.bincount(columns.ravel()[: self.steps], minlength=self.steps)

    def interval(self, spread: np.ndarray, count: int) -> np.ndarray:
        """The factors from each series' variance to the two ends of its interval.

        `spread` is the variance of its logarithm among `count` resamplings. The estimate is taken
        for a multiple of the χ² that has this spread (after Satterthwaite 1946), once that has been
        widened by Student's t for its own uncertainty.
        """
        from scipy.special import chdtri, ndtri, stdtrit

        # Overlapping blocks give a variance with 1.5 degrees of freedom for each one that fits.
        freedom = 1 / (1 / (count - 1) + self.length / (1.5 * self.steps))
        tail = (1 - CONFIDENCE) / 2
        widening = self.inflation / (1 - self.lost) * (stdtrit(freedom, tail) / ndtri(tail)) ** 2
        spread = (spread * widening).clip(1e-12)
        # The logarithm of χ² has a variance near 2/ν + 2/ν². No estimate has fewer degrees than 1.
        degrees = ((1 + np.sqrt(1 + 2 * spread)) / spread).clip(1)
        return degrees / chdtri(degrees, np.array([[tail], [1 - tail]]))


def basis_size(k: int) -> int:
    """How many vectors the resamplings of k modes are made in."""
    return max(48, 2 * k + 16)


def _mean_reaches(series: np.ndarray, runs: list[slice]) -> np.ndarray:
    """Σ|j|·ρⱼ / Σρⱼ for each column's square, whose ρ is the square of the column's own."""
    steps, longest = len(series), max(run.stop - run.start for run in runs)
    series = series - series.mean(axis=0)
    power = sum(np.abs(np.fft.rfft(series[run], 2 * longest, axis=0)) ** 2 for run in runs)
    covariances = np.fft.irfft(power, axis=0)[:longest]
    reaches = []
    for r in (covariances[1:] / covariances[0].clip(np.finfo(float).tiny)).T:
        clear = np.r_[0, 1 + np.flatnonzero(np.abs(r) > 2 * np.sqrt(np.log10(steps) / steps))]
        last = clear[np.argmax(np.diff(clear, append=np.inf) > QUIET_LAGS)]
        rho = r[: 2 * last] ** 2
        reaches.append(2 * np.arange(1, len(rho) + 1) @ rho / (1 + 2 * rho.sum()))
    return np.array(reaches)
