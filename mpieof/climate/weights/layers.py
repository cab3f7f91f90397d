"""The thickness of a grid's layers, from its levels or from CF's formulas for them."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mpieof.climate.base_units import in_base_units
from mpieof.climate.grid import Array, Grid, is_vertical
from mpieof.climate.weights.areas import edges_of
from mpieof.climate.weights.measure import Factor, Measure
from mpieof.parallel.pieces import Box

Terms = dict[str, np.ndarray]
_NAMES = re.compile(r"(?i)(depth|height|alt(itude)?|lev(el)?|z)\w?")
_THICKNESS = re.compile(r"(?i)thick|\bd[zp]|\be3")


def _hybrid_pressure(t: Terms) -> np.ndarray:
    return (t["ap"] if "ap" in t else t["a"] * t["p0"]) + t["b"] * t["ps"]


def _ocean_s(t: Terms) -> np.ndarray:
    s, a, b = t["s"], t["a"], t["b"]
    c = (1 - b) * np.sinh(a * s) / np.sinh(a)
    c = c + b * (np.tanh(a * (s + 0.5)) / (2 * np.tanh(0.5 * a)) - 0.5)
    return t["eta"] * (1 + s) + t["depth_c"] * s + (t["depth"] - t["depth_c"]) * c


def _ocean_s_g1(t: Terms) -> np.ndarray:
    still = t["depth_c"] * t["s"] + (t["depth"] - t["depth_c"]) * t["c"]
    return still + t["eta"] * (1 + still / t["depth"])


def _ocean_s_g2(t: Terms) -> np.ndarray:
    share = (t["depth_c"] * t["s"] + t["depth"] * t["c"]) / (t["depth_c"] + t["depth"])
    return t["eta"] + (t["eta"] + t["depth"]) * share


# Appendix D of the CF conventions: each standard name's unit and formula.
FORMULAS: dict[str, tuple[str, Callable[[Terms], np.ndarray]]] = {
    "atmosphere_ln_pressure_coordinate": ("Pa", lambda t: t["p0"] * np.exp(-t["lev"])),
    "atmosphere_sigma_coordinate": ("Pa", lambda t: t["ptop"] + t["sigma"] * (t["ps"] - t["ptop"])),
    "atmosphere_hybrid_sigma_pressure_coordinate": ("Pa", _hybrid_pressure),
    "hybrid_sigma_pressure": ("Pa", _hybrid_pressure),  # as CDO calls it
    "atmosphere_hybrid_height_coordinate": ("m", lambda t: t["a"] + t["b"] * t["orog"]),
    "atmosphere_sleve_coordinate": (
        "m",
        lambda t: t["a"] * t["ztop"] + t["b1"] * t["zsurf1"] + t["b2"] * t["zsurf2"],
    ),
    "ocean_sigma_coordinate": ("m", lambda t: t["eta"] + t["sigma"] * (t["depth"] + t["eta"])),
    "ocean_s_coordinate": ("m", _ocean_s),
    "ocean_s_coordinate_g1": ("m", _ocean_s_g1),
    "ocean_s_coordinate_g2": ("m", _ocean_s_g2),
}
_ZERO_IF_ABSENT = {"eta": np.zeros(()), "ptop": np.zeros(())}


class Formula(NamedTuple):
    """Parametric levels, with those of their terms that the file holds, in metres and pascals."""

    standard_name: str
    level: Array
    # Terms that vary with the level: (levels,), or (levels, 2) where they are known at the edges.
    columns: Terms
    surfaces: dict[str, Factor]  # the other terms


def level_dim(grid: Grid) -> str | None:
    """The dimension that runs along the vertical, if a coordinate shows one."""
    for name, array in _lines(grid).items():
        titles = name, str(array.attrs.get("standard_name"))
        named = name in grid.dims and _is_physical(array) and any(map(_NAMES.fullmatch, titles))
        if (is_vertical(array.attrs) or named) and array.dims[0] not in grid.horizontal_dims:
            return array.dims[0]
    return None


def from_levels(grid: Grid, dim: str) -> Measure | None:
    """Thickness from the heights, depths or pressures along a dimension, if it has any."""
    found = [
        array
        for name, array in _lines(grid).items()
        if array.dims == (dim,)
        and _is_physical(array)
        and len(np.unique(array.values)) > 1
        and (name == dim or not _THICKNESS.search(f"{name} {array.attrs.get('standard_name')}"))
    ]
    if not found:
        return None
    level = found[0]
    size, unit = in_base_units(level.attrs["units"])
    thickness = size * np.ptp(edges_of(grid, level), axis=1)
    return Measure("layer thickness", (Factor.of(level.dims, thickness),), unit)


def from_spacing(grid: Grid, dim: str) -> Measure:
    """For levels that are neither lengths nor pressures: their spacing, unless they only count."""
    level = next(array for array in _lines(grid).values() if array.dims == (dim,))
    if _are_numbers(level):
        return Measure("equal layers (the levels are only numbered)", (), f"layers of {dim}")
    spacing = Factor.of(level.dims, np.ptp(edges_of(grid, level), axis=1))
    return Measure(f"spacing of {dim}", (spacing,), f"{level.attrs.get('units')} of {dim}")


def from_formula(grid: Grid, formula: Formula) -> Measure | None:
    """Thickness between the edges of parametric levels, or None if a term is lacking."""
    unit, height = FORMULAS.get(formula.standard_name, ("", None))
    if height is None:
        return None
    try:
        height(_ZERO_IF_ABSENT | dict.fromkeys([*formula.columns, *formula.surfaces], np.ones(())))
    except KeyError:
        return None
    [dim], edges = formula.level.dims, edges_of(grid, formula.level)
    columns = formula.columns
    if any(values.ndim == 1 for values in columns.values()):
        columns = {k: _extended(formula.level.values, v, edges) for k, v in columns.items()}
    varying = {dim, *(each for factor in formula.surfaces.values() for each in factor.dims)}
    dims = tuple(each for each in grid.dims if each in varying)

    def within(box: Box) -> np.ndarray:
        sides, terms = dict(zip(dims, box, strict=True)), dict(_ZERO_IF_ABSENT)
        for term, factor in formula.surfaces.items():
            values = np.asarray(factor.within(tuple(sides[each] for each in factor.dims)))
            values = np.nan_to_num(values) if term in _ZERO_IF_ABSENT else values
            terms[term] = Array(factor.dims, values).spread_over(dims)
        ends = (
            {k: Array((dim,), v[sides[dim], end]).spread_over(dims) for k, v in columns.items()}
            for end in (0, 1)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            thickness = np.abs(np.subtract(*(height(terms | end) for end in ends)))
        return np.broadcast_to(thickness, [side.stop - side.start for side in box])

    return Measure("layer thickness from the levels' formula", (Factor(dims, within),), unit)


def from_nominal_levels(grid: Grid, formula: Formula) -> Measure | None:
    """Thickness from the pressures or heights that hybrid levels have over a level surface."""
    level = formula.level
    found = from_levels(grid, level.dims[0])
    # Older CESM files give hectopascals in units of "level".
    in_hectopascals = "pressure" in formula.standard_name and 100 < level.values.max() < 1100
    if found is None and in_hectopascals and not _are_numbers(level):
        thickness = 100 * np.ptp(edges_of(grid, level), axis=1)
        found = Measure("", (Factor.of(level.dims, thickness),), "Pa")
    return found and found._replace(title="nominal layer thickness from the levels' own values")


def _extended(levels: np.ndarray, term: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A term at the levels' edges, along straight lines that go on past the outer levels."""
    if term.ndim == 2:
        return term
    levels, first = np.unique(levels.astype(np.float64), return_index=True)
    term, below = term[first], np.searchsorted(levels, edges).clip(1, len(levels) - 1) - 1
    return term[below] + (edges - levels[below]) * (np.diff(term) / np.diff(levels))[below]


def _lines(grid: Grid) -> dict[str, Array]:
    """The numeric 1-D coordinates of several values. The dimensions' own come first."""
    names = (*grid.dims, *grid.links.get("coordinates", "").split())
    arrays = {name: grid.coords[name] for name in names if name in grid.coords}
    return {k: a for k, a in arrays.items() if a.is_numeric and a.values.ndim == 1 < a.values.size}


def _is_physical(level: Array) -> bool:
    return in_base_units(level.attrs.get("units"))[1] in ("m", "Pa")


def _are_numbers(level: Array) -> bool:
    about = " ".join(str(level.attrs.get(key)) for key in ("standard_name", "long_name"))
    whole = (level.values == np.round(level.values)).all()
    counting = (np.abs(np.diff(level.values.astype(np.float64))) == 1).all()
    return bool(whole and (counting or re.search("(?i)number|index|hybrid", about)))
