"""`--remove trailing-mean=120d`: the mean of the time before each step."""

from functools import cached_property

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.spacing import spacing_of
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.options.parsers import Duration
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import Context, Found, RowStep


def _period(options: Options) -> Duration:
    return next(removal.period for removal in options.remove if removal.period)


def _windows(options: Options, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """The first column of each column's window, and whether that window is full enough."""
    period = _period(options)
    purpose = f"--remove trailing-mean={period}"
    spacing = spacing_of(samples, purpose)
    if (length := round(spacing.steps_in(period, purpose))) < 1:
        raise InputError(f"{purpose} is shorter than one step of the data.")
    starts, begun = np.empty(samples.size, int), np.empty(samples.size, bool)
    for run in samples.runs:
        numbers = spacing.numbers[run]
        starts[run] = run.start + np.searchsorted(numbers, numbers - length)
        begun[run] = numbers - length >= numbers[0]
    present = np.arange(samples.size) - starts
    full = begun & (present > 0) & (length - present <= options.max_missing * length)
    if not full.any():
        raise InputError(f"{purpose} leaves no step. The data is of {samples.time.describe()}.")
    return starts, full


class TrailingMean(RowStep):
    """As for the MJO's indices (Wheeler and Hendon 2004), where it takes out El Niño."""

    lost = "the trailing mean"
    linear = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.words = f"the mean of the {_period(self.options)} before each step removed"

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.removal("trailing-mean"))

    @staticmethod
    def keeps(options: Options, samples: Samples) -> np.ndarray:
        return np.flatnonzero(_windows(options, samples)[1])

    @cached_property
    def _starts(self) -> np.ndarray:
        return _windows(self.options, self.samples)[0]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        before = np.zeros(values.shape)
        np.cumsum(values[:, :-1], axis=1, out=before[:, 1:])
        return before - before.take(self._starts, axis=1, mode="clip")

    def apply(self, rows: Rows, found: Found) -> None:
        counts = self._sums(np.ones((1, self.samples.size)) if rows.valid is None else rows.valid)
        rows.subtract(self._sums(rows.values) / counts.clip(1))
