"""A size of each point, such as its area, as a product of factors that are worked out in parts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.parallel.pieces import Box, boxes


class Factor(NamedTuple):
    """Numbers that vary along `dims`. They are worked out only for the `Box` asked for."""

    dims: tuple[str, ...]
    within: Callable[[Box], np.ndarray]

    @classmethod
    def of(cls, dims: tuple[str, ...], values: np.ndarray) -> "Factor":
        """A factor whose values are at hand."""
        return cls(dims, values.__getitem__)

    def around(self, at: dict[str, np.ndarray]) -> tuple[Array, dict[str, np.ndarray]]:
        """Its values in the least box around some positions, and those positions in the box."""
        box = tuple(slice(int(at[dim].min()), int(at[dim].max()) + 1) for dim in self.dims)
        inside = {dim: at[dim] - side.start for dim, side in zip(self.dims, box, strict=True)}
        return Array(self.dims, np.asarray(self.within(box))), inside


class Measure(NamedTuple):
    """A product of factors, with its description and its unit (see `Weighting`)."""

    title: str
    factors: tuple[Factor, ...] = ()
    unit: str = ""

    @property
    def dims(self) -> set[str]:
        """The dimensions along which it varies."""
        return {dim for factor in self.factors for dim in factor.dims}

    def times(self, other: "Measure") -> "Measure":
        """The product of two measures."""
        title = " × ".join(filter(None, (self.title, other.title)))
        return Measure(title, self.factors + other.factors, f"{self.unit} {other.unit}".strip())

    def at(self, grid: Grid, indices: dict[str, np.ndarray], points: range) -> np.ndarray:
        """Its values at some points of `grid`, which lies at `indices` of the factors' own grid."""
        parts = [np.empty(0)]
        for box in boxes(grid.shape, points.start, points.stop):
            at = {
                dim: indices[dim][side] if dim in indices else np.arange(side.start, side.stop)
                for dim, side in zip(grid.dims, box, strict=True)
            }
            product = np.ones([len(chosen) for chosen in at.values()])
            for factor in self.factors:
                values, inside = factor.around(at)
                product *= values.at(inside).spread_over(grid.dims)
            parts.append(product.reshape(-1))
        return np.concatenate(parts)


class Gathering(NamedTuple):
    """CF's compression by gathering: `dim` lists some points of other dimensions of `grid`."""

    dim: str
    grid: Grid
    positions: dict[str, np.ndarray]  # of the listed points, along each of those dimensions

    def coordinate(self, array: Array) -> Array:
        """A coordinate of the listed dimensions, at the listed points."""
        values = array.values[tuple(self.positions[dim] for dim in array.dims)]
        return Array((self.dim,), values, {k: v for k, v in array.attrs.items() if k != "bounds"})

    def measure(self, measure: Measure) -> Measure:
        """A measure of the whole grid, at the listed points."""
        return measure._replace(factors=tuple(map(self._factor, measure.factors)))

    def _factor(self, factor: Factor) -> Factor:
        listed = [dim for dim in factor.dims if dim in self.positions]
        others = [dim for dim in factor.dims if dim not in self.positions]

        def within(box: Box) -> np.ndarray:
            at = {dim: self.positions[dim][box[0]] for dim in listed}
            at |= {d: np.arange(s.start, s.stop) for d, s in zip(others, box[1:], strict=True)}
            values, inside = factor.around(at)
            return values.spread_over((*listed, *others))[tuple(inside[dim] for dim in listed)]

        return Factor((self.dim, *others), within) if listed else factor
