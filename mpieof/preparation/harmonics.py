"""`--anomaly daily`: a smooth annual cycle, for each time of day."""

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.climate.time.calendars import DAY
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.pieces import as_index
from mpieof.preparation.anomaly import grouped
from mpieof.preparation.fitting import LeastSquares
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Context, Found, RowStep, Statistic
from mpieof.runtime.sizes import counted

MINUTES = 24 * 60


def minutes_of_day(samples: Samples, always: bool = False) -> np.ndarray:
    """Each sample's minute of the day. Unless `always`, it is 0 if no day has two steps."""
    moments = samples.valid_time.dates("--anomaly daily").moments + clock.SLACK
    if not always and len(np.unique(moments // DAY)) == len(np.unique(moments)):
        return np.zeros(samples.size, int)
    return np.round(moments / 60).astype(np.int64) % MINUTES


class AnnualCycles:
    """The mean and some annual harmonics, fitted apart for each group of samples."""

    def __init__(self, context: Context, groups: np.ndarray) -> None:
        samples, count = context.samples, int(context.options.harmonics)
        years = np.asarray(samples.valid_time.years())
        angles = 2 * np.pi * np.outer(years % 1, np.arange(1, count + 1))
        waves = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(years), -1)
        terms = np.c_[np.ones(len(years)), waves]
        self._terms, self._groups, self._fits = terms, groups, []
        if context.stored is not None:
            return
        fitted = groups[context.base]
        too_few = np.bincount(fitted).min() <= terms.shape[1]
        if too_few or np.ptp(years[context.base]) < 1:
            raise InputError(
                f"--anomaly daily fits {counted(count, 'annual harmonic')} for each time of day, "
                "which needs more than a year of steps at regular hours. Give more, take "
                "--resample daily first, or use --anomaly mean."
            )
        for columns in (np.flatnonzero(fitted == group) for group in range(fitted.max() + 1)):
            self._fits.append((as_index(columns), LeastSquares(terms[context.base][columns])))

    def fit(self, rows: Rows) -> np.ndarray:
        """(group, term, points) factors."""
        return np.stack([fit.of(rows.at(columns)) for columns, fit in self._fits])

    def series(self, groups: int) -> np.ndarray:
        """(samples, groups × terms): what the factors multiply."""
        chosen = self._groups[:, None, None] == np.arange(groups)[:, None]
        return (chosen * self._terms[:, None]).reshape(len(chosen), -1)


class Harmonics(RowStep):
    """A day's own mean over a few years is mostly weather, which a smooth cycle leaves alone."""

    climatological = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        count, dim = int(self.options.harmonics), "minute_of_day"
        by_hour = context.stored is not None and len(context.stored[dim].values) > 1
        known, groups = grouped(context, minutes_of_day(self.samples, by_hour), dim)
        self._cycles = AnnualCycles(context, groups)
        self._series = self._cycles.series(len(known))
        self.words = (
            f"each point's daily climatology removed (the mean and "
            f"{counted(count, 'annual harmonic')}{', for each time of day' * (len(known) > 1)})"
        )
        self.arrays = {dim: Array((dim,), known, {"long_name": "minute of the day"})}
        meaning = "annual cycle: the mean, then the cosine's and the sine's factor of each harmonic"
        sizes = {dim: len(known), "harmonic_term": 2 * count + 1}
        self.statistics = {"harmonics": Statistic(meaning, sizes)}

    @staticmethod
    def wanted(options: Options) -> bool:
        return options.anomaly == "daily" and options.harmonics != "none"

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        return (2 * int(options.harmonics) + 1) * min(24, max(1, columns // 365))

    def fit(self, rows: Rows, found: Found) -> Found:
        return {"harmonics": self._cycles.fit(rows)}

    def removed(self, found: Found) -> Term:
        return Term(self._series, found["harmonics"].reshape(self._series.shape[1], -1))
