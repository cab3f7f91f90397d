"""Reads what `--weights` and `--latitudes` need. `climate/weights/` decides what it means."""

from functools import partial
from pathlib import Path

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.region import Region
from mpieof.climate.sphere import cosine_of_latitude
from mpieof.climate.weights.measure import Measure
from mpieof.climate.weights.policy import COSLAT, by_latitude, by_size
from mpieof.climate.weights.weighting import Weighting
from mpieof.errors import InputError, suggestion
from mpieof.options import WEIGHTINGS, Options, weights_file
from mpieof.parallel.team import Team
from mpieof.readers import cf
from mpieof.readers.cf.measures import GridVariable, Statements
from mpieof.readers.cf.source import Part
from mpieof.readers.dataset import Dataset, Opener
from mpieof.readers.given_weights import GivenWeights
from mpieof.readers.source import Source


def matrix_weighting(team: Team, source: Source, options: Options) -> Weighting:
    """The weighting of a plain matrix."""
    grid = source.grid
    if options.latitudes:
        return _from_latitudes(team, grid, source.owners(team), options)
    if isinstance(options.weights, GivenWeights):
        return options.weights.of_matrix(team, grid, source.owners(team), source.name)
    if options.weights == "coslat":
        raise InputError(
            "--weights coslat needs latitudes. Give those of the rows: --latitudes CSV."
        )
    if options.weights in WEIGHTINGS:
        return Weighting("none")
    areas = _from_file(team, options.weights, grid)
    return Weighting(f"√({areas.title})", partial(areas.at, grid, {}), areas.unit)


def field_weighting(
    team: Team, opener: Opener, part: Part, region: Region, options: Options
) -> Weighting:
    """The weighting of a field's region."""
    whole, subject = region.whole, f"{part.dataset}: {part.name}"
    if options.latitudes:
        if whole.latitude is not None or region.axes or len(whole.dims) != 1:
            raise InputError(f"{subject} is a field, and --latitudes is for plain matrices.")
        return _from_latitudes(team, whole, team.split(whole.size), options)
    if isinstance(options.weights, GivenWeights):
        return options.weights.of_field(region, subject)
    if options.weights == "none":
        return Weighting("none")
    if options.weights == "coslat":
        return by_latitude(region, subject)

    def find() -> Statements:
        with opener() as dataset:
            return Statements.of(dataset, part.name, part.time.dim, whole)

    stated = team.on_root(find).read_by(opener)
    given = None if options.weights == "auto" else _from_file(team, options.weights, whole)
    return by_size(region, stated, given, subject)


def _from_latitudes(team: Team, grid: Grid, owners: np.ndarray, options: Options) -> Weighting:
    from mpieof.readers.plain.latitudes import read_latitudes

    if options.weights not in ("auto", "coslat"):
        raise InputError(f"--latitudes implies --weights coslat, not {options.weights}. Give one.")
    index = grid.coords["row"].values if "row" in grid.coords else range(grid.size)
    with team.agreed():
        shares = None
        if team.is_root:
            shares = np.split(read_latitudes(Path(options.latitudes or ""), index), owners[1:-1])
    squares = cosine_of_latitude(team.scatter(shares))
    return Weighting(f"{COSLAT}, from {options.latitudes}", lambda _: squares)


def _from_file(team: Team, text: str, grid: Grid) -> Measure:
    from mpieof.readers.netcdf.file import NetcdfFile

    def find() -> tuple[Path, GridVariable]:
        path, word = weights_file(text)
        if not path.exists():
            raise InputError(
                f"--weights {text}: there is no such file. {suggestion(text, WEIGHTINGS)}"
            )
        with NetcdfFile(path) as dataset:
            return path, GridVariable.of(dataset, *_find_areas(dataset, word, grid))

    path, stored = team.on_root(find)
    return stored.measure(partial(NetcdfFile, path), f"cell area {stored.name} of {path}")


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
