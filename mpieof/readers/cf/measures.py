"""What a dataset states of the sizes of a variable's cells: measures, meshes and formulas."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mpieof.climate.base_units import in_base_units, on_the_unit_sphere
from mpieof.climate.grid import Array, Grid
from mpieof.climate.weights.layers import Formula
from mpieof.climate.weights.measure import Factor, Gathering, Measure
from mpieof.climate.weights.policy import Stated
from mpieof.errors import InputError
from mpieof.parallel.pieces import Box
from mpieof.readers.cf.formulas import formula_of, pairs
from mpieof.readers.cf.grids import gathering_of
from mpieof.readers.cf.meshes import node_areas
from mpieof.readers.dataset import Dataset, Opener, short_name

_SAMPLED_STEPS = 12
_FILL = 1e19  # more than the oceans' volume in m³, so a fill value that was not declared
_THICKNESSES = ("thkcello", "layerThickness", "timeMonthly_avg_layerThickness", "DELP")


class GridVariable(NamedTuple):
    """A variable on a grid, of which each rank reads its own part."""

    name: str
    dims: tuple[str | None, ...]  # the grid's dimension for each of its own; None for time
    units: str
    # Dimensions along which its points and the grid's alternate, with how many more it has: ±1.
    staggered: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, dataset: Dataset, name: str, dims: tuple[str | None, ...]) -> "GridVariable":
        """A variable whose dimensions are these of the grid."""
        return cls(name, dims, str(dataset.headers[name].attrs.get("units", "")))

    def measure(self, opener: Opener, title: str) -> Measure:
        """The variable as areas, volumes or thicknesses."""
        scale, unit = on_the_unit_sphere(self.units)

        def within(box: Box) -> np.ndarray:
            sizes = self.read(opener, scale, box)
            if (sizes < 0).any() or np.isinf(sizes).any():
                with opener() as dataset:
                    raise InputError(
                        f"{dataset.name}: {self.name} holds a negative or infinite size."
                    )
            return sizes

        factor = Factor(tuple(filter(None, self.dims)), within)
        return Measure(title, (factor,), unit or f"units of {self.name}")

    def term(self, opener: Opener) -> Factor:
        """The variable as a term of a formula, in metres or pascals."""
        scale = in_base_units(self.units)[0]
        return Factor(tuple(filter(None, self.dims)), partial(self.read, opener, scale))

    def read(self, opener: Opener, scale: float, box: Box) -> np.ndarray:
        """Its values in a box of the grid."""
        dims = list(filter(None, self.dims))
        sides = dict(zip(dims, box, strict=True))
        for dim, surplus in self.staggered:
            start, stop = sides[dim].start - (surplus < 0), sides[dim].stop + (surplus > 0)
            sides[dim] = slice(max(0, start), stop)
        with opener() as dataset:
            values = scale * self._usual(dataset, sides)
        for dim, surplus in self.staggered:
            axis = dims.index(dim)
            before = np.arange(box[axis].start, box[axis].stop) - sides[dim].start - (surplus < 0)
            values = sum(values.take(before + i, axis, mode="clip") for i in (0, 1)) / 2
        return np.asarray(values)

    def _usual(self, dataset: Dataset, sides: dict[str, slice]) -> np.ndarray:
        """If it varies in time, the mean of some steps from all over the dataset."""
        header = dataset.headers[self.name]
        axes = list(zip(self.dims, header.shape, strict=True))
        in_time = tuple(axis for axis, (dim, _) in enumerate(axes) if dim is None)
        steps = max((header.shape[axis] for axis in in_time), default=1)
        total, count = np.zeros(()), np.zeros(())
        for step in np.linspace(0, steps - 1, min(steps, _SAMPLED_STEPS)).round().astype(int):
            at = (sides[dim] if dim else slice(step % n, step % n + 1) for dim, n in axes)
            box = tuple(slice(*s.indices(n)[:2]) for s, n in zip(at, header.shape, strict=True))
            values = np.squeeze(header.encoding.decode(dataset.read(self.name, box)), in_time)
            known = (np.abs(values) < _FILL) | np.isinf(values)
            total, count = total + np.where(known, values.astype(np.float64), 0), count + known
        return np.asarray(total / np.where(count, count, np.nan))


class Statements(NamedTuple):
    """`Stated`, in a form that one rank can find and send to the others."""

    measures: dict[str, GridVariable]  # by kind: area, volume, thickness
    node_areas: Array | None
    formula: Formula | None  # without its surfaces
    surfaces: dict[str, GridVariable]
    gathering: Gathering | None

    @classmethod
    def of(cls, dataset: Dataset, name: str, time_dim: str | None, grid: Grid) -> "Statements":
        """What a dataset says of one variable, which has this grid."""
        header, seen = dataset.headers[name], dataset.seen_from(name)
        gathering = gathering_of(dataset, name, time_dim)
        grids = [grid, gathering.grid] if gathering else [grid]
        named = {kind: seen.get(word) for kind, word in pairs(header, "cell_measures").items()}
        named["thickness"] = next((p for p in seen.values() if _is_thickness(dataset, p)), None)
        measures = {
            kind: stored
            for kind, path in named.items()
            for each in grids
            if path and path != name and (stored := _on_grid(dataset, path, each, time_dim))
        }
        formula, paths = formula_of(dataset, name, grids[-1])
        surfaces = {
            term: stored
            for term, path in paths.items()
            if (stored := _on_grid(dataset, path, grids[-1], time_dim, staggered=True))
        }
        return cls(measures, node_areas(dataset, name), formula, surfaces, gathering)

    def read_by(self, opener: Opener) -> Stated:
        """The same, with its variables read from the dataset when they are needed."""
        area, volume, thickness = (
            (stored := self.measures.get(kind)) and stored.measure(opener, f"{title} {stored.name}")
            for kind, title in (
                ("area", "cell measure"),
                ("volume", "cell measure"),
                ("thickness", "layer thickness"),
            )
        )
        if area is None and (nodes := self.node_areas):
            area = Measure("cell area from the mesh", (Factor.of(nodes.dims, nodes.values),), "sr")
        surfaces = {term: stored.term(opener) for term, stored in self.surfaces.items()}
        formula = self.formula and self.formula._replace(surfaces=surfaces)
        return Stated(area, volume, thickness, formula, self.gathering)


def _is_thickness(dataset: Dataset, path: str) -> bool:
    standard_name = str(dataset.headers[path].attrs.get("standard_name"))
    return standard_name == "cell_thickness" or short_name(path) in _THICKNESSES


def _on_grid(
    dataset: Dataset, path: str, grid: Grid, time_dim: str | None, staggered: bool = False
) -> GridVariable | None:
    """A variable that lies on some of a grid's dimensions or, if `staggered`, around its points."""
    header, sizes = dataset.headers[path], dict(zip(grid.dims, grid.shape, strict=True))
    dims, between = list[str | None](), []
    for axis, (dim, size) in enumerate(zip(header.dims, header.shape, strict=True)):
        from_the_end = axis - len(header.dims)
        if dim == time_dim and size:
            dims.append(None)
            continue
        if staggered and dim not in sizes and -from_the_end <= len(grid.dims):
            dim = grid.dims[from_the_end]  # ROMS's and WRF's u and v have dimensions of their own
            if abs(size - sizes[dim]) == 1:
                between.append((dim, size - sizes[dim]))
                size = sizes[dim]
        if sizes.get(dim) != size:
            return None
        dims.append(dim)
    stored = GridVariable.of(dataset, path, tuple(dims))._replace(staggered=tuple(between))
    return stored if header.is_numeric else None
