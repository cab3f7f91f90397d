"""A result of any kind: named arrays, and named maps for each variable."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import Samples
from mpieof.climate.time.axis import TimeAxis
from mpieof.loading.field import Field
from mpieof.options import Options
from mpieof.parallel.team import Team

MODE = "mode"


@dataclass(repr=False, eq=False)
class Decomposition:
    """All but the fields' maps is the same on every rank. Arrays and maps may be complex."""

    team: Team
    kind: str  # its row in the table of kinds
    fields: list[Field]
    samples: Samples
    arrays: dict[str, Array]  # one whose first dimension is `SAMPLE` has a row for each sample
    attrs: dict[str, Any]  # single numbers, such as the total variance and what was dropped
    settings: dict[str, Any]  # the options that made it, as JSON can hold them
    notes: list[tuple[str, str]]  # what was read and done, as (heading, text)
    history: list[str] = field(default_factory=list)
    inputs: tuple[Path, ...] = ()  # the files that were analysed, which no output may replace
    file: Path | None = None  # from which it was loaded

    def __getitem__(self, name: str) -> np.ndarray:
        """The values of one of its arrays."""
        return self.arrays[name].values

    @property
    def time(self) -> TimeAxis:
        return self.samples.time

    @property
    def modes(self) -> int:
        """How many modes it has."""
        array = next(array for array in self.arrays.values() if MODE in array.dims)
        return array.values.shape[array.dims.index(MODE)]

    @property
    def options(self) -> Options:
        """The options that say how data is prepared for these modes."""
        return Options.of_result(self.settings)


def by_mode(values: np.ndarray, meaning: str, units: str = "") -> Array:
    """An array with a value for each mode."""
    return Array((MODE,), values, {"long_name": meaning} | ({"units": units} if units else {}))
