"""The modes of an analysis, and all that is needed to use them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.time.axis import TimeAxis
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.preparation.anomaly import Statistics


def completed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, with each option that they lack as it behaved before it existed.

    That is the option's default, unless it declares a `former` value.
    """
    former = {each.name: each.metadata.get("former", each.default) for each in fields(Options)}
    return former | dict(settings)


@dataclass(repr=False, eq=False)
class Field:
    """One variable's part of the modes, on this rank's points. Points not used hold NaN."""

    name: str
    attrs: dict[str, Any]  # the input's units, long_name and standard_name
    dtype: np.dtype  # in which it was held
    grid: Grid
    owners: np.ndarray  # rank r has the points owners[r]:owners[r + 1] of the grid
    statistics: Statistics
    weights: np.ndarray  # (points,)
    eofs: np.ndarray  # (mode, points)


@dataclass(repr=False, eq=False)
class Decomposition:
    """A ≈ (pcs · eofs)ᵀ, where A is the prepared matrix of n steps.

    Attributes:
        singular_values: (mode,) σ, descending.
        pcs: (step, mode) V·S, so that a PC's variance is its `explained_variance`.
        residual: (mode,) ‖Aᵀu − σv‖ / σ₁, or None after rotation.
        total_variance: ‖A‖²_F / (n − 1).
        settings: the options that made it.
        counts: the steps and points dropped, the gaps filled and the values rejected.
        notes: what was read and done, as (heading, text).
        next_singular_value: the first σ that was not kept, where it is known.
        inputs: the files that were analysed, which no output may replace.
        file: the result file that this was loaded from.
    """

    team: Team
    fields: list[Field]
    time: TimeAxis
    singular_values: np.ndarray
    pcs: np.ndarray
    residual: np.ndarray | None
    total_variance: float
    settings: dict[str, Any]
    counts: dict[str, int]
    notes: list[tuple[str, str]]
    history: list[str] = field(default_factory=list)
    next_singular_value: float | None = None
    inputs: tuple[Path, ...] = ()
    file: Path | None = None

    @property
    def options(self) -> Options:
        """The stored options that say how data is prepared for these modes."""
        reading = "select", "months", "time_dim", "valid_range", "missing_value"
        names = *reading, "anomaly", "detrend", "standardize"
        settings = completed(self.settings)
        return Options.of({name: settings[name] for name in names})

    @property
    def rotated(self) -> bool:
        """Whether these are varimax-rotated modes."""
        return self.residual is None

    @property
    def explained_variance(self) -> np.ndarray:
        """(mode,) λ = σ² / (n − 1)."""
        return self.singular_values**2 / (self.time.size - 1)

    @property
    def explained_variance_ratio(self) -> np.ndarray:
        """(mode,) λ as a fraction of the total variance."""
        return self.explained_variance / self.total_variance

    @property
    def effective_samples(self) -> np.ndarray | None:
        """(mode,) n′ = n·(1 − r²)/(1 + r²), at least 2, from each PC's lag-1 autocorrelation r."""
        if self.rotated:
            return None
        r = (self.pcs[1:] * self.pcs[:-1]).sum(axis=0) / (self.pcs**2).sum(axis=0)
        return np.maximum(2, self.time.size * (1 - r**2) / (1 + r**2))

    @property
    def explained_variance_error(self) -> np.ndarray | None:
        """(mode,) North's rule of thumb, λ·√(2/n′); None after rotation."""
        samples = self.effective_samples
        return None if samples is None else self.explained_variance * np.sqrt(2 / samples)

    @property
    def eofs(self) -> np.ndarray:
        """(mode, this rank's points) U: of unit norm over all ranks, in weighted space."""
        return _side_by_side([part.eofs for part in self.fields])

    @property
    def regression(self) -> np.ndarray:
        """(mode, this rank's points) The anomaly in the data's units per standard deviation."""
        return _side_by_side([self.regression_of(part) for part in self.fields])

    @property
    def mean(self) -> np.ndarray:
        """(this rank's points,) The time mean, in the data's units."""
        return _side_by_side([part.statistics.mean for part in self.fields])

    @property
    def weights(self) -> np.ndarray:
        """(this rank's points,) w, by which each row was multiplied."""
        return _side_by_side([part.weights for part in self.fields])

    def regression_of(
        self,
        part: Field,
        modes: int | slice = slice(None),
        points: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """One variable's regression maps, for modes and this rank's points counted from 0."""
        deviations = np.sqrt(self.explained_variance)[modes, None]
        factors = part.statistics.scale[points] / part.weights[points]
        return part.eofs[modes, points] * deviations * factors


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
