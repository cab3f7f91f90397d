"""The variables of an analysis, stacked by rows, as they have been read and prepared so far."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import Samples
from mpieof.loading.field import Field
from mpieof.parallel.team import Team
from mpieof.readers.source import Input


@dataclass(repr=False, eq=False)
class Loaded:
    """All but the fields' rows and maps is the same on every rank."""

    team: Team
    input: Input
    fields: list[Field]
    samples: Samples
    columns: np.ndarray  # the column of the fields' stores that each sample is
    limit: int  # the bytes of a piece that is sent between ranks
    counts: Counter[str] = field(default_factory=Counter)  # of what was dropped or filled
    arrays: dict[str, Array] = field(default_factory=dict)  # that steps want in the result
    notes: list[tuple[str, str]] = field(default_factory=list)  # the steps' (heading, text)

    def keep(self, columns: np.ndarray) -> None:
        """Go on with some ascending columns alone. The next sweep takes the others out."""
        self.samples, self.columns = self.samples.take(columns), self.columns[columns]
