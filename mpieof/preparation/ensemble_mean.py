"""`--remove ensemble-mean`: what the members have in common at each step."""

import numpy as np

from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.preparation.fitting import GroupMeans
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Context, Found, RowStep
from mpieof.readers.source import Input


def has_members(data: Input, removal: str) -> bool:
    """Whether a removal has several members to work on. Leads have no mean, but climatologies."""
    samples = data.samples
    leads = samples.lead.values.size if samples.lead and removal == "ensemble-mean" else 1
    return samples.members.size > leads


def require_members(data: Input, removal: str) -> Input:
    """Refuse data that is no ensemble."""
    if not has_members(data, removal):
        raise InputError(
            f"--remove {removal} needs several members, and {data.name} has none. "
            "Name their dimension with --samples DIM, or give --samples files."
        )
    return data


class EnsembleMean(RowStep):
    """Each lead of a forecast has its own. New data loses its own ensemble's mean."""

    words = "the ensemble mean of each step removed"
    lost = "the ensemble mean"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        samples = self.samples
        lead = samples.members.places_along(
            samples.lead.dims if samples.lead else (), samples.member
        )
        _, self._groups = np.unique(lead * samples.time.size + samples.step, return_inverse=True)
        self._means = GroupMeans(self._groups)

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.removal("ensemble-mean"))

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        return require_members(data, "ensemble-mean")

    def apply(self, rows: Rows, found: Found) -> None:
        rows.subtract(Term(self._groups, self._means.of(rows)))
