"""`--remove member-climatology`: how each member's climatology departs from the common one."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mpieof.options import Options
from mpieof.preparation.anomaly import calendar_labels, grouped
from mpieof.preparation.ensemble_mean import require_members
from mpieof.preparation.fitting import GroupMeans
from mpieof.preparation.harmonics import AnnualCycles, Harmonics, minutes_of_day
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Found, RowStep
from mpieof.readers.source import Input


class MemberClimatology(RowStep):
    """It is of the kind that `--anomaly` names. New data has other members, so it is not stored."""

    words = "each member's own climatology removed"
    lost = "the differences between the members' climatologies"

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.removal("member-climatology"))

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        return require_members(data, "member-climatology")

    @cached_property
    def _model(self) -> tuple[np.ndarray, GroupMeans | AnnualCycles]:
        context, samples, kind = (
            replace(self.context, stored=None),
            self.samples,
            self.options.anomaly,
        )
        if smooth := Harmonics.wanted(self.options):
            labels = minutes_of_day(samples)
        elif kind in ("monthly", "daily"):
            labels = calendar_labels(samples, kind)
        else:
            labels = np.zeros(samples.size, int)
        known, groups = grouped(context, labels * samples.members.size + samples.member, "")
        if smooth:
            cycles = AnnualCycles(context, groups)
            return cycles.series(len(known)), cycles
        return groups, GroupMeans(groups[context.base])

    def apply(self, rows: Rows, found: Found) -> None:
        (series, model), base = self._model, rows.at(self.context.base)
        if isinstance(model, GroupMeans):
            rows.subtract(Term(series, model.of(base)))
        else:
            rows.subtract(Term(series, model.fit(base).reshape(series.shape[1], -1)))
