"""The PCs of new data on stored modes, a piece at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mpieof.climate.grid import is_longitude, is_vertical
from mpieof.climate.region import axis_named
from mpieof.climate.selection import is_time_term, parse_term
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.units import conflict, same
from mpieof.errors import InputError
from mpieof.loading.checked import read_checked
from mpieof.loading.matching import Mismatch, check_level, horizontal_dims, match
from mpieof.loading.reading import Collection, missing_in
from mpieof.loading.regrid import Interpolated, Rearranged
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.options import Options
from mpieof.parallel.pieces import Piece, as_array, as_index, slices
from mpieof.parallel.team import Team
from mpieof.preparation import memory
from mpieof.preparation.anomaly import Recipe
from mpieof.preparation.sweep import recipe_for, unpacked
from mpieof.readers.inputs import open_input
from mpieof.readers.source import Input, Source
from mpieof.results.decomposition import Decomposition, Field
from mpieof.runtime.sizes import counted

CLIMATOLOGIES = ("stored", "own", "none")
# A PC whose mean is this many standard deviations from zero is of data with another climatology.
FARTHEST_MEAN = 15
# New data gets these options from the result, unless they are given.
_INHERITED = ("months", "valid_range", "missing_value")


def project(
    result: Decomposition, data: Any, choices: Options, climatology: str | None, regrid: bool
) -> tuple[TimeAxis, np.ndarray]:
    """The steps of `data` that have any value, and their (step, mode) PCs.

    Without a `climatology` the stored one is taken, but only where it seems to suit the data.
    """
    team, settings = result.team, result.options
    if climatology is None:
        _check_months(choices.months, settings.months)
    with team.phase("open"):
        new = _open_like(result, data, choices, regrid)
    room = choices.memory or memory.default_memory(team)
    limit, share = memory.piece_bytes(room), room // 3
    with team.phase("project"), team.blas_threads(team.threads):
        time = new.time
        if climatology == "own":
            recipe = replace(recipe_for(settings, time), standardize=False)
            _check_own(recipe, time.size)
        elif climatology == "none":
            recipe = Recipe(centred=False, seasons=None, elapsed=None, standardize=False)
        else:
            recipe = recipe_for(settings, time, result.time)
        sums = _Sums(result, recipe, time.size)
        for part, given in zip(result.fields, new.sources, strict=True):
            source = _on_grid_of(team, part, given, new, regrid, share, limit)
            if climatology == "own":
                sums.add_own_anomalies(part, source, share, limit)
            else:
                sums.add_variable(part, source, limit)
        has_data = team.sum(sums.has_data) > 0
        if not has_data.any():
            raise InputError(f"{new.name} has no valid value at the result's points.")
        time = time.take(np.flatnonzero(has_data))
        if climatology in (None, "stored"):
            _check_seasons(settings.anomaly, time, result.time)
        pcs = team.sum(sums.products)[has_data]
        if result.rotated:  # rotated EOFs are not orthogonal
            pcs = np.linalg.solve(team.sum(_overlaps(result)), pcs.T).T
    if climatology is None:
        _check_means(new.name, pcs, result.explained_variance)
    return time, pcs


def _check_months(asked: tuple[int, ...], analysed: tuple[int, ...]) -> None:
    if analysed and (others := sorted(set(asked) - set(analysed))):
        raise InputError(
            f"the result is of --months {','.join(map(str, analysed))}, so its means need not "
            f"suit month {others[0]}. Say what to subtract: --climatology own, none or stored."
        )


def _check_own(recipe: Recipe, steps: int) -> None:
    terms = int(recipe.centred) if recipe.seasons is None else recipe.seasons.max() + 1
    if recipe.elapsed is not None:
        terms = max(terms, 2)
    if steps <= terms:
        raise InputError(
            f"nothing is left of {counted(steps, 'step')} after --climatology own. "
            "Give a longer record, or --climatology stored."
        )


def _check_means(name: str, pcs: np.ndarray, variances: np.ndarray) -> None:
    distances = np.abs(pcs.mean(axis=0)) / np.sqrt(variances)
    if distances.max() > FARTHEST_MEAN:
        raise InputError(
            f"{name} does not suit the result's climatology: the mean of PC "
            f"{distances.argmax() + 1} is {distances.max():,.0f} standard deviations from zero. "
            "Give --climatology none if it holds anomalies, own if it has another mean state, as "
            "a model has, or stored if the difference is what you want."
        )


def _check_seasons(anomaly: str, time: TimeAxis, fitted_on: TimeAxis) -> None:
    """Only steps with data need a climatology: a month of polar night may never have any."""
    if anomaly in ("monthly", "daily"):
        time.check_months_match(fitted_on, "the result's climatology")
        lacking = np.flatnonzero(~np.isin(time.seasons(anomaly), fitted_on.seasons(anomaly)))
        if len(lacking):
            raise InputError(
                f"the result's {anomaly} climatology does not cover {len(lacking)} of these steps "
                f"({time.take(lacking).describe()}). Leave them out with --months or --select."
            )


def _open_like(result: Decomposition, data: Any, choices: Options, regrid: bool) -> Input:
    """Open new data with the result's variables and region, and check that it fits the result."""
    team, fields, stored = result.team, result.fields, result.options
    inherited = {name: getattr(choices, name) or getattr(stored, name) for name in _INHERITED}
    select = (*_region(result, regrid), *choices.select)
    if stored.time_dim == "0":  # a plain matrix with time first
        inherited["time_dim"] = choices.time_dim or stored.time_dim
    choices = replace(choices, select=select, weights="none", **inherited)
    same_names = replace(choices, var=choices.var or tuple(part.name for part in fields))
    try:
        new = open_input(team, data, same_names)
    except InputError:
        if choices.var or len(fields) > 1:
            raise
        new = open_input(team, data, choices)  # its only variable, whatever that is called
    if not new.time.size:
        raise InputError(f"{new.name} has no time steps.")
    if len(new.sources) != len(fields):
        names = ", ".join(part.name for part in fields)
        raise InputError(f"the result is of {names}. Give one --var for each, in that order.")
    if {source.name for source in new.sources} == {part.name for part in fields}:
        new.sources.sort(key=lambda source: [part.name for part in fields].index(source.name))
    for part, source in zip(fields, new.sources, strict=True):
        if conflict(mine := part.attrs.get("units"), theirs := source.attrs.get("units")):
            raise InputError(
                f"{new.name} is in {theirs}, and the result in {mine}. Convert it first."
            )
    return new


