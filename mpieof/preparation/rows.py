"""A few rows at a time, in float64, as the steps work on them."""

import copy
from typing import Any, NamedTuple

import numpy as np

from mpieof.matrix.kernels.choice import call_compiled, job
from mpieof.matrix.kernels.deferred import Deferred

ROUNDING = 64 * np.finfo(float).eps
# Up to this many groups, a product with their indicators is quicker than picking the values.
FEW_GROUPS = 16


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
        return np.abs(self.series[[0, -1]] @ self.maps).max(axis=0)

    def by_row(self) -> np.ndarray:
        """Its values, as an array that broadcasts to (points, samples)."""
        if self.series.ndim == 2:
            return self.maps.T @ self.series.T
        if self.is_constant:
            return self.maps.T
        return np.ascontiguousarray(self.maps.T).take(self.series, axis=1, mode="clip")

    def factors(self) -> np.ndarray | None:
        """(terms, samples) series that multiply the maps, unless they pick among many."""
        if self.series.ndim == 2:
            return self.series.T
        few = len(self.maps) <= FEW_GROUPS
        return self.series == np.arange(len(self.maps))[:, None] if few else None


class Rows:
    """(points, samples) values, which are zero in gaps.

    In a large job they stay as they are stored, and what is done to them is only noted down.
    Kernels then work out each value in a register whenever it is needed. That ends once a step asks
    for `values` or `valid`, or for something else that no kernel does.
    """

    def __init__(
        self,
        stored: np.ndarray,
        packing: tuple[np.ndarray, np.ndarray] | None,
        gappy: bool,
        precision: float,
    ) -> None:
        """`stored` has NaN in its gaps, if it is `gappy`. Only `written` changes it."""
        self.precision = precision  # the relative rounding of the values as they were stored
        # A row with no variance is left with rounding errors of up to `noise` times `level`, which
        # is the size of all that has been subtracted from it.
        self.noise = float(ROUNDING)
        self.level: np.ndarray | float = 0.0
        self._stored = stored
        self._deferred: Deferred | None = Deferred.of(stored, packing, gappy)
        self._counts: np.ndarray | None = None
        if not job().compiled:
            self._settle()

    @property
    def is_deferred(self) -> bool:
        """Whether the values have not yet been spelt out in memory."""
        return self._deferred is not None

    def _settle(self) -> None:
        if self._deferred is not None:
            (self._values, self._valid), self._deferred = self._deferred.spelt_out(), None

    def _by_kernel(self, name: str, *arguments: Any) -> np.ndarray | None:
        """A kernel's answer, or else None, after which the values are spelt out."""
        if self._deferred is not None:
            answer = call_compiled("deferred_compiled", name, self._deferred, *arguments)
            if answer is not NotImplemented:
                return answer
            self._settle()
        return None

    @property
    def values(self) -> np.ndarray:
        """The values themselves, which a step may change."""
        self._settle()
        return self._values

    @values.setter
    def values(self, values: np.ndarray) -> None:
        self._settle()
        self._values = values

    @property
    def valid(self) -> np.ndarray | None:
        """1 at a value and 0 at a gap; None if there are no gaps."""
        self._settle()
        return self._valid

    @valid.setter
    def valid(self, valid: np.ndarray | None) -> None:
        self._settle()
        self._valid, self._counts = valid, None

    @property
    def shape(self) -> tuple[int, ...]:
        """(points, samples)."""
        return (self._values if self._deferred is None else self._deferred.stored).shape

    @property
    def has_gaps(self) -> bool:
        """Whether any row may have a gap."""
        return self._valid is not None if self._deferred is None else self._deferred.gappy

    @property
    def counts(self) -> np.ndarray:
        """The number of valid values in each row."""
        points, samples = self.shape
        if not self.has_gaps:
            return np.full(points, float(samples))
        if self._counts is None or not self.is_deferred:
            self._counts = self.valid_times(np.ones((1, samples)))[0]
        return self._counts

    def sums(self) -> np.ndarray:
        """Each row's sum."""
        found = self._by_kernel("times", np.ones((1, self.shape[1])))
        return self.values.sum(axis=1) if found is None else found[0]

    def squares(self) -> np.ndarray:
        """Each row's sum of squares."""
        found = self._by_kernel("squares")
        return np.vecdot(self.values, self.values) if found is None else found[0]

    def times(self, series: np.ndarray) -> np.ndarray:
        """(terms, points) products of the rows with (terms, samples) series."""
        found = self._by_kernel("times", series)
        return (self.values @ series.T).T if found is None else found

    def valid_times(self, series: np.ndarray) -> np.ndarray:
        """The same products of `valid`, for rows that have gaps."""
        if (found := self._by_kernel("valid_times", series)) is not None:
            return found
        assert self._valid is not None
        return (self._valid @ series.T).T

    def at(self, columns: slice | np.ndarray) -> "Rows":
        """Some of the columns."""
        samples = self.shape[1]
        if isinstance(columns, slice) and columns.indices(samples) == (0, samples, 1):
            return self
        rows = copy.copy(self)
        rows._counts = None
        if self._deferred is not None:
            rows._deferred = self._deferred.at(columns)
        else:
            rows._values = self._values[:, columns]
            rows._valid = None if self._valid is None else self._valid[:, columns]
        return rows

    def subtract(self, values: Term | np.ndarray) -> None:
        """Subtract from the valid values."""
        if isinstance(values, Term):
            self.level = self.level + values.size()
            deferred = self._deferred
            if deferred and not len(deferred.gains) and (series := values.factors()) is not None:
                self._deferred = deferred.less(values.maps, series)
                return
            values = values.by_row()
        self.values -= values
        if self._valid is not None:
            self._values *= self._valid

    def multiply(self, factors: np.ndarray) -> None:
        """Multiply each row by its factor."""
        if self._deferred is not None:
            self._deferred = self._deferred.multiplied(factors)
        elif (factors != 1).any():
            self._values *= factors[:, None]

    def written(self, keep_gaps: bool) -> np.ndarray:
        """The values, rounded once, in place of the stored ones. Gaps are NaN, or else zero."""
        if (found := self._by_kernel("written", np.nan if keep_gaps else 0.0)) is not None:
            return found
        out = self._stored[:, : self.shape[1]]
        out[...] = self._values
        if keep_gaps and self._valid is not None:
            np.copyto(out, np.nan, where=self._valid == 0)
        return out
