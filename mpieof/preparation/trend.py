"""`--detrend`: each point's least-squares line against time."""

import numpy as np

from mpieof.options import Options
from mpieof.preparation.fitting import LeastSquares
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Context, Found, RowStep, Statistic

_MEANING = "trend line: its value at the first step, and its slope"


class Trend(RowStep):
    """One line serves all members."""

    climatological = True
    statistics = {"trend": Statistic(_MEANING, {"trend_term": 2}, has_units=False)}  # noqa: RUF012

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        elapsed = self.samples.valid_time.elapsed(context.result_time)
        self._series = np.c_[np.ones(len(elapsed)), elapsed]
        self._lines = LeastSquares(self._series[context.base])
        with_mean = self.options.anomaly == "none"  # the line goes through the mean
        self.words = "each point's time mean removed; " * with_mean + "linear trend removed"

    @staticmethod
    def wanted(options: Options) -> bool:
        return options.detrend

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        return 2

    def fit(self, rows: Rows, found: Found) -> Found:
        return {"trend": self._lines.of(rows)}

    def removed(self, found: Found) -> Term:
        return Term(self._series, found["trend"])

    def apply(self, rows: Rows, found: Found) -> None:
        # A file holds a constant exactly, but a straight line only to its own precision.
        rows.noise = max(rows.noise, rows.precision / 3)
        super().apply(rows, found)
