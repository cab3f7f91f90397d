"""From CF datasets to an Input: which variables, at which samples, in which region."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from mpieof.climate import units
from mpieof.climate.grid import Grid
from mpieof.climate.region import Region, axes_of, axis_named
from mpieof.climate.samples import Samples
from mpieof.climate.selection import is_time_term
from mpieof.climate.time.joining import Joined, step_apart
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.sharing import once_a_node
from mpieof.parallel.team import Team
from mpieof.readers import cf
from mpieof.readers.cf import ensembles
from mpieof.readers.cf.expver import VERSION, MergedVersions
from mpieof.readers.cf.source import Part, VariableSource
from mpieof.readers.cf.surveys import BYTES_AN_INDEX, Survey, chosen_variables, for_reading, survey
from mpieof.readers.dataset import Opener
from mpieof.readers.folded import FoldedSource
from mpieof.readers.source import Input, Source
from mpieof.readers.weights import field_weighting


class _Choice(NamedTuple):
    """What is to be read of one variable."""

    files: list[int]  # the datasets that have it
    parts: list[Part]  # one for each of those
    joined: Joined
    stored: Region  # as it lies in the files
    points: Region  # the same, without the dimensions that give samples
    samples: Samples
    columns: np.ndarray | None  # for `FoldedSource`, if there are such dimensions


def open_fields(
    team: Team, openers: Sequence[Opener], name: str, options: Options, given: Sequence[str] = ()
) -> Input:
    """Open the variables of some datasets. `given` has the input or pattern that named each.

    The ranks share the reading of the headers, and rank 0 alone holds them all and chooses.
    """
    most = team.memory_share // BYTES_AN_INDEX
    with team.agreed():
        mine = [
            survey(openers[i], options, len(openers) > 1, most) for i in team.share(len(openers))
        ]
    surveys = list(chain.from_iterable(team.gather(mine)))
    merged = team.broadcast({i for i, each in enumerate(surveys) if each.merged})
    openers = [partial(MergedVersions, o) if i in merged else o for i, o in enumerate(openers)]
    choices = once_a_node(team, lambda: _choose(openers, surveys, given, name, options))

    sources, weightings, samples = [], [], choices[0].samples
    notes = [("Months", ", ".join(map(str, options.months)))]
    for files, parts, joined, stored, points, _, columns in choices:
        own, first = [openers[i] for i in files], int(joined.files[0])
        source: Source = VariableSource(own, parts, joined, stored)
        sources.append(source if columns is None else FoldedSource(source, points.grid, columns))
        weightings.append(field_weighting(team, own[first], parts[first], points, options))
        notes += [("Steps", joined.note), ("Region", stored.describe())]
    if merged:
        notes.append(("Versions", f"merged along {VERSION}, the lowest number first"))
    notes = [note for note in dict.fromkeys(notes) if note[1]]
    return Input(sources, weightings, samples.time, name, notes, samples.members, samples.used)


def _choose(
    openers: Sequence[Opener],
    surveys: list[Survey],
    given: Sequence[str],
    name: str,
    options: Options,
) -> list[_Choice]:
    # A single pattern cannot mean a single member, so then each of its files is one.
    inputs = given if len(set(given)) > 1 else [each.dataset for each in surveys]
    choices: list[_Choice] = []
    for word in chosen_variables(surveys, name, options):
        files = [i for i, each in enumerate(surveys) if word in each.parts]
        parts = [surveys[i].parts[word] for i in files]
        variants = [surveys[i].variants[word] for i in files]
        members = ensembles.of_files(parts, variants, [inputs[i] for i in files], options)
        choices.append(_choice(openers, files, parts, members, options))
    for choice in choices[1:]:
        _check_same_samples(choices[0], choice)
    grids = [choice.stored.whole for choice in choices]
    for term in options.select:
        timely = is_time_term(term, choices[0].samples.time)
        if not (timely or any(axis_named(grid, term.axis) for grid in grids)):
            known = dict.fromkeys(axis for grid in grids for axis in axes_of(grid))
            raise InputError(
                f"--select {term}: {name} has no axis {term.axis}. Choose from: "
                f"{', '.join([*known, 'time'])}."
            )
    return choices


def _choice(
    openers: Sequence[Opener],
    files: list[int],
    parts: list[Part],
    members: ensembles.FileMembers,
    options: Options,
) -> _Choice:
    time_terms = [term for term in options.select if is_time_term(term, parts[0].time)]
    terms = [term for term in options.select if term not in time_terms]
    # With leads the months are those for which the forecasts hold, so they cannot choose starts.
    starts = (
        replace(options, months=()) if _has_leads(openers[files[0]], parts[0], options) else options
    )
    joined, samples = ensembles.joined(parts, members, starts, time_terms)
    whole = _common_grid([openers[i] for i in files], parts, joined)
    whole = ensembles.unlabelled(whole) if members.members.dims else whole
    stored = points = Region.of(whole, terms)
    columns = None
    if dims := ensembles.sample_dims(whole, parts[int(joined.files[0])], options):
        points = Region.of(whole.part_along([d for d in whole.dims if d not in dims]), terms)
        samples, columns = ensembles.crossed(samples, stored.grid, dims, options)
    return _Choice(files, for_reading(parts), joined, stored, points, samples, columns)


def _has_leads(opener: Opener, part: Part, options: Options) -> bool:
    """Whether `--months` meets leads that give samples."""
    if not (options.months and (options.samples or ensembles.ALSO_SAMPLES in part.header.attrs)):
        return False
    with opener() as dataset:
        grid = cf.grid_of(dataset, part.name, part.time.dim)
    return any(ensembles.is_lead_of(grid, d) for d in ensembles.sample_dims(grid, part, options))


def _check_same_samples(first: _Choice, other: _Choice) -> None:
    mine, theirs = first.samples, other.samples
    both = f"{first.parts[0].name} and {other.parts[0].name}"
    if apart := step_apart(mine.time, theirs.time):
        raise InputError(
            f"{both} are not at the same times: {apart}. "
            "Choose a common period with --select time=LO:HI."
        )
    same_steps = np.array_equal(mine.places, theirs.places)
    if (apart := mine.members.difference(theirs.members)) or not same_steps:
        raise InputError(
            f"{both} do not have the same members: {apart or 'they cover other periods'}. "
            "Choose those that they share."
        )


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
            if difference := Grid.difference(*map(ensembles.members_in, pair)):
                raise InputError(
                    f"{both} hold different members: {difference}. Join them along that dimension "
                    "first, or give each member files of its own."
                )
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
