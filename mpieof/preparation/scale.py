"""`--standardize` and `--weights`: the factor by which each row is multiplied."""

import numpy as np

from mpieof.loading.field import Field
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import Context, Found, RowStep, Statistic

# Less than this counts as zero, since products of such values would underflow.
NO_VARIANCE = 1e-280


class Scale(RowStep):
    """Rows that vary by no more than rounding, as ice does in the tropics, become zero."""

    statistics = {  # noqa: RUF012
        "scale": Statistic("divisor of the anomaly", has_units=False),
        "standard_deviation": Statistic("standard deviation of the anomaly"),
    }

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.words = "divided by the standard deviation" * self.options.standardize

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        return 2

    def fit(self, rows: Rows, found: Found) -> Found:
        squares, counts = rows.squares(), rows.counts.clip(1)
        squares[np.sqrt(squares / counts) <= rows.noise * rows.level] = 0
        squares *= 1 + found.get("lacking_variance", 0)  # filled gaps vary less than data does
        scale = np.ones(len(squares))
        if self.options.standardize:
            np.sqrt(squares / (counts - 1).clip(1), out=scale, where=squares > 0)
        deviation = np.sqrt(squares / max(1, rows.shape[1] - 1))
        return {"scale": scale, "standard_deviation": deviation}

    def apply(self, rows: Rows, found: Found) -> None:
        factors = found["weights"] / found["scale"]
        if self.context.stored is None:
            factors[found["standard_deviation"] == 0] = 0
        rows.multiply(factors)


def point_variances(field: Field) -> np.ndarray:
    """The variance of each point's prepared row, or 0 if it has none."""
    with np.errstate(over="ignore"):
        deviations = field["standard_deviation"] * field["weights"] / field["scale"]
        return np.where(np.isnan(field["weights"]), 0, deviations**2)


def variance_of(team: Team, field: Field) -> float:
    """The total variance of a field's prepared rows. Collective."""
    with np.errstate(over="ignore"):
        return float(team.sum(point_variances(field).sum()))
