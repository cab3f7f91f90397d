"""The columns of A: the steps of time, for each member of an ensemble if there is one."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.time.axis import TimeAxis

# In memory, this dimension stands for the members' dimensions and time together.
SAMPLE = "sample"
NO_MEMBERS = Grid((), ())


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

    @cached_property
    def runs(self) -> list[slice]:
        """The columns of each member that has any. No lag or filter may cross between them."""
        starts = np.flatnonzero(np.diff(self.member, prepend=-1)).tolist()
        return [slice(*ends) for ends in pairwise([*starts, self.size])]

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
