"""What `--weights` and `--latitudes` make of a source's points."""

from functools import partial
from pathlib import Path

import numpy as np

from mpieof.climate.areas import (
    Box,
    Factor,
    Measure,
    cell_areas,
    cosine_of_latitude,
    layer_thicknesses,
    product_at,
)
from mpieof.climate.grid import Array, Grid
from mpieof.climate.region import Region
from mpieof.climate.weighting import Weighting
from mpieof.errors import InputError, suggestion
from mpieof.formats import cf
from mpieof.formats.dataset import Dataset, Opener
from mpieof.formats.field import Part
from mpieof.options import WEIGHTINGS, Options, weights_file
from mpieof.source import Source
from mpieof.team import Team

_COSLAT = "√cos(latitude)"


def matrix_weighting(team: Team, source: Source, options: Options) -> Weighting:
    """The weighting of a plain matrix."""
    grid = source.grid
    if options.latitudes:
        return _from_latitudes(team, grid, source.owners(team), options)
    if options.weights == "coslat":
        raise InputError(
            "--weights coslat needs latitudes. Give those of the rows: --latitudes CSV."
        )
    if options.weights in WEIGHTINGS:
        return Weighting("none")
    return _by_area(*_from_file(team, options.weights, grid), grid, {})


def field_weighting(
    team: Team, opener: Opener, part: Part, region: Region, options: Options
) -> Weighting:
    """The weighting of a field's region. Cells have the edges that they have in the whole grid."""
    whole, subject = region.whole, f"{part.dataset}: {part.name}"
    lat = whole.latitude
    if options.latitudes:
        if lat is not None or region.axes or len(whole.dims) != 1:
            raise InputError(f"{subject} is a field, and --latitudes is for plain matrices.")
        return _from_latitudes(team, whole, team.split(whole.size), options)
    if options.weights == "none":
        return Weighting("none")
    if lat is not None and options.weights in WEIGHTINGS and (np.abs(lat.values) > 90.001).any():
        raise InputError(f"{subject} has latitudes beyond ±90°. Mend them, or give --weights none.")
    if options.weights == "coslat":
        if lat is None:
            raise InputError(f"{subject} has no latitude for --weights coslat. Leave that out.")
        factor = Factor(lat.dims, lambda box: cosine_of_latitude(np.asarray(lat.values[box])))
        return Weighting(_COSLAT, partial(product_at, [factor], region.grid, region.indices))
    if options.weights == "auto":
        title, factors = _from_dataset(team, opener, part, whole) or cell_areas(whole, subject)
    else:
        title, factors = _from_file(team, options.weights, whole)
    depth, layers = layer_thicknesses(whole)
    if layers and not any(layers[0].dims[0] in factor.dims for factor in factors):
        title, factors = f"{title} × {depth}" if factors else depth, factors + layers
    if not factors:
        return Weighting(title)
    return _by_area(title, factors, region.grid, region.indices)


def _by_area(
    title: str, factors: list[Factor], grid: Grid, indices: dict[str, np.ndarray]
) -> Weighting:
    return Weighting(f"√({title})", partial(product_at, factors, grid, indices), title)


def _from_latitudes(team: Team, grid: Grid, owners: np.ndarray, options: Options) -> Weighting:
    from mpieof.formats.latitudes import read_latitudes

    if options.weights not in ("auto", "coslat"):
        raise InputError(f"--latitudes implies --weights coslat, not {options.weights}. Give one.")
    index = grid.coords["row"].values if "row" in grid.coords else range(grid.size)
    with team.agreed():
        shares = None
        if team.is_root:
            shares = np.split(read_latitudes(Path(options.latitudes or ""), index), owners[1:-1])
    squares = cosine_of_latitude(team.scatter(shares))
    return Weighting(f"{_COSLAT}, from {options.latitudes}", lambda _: squares)


