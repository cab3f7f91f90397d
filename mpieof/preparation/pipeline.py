"""read → prepare: an opened input becomes the matrix that the solvers work on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.units import same
from mpieof.errors import InputError
from mpieof.loading.gap_rule import steps_in_use
from mpieof.loading.lending import Loan
from mpieof.loading.reading import Collection
from mpieof.matrix.rows import RowMatrix
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.preparation import memory
from mpieof.preparation.sweep import Variable, prepare_variable, recipe_for, weights_in_use
from mpieof.readers.source import Input
from mpieof.results.decomposition import Field
from mpieof.runtime.sizes import counted


@dataclass
class Prepared:
    """The prepared matrix, and how it came about."""

    data: Input
    time: TimeAxis  # of the steps in use
    variables: list[Variable]
    loans: list[Loan]
    matrix: RowMatrix
    counts: dict[str, int]
    equalized: bool  # whether each variable was scaled to total variance 1

    def fields(self, left: np.ndarray) -> list[Field]:
        """Lay out left singular vectors, (this rank's rows, k), on the variables' grids."""
        fields, first = [], 0
        for variable, loan in zip(self.variables, self.loans, strict=True):
            source, count = variable.source, variable.store.count
            eofs = np.empty((left.shape[1], len(variable.weights)))
            eofs[:, np.isnan(variable.weights)] = np.nan
            loan.bring_home(left[first : first + count], variable.points, eofs)
            first += count
            about = source.name, source.attrs, source.dtype, source.grid, variable.owners
            fields.append(Field(*about, variable.statistics, variable.weights, eofs))
        return fields


def load_matrix(team: Team, data: Input, options: Options, plans: Sequence[Options]) -> Prepared:
    """Read and prepare, leaving memory for the solver of each of the `plans`."""
    _check_steps(data, data.time, options)
    with team.phase("read"):
        collections, limit = _read(team, data, options, plans)
    with team.phase("prepare"), team.blas_threads(1):
        columns, time = np.arange(data.time.size), data.time
        has_data = team.sum(sum(raw.steps_with_data for raw in collections))[columns] > 0
        if not has_data.any():
            raise InputError(f"{data.name} has no valid value. Check the region and fill values.")
        has_data[has_data] = steps_in_use(
            team, collections, data.weightings, columns[has_data], options.max_missing
        )
        if not has_data.all():
            columns, time = columns[has_data], time.take(np.flatnonzero(has_data))
            _check_steps(data, time, options)
        counts = Counter(steps_without_data=int(np.sum(~has_data)))
        recipe = recipe_for(options, time)
        weights = weights_in_use(
            team, collections, data.weightings, time.size, options.max_missing, counts
        )
        variables = [
            prepare_variable(team, raw, columns, recipe, each)
            for raw, each in zip(collections, weights, strict=True)
        ]
        varying = [variable for variable in variables if variable.squared_norm > 1e-280]
        if not varying:
            raise InputError(
                f"{data.name} has no variance to analyse: every point is constant in time, "
                "or nothing is left of it once its anomaly or trend is taken."
            )
        first, *others = (source.attrs.get("units", "") for source in data.sources)
        mixed = not all(same(first, units) for units in others)
        if equalized := mixed and not options.standardize:
            for variable in varying:
                variable.rescale(team, time.size - 1)
        loans = [Loan(team, variable.store, limit) for variable in variables]
        squared_norm = sum(variable.squared_norm for variable in varying)
        matrix = RowMatrix(team, [variable.store for variable in variables], squared_norm)
    return Prepared(data, time, variables, loans, matrix, dict(counts), equalized)


def _check_steps(data: Input, time: TimeAxis, options: Options) -> None:
    if time.size < 2:
        raise InputError(
            f"{data.name} has {counted(time.size, 'time step')} with data; EOFs need at least 2."
        )
    seasons = recipe_for(options, time).seasons
    if seasons is not None and seasons.max() + 1 == time.size:
        unit = "month" if options.anomaly == "monthly" else "day"
        raise InputError(
            f"{data.name} has only one step for each calendar {unit}, so nothing is left after "
            f"--anomaly {options.anomaly}. Give more than one year, or use --anomaly mean."
        )


def _read(
    team: Team, data: Input, options: Options, plans: Sequence[Options]
) -> tuple[list[Collection], int]:
    steps = data.time.size
    sizes = [source.grid.size * steps * source.dtype.itemsize for source in data.sources]
    points = sum(source.grid.size for source in data.sources)
    if points == 0:
        raise InputError(f"{data.name} has no rows.")
    reading = memory.reading_bytes(data)
    room = memory.room_for_rows(team, points, steps, sum(sizes), data.name, plans, reading)
    limit = memory.piece_bytes(options.memory or room, streamed=sum(sizes) > room * team.size)
    scratch = Path(options.scratch) if options.scratch else None
    collections = [
        Collection(team, source, steps, room * size // sum(sizes), scratch)
        for source, size in zip(data.sources, sizes, strict=True)
    ]
    for collection in collections:
        collection.read(limit)
    return collections, limit
