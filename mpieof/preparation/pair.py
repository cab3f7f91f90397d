"""Two inputs, read within one budget of memory and prepared at the dates that they share."""

from dataclasses import replace
from typing import Any

import numpy as np

from mpieof.climate.pairing import paired_columns
from mpieof.climate.samples import Samples
from mpieof.climate.selection import is_time_term
from mpieof.errors import InputError
from mpieof.loading.gap_rule import apply_gap_rule, drop_samples
from mpieof.loading.loaded import Loaded
from mpieof.loading.reading import Room, read_input
from mpieof.options import Options
from mpieof.options.pair import PairOptions, about_the_right
from mpieof.options.selectors import Selector
from mpieof.parallel.team import Team
from mpieof.preparation import memory, pipeline, steps
from mpieof.preparation.base_period import base_of
from mpieof.preparation.pipeline import Prepared
from mpieof.readers.source import Input
from mpieof.runtime.sizes import counted
from mpieof.svd.block import vectors_held
from mpieof.svd.methods import settings_of

# Each mode has two maps more than an EOF has, and they are held by row and by point.
_MORE_MAPS = 4


def prepare_pair(
    team: Team, data: tuple[Any, Any], chosen: PairOptions
) -> tuple[Prepared, Prepared]:
    """Two matrices whose columns pair. The first's terms that choose times serve both."""
    options = chosen.left, chosen.right
    with team.phase("open"):
        first = pipeline.open_for(team, data[0], options[0])
        times = [term for term in options[0].select if is_time_term(term, first.time)]
        select = (
            *options[1].select,
            *(Selector(f"time={term.partition('=')[2]}") for term in times),
        )
        with about_the_right():
            second = pipeline.open_for(team, data[1], replace(options[1], select=select))
        inputs = first, second
        shared = _shared([each.samples for each in inputs], chosen)
        needs_all = _early(options[0], first.samples) or _early(options[1], second.samples)
    with team.phase("read"):
        loads = []
        rooms = _rooms(team, inputs, replace(chosen.left, k=max(chosen.left.k, chosen.cca or 0)))
        for opened, room, own, columns in zip(inputs, rooms, options, shared, strict=True):
            loads.append(loaded := read_input(team, opened, room))
            if not needs_all:
                if not (wanted := np.isin(loaded.columns, columns)).any():
                    raise InputError(f"{opened.name} has no valid value at the shared dates.")
                drop_samples(loaded, wanted)
            apply_gap_rule(loaded, own.max_missing)

    # Steps without data have gone since the dates were paired.
    if needs_all:
        shared = _shared([each.samples for each in loads], chosen)
    else:
        both = np.isin(shared[0], loads[0].columns) & np.isin(shared[1], loads[1].columns)
        shared = [np.searchsorted(loads[i].columns, shared[i][both]) for i in (0, 1)]
    _check_enough(len(shared[0]), chosen.cca)
    base = base_of(options[0], _left_over(loads[0].samples, options[0]).take(shared[0]))
    _check_enough(len(shared[0][base]), chosen.cca)
    left, right = (_prepare(*each, base) for each in zip(loads, options, shared, strict=True))
    right.base = left.base  # with a lag, its own would be other columns
    return left, right


def _early(options: Options, samples: Samples) -> int:
    """How many steps come before the pairing: up to the last that drops samples, as filters do."""
    every = steps.steps_for(options, samples)
    drop = [len(step.keeps(options, step.samples)) < step.samples.size for step in every]
    return max((number for number, drops in enumerate(drop, 1) if drops), default=0)


def _left_over(samples: Samples, options: Options) -> Samples:
    return steps.steps_for(options, samples)[-1].samples


def _shared(samples: list[Samples], chosen: PairOptions) -> list[np.ndarray]:
    """The columns that pair, of those that the steps leave."""
    first, second = map(_left_over, samples, (chosen.left, chosen.right))
    if first.members.size != second.members.size:
        raise InputError(
            f"`mca` pairs member with member, but one input has {first.members.size} and the other "
            f"{second.members.size}. Choose the same ones with --select and --with-select."
        )
    months = chosen.left.months, chosen.right.months
    columns = paired_columns(first, second, chosen.lag, "`mca`", months)
    _check_enough(len(columns[0]), chosen.cca)
    if any((np.diff(each) < 0).any() for each in columns):
        raise InputError("`mca` needs the steps of both inputs in the order of their dates.")
    return list(columns)


def _check_enough(shared: int, cca: int | None) -> None:
    if shared < 3:
        raise InputError(
            f"the inputs share {counted(shared, 'step')} with data, and `mca` needs at least 3."
        )
    if cca and 2 * cca >= shared:
        raise InputError(
            f"--cca {cca}: so many PCs of {shared} samples correlate perfectly whatever the data. "
            f"Give at most {(shared - 1) // 2}, and better far fewer."
        )


def _rooms(team: Team, inputs: tuple[Input, Input], options: Options) -> list[Room]:
    """One input's room for all rows, less what the pair needs besides, shared out by size."""
    longer = max(inputs, key=lambda each: each.samples.size)
    room = memory.room_for(
        team, replace(longer, sources=[*inputs[0].sources, *inputs[1].sources]), [options]
    )
    rows = [each.points for each in inputs]
    basis = vectors_held(min(rows), settings_of(options)) * min(rows)
    more = 8 * (basis + _MORE_MAPS * min(options.k, longer.samples.size) * sum(rows)) // team.size
    free = max(room.rows - more, min(room.rows, memory.LEAST_ROOM))
    sizes = [each.nbytes for each in inputs]
    return [room._replace(rows=free * size // sum(sizes)) for size in sizes]


def _prepare(
    loaded: Loaded, options: Options, columns: np.ndarray, base: slice | np.ndarray
) -> Prepared:
    """The early steps on the whole record, and the others on the shared columns."""
    team, early = loaded.team, _early(options, loaded.samples)
    every = steps.steps_for(options, loaded.samples)
    shared = every[-1].samples.take(columns)
    contexts = [replace(step.context, result_time=shared.time) for step in every]
    contexts[early:] = [replace(each, samples=shared, base=base) for each in contexts[early:]]
    every = [type(step)(context) for step, context in zip(every, contexts, strict=True)]
    if early:
        with team.phase("prepare"), team.blas_threads(1):
            steps.run(loaded, every[:early], keep_gaps=True)
    loaded.keep(columns)
    return pipeline.prepare(loaded, options, every[early:])
