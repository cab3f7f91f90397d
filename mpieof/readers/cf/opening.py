"""From CF datasets to an Input: which variables, at which steps, in which region."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mpieof.climate import units
from mpieof.climate.grid import Grid
from mpieof.climate.region import Region, axes_of, axis_named
from mpieof.climate.samples import part_along
from mpieof.climate.selection import is_time_term, parse_term
from mpieof.climate.time.joining import Joined, step_apart
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.readers import cf
from mpieof.readers.cf import ensembles
from mpieof.readers.cf.source import Part, VariableSource
from mpieof.readers.cf.versions import VERSION, MergedVersions, has_versions
from mpieof.readers.dataset import Dataset, Opener
from mpieof.readers.folded import FoldedSource
from mpieof.readers.source import Input, Source
from mpieof.readers.weights import field_weighting
from mpieof.runtime.sizes import format_size

# Every rank holds each dimension's coordinate, its chosen indices and the plan for reading them.
_BYTES_AN_INDEX = 48


def open_fields(
    team: Team, openers: Sequence[Opener], name: str, options: Options, given: Sequence[str] = ()
) -> Input:
    """Open the variables of some datasets. The ranks share the datasets' headers among them.

    `given` has the input or pattern by which the user named each dataset.
    """
    most = team.memory_share // _BYTES_AN_INDEX
    with team.agreed():
        mine = [
            _survey(openers[i], options, len(openers) > 1, most) for i in team.share(len(openers))
        ]
    surveys = [survey for surveys in team.allgather(mine) for survey in surveys]
    openers = [
        partial(MergedVersions, opener) if survey.merged else opener
        for opener, survey in zip(openers, surveys, strict=True)
    ]
    inputs = given if len(set(given)) > 1 else [survey.dataset for survey in surveys]
    opened: list[Input] = []
    regions = []
    for word in _chosen_variables(surveys, name, options):
        files = [i for i, survey in enumerate(surveys) if word in survey.parts]
        own, parts = [openers[i] for i in files], [surveys[i].parts[word] for i in files]
        variants = [surveys[i].variants[word] for i in files]
        members = ensembles.of_files(parts, variants, [inputs[i] for i in files], options)
        variable, region = _open_variable(team, own, parts, members, name, options)
        if opened:
            _check_same_samples(opened[0], variable)
        opened.append(variable)
        regions.append(region)
    time, notes = opened[0].time, [note for variable in opened for note in variable.notes]
    for term in options.select:
        axis = parse_term(term).axis
        if not is_time_term(term, time) and not any(axis_named(r.whole, axis) for r in regions):
            known = dict.fromkeys(axis for region in regions for axis in axes_of(region.whole))
            raise InputError(
                f"--select {term}: {name} has no axis {axis}. Choose from: "
                f"{', '.join([*known, 'time'])}."
            )
    if any(survey.merged for survey in surveys):
        notes.append(("Versions", f"merged along {VERSION}, the lowest number first"))
    if options.months:
        notes.insert(0, ("Months", ", ".join(map(str, options.months))))
    return replace(
        opened[0],
        sources=[variable.sources[0] for variable in opened],
        weightings=[variable.weightings[0] for variable in opened],
        notes=[note for note in dict.fromkeys(notes) if note[1]],
    )


def _open_variable(
    team: Team,
    openers: list[Opener],
    parts: list[Part],
    files: ensembles.FileMembers,
    name: str,
    options: Options,
) -> tuple[Input, Region]:
    """One variable as an Input, and the region that was chosen of it, members and all."""
    time_terms = [term for term in options.select if is_time_term(term, parts[0].time)]
    terms = [parse_term(term) for term in options.select if term not in time_terms]
    joined, steps = ensembles.joined(parts, files, options, time_terms)
    whole = team.on_root(partial(_common_grid, openers, parts, joined))
    first = int(joined.files[0])
    dims = ensembles.sample_dims(whole, parts[first], options)
    if options.months and any(ensembles.is_lead_of(whole, dim) for dim in dims):
        # The months are those for which the forecasts hold, so they cannot choose starts.
        joined, steps = ensembles.joined(parts, files, replace(options, months=()), time_terms)
    region = space = Region.of(whole, terms)
    source: Source = VariableSource(openers, parts, joined, region)
    samples = steps
    if dims:
        space = Region.of(part_along(whole, [d for d in whole.dims if d not in dims]), terms)
        samples, columns = ensembles.crossed(steps, region.grid, dims, options)
        source = FoldedSource(source, space.grid, dims, columns)
    weighting = field_weighting(team, openers[first], parts[first], space, options)
    notes = [("Samples", samples.describe()), ("Steps", joined.note), ("Region", region.describe())]
    opened = Input([source], [weighting], samples.time, name, notes, samples.members, samples.used)
    return opened, region


def _check_same_samples(first: Input, other: Input) -> None:
    both = f"{first.sources[0].name} and {other.sources[0].name}"
    if apart := step_apart(first.time, other.time):
        raise InputError(
            f"{both} are not at the same times: {apart}. "
            "Choose a common period with --select time=LO:HI."
        )
    same_steps = np.array_equal(first.samples.places, other.samples.places)
    if (apart := first.members.difference(other.members)) or not same_steps:
        raise InputError(
            f"{both} do not have the same members: {apart or 'they cover other periods'}. "
            "Choose those that they share."
        )


class Survey(NamedTuple):
    """What one dataset holds."""

    dataset: str
    fields: list[str]
    parts: dict[str, Part]  # of the variables that are wanted
    variants: dict[str, str]  # for each of those, the one member that it is of, if it says
    merged: bool  # whether they are read through `MergedVersions`


def _survey(opener: Opener, options: Options, compared: bool, longest: int) -> Survey:
    with opener() as whole:
        chosen = any(parse_term(term).axis == VERSION for term in options.select)
        merged = not chosen and any(map(has_versions, whole.headers.values()))
        dataset = MergedVersions(lambda: whole) if merged else whole
        offered = cf.candidates(dataset, options.time_dim)
        words = options.var or (offered if len(offered) == 1 else ())
        names = {word: name for word in words if (name := cf.find_variable(dataset, word))}
        for name in names.values():
            _check_header(dataset, name, longest)
        parts = {word: _part(dataset, name, options, compared) for word, name in names.items()}
        variants = {word: ensembles.variant_of(dataset, name) for word, name in names.items()}
        return Survey(dataset.name, offered, parts, variants, merged)


def _check_header(dataset: Dataset, name: str, longest: int) -> None:
    """Refuse what cannot be read, before anything as long as a dimension is made."""
    header = dataset.headers[name]
    dataset.check_size(name)
    dataset.encoding(name)
    for dim, size in zip(header.dims, header.shape, strict=True):
        if size > longest:
            raise InputError(
                f"{dataset.name}: {name} has {size:,} entries along {dim}. Each rank would need "
                f"{format_size(size * _BYTES_AN_INDEX)} of memory to index them. Take a part of it."
            )


def _part(dataset: Dataset, name: str, options: Options, compared: bool) -> Part:
    time, mark = cf.time_of(dataset, name, options.time_dim), hashlib.sha1(usedforsecurity=False)
    if compared:
        grid = ensembles.unlabelled(cf.grid_of(dataset, name, time.dim))
        mark.update(repr((grid.dims, grid.shape)).encode())
        for array in grid.coords.values():
            if array is grid.vertical or (array.dims and set(array.dims) <= set(grid.dims)):
                mark.update(array.values.tobytes())
    return Part(dataset.name, name, dataset.headers[name], time, mark.digest())


def _chosen_variables(surveys: list[Survey], name: str, options: Options) -> Sequence[str]:
    offered = list(dict.fromkeys(field for survey in surveys for field in survey.fields))
    choice = f"Choose with --var: {', '.join(offered)}." if offered else "It holds no field."
    if not options.var and len(offered) != 1:
        raise InputError(
            f"{name}: {'several variables' if offered else 'nothing'} to analyse. {choice}"
        )
    words = options.var or offered
    for word in words:
        if not any(word in survey.parts for survey in surveys):
            raise InputError(f"{name} has no variable {word}. {choice}")
    for dataset, _, found, *_ in surveys:
        if not found:
            raise InputError(
                f"{dataset} has no variable {' or '.join(words)}. Leave that file out."
            )
    return words


def _common_grid(openers: list[Opener], parts: list[Part], joined: Joined) -> Grid:
    """The grid of the files in use, which must agree on it and on their units."""
    used = [int(joined.files[0]), *np.unique(joined.files).tolist()]
    first, grids = parts[used[0]], dict[bytes, Grid]()
    for file in used:
        part = parts[file]
        both = f"{first.dataset} and {part.dataset}"
        if part.grid_mark not in grids:
            with openers[file]() as dataset:
                grids[part.grid_mark] = cf.grid_of(dataset, part.name, part.time.dim)
            pair = [ensembles.unlabelled(grids[each.grid_mark]) for each in (first, part)]
            if difference := Grid.difference(*pair) or Grid.level_difference(*pair):
                raise InputError(f"{both} are on different grids: {difference}. Regrid them first.")
    _check_units([parts[file] for file in used])
    if (grid := grids[first.grid_mark]).size == 0:
        raise InputError(f"{first.dataset}: {first.name} has no points.")
    return grid


def _check_units(parts: list[Part]) -> None:
    spellings: dict[str, Part] = {}
    for part in parts:
        spellings.setdefault(str(part.header.attrs.get("units", "")), part)
    for (mine, first), (theirs, part) in combinations(spellings.items(), 2):
        if units.conflict(mine, theirs):
            raise InputError(
                f"{first.dataset} and {part.dataset} have {part.name} in {mine} and in {theirs}. "
                "Convert one."
            )
