"""`--anomaly`: each point's mean, or its mean for each calendar month or day."""

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.preparation.fitting import GroupMeans
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Context, Found, RowStep, Statistic


class Mean(RowStep):
    """Every result has the time mean, whether or not that is what was removed."""

    climatological = True
    statistics = {"mean": Statistic("time mean")}  # noqa: RUF012

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._series = np.zeros(self.samples.size, int)
        if self.options.anomaly == "mean":
            self.words = "each point's time mean removed"
        elif self.options.anomaly == "none" and not self.options.detrend:
            self.words = "none: variance means the mean square"

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        return 1

    def fit(self, rows: Rows, found: Found) -> Found:
        return {"mean": rows.sums() / rows.counts.clip(1)}

    def removed(self, found: Found) -> Term | None:
        return Term(self._series, found["mean"][None]) if self.options.anomaly == "mean" else None


def calendar_labels(samples: Samples, anomaly: str) -> np.ndarray:
    """Each sample's month (1 to 12) if "monthly", or its month and day (MMDD) if "daily"."""
    _, month, day = clock.dates_of(*samples.valid_time.dates(f"--anomaly {anomaly}"))
    return month if anomaly == "monthly" else 100 * month + day


def grouped(context: Context, labels: np.ndarray, dim: str) -> tuple[np.ndarray, np.ndarray]:
    """The labels that have statistics, and each sample's place among them."""
    stored, samples = context.stored, context.samples
    if stored is not None:
        samples.time.check_months_match(context.result_time, "the result's climatology")
    known = np.unique(labels[context.base]) if stored is None else stored[dim].values
    if len(lacking := np.flatnonzero(~np.isin(labels, known))):
        whose = "the base period's" if stored is None else "the result's"
        raise InputError(
            f"{whose} {context.options.anomaly} climatology does not cover {len(lacking)} of these "
            f"steps ({samples.take(lacking).time.describe()}). Leave them out with --months or "
            "--select."
        )
    return known.astype(np.int32), np.searchsorted(known, labels)


class Climatology(RowStep):
    """Each calendar month's own mean, or each day's."""

    climatological = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        kind, dim = self.options.anomaly, "climatology_step"
        unit = "month" if kind == "monthly" else "day"
        known, self._groups = grouped(context, calendar_labels(self.samples, kind), dim)
        if context.stored is None:
            if len(known) == len(fitted := self._groups[context.base]):
                raise InputError(
                    f"the data has only one step for each calendar {unit}, so nothing is left "
                    f"after --anomaly {kind}. Give more than one year, or use --anomaly mean."
                )
            self._means = GroupMeans(fitted)
        self.words = f"each point's {kind} climatology removed"
        title = "calendar month" if kind == "monthly" else "calendar day, as MMDD"
        self.arrays = {dim: Array((dim,), known, {"long_name": title})}
        meaning = "mean of each calendar month or day in use"
        self.statistics = {"climatology": Statistic(meaning, {dim: len(known)})}

    @staticmethod
    def wanted(options: Options) -> bool:
        own_days = options.anomaly == "daily" and options.harmonics == "none"
        return options.anomaly == "monthly" or own_days

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        return min(columns, 12 if options.anomaly == "monthly" else 366)

    def fit(self, rows: Rows, found: Found) -> Found:
        return {"climatology": self._means.of(rows, otherwise=found["mean"])}

    def removed(self, found: Found) -> Term:
        return Term(self._groups, found["climatology"])
