"""Parametric levels: their `formula_terms`, in the ways that models write them."""

import numpy as np

from mpieof.climate.base_units import in_base_units
from mpieof.climate.grid import Array, Grid
from mpieof.climate.weights.edges import intervals_holding
from mpieof.climate.weights.layers import FORMULAS, Formula, Terms
from mpieof.readers.dataset import Dataset, Header

# WRF's mass coordinate, in CF's terms: at the layers and at their interfaces.
_WRF_LEVELS, _WRF_INTERFACES, _WRF_TERMS = "ZNU", "ZNW", {"ps": "PSFC", "ptop": "P_TOP"}


def pairs(header: Header, attribute: str) -> dict[str, str]:
    """An attribute of the form "key: name key: name"."""
    words = header.words(attribute)
    return dict(zip(map(str.lower, words[::2]), words[1::2], strict=False))


def formula_of(dataset: Dataset, name: str, grid: Grid) -> tuple[Formula | None, dict[str, str]]:
    """A grid's parametric levels, and the paths of the terms that do not vary with the level."""
    seen = dataset.seen_from(name)
    for word, level in grid.coords.items():
        if (
            word not in seen
            or not level.is_numeric
            or not level.values.ndim == 1 < level.values.size
        ):
            continue
        header = dataset.headers[seen[word]]
        standard_name = str(header.attrs.get("standard_name"))
        if standard_name in FORMULAS or "formula_terms" in header.attrs:
            paths = _terms(dataset, seen[word])
            columns = {
                term: values
                for term, path in paths.items()
                if (values := _column(dataset, path, level)) is not None
            }
            surfaces = {term: path for term, path in paths.items() if term not in columns}
            columns |= _columns_at_edges(dataset, seen[word], level)
            return Formula(standard_name, level, columns, {}), surfaces
    return _wrf_formula(dataset, seen, grid)


def _terms(dataset: Dataset, path: str) -> dict[str, str]:
    """The paths of those of a variable's `formula_terms` that are there."""
    seen, terms = dataset.seen_from(path), pairs(dataset.headers[path], "formula_terms")
    paths = {term: seen[word] for term, word in terms.items() if word in seen}
    return {term: path for term, path in paths.items() if dataset.headers[path].is_numeric}


def _values(dataset: Dataset, path: str) -> np.ndarray:
    array = dataset.array(path)
    return array.values.astype(np.float64) * in_base_units(array.attrs.get("units"))[0]


def _column(dataset: Dataset, path: str, level: Array) -> np.ndarray | None:
    """A term that varies with the level. CDO keeps it for all levels, which it numbers from 1."""
    header = dataset.headers[path]
    if header.dims == level.dims:
        return _values(dataset, path)
    if header.dims != ("nhym",) or not np.isin(level.values, 1 + np.arange(header.shape[0])).all():
        return None
    numbers, interfaces = level.values.astype(int), f"{path[:-1]}i"
    if interfaces in dataset.headers and dataset.headers[interfaces].shape == (
        header.shape[0] + 1,
    ):
        return _values(dataset, interfaces)[np.add.outer(numbers, [-1, 0])]
    return _values(dataset, path)[numbers - 1]


def _columns_at_edges(dataset: Dataset, path: str, level: Array) -> Terms:
    """Terms at the levels' edges: their bounds' (CMIP), or the interfaces' (CESM, ROMS)."""
    headers, seen = dataset.headers, dataset.seen_from(path)
    for word in headers[path].words("bounds"):
        paths = _terms(dataset, seen[word]) if word in seen else {}
        shape = (level.values.size, 2)
        if found := {k: _values(dataset, p) for k, p in paths.items() if headers[p].shape == shape}:
            return found
    own = pairs(headers[path], "formula_terms").keys()
    for other in seen.values():
        header = headers[other]
        alike = own and pairs(header, "formula_terms").keys() == own and header.is_numeric
        if alike and len(header.dims) == 1 and header.shape[0] > level.values.size:
            sides = intervals_holding(level.values, dataset.array(other).values)
            if sides is not None:
                paths = _terms(dataset, other)
                along = {k: p for k, p in paths.items() if headers[p].dims == header.dims}
                return {term: _values(dataset, each)[sides] for term, each in along.items()}
    return {}


def _wrf_formula(
    dataset: Dataset, seen: dict[str, str], grid: Grid
) -> tuple[Formula | None, dict[str, str]]:
    if not {_WRF_LEVELS, _WRF_INTERFACES, *_WRF_TERMS.values()} <= seen.keys():
        return None, {}
    levels, ends = (dataset.array(seen[word]) for word in (_WRF_LEVELS, _WRF_INTERFACES))
    if not levels.values.size or levels.dims[-1] not in grid.dims:
        return None, {}
    middle, edges = (
        a.values.reshape(-1, a.values.shape[-1])[0].astype(float) for a in (levels, ends)
    )
    sides = intervals_holding(middle, edges)
    columns = {"sigma": middle if sides is None else edges[sides]}
    formula = Formula("atmosphere_sigma_coordinate", Array(levels.dims[-1:], middle), columns, {})
    return formula, {term: seen[word] for term, word in _WRF_TERMS.items()}
