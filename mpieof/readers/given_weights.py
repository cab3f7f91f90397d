"""Weights that a Python caller gives as an array. The data is multiplied by them as they are."""

from functools import partial
from hashlib import sha1
from typing import Any, Self

import numpy as np

from mpieof.climate.grid import ROUNDING, Array, Grid
from mpieof.climate.matching import find_among
from mpieof.climate.region import Region
from mpieof.climate.weights.measure import Factor, Measure
from mpieof.climate.weights.weighting import Weighting
from mpieof.errors import InputError, blaming
from mpieof.parallel.team import Team

_TITLE = "the array that was given"


class GivenWeights(str):
    """As text, which is all that a result's settings keep, it names the array by its digest."""

    squares: Array  # its dimensions are named if it was a DataArray
    labels: dict[str, np.ndarray]  # along those dimensions that have any
    digests: list[bytes]  # of each rank's array

    @classmethod
    def of(cls, team: Team, given: Any) -> Self:
        """Check an array, a masked array or a DataArray. Collective."""
        labelled = hasattr(given, "coords")
        with team.agreed(), blaming("weights is not an array", ValueError, TypeError):
            values: np.ndarray = np.ma.asarray(given.values if labelled else given)
            if values.dtype.kind not in "fiub":
                raise InputError(f"weights must be real numbers, not {values.dtype}.")
            values = np.ma.filled(values.astype(np.float64), np.nan)
            if (values < 0).any() or np.isinf(values).any():
                raise InputError("weights holds a negative or infinite number. Mend it.")
        digests = team.allgather(sha1(values.tobytes(), usedforsecurity=False).digest())
        mark = sha1(b"".join(dict.fromkeys(digests)), usedforsecurity=False)
        weights = cls(f"array {mark.hexdigest()[:12]}")
        dims = tuple(map(str, given.dims)) if labelled else ()
        weights.squares, weights.digests = Array(dims, values**2), digests
        weights.labels = {dim: given[dim].values for dim in dims if dim in given.coords}
        return weights

    def of_field(self, region: Region, subject: str) -> Weighting:
        """The weighting of a field's region."""
        if len(set(self.digests)) > 1:
            raise InputError("weights differs between the ranks. Give each all of the grid's.")
        whole = region.whole
        if not self.squares.dims:
            spread = _broadcast(self.squares.values, whole, subject)
            return _weighting(spread, region.grid, region.indices)
        squares, indices = self.squares, dict[str, np.ndarray]()
        for dim, size in zip(squares.dims, squares.values.shape, strict=True):
            if dim in whole.dims:
                indices[dim] = self._places(dim, size, region, subject)
            elif size > 1:
                raise InputError(
                    f"weights runs along {dim}, but the points of {subject} lie along "
                    f"{', '.join(whole.dims)}. Give one weight for each point."
                )
        values = squares.values.reshape(
            [squares.values.shape[squares.dims.index(d)] for d in indices]
        )
        return _weighting(Array(tuple(indices), values), region.grid, indices)

    def of_matrix(self, team: Team, grid: Grid, owners: np.ndarray, subject: str) -> Weighting:
        """The weighting of a plain matrix, by the weights of all rows or of each rank's own."""
        values = self.squares.values
        count = int(owners[team.rank + 1] - owners[team.rank])
        own = (count // max(1, grid.size // max(1, grid.shape[0])), *grid.shape[1:])
        if len(grid.dims) == 1 and values.shape[1:] == (1,):
            values = values[:, 0]  # as it would multiply (rows, steps)
        if not team.sum(int(values.shape[:1] != own[:1] or not _fits(values.shape, own))):
            squares = np.broadcast_to(values, own).reshape(-1)
            return Weighting(_TITLE, lambda _: squares)
        if len(set(self.digests)) > 1:
            raise InputError("weights must have one entry for each of a rank's rows, or for all.")
        return _weighting(_broadcast(values, grid, subject), grid, {})

    def _places(self, dim: str, size: int, region: Region, subject: str) -> np.ndarray:
        """Where along one of its dimensions the region's points are: by label, or by position."""
        whole, chosen = region.whole, region.indices[dim]
        if dim not in self.labels or dim not in whole.coords:
            if size != (length := whole.shape[whole.dims.index(dim)]):
                raise InputError(f"weights has {size} entries along {dim}, and {subject} {length}.")
            return chosen
        own, wanted = self.labels[dim], whole.coords[dim].values[chosen]
        if own.dtype.kind in "fiu" and wanted.dtype.kind in "fiu":
            places, found = find_among(1.0 * wanted, own, ROUNDING * np.abs(wanted).max())
        else:
            places, found = find_among(wanted.astype(str), own.astype(str), None)
        if not found.all():
            raise InputError(
                f"weights has no entry at {dim} {wanted[~found][0]}. Give it the data's grid."
            )
        return places


def _fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(size in (1, other) for size, other in pairs)


def _broadcast(values: np.ndarray, grid: Grid, subject: str) -> Array:
    """Values on a grid by NumPy's rule. A first axis of length 1 may stand for time."""
    shaped = values[0] if values.ndim > len(grid.dims) and len(values) == 1 else values
    if not _fits(shaped.shape, grid.shape):
        sizes = ", ".join(f"{d} {n}" for d, n in zip(grid.dims, grid.shape, strict=True))
        raise InputError(
            f"weights has the shape {values.shape}, which does not broadcast to the whole grid of "
            f"{subject} ({sizes}). Give it that shape, or give a DataArray."
        )
    return Array(grid.dims, np.broadcast_to(shaped, grid.shape))


def _weighting(squares: Array, grid: Grid, indices: dict[str, np.ndarray]) -> Weighting:
    measure = Measure(_TITLE, (Factor.of(squares.dims, squares.values),))
    return Weighting(_TITLE, partial(measure.at, grid, indices))
