"""`--filter`: keep a band of periods, by Lanczos weights (Duchon 1979)."""

from functools import cached_property
from math import ceil

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.spacing import even_spacing, spacing_of
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.pieces import as_index
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import Context, Found, RowStep
from mpieof.readers.source import Input


def _design(options: Options, samples: Samples) -> tuple[np.ndarray, float, float, int]:
    """Each sample's even step; the highest and lowest frequency kept; N, the weights' reach."""
    assert options.filter
    purpose = f"--filter {options.filter}"
    spacing = spacing_of(samples, purpose)
    ends = options.filter.shortest, options.filter.longest
    short, long = (spacing.steps_in(period, purpose) if period else 0.0 for period in ends)
    if min(filter(None, (short, long))) < 2:
        raise InputError(f"{purpose}: the data holds no period of less than two steps.")
    high, low = 1 / short if short else 0.0, 1 / long if long else 0.0
    if short and long and high <= low:
        raise InputError(f"{purpose}: give the shorter period first.")
    reach = max(long or short, 1.3 / (high - low) if short and long else 0)
    return spacing.numbers, high, low, ceil(round(reach, 6))


def _low_pass(frequency: float, reach: int) -> np.ndarray:
    j = np.arange(-reach, reach + 1)
    weights = np.sinc(2 * frequency * j) * np.sinc(j / reach)
    return weights / weights.sum()


class Filter(RowStep):
    """A gap, or a step without data, enters as zero anomaly."""

    heading = "Filter"
    lost = "the periods that the filter took out"
    linear = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        assert self.options.filter
        short, long = self.options.filter.shortest, self.options.filter.longest
        band = f"of {short} to {long}"
        if not (short and long):
            band = f"over {short}" if short else f"under {long}"
        self.words = f"periods {band} kept, by Lanczos weights"

    @staticmethod
    def wanted(options: Options) -> bool:
        return options.filter is not None

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        even_spacing(data.samples, f"--filter {options.filter}")
        return data

    @staticmethod
    def keeps(options: Options, samples: Samples) -> np.ndarray:
        numbers, _, _, reach = _design(options, samples)
        inside = np.empty(samples.size, bool)
        for run in samples.runs:
            own = numbers[run]
            inside[run] = (own >= own[0] + reach) & (own <= own[-1] - reach)
        if not inside.any():
            raise InputError(
                f"--filter {options.filter} loses {reach:,} steps at each end, and the data has "
                f"only {samples.time.size:,}. Give a longer record, or shorter periods."
            )
        return np.flatnonzero(inside)

    @cached_property
    def _response(self) -> tuple[np.ndarray, int, np.ndarray]:
        """The steps' numbers, a quick length for the FFT, and the weights' transform."""
        from scipy.fft import next_fast_len

        numbers, high, low, reach = _design(self.options, self.samples)
        weights = _low_pass(high, reach) if high else np.eye(1, 2 * reach + 1, reach)[0]
        if low:
            weights -= _low_pass(low, reach)
        # The convolution wraps round, but only into the steps that are lost anyway.
        length = next_fast_len(int(numbers.max()) + 1, real=True)
        centred = np.roll(np.pad(weights, (0, length - len(weights))), -reach)
        return numbers, length, np.fft.rfft(centred).real

    def apply(self, rows: Rows, found: Found) -> None:
        numbers, length, response = self._response
        for run in self.samples.runs:
            places = as_index(numbers[run])
            even = np.zeros((len(rows.values), length))
            even[:, places] = rows.values[:, run]
            rows.values[:, run] = np.fft.irfft(np.fft.rfft(even) * response, length)[:, places]
        rows.valid = None
