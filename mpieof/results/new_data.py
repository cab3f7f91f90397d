"""New data, opened with a result's variables, region and months, and laid on its grids."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mpieof.climate.grid import is_longitude, is_vertical
from mpieof.climate.matching import Mismatch, check_level, match
from mpieof.climate.region import axis_named, dims_of_axis
from mpieof.climate.selection import is_time_term
from mpieof.climate.units import conflict, same
from mpieof.errors import InputError
from mpieof.loading.field import Field
from mpieof.loading.reading import Room
from mpieof.loading.regrid import Interpolated, Rearranged
from mpieof.options import Options, options_with
from mpieof.options.selectors import Selector
from mpieof.parallel.team import Team
from mpieof.preparation.pipeline import open_for
from mpieof.readers.cf.ensembles import is_lead_of, members_in
from mpieof.readers.source import Input, Source
from mpieof.results.decomposition import Decomposition
from mpieof.runtime.sizes import counted

# New data gets these options from the result, unless they are given.
_INHERITED = ("months", "valid_range", "missing_value")


def open_like(
    result: Decomposition, data: Any, choices: Options, regrid: bool
) -> tuple[Input, Options]:
    """Open new data, and check that it fits the result. Returns its options too."""
    fields, stored = result.fields, result.options
    own = {
        name: getattr(choices, name) for name in options_with("chooses") + options_with("resource")
    }
    own |= {name: own[name] or getattr(stored, name) for name in _INHERITED}
    if stored.time_dim == "0":  # a plain matrix with time first
        own["time_dim"] = choices.time_dim or stored.time_dim
    own["select"] = (*_region(result, regrid), *choices.select)
    if not choices.samples and any(members_in(field.first.grid).dims for field in fields):
        own["samples"] = ("none",)  # the result's members are points
    # One product with the modes takes no more memory than a round of `randomized`.
    options = replace(stored, **own, weights="none", latitudes=None, method="randomized")
    # New data may be a single run, which the steps that need members would refuse to open.
    options = without_removals(options, "ensemble-mean", "member-climatology")
    names = [field.name for field in fields]
    new, options = _open_with_leads(result, data, options)

    if not new.time.size:
        raise InputError(f"{new.name} has no time steps.")
    if len(new.sources) != len(fields):
        raise InputError(
            f"the result is of {', '.join(names)}. Give one --var for each, in that order."
        )
    if {source.name for source in new.sources} == set(names):
        new.sources.sort(key=lambda source: names.index(source.name))
    for field, source in zip(fields, new.sources, strict=True):
        if conflict(field.units, theirs := source.attrs.get("units")):
            raise InputError(
                f"{new.name} is in {theirs}, and the result in {field.units}. Convert it first."
            )
    return new, replace(options, remove=stored.remove)


def without_removals(options: Options, *names: str) -> Options:
    """The options less some of their `--remove`."""
    return replace(options, remove=tuple(each for each in options.remove if each.name not in names))


def _open_with_leads(result: Decomposition, data: Any, options: Options) -> tuple[Input, Options]:
    """Open new data with its spare dimensions for samples, which the options then name."""
    team, names, again = result.team, [field.name for field in result.fields], False
    try:
        new = _open_variables(team, data, options, names)
    except InputError:
        if not options.months:
            raise
        # Forecasts may hold for these months though none starts in them.
        new, again = _open_variables(team, data, replace(options, months=()), names), True
    more = [] if "none" in options.samples else _spare_dims(result, new)
    if more or again:
        options = replace(options, samples=(*options.samples, *more))
        new = _open_variables(team, data, options, names)
    return new, options


def _open_variables(team: Team, data: Any, options: Options, names: list[str]) -> Input:
    try:
        return open_for(
            team, data, replace(options, var=options.var or tuple(names)), weighted=False
        )
    except InputError:
        if options.var or len(names) > 1:
            raise
        return open_for(team, data, options, weighted=False)  # its only variable, by any name


def _spare_dims(result: Decomposition, new: Input) -> list[str]:
    """The dimensions that the result's grids lack, and that hold leads or gave it samples."""
    known, grid = [field.first.grid for field in result.fields], new.sources[0].grid
    has_leads = any(is_lead_of(each, dim) for each in known for dim in each.dims)
    return [
        dim
        for dim in grid.dims
        if dim in result.samples.members.dims or (is_lead_of(grid, dim) and not has_leads)
    ]


def on_grids_of(result: Decomposition, new: Input, regrid: bool, room: Room) -> Input:
    """The input with each source on the grid on which the result's variable was read."""
    pairs = zip(result.fields, new.sources, strict=True)
    sources = [_on_grid_of(result.team, f.first, given, new, regrid, room) for f, given in pairs]
    return replace(new, sources=sources)


def _region(result: Decomposition, regrid: bool) -> Iterator[Selector]:
    """The terms that choose the result's points from new data."""
    for term in result.options.select:
        if is_time_term(term, result.time) or axis_named(result.samples.members, term.axis):
            continue
        grid = next(
            (f.first.grid for f in result.fields if axis_named(f.first.grid, term.axis)), None
        )
        name = grid and axis_named(grid, term.axis)
        axis = grid.coords.get(name or "") if grid else None
        if regrid and grid and {*dims_of_axis(grid, term.axis)} & {*grid.horizontal_dims}:
            continue  # the neighbours of the region's edge lie outside it
        if axis and is_longitude(axis.attrs) and "" in (term.low, term.high):
            # An open end would mean another meridian in another convention.
            west, east = float(np.nanmin(axis.values)), float(np.nanmax(axis.values))
            term = Selector(f"{term.axis}={west}:{east}")
        elif axis and is_vertical(axis.attrs):
            # The levels that were chosen, with their unit, mean the same on any axis of pressure.
            unit = next((u for u in ("Pa", "hPa") if same(axis.attrs.get("units", ""), u)), None)
            if unit:
                levels = [f"{level}{unit}" for level in np.sort(axis.values, None).tolist()]
                span = ",".join(levels) if term.high is None else f"{levels[0]}:{levels[-1]}"
                term = Selector(f"{term.axis}={span}")
        yield term


def _on_grid_of(
    team: Team, field: Field, given: Source, new: Input, regrid: bool, room: Room
) -> Source:
    """One of the sources of `new`, on the grid of the result's variable."""
    layout = given, field.grid, field.owners, new.samples.size
    try:
        check_level(field.grid, given.grid)
    except Mismatch as difference:
        raise InputError(
            f"{new.name} is on another level than the result: {difference}. Give that level."
        ) from None
    try:
        if not field.grid.difference(given.grid):
            return Rearranged(*layout)
        if not regrid:
            return Rearranged(*layout, match(field.grid, given.grid))
        source = Interpolated(team, *layout, room)
    except Mismatch as difference:
        advice = "Give it the result's axes" + ", or use --regrid" * (not regrid)
        raise InputError(
            f"{new.name} is on another grid than the result: {difference}. {advice}."
        ) from None
    used = np.flatnonzero(~np.isnan(field["weights"])) + field.points.start
    if outside := int(team.sum(np.count_nonzero(~source.covers(used)))):
        raise InputError(
            f"--regrid: {new.name} does not reach {counted(outside, 'point')} of the result. "
            "Give data that covers its region."
        )
    return source
