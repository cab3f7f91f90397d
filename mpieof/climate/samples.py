"""The columns of A: the steps of time, for each member of an ensemble if there is one."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.time import clock
from mpieof.climate.time.axis import Dates, TimeAxis

# In memory, this dimension stands for the members' dimensions and time together.
SAMPLE = "sample"
NO_MEMBERS = Grid((), ())
LEAD = "forecast_period"  # CF's standard name for how long after its start a forecast holds
INPUT_LABEL = "input of the member"  # the long name of labels that are only names of files


@dataclass(frozen=True, kw_only=True)
class _RepeatedTimes(TimeAxis):
    """Some `steps` of a `distinct` axis. A plain axis that repeated a time would lose its dates."""

    distinct: TimeAxis
    steps: np.ndarray

    @classmethod
    def of(cls, distinct: TimeAxis, steps: np.ndarray) -> "_RepeatedTimes":
        coords = distinct.take(steps).coords
        return cls(distinct.dim, len(steps), coords, distinct=distinct, steps=steps)

    def take(self, steps: np.ndarray) -> TimeAxis:
        return self.of(self.distinct, self.steps[steps])

    @cached_property
    def _dates(self) -> Dates | str:
        dates = self.distinct._dates
        return dates if isinstance(dates, str) else Dates(dates.moments[self.steps], dates.calendar)

    def elapsed(self, reference: TimeAxis | None = None) -> np.ndarray:
        return self.distinct.elapsed(reference)[self.steps]


@dataclass(frozen=True)
class Samples:
    """Columns run through the steps of the first member, then those of the second, and so on.

    `members` has the dimensions other than time that give columns, such as member and lead.
    `used` lists the entries of the (members, steps) table that are columns, if not all are.
    """

    time: TimeAxis
    members: Grid = NO_MEMBERS
    used: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.members.size * self.time.size if self.used is None else len(self.used)

    @property
    def dims(self) -> tuple[str, ...]:
        return (*self.members.dims, self.time.dim)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.members.shape, self.time.size)

    @property
    def places(self) -> np.ndarray:
        """Each column's entry of the (members, steps) table, in C order."""
        return np.arange(self.size) if self.used is None else self.used

    @property
    def member(self) -> np.ndarray:
        """Each column's member, counted from 0."""
        return self.places // self.time.size

    @property
    def step(self) -> np.ndarray:
        """Each column's step of `time`."""
        return self.places % self.time.size

    @property
    def neighbours(self) -> np.ndarray:
        """For each column but the last, whether the next one is of the same member."""
        return np.diff(self.member) == 0

    @property
    def lead(self) -> Array | None:
        """The members' coordinate of lead times, if they have one and `time` holds the starts."""
        own = self.time.coords[self.time.name].attrs if self.time.name else {}
        if own.get("standard_name") == "time":
            return None
        coords = (a for a in self.members.coords.values() if a.is_numeric)
        return next((a for a in coords if a.attrs.get("standard_name") == LEAD), None)

    @cached_property
    def valid_time(self) -> TimeAxis:
        """When each column holds. For a forecast that is its start plus its lead."""
        time, steps, lead = self.time, self.step, self.lead
        if lead and time.calendar and clock.is_span(units := lead.attrs.get("units", "")):
            starts, calendar = time.dates()
            spans = np.broadcast_to(lead.spread_over(self.members.dims), self.members.shape)
            moments = clock.later(starts[steps], spans.ravel()[self.member], units, calendar)
            moments, steps = np.unique(moments, return_inverse=True)
            time = time.take(np.zeros(len(moments), int)).redated(moments, None, calendar)
        return _RepeatedTimes.of(time, steps) if self.members.dims else time

    @cached_property
    def runs(self) -> list[slice]:
        """The columns of each member that has any. No lag or filter may cross between them."""
        starts = np.flatnonzero(np.diff(self.member, prepend=-1)).tolist()
        return [slice(*ends) for ends in pairwise([*starts, self.size])]

    def describe(self) -> str:
        """What gives samples beside time, for the summary."""
        if not self.members.dims:
            return ""
        text = " × ".join(f"{d} {n:,}" for d, n in zip(self.dims, self.shape, strict=True))
        if self.used is not None:
            text += f", of which {self.size:,} are in use"
        if self.lead and self.time.calendar and clock.is_span(self.lead.attrs.get("units", "")):
            text += "; a forecast is dated at its start plus its lead"
        return text

    def take(self, columns: np.ndarray) -> "Samples":
        """The samples of some ascending columns. Steps that are left with no member go."""
        if len(columns) == self.size:
            return self
        steps, step = np.unique(self.step[columns], return_inverse=True)
        whole = len(columns) == self.members.size * len(steps)
        used = None if whole else self.member[columns] * len(steps) + step
        return Samples(self.time.take(steps), self.members, used)

    def spread(self, array: Array) -> Array:
        """An array whose first dimension is `SAMPLE`, by member and time, NaN where none is."""
        if array.dims[:1] != (SAMPLE,):
            return array
        values, rest = array.values, array.values.shape[1:]
        if self.used is not None:
            values = np.full((self.members.size * self.time.size, *rest), np.nan, values.dtype)
            values[self.used] = array.values
        return Array((*self.dims, *array.dims[1:]), values.reshape(*self.shape, *rest), array.attrs)

    def gathered(self, array: Array) -> Array:
        """The reverse of `spread`."""
        count = len(self.dims)
        if array.dims[:count] != self.dims:
            return array
        values = array.values.reshape(-1, *array.values.shape[count:])[self.places]
        return Array((SAMPLE, *array.dims[count:]), values, array.attrs)
