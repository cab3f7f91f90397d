"""What every reader offers, whatever the format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mpieof.climate.grid import Grid
from mpieof.climate.samples import NO_MEMBERS, Samples
from mpieof.climate.screening import RangeCheck
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.weights.weighting import Weighting
from mpieof.errors import InputError
from mpieof.parallel.pieces import Piece
from mpieof.parallel.team import Team

# A piece that need not be sent is best this small: it is checked and stored while it is in cache.
CACHED_PIECE_BYTES = 2**20


def held_as(stored: DTypeLike) -> np.dtype:
    """The float type that holds every value of a stored type unrounded, if one does."""
    exact = np.can_cast(stored, np.float32)
    return np.dtype(np.float32 if exact else np.float64)


@dataclass(frozen=True)
class Checks:
    """How a user's data is checked as it is read: by two options, and by a watch on its files."""

    valid_range: str | None
    missing_value: tuple[str, ...]
    confirm_unchanged: Callable[[], None]  # collective


class Source(ABC):
    """One variable as a matrix: a row for each point of `grid`, a column for each step."""

    name: str
    grid: Grid
    dtype: np.dtype  # of its pieces, from `held_as`
    attrs: dict[str, Any]  # units, long_name and standard_name, where it has them
    # Packed data stays packed until it is prepared, in float64: value = piece × scale + offset,
    # with one scale and one offset a column.
    packing: tuple[np.ndarray, np.ndarray] | None = None
    excluded = 0  # points of the grid that lie outside the chosen region
    rejected = 0  # values outside a valid range that `pieces` has met on this rank
    # While `read_checked` reads: what `pieces` passes to `Encoding.mask`.
    range_check: RangeCheck | None = None
    checks: Checks | None = None  # None for values that the program has made itself
    # What a rank needs beside its pieces, however small they are asked to be: a whole chunk.
    reading_bytes = 0
    # While its own rows are stored as they come: memory for the next so many whole rows, or None
    # where there is none. A piece that is read into it need not be copied.
    landing: Callable[[int], np.ndarray | None] | None = None
    # The source whose pieces this one changes as they come. The checks are made on that.
    wrapped: "Source | None" = None
    screen: Callable[[Piece], Piece] | None = None  # set by `read_checked`, for `read`

    @property
    def raw(self) -> "Source":
        """The source of the values as they are stored."""
        return self.wrapped.raw if self.wrapped else self

    def read(self, team: Team, limit: int) -> Generator[Piece, None, None]:
        """The `pieces`, after any screening."""
        for piece in self.pieces(team, limit):
            yield self.screen(piece) if self.screen else piece

    def regroup(self, team: Team, limit: int) -> bool:
        """Put together what no rank could finish alone. If there is any, `pieces` gives it next.

        Collective.
        """
        return self.wrapped is not None and self.wrapped.regroup(team, limit)

    def owners(self, team: Team) -> np.ndarray:
        """The bounds of each rank's points. Not collective."""
        return team.split(self.grid.size)

    @abstractmethod
    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        """This rank's share of the reading, in pieces of about `limit` bytes at most.

        Over all ranks the pieces hold each entry once, with NaN where it is missing. A rank reads
        the rows that it owns where that is cheap, and whatever suits the file where it is not.
        Not collective: it may raise InputError on one rank. A piece is not changed by its user,
        and may be overwritten once the next is asked for.
        """

    @abstractmethod
    def origin(self, point: int, column: int) -> str:
        """Where an entry came from, for a message: the file, and the place in it."""

    def infinity_at(self, point: int, column: int) -> InputError:
        """The error for an entry that is infinite."""
        where = self.origin(point, column)
        return InputError(f"{where}: the value is infinite. Mend it, or mark it as missing (NaN).")


@dataclass
class Input:
    """Everything that one analysis reads. It is the same on every rank."""

    sources: list[Source]
    weightings: list[Weighting]  # one for each source
    time: TimeAxis
    name: str  # for messages and the summary: "sst.nc", "13 files (a.nc … m.nc)"
    notes: list[tuple[str, str]] = field(default_factory=list)  # summary lines: ("Region", "…")
    members: Grid = NO_MEMBERS  # the dimensions beside time that give columns
    used: np.ndarray | None = None  # as in Samples, where members lack steps
    # Where a region is cut out only after reading: its weightings, by the sources' names.
    region_weightings: dict[str, Weighting] = field(default_factory=dict)

    @property
    def samples(self) -> Samples:
        """The columns of every source."""
        return Samples(self.time, self.members, self.used)

    @property
    def points(self) -> int:
        """The most rows that the matrix can have."""
        return sum(source.grid.size for source in self.sources)

    @property
    def nbytes(self) -> int:
        """The size of the matrix in memory, if every point has a row."""
        return self.samples.size * sum(s.grid.size * s.dtype.itemsize for s in self.sources)
