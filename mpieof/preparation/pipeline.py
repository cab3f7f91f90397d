"""open → read → prepare: from what the user gave to the matrix that the solvers work on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.errors import InputError
from mpieof.loading.gap_rule import apply_gap_rule
from mpieof.loading.lending import even_out, on_grid
from mpieof.loading.loaded import Loaded
from mpieof.loading.reading import read_input
from mpieof.matrix.rows import RowMatrix
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.preparation import memory, steps
from mpieof.preparation.base_period import base_of
from mpieof.preparation.scale import NO_VARIANCE, variance_of
from mpieof.preparation.step import Opener, Step
from mpieof.readers.inputs import open_input
from mpieof.readers.source import Input
from mpieof.runtime.sizes import counted


@dataclass(repr=False, eq=False)
class Prepared:
    """The prepared matrix, and how it came about."""

    loaded: Loaded
    matrix: RowMatrix  # its `squared_norm` is that of the base period
    base: np.ndarray  # the columns on which modes are to be found

    def on_grids(self, by_row: np.ndarray, spent: bool = False) -> list[np.ndarray]:
        """Each field's (vectors, points) maps, from (this rank's rows, vectors). Collective."""
        loaded = self.loaded
        parts = np.split(by_row, np.cumsum([field.store.count for field in loaded.fields])[:-1])
        pairs = zip(loaded.fields, parts, strict=True)
        return [on_grid(loaded.team, field, part, loaded.limit, spent) for field, part in pairs]


def open_for(team: Team, data: Any, options: Options, weighted: bool = True) -> Input:
    """Open `data` as the steps need it, and with its weights if it is to be `weighted`."""
    options.check()

    def as_given(options: Options) -> Input:
        return open_input(team, data, options if weighted else replace(options, weights="none"))

    wanted, opener = steps.wanted(options), cast(Opener, as_given)
    for step in reversed(wanted):
        opener = partial(step.opening, opener)
    opened = opener(options)
    for step in wanted:
        opened = step.reading(opened, options)
    return opened


def load(
    team: Team,
    data: Any,
    options: Options,
    plans: Sequence[Options] = (),
    check: Callable[[Samples], object] | None = None,
    demand: memory.Demands = memory.ordinary,
) -> Loaded:
    """Open and read `data`, leaving memory for the solver of `options` or of several `plans`.

    Before anything is read, `check` may refuse the samples that the steps will leave.
    """
    with team.phase("open"):
        opened = open_for(team, data, options)
        _check_enough(opened.name, opened.samples.size)
        grids = [source.grid for source in opened.sources]
        if options.positive_at and not any(grid.latitude or grid.longitude for grid in grids):
            raise InputError(
                "--positive-at and --recipe need latitudes or longitudes, and the input has none."
            )
        # The steps are made now as well, so that they object before anything is read.
        last = steps.steps_for(options, opened.samples)[-1]
        if check:
            check(last.samples.take(last.keeps(options, last.samples)))
    with team.phase("read"):
        room = memory.room_for(team, opened, plans or [options], demand)
        loaded = read_input(team, opened, room)
        apply_gap_rule(loaded, options.max_missing)
    return loaded


def prepare(loaded: Loaded, options: Options, remaining: Sequence[Step] | None = None) -> Prepared:
    """Run the steps, or those `remaining` of them, and even out the ranks' rows."""
    team, name = loaded.team, loaded.input.name
    with team.phase("prepare"), team.blas_threads(1):
        _check_enough(name, loaded.samples.size)
        steps.run(loaded, remaining or steps.steps_for(options, loaded.samples))
        _check_enough(name, loaded.samples.size)
        base = np.arange(loaded.samples.size)[base_of(options, loaded.samples)]
        norms = [variance_of(team, field) * (len(base) - 1) for field in loaded.fields]
        for field, norm in zip(loaded.fields, norms, strict=True):
            if not np.sqrt(norm) < min(float(np.finfo(field.dtype).max), 1e140):
                raise InputError(
                    f"{field.name} holds values too large to square. "
                    "If they mark missing data, declare them as its _FillValue."
                )
            even_out(team, field, loaded.limit)
        if not max(norms) > NO_VARIANCE:
            raise InputError(
                f"{name} has no variance to analyse: every point is constant in time, "
                "or nothing is left of it once its anomaly or trend is taken."
            )
        return Prepared(loaded, RowMatrix(team, [f.store for f in loaded.fields], sum(norms)), base)


def _check_enough(name: str, samples: int) -> None:
    if samples < 2:
        raise InputError(
            f"{name} has {counted(samples, 'time step')} with data; EOFs need at least 2."
        )
