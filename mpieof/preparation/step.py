"""What a step of preparation is. `steps.py` has the list of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import Samples
from mpieof.climate.time.axis import TimeAxis
from mpieof.loading.loaded import Loaded
from mpieof.options import Options
from mpieof.preparation.rows import Rows, Term
from mpieof.readers.source import Input

# Statistics of some points by name. The points are the last axis.
Found = dict[str, np.ndarray]
Opener = Callable[[Options], Input]  # collective, and reads no bulk data


class Statistic(NamedTuple):
    """A map that a step finds, and that the result keeps."""

    meaning: str
    sizes: dict[str, int] = {}  # noqa: RUF012  # of the dimensions before the grid's
    has_units: bool = True


@dataclass(frozen=True)
class Context:
    """Where in an analysis a step finds itself."""

    options: Options
    samples: Samples  # that the step is given
    base: slice | np.ndarray  # those of them on which statistics are fitted
    result_time: TimeAxis  # of the result that is being made or used
    # That result's arrays, if its statistics are to be used and not fitted anew.
    stored: Mapping[str, Array] | None = None


class Step:
    """The static methods say what a step needs before there is any data."""

    heading = "Anomaly"  # of its line in the summary
    words = ""  # what it has done, for the summary
    lost = ""  # what it takes out that `reconstruct` cannot put back
    climatological = False  # whether `project --climatology` decides where its statistics come from
    copies_rows = False  # whether it fills a second store while the first is held

    def __init__(self, context: Context) -> None:
        self.context, self.options, self.samples = context, context.options, context.samples
        self.arrays: dict[str, Array] = {}  # for the result, beside its maps

    @staticmethod
    def wanted(options: Options) -> bool:
        """Whether the options ask for this step."""
        return True

    @staticmethod
    def opening(opener: Opener, options: Options) -> Input:
        """Open the input, with other options if the step needs more of it than they choose."""
        return opener(options)

    @staticmethod
    def reading(data: Input, options: Options) -> Input:
        """The input as it is to be read, or an InputError if the step cannot work on it."""
        return data

    @staticmethod
    def keeps(options: Options, samples: Samples) -> np.ndarray:
        """The columns that are left after it."""
        return np.arange(samples.size)

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        """The most float64 values that it keeps for each point, for the memory model."""
        return 0


class RowStep(Step):
    """A step that treats each row alone. Neighbouring ones share a sweep over the rows."""

    statistics: Mapping[str, Statistic] = {}
    # Whether it stores nothing, and multiplies all rows without gaps by one and the same matrix.
    linear = False

    def fit(self, rows: Rows, found: Found) -> Found:
        """Its `statistics` of the rows' base period, given those of the steps before it."""
        return {}

    def removed(self, found: Found) -> Term | None:
        """What it subtracts, where its statistics tell that. `reconstruct` adds it again."""
        return None

    def apply(self, rows: Rows, found: Found) -> None:
        """Change the rows."""
        if term := self.removed(found):
            rows.subtract(term)


class MatrixStep(Step):
    """A step that needs many rows together."""

    # Whether it merges rows by fixed weights, which without gaps commutes with linear steps.
    merges_rows = False

    def run(self, loaded: Loaded) -> None:
        """Change the fields, whose rows hold NaN in their gaps. Collective."""
        raise NotImplementedError
