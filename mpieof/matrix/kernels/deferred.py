"""Rows as they are stored, with a note of what has been done to them since."""

from typing import NamedTuple

import numpy as np


class Deferred(NamedTuple):
    """The float64 values (stored × packing[0] + packing[1] − mapsᵀ · series) × gains."""

    stored: np.ndarray  # (points, samples), with NaN in the gaps
    packing: np.ndarray  # (2, samples), or (0, samples) for values that are not packed
    maps: np.ndarray  # (terms, points)
    series: np.ndarray  # (terms, samples)
    gains: np.ndarray  # (points,), or (0,) until the rows have been multiplied
    gappy: bool

    @classmethod
    def of(
        cls, stored: np.ndarray, packing: tuple[np.ndarray, np.ndarray] | None, gappy: bool
    ) -> "Deferred":
        """Rows to which nothing has been done."""
        maps, series = (np.empty((0, size)) for size in stored.shape)
        return cls(stored, np.array(packing or series, float), maps, series, np.empty(0), gappy)

    def at(self, columns: slice | np.ndarray) -> "Deferred":
        """Some of the columns."""
        by_column = self.stored, self.packing, self.series
        stored, packing, series = (columns_of(array, columns) for array in by_column)
        return self._replace(stored=stored, packing=packing, series=series)

    def less(self, maps: np.ndarray, series: np.ndarray) -> "Deferred":
        """The rows less mapsᵀ · series."""
        return self._replace(maps=_stacked(self.maps, maps), series=_stacked(self.series, series))

    def multiplied(self, factors: np.ndarray) -> "Deferred":
        """The rows, each times its factor."""
        return self._replace(gains=self.gains * factors if len(self.gains) else factors.copy())

    def spelt_out(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The values, which are zero in gaps, and the matrix that is 0 there and 1 elsewhere."""
        values = self.stored.astype(np.float64, "C")
        if len(self.packing):
            values *= self.packing[0]
            values += self.packing[1]
        if len(self.maps):
            values -= self.maps.T @ self.series
        if len(self.gains):
            values *= self.gains[:, None]
        if not self.gappy:
            return values, None
        missing = np.isnan(self.stored)
        np.copyto(values, 0, where=missing)
        return values, np.subtract(1.0, missing)


def columns_of(array: np.ndarray, columns: slice | np.ndarray) -> np.ndarray:
    """Some columns, with each row's values still next to each other, unlike by NumPy's indexing."""
    return array[:, columns] if isinstance(columns, slice) else array.take(columns, axis=1)


def _stacked(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """One above the other in C's order, whatever order they are in."""
    return np.concatenate([upper, lower], out=np.empty((len(upper) + len(lower), upper.shape[1])))
