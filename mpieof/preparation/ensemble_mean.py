"""`--remove ensemble-mean`: what the members have in common at each step."""

from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.preparation.fitting import GroupMeans
from mpieof.preparation.rows import Rows, Term
from mpieof.preparation.step import Context, Found, RowStep
from mpieof.readers.source import Input


def require_members(data: Input, removal: str) -> Input:
    """Refuse data that is no ensemble."""
    if data.samples.members.size < 2:
        raise InputError(
            f"--remove {removal} needs several members, and {data.name} has none. "
            "Name their dimension with --samples DIM, or give --samples files."
        )
    return data


class EnsembleMean(RowStep):
    """New data loses its own ensemble's mean."""

    words = "the ensemble mean of each step removed"
    lost = "the ensemble mean"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._step = self.samples.step
        self._means = GroupMeans(self._step)

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.removal("ensemble-mean"))

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        return require_members(data, "ensemble-mean")

    def apply(self, rows: Rows, found: Found) -> None:
        rows.subtract(Term(self._step, self._means.of(rows)))
