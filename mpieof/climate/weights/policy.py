"""Which areas and thicknesses weight a field, given its grid and what its file states."""

from functools import partial
from typing import NamedTuple

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.region import Region
from mpieof.climate.sphere import cosine_of_latitude
from mpieof.climate.weights import layers
from mpieof.climate.weights.areas import cell_areas
from mpieof.climate.weights.measure import Factor, Gathering, Measure
from mpieof.climate.weights.reviews import counting_copies_once, refusing_stations
from mpieof.climate.weights.weighting import Weighting
from mpieof.errors import InputError

COSLAT = "√cos(latitude)"
_CHOICES = "Give --weights FILE[:VAR] with the {}, --weights coslat or --weights none."


class Stated(NamedTuple):
    """What a field's file says of the sizes of its cells, besides its coordinates."""

    area: Measure | None = None
    volume: Measure | None = None
    thickness: Measure | None = None
    formula: layers.Formula | None = None
    gathering: Gathering | None = None


def by_latitude(region: Region, subject: str) -> Weighting:
    """The weighting of `--weights coslat`."""
    _check_latitudes(region.whole, subject)
    if (lat := region.whole.latitude) is None:
        raise InputError(f"{subject} has no latitude for --weights coslat. Leave that out.")
    cosines = Factor(lat.dims, lambda box: cosine_of_latitude(np.asarray(lat.values[box])))
    squares = partial(Measure(COSLAT, (cosines,)).at, region.grid, region.indices)
    return Weighting(COSLAT, squares, reviews=counting_copies_once(region))


def by_size(region: Region, stated: Stated, given: Measure | None, subject: str) -> Weighting:
    """The weighting by area and thickness. The user may have `given` the areas or volumes.

    Cells have the edges that they have in the whole grid, whatever the region.
    """
    grid = stated.gathering.grid if stated.gathering else region.whole
    if not given:
        _check_latitudes(grid, subject)
    dim = stated.formula.level.dims[0] if stated.formula else layers.level_dim(grid)
    one_level = dim in region.indices and len(region.indices[dim]) == 1
    volume = None if one_level and stated.area else stated.volume
    size, reviews = given or volume or stated.area, counting_copies_once(region)
    if size is None:
        size = _areas(grid, subject)
        reviews += refusing_stations(
            region,
            f"{subject} looks like stations in a table: its axes are uneven, with about one point "
            f"of data in each row and column. {_CHOICES.format('areas')}",
        )
    in_depth = stated.thickness.dims - size.dims if stated.thickness else set()
    if dim is None and len(in_depth) == 1:  # levels without a coordinate, as in MPAS
        [dim] = in_depth
    if dim and not one_level and dim not in size.dims:
        thickness = _thickness(grid, dim, stated)
        if thickness is None and not given:
            raise InputError(
                f"{subject} has parametric levels along {dim}, but its file lacks what gives their "
                f"thickness (formula_terms). {_CHOICES.format('volumes')} Or select one level."
            )
        size = size.times(thickness or Measure("equal layers", (), f"layers of {dim}"))
    if stated.gathering:
        size = stated.gathering.measure(size)
    if not size.factors:
        return Weighting(size.title, reviews=reviews)
    squares = partial(size.at, region.grid, region.indices)
    return Weighting(f"√({size.title})", squares, size.unit, reviews)


def _check_latitudes(grid: Grid, subject: str) -> None:
    if (lat := grid.latitude) and (np.abs(lat.values) > 90.001).any():
        raise InputError(f"{subject} has latitudes beyond ±90°. Mend them, or give --weights none.")


def _areas(grid: Grid, subject: str) -> Measure:
    listed = [name for name, array in grid.coords.items() if "compress" in array.attrs]
    if listed and grid.latitude is None:
        raise InputError(
            f"{subject} lists its points in {listed[0]}, but the grid that they were gathered from "
            "is absent. Give the whole file or Dataset, or --weights none."
        )
    if areas := cell_areas(grid):
        return areas
    raise InputError(
        f"{subject} has latitudes, but no bounds or mesh that give its cells' areas. "
        + _CHOICES.format("areas")
    )


def _thickness(grid: Grid, dim: str, stated: Stated) -> Measure | None:
    stored = stated.thickness if stated.thickness and dim in stated.thickness.dims else None
    if formula := stated.formula:
        return (
            layers.from_formula(grid, formula)
            or stored
            or layers.from_nominal_levels(grid, formula)
        )
    return layers.from_levels(grid, dim) or stored or layers.from_spacing(grid, dim)
