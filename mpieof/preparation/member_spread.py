"""A check that one climatology suits all members. It changes nothing."""

import numpy as np

from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.options import Options
from mpieof.parallel.pieces import slices
from mpieof.preparation.anomaly import calendar_labels
from mpieof.preparation.fitting import GroupMeans
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import MatrixStep

NOTABLE_SHARE = 0.1


class MemberSpread(MatrixStep):
    """The share of the variance that lies between the members' own climatologies.

    Short records differ by chance, so the share is the ω² of an analysis of variance (Hays 1963),
    which allows for that.
    """

    heading = "Members"

    @staticmethod
    def wanted(options: Options) -> bool:
        return not options.removal("member-climatology")

    def run(self, loaded: Loaded) -> None:
        samples = loaded.samples
        if self.context.stored is not None or len(samples.runs) < 2:
            return
        seasonal = self.options.anomaly in ("monthly", "daily")
        months = calendar_labels(samples, "monthly") if seasonal else np.zeros(samples.size, int)
        common, own = (
            np.unique(labels, return_inverse=True)[1]
            for labels in (months, months * samples.members.size + samples.member)
        )
        # The degrees of freedom between the members, and within them.
        between, within = own.max() - common.max(), samples.size - 1 - own.max()
        if not (between and within):
            return
        total, of_common, of_own = _squares(loaded, common, own)
        chance = (total - of_own) / within
        excess, variation = of_own - of_common - between * chance, total - of_common + chance
        if excess > NOTABLE_SHARE * variation > 0:
            self.words = (
                f"their own climatologies differ by {excess / variation:.0%} of the variance; "
                "--remove member-climatology takes that out"
            )


def _squares(loaded: Loaded, *groupings: np.ndarray) -> np.ndarray:
    """The rows' sum of squares, and that of their group means for each grouping. Collective."""
    sums = np.zeros(1 + len(groupings))
    fits = [(GroupMeans(groups), np.bincount(groups)) for groups in groupings]
    with loaded.team.agreed(), np.errstate(over="ignore", invalid="ignore"):
        for field in loaded.fields:
            for _, panel in field.store.panels():
                for part in slices(len(panel), 4 * CACHED_VALUES // panel.shape[1]):
                    values = panel[part].astype(np.float64)
                    values[np.isnan(values)] = 0
                    rows = Rows(values, None, gappy=False, precision=0)
                    sums[0] += np.vdot(values, values)
                    sums[1:] += [sizes @ (means.of(rows) ** 2).sum(1) for means, sizes in fits]
    return loaded.team.sum(sums)
