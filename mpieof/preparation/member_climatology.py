"""`--remove member-climatology`: how each member's climatology departs from the common one."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.preparation.anomaly import calendar_labels, grouped
from mpieof.preparation.base_period import base_of
from mpieof.preparation.ensemble_mean import require_members
from mpieof.preparation.fitting import GroupMeans
from mpieof.preparation.harmonics import AnnualCycles, Harmonics, minutes_of_day
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Context, Found, RowStep
from mpieof.readers.source import Input


class _Climatologies:
    """The fit of each member's climatology on the base period of a context."""

    def __init__(self, context: Context) -> None:
        samples, kind, self._base = context.samples, context.options.anomaly, context.base
        if smooth := Harmonics.wanted(context.options):
            labels = minutes_of_day(samples)
        elif kind in ("monthly", "daily"):
            labels = calendar_labels(samples, kind)
        else:
            labels = np.zeros(samples.size, int)
        known, groups = grouped(context, labels * samples.members.size + samples.member, "")
        self._model = AnnualCycles(context, groups) if smooth else GroupMeans(groups[self._base])
        cycles = self._model
        self._series = cycles.series(len(known)) if isinstance(cycles, AnnualCycles) else groups

    def of(self, rows: Rows) -> Term:
        base = rows.at(self._base)
        if isinstance(self._model, GroupMeans):
            return Term(self._series, self._model.of(base))
        return Term(self._series, self._model.fit(base).reshape(self._series.shape[1], -1))


class MemberClimatology(RowStep):
    """It is of the kind that `--anomaly` names.

    New data has other members, so it is not stored. Theirs is fitted on the base period if they
    cover that, and otherwise on all their steps.
    """

    words = "each member's own climatology removed"
    lost = "the differences between the members' climatologies"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if context.stored is None:  # so that it objects before anything is read
            self._climatologies = _Climatologies(context)

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.removal("member-climatology"))

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        return require_members(data, "member-climatology")

    @cached_property
    def _climatologies(self) -> _Climatologies:
        context = replace(self.context, stored=None)
        with suppress(InputError):
            return _Climatologies(replace(context, base=base_of(self.options, self.samples)))
        return _Climatologies(context)

    def apply(self, rows: Rows, found: Found) -> None:
        rows.subtract(self._climatologies.of(rows))
