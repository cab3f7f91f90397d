"""A last centring, after the steps that leave rows with a mean."""

import numpy as np

from mpieof.options import Options
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Found, RowStep, Statistic


class Centre(RowStep):
    climatological = True
    statistics = {"centre": Statistic("mean that was left in the anomaly")}  # noqa: RUF012

    @staticmethod
    def wanted(options: Options) -> bool:
        return options.anomaly != "none" and bool(
            options.remove or options.filter or options.average
        )

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        return 1

    def fit(self, rows: Rows, found: Found) -> Found:
        return {"centre": rows.sums() / rows.counts.clip(1)}

    def removed(self, found: Found) -> Term:
        return Term(np.zeros(self.samples.size, int), found["centre"][None])
