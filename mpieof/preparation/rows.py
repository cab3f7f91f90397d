"""A few rows at a time, in float64, as the steps work on them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

ROUNDING = 64 * np.finfo(float).eps


class Term(NamedTuple):
    """A product of series and maps. Series of whole numbers pick one map for each sample."""

    series: np.ndarray  # (samples, terms) factors, or (samples,) whole numbers
    maps: np.ndarray  # (terms, points)

    @property
    def is_constant(self) -> bool:
        """Whether it is the same for all samples."""
        return self.series.ndim == 1 and len(self.maps) == 1

    def size(self) -> np.ndarray:
        """Roughly its largest magnitude at each point."""
        if self.series.ndim == 1:
            return np.abs(self.maps).max(axis=0)
        return np.abs(self.maps.T @ self.series[[0, -1]].T).max(axis=1)

    def by_row(self) -> np.ndarray:
        """Its values, as an array that broadcasts to (points, samples)."""
        if self.series.ndim == 2:
            return self.maps.T @ self.series.T
        if self.is_constant:
            return self.maps.T
        return np.ascontiguousarray(self.maps.T).take(self.series, axis=1, mode="clip")


@dataclass
class Rows:
    """(points, samples) values, which are zero in gaps."""

    values: np.ndarray
    valid: np.ndarray | None  # 1 at a value and 0 at a gap; None if there are no gaps
    precision: float  # the relative rounding of the values as they were stored
    # A row with no variance is left with rounding errors of up to `noise` times `level`, which is
    # the size of all that has been subtracted from it.
    noise: float = ROUNDING
    level: np.ndarray | float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, gappy: bool, precision: float) -> "Rows":
        """Rows from float64 values, which they take over, with NaN in any gaps."""
        if not gappy:
            return cls(values, None, precision)
        missing = np.isnan(values)
        np.copyto(values, 0, where=missing)
        return cls(values, np.subtract(1.0, missing), precision)

    @property
    def counts(self) -> np.ndarray:
        """The number of valid values in each row."""
        if self.valid is None:
            return np.full(len(self.values), float(self.values.shape[1]))
        return self.valid.sum(axis=1)

    def at(self, columns: slice | np.ndarray) -> "Rows":
        """Some of the columns."""
        valid = None if self.valid is None else self.valid[:, columns]
        return replace(self, values=self.values[:, columns], valid=valid)

    def subtract(self, values: Term | np.ndarray) -> None:
        """Subtract from the valid values."""
        if isinstance(values, Term):
            self.level, values = self.level + values.size(), values.by_row()
        self.values -= values
        if self.valid is not None:
            self.values *= self.valid

    def with_gaps(self) -> np.ndarray:
        """The values, with NaN in the gaps."""
        return self.values if self.valid is None else np.where(self.valid, self.values, np.nan)
