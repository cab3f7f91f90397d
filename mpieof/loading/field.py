"""The one record of a variable, from its reading to the result."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.matrix.store import RowStore


class Layers(Protocol):
    """An array whose last axis is this rank's points. It may be worked out or read on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any) -> Any:
        """The values at one entry of the leading dimensions."""


@dataclass(frozen=True)
class Map:
    """Values on a field's grid, for each entry of some leading `dims`. NaN at points not used."""

    dims: tuple[str, ...]
    layers: Layers
    meaning: str
    units: str = ""  # none if empty
    precise: bool = True  # whether it is stored as float64 even for float32 data

    @property
    def values(self) -> np.ndarray:
        """All layers as one array."""
        if isinstance(self.layers, np.ndarray):
            return self.layers
        values = np.empty(self.layers.shape, self.layers.dtype)
        for index in np.ndindex(values.shape[:-1]):
            values[index] = self.layers[index]
        return values


@dataclass(frozen=True)
class Scaled:
    """Layers that are others times a factor for each mode and one for each point.

    They take no memory of their own, and follow any change of sign in the others.
    """

    base: np.ndarray  # (mode, …, points)
    by_mode: np.ndarray
    by_point: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def dtype(self) -> np.dtype:
        return self.base.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.base[index] * self.by_mode[np.ravel(index)[0]] * self.by_point


@dataclass(repr=False, eq=False)
class Field:
    """One variable on this rank: what is known at its points and, until it is solved, its rows."""

    name: str
    attrs: dict[str, Any]  # the input's units, long_name and standard_name
    dtype: np.dtype  # in which its rows are held
    grid: Grid
    owners: np.ndarray  # rank r has the points owners[r]:owners[r + 1] of the grid
    rank: int
    maps: dict[str, Map] = field(default_factory=dict)
    # What ends its maps' names in a result, if not its own name, or nothing for a single field.
    label: str = ""
    # The same variable before a step gave it this grid, with the statistics found there.
    earlier: "Field | None" = None

    # While new data is prepared for a result: that result's field.
    like: "Field | None" = None

    store: RowStore = field(init=False)
    row_points: np.ndarray = field(init=False)  # the point of the grid that each stored row is
    row_gaps: np.ndarray = field(init=False)  # how many NaN each stored row holds, at most
    # Rows as they were read may be packed: value = stored × scale + offset, by column.
    packing: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def points(self) -> range:
        """This rank's points of the grid."""
        return range(*self.owners[self.rank : self.rank + 2].tolist())

    @property
    def row_places(self) -> np.ndarray:
        """Where each stored row lies in this rank's maps. It holds until rows are lent."""
        return self.row_points - self.points.start

    @property
    def units(self) -> str:
        return str(self.attrs.get("units", ""))

    @property
    def first(self) -> "Field":
        """The variable on the grid on which it was read."""
        return self.earlier.first if self.earlier else self

    def __getitem__(self, name: str) -> np.ndarray:
        """The values of one of its maps."""
        return self.maps[name].values

    def with_maps(self, maps: dict[str, Map]) -> "Field":
        """The variable without its rows, and with more or other maps."""
        earlier = self.earlier and self.earlier.with_maps({})
        about = self.name, self.attrs, self.dtype, self.grid, self.owners, self.rank
        return Field(*about, self.maps | maps, self.label, earlier)