def _region(result: Decomposition, regrid: bool) -> Iterator[str]:
    """The terms that choose the result's points from new data."""
    for text in result.options.select:
        if is_time_term(text, result.time):
            continue
        term = parse_term(text)
        grid = next((p.grid for p in result.fields if axis_named(p.grid, term.axis)), None)
        name = grid and axis_named(grid, term.axis)
        axis = grid.coords.get(name or "") if grid else None
        if regrid and grid and {*(axis.dims if axis else [name])} & {*horizontal_dims(grid)}:
            continue  # the neighbours of the region's edge lie outside it
        if axis and is_longitude(axis.attrs) and "" in (term.low, term.high):
            # An open end would mean another meridian in another convention.
            text = f"{term.axis}={float(np.nanmin(axis.values))}:{float(np.nanmax(axis.values))}"
        elif axis and is_vertical(axis.attrs):
            # The levels that were chosen, with their unit, mean the same on any axis of pressure.
            unit = next((u for u in ("Pa", "hPa") if same(axis.attrs.get("units", ""), u)), None)
            if unit:
                levels = [f"{level}{unit}" for level in np.sort(axis.values, None).tolist()]
                span = ",".join(levels) if term.high is None else f"{levels[0]}:{levels[-1]}"
                text = f"{term.axis}={span}"
        yield text