def _from_dataset(team: Team, opener: Opener, part: Part, grid: Grid) -> Measure | None:
    """The areas that a field's own dataset holds, if it has any."""
    if not {"cell_measures", "mesh"} & part.header.attrs.keys():
        return None

    def find() -> tuple[str, tuple[str | None, ...]] | Array | None:
        with opener() as dataset:
            words, seen = part.header.words("cell_measures"), dataset.seen_from(part.name)
            named = dict(zip(words[::2], words[1::2], strict=False))
            for name in (seen.get(named.get(kind, "")) for kind in ("area", "volume")):
                header = dataset.headers.get(name or "")
                fits = header and header.is_numeric and header.matches(part.header)
                if name and header and fits and set(header.dims) <= set(part.header.dims):
                    return name, tuple(dim if dim in grid.dims else None for dim in header.dims)
            return cf.node_areas(dataset, part.name)

    found = team.on_root(find)
    if isinstance(found, Array):
        return "cell area from the mesh", [Factor.of(found.dims, found.values)]
    return found and (f"cell measure {found[0]}", [_stored(opener, *found)])


def _from_file(team: Team, text: str, grid: Grid) -> Measure:
    from mpieof.formats.netcdf import NetcdfFile

    def find() -> tuple[Path, str, tuple[str | None, ...]]:
        path, word = weights_file(text)
        if not path.exists():
            raise InputError(
                f"--weights {text}: there is no such file. {suggestion(text, WEIGHTINGS)}"
            )
        with NetcdfFile(path) as dataset:
            return path, *_find_areas(dataset, word, grid)

    path, name, dims = team.on_root(find)
    return f"cell area {name} of {path}", [_stored(partial(NetcdfFile, path), name, dims)]


def _find_areas(dataset: Dataset, word: str, grid: Grid) -> tuple[str, tuple[str | None, ...]]:
    """The variable of areas, and the dimension of `grid` along which each of its own runs."""
    if word and not cf.find_variable(dataset, word):
        known = ", ".join(cf.data_variables(dataset))
        raise InputError(f"--weights: {dataset.name} has no variable {word}, only {known}.")
    names = [cf.find_variable(dataset, word) or ""] if word else cf.data_variables(dataset)
    fitting = {name: dims for name in names if (dims := _laid_on(dataset, name, grid))}
    if len(fitting) != 1:
        shapes = ", ".join(f"{name} {dataset.headers[name].shape}" for name in fitting or names)
        problem = "several variables that fit" if fitting else "no variable that fits"
        raise InputError(
            f"--weights: {dataset.name} has {problem} the grid {grid.shape}: {shapes or 'none'}. "
            "Give FILE:VAR, with one area for each cell."
        )
    [(name, dims)] = fitting.items()
    own = cf.grid_of(dataset, name, None)
    renamed = {mine: theirs for mine, theirs in zip(own.dims, dims, strict=True) if theirs}
    if difference := grid.along(renamed.values()).difference(own.along(renamed)):
        raise InputError(f"--weights: {dataset.name} is on another grid: {difference}.")
    return name, dims


def _laid_on(dataset: Dataset, name: str, grid: Grid) -> tuple[str | None, ...] | None:
    """Match a variable's dimensions with a grid's: by their names, or else with its last ones."""
    header, sizes = dataset.headers[name], dict(zip(grid.dims, grid.shape, strict=True))
    own = {dim: size for dim, size in zip(header.dims, header.shape, strict=True) if size > 1}
    partners = (
        list(own) if own.keys() <= sizes.keys() else [d for d in sizes if sizes[d] > 1][-len(own) :]
    )
    if not own or [sizes[dim] for dim in partners] != list(own.values()):
        return None
    return tuple(map(dict(zip(own, partners, strict=True)).get, header.dims))


def _stored(opener: Opener, name: str, dims: tuple[str | None, ...]) -> Factor:
    """A factor of which each rank reads its own part. A dimension of None is read at its start."""

    def within(box: Box) -> np.ndarray:
        sides = iter(box)
        with opener() as dataset:
            stored = dataset.read(name, tuple(next(sides) if dim else slice(0, 1) for dim in dims))
            areas = dataset.headers[name].encoding.decode(stored).astype(np.float64)
            if (areas < 0).any() or np.isinf(areas).any():
                raise InputError(f"{dataset.name}: {name} holds a negative or infinite area.")
        return areas.reshape([side.stop - side.start for side in box])

    return Factor(tuple(filter(None, dims)), within)