def _on_grid_of(
    team: Team, part: Field, given: Source, new: Input, regrid: bool, room: int, limit: int
) -> Source:
    """One of the sources of `new`, on the grid of the result's variable."""
    layout = given, part.grid, part.owners, new.time.size
    try:
        check_level(part.grid, given.grid)
    except Mismatch as difference:
        raise InputError(
            f"{new.name} is on another level than the result: {difference}. Give that level."
        ) from None
    try:
        if not part.grid.difference(given.grid):
            return Rearranged(*layout)
        if not regrid:
            return Rearranged(*layout, match(part.grid, given.grid))
        source = Interpolated(team, *layout, room, limit)
    except Mismatch as difference:
        advice = "Give it the result's axes" + ", or use --regrid" * (not regrid)
        raise InputError(
            f"{new.name} is on another grid than the result: {difference}. {advice}."
        ) from None
    used = np.flatnonzero(~np.isnan(part.weights)) + part.owners[team.rank]
    if outside := int(team.sum(np.count_nonzero(~source.covers(used)))):
        raise InputError(
            f"--regrid: {new.name} does not reach {counted(outside, 'point')} of the result. "
            "Give data that covers its region."
        )
    return source


def _overlaps(result: Decomposition) -> np.ndarray:
    """This rank's terms of Uᵀ·U."""
    total = np.zeros((len(result.singular_values),) * 2)
    for part in result.fields:
        for block in slices(len(part.weights), CACHED_VALUES):
            eofs = np.nan_to_num(part.eofs[:, block])
            total += eofs @ eofs.T
    return total


class _Sums:
    """This rank's terms of Aᵀ·U for new data A."""

    def __init__(self, result: Decomposition, recipe: Recipe, steps: int) -> None:
        self._team, self._recipe = result.team, recipe
        self.products = np.zeros((steps, len(result.singular_values)))
        self.has_data = np.zeros(steps, np.int64)

    def add_variable(self, part: Field, source: Source, limit: int) -> None:
        """Add a variable less the stored statistics that the recipe names, piece by piece."""
        team, first = self._team, int(part.owners[self._team.rank])
        used = ~np.isnan(part.weights)
        factors = part.weights / part.statistics.scale
        stored = part.statistics
        if self._recipe.elapsed is None:
            stored = replace(stored, trend=None)

        def receive(piece: Piece) -> None:
            gappy = missing_in(piece, source, first) is not None
            points, steps = as_array(piece.rows), as_index(piece.columns)
            live = np.flatnonzero(used[points])
            for block in slices(len(live), max(32, 2 * CACHED_VALUES // len(piece.columns))):
                where = as_index(points[live[block]])
                rows = unpacked(piece.values[as_index(live[block])], source, steps)
                rows -= self._recipe.baseline(stored[where], steps).T
                if gappy:
                    missing = np.isnan(rows)
                    rows[missing] = 0
                self.has_data[steps] |= ~missing.all(axis=0) if gappy else 1
                self.products[steps] += ((part.eofs[:, where] * factors[where]) @ rows).T

        total = source.grid.size * len(self.products) * source.dtype.itemsize
        read_checked(team, source, part.owners, receive, limit, total)

    def add_own_anomalies(self, part: Field, source: Source, room: int, limit: int) -> None:
        """Add a variable less its own statistics, which need each point's whole record."""
        steps = len(self.products)
        raw = Collection(self._team, source, steps, room, None)
        raw.read(limit)
        points, factors = raw.stored_points(), part.weights / part.statistics.scale
        with self._team.agreed():
            for first, panel in raw.store.panels():
                here = points[first : first + len(panel)]
                live = np.flatnonzero(~np.isnan(factors[here]))
                for block in slices(len(live), max(32, 2 * CACHED_VALUES // steps)):
                    where = here[live[block]]
                    rows = unpacked(panel[as_index(live[block])], source, slice(None), "C")
                    missing = np.isnan(rows)
                    self.has_data |= ~missing.all(axis=0)
                    self._recipe.fit(rows, bool(missing.any()), precision=0)
                    self.products += ((part.eofs[:, where] * factors[where]) @ rows).T
