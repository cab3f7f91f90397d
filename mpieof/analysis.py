"""The pipeline: open → read → prepare → solve → finish."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from mpieof.options import Options
from mpieof.parallel.runlog import history_line
from mpieof.parallel.team import Team
from mpieof.preparation.pipeline import Prepared, load_matrix
from mpieof.readers.inputs import open_input
from mpieof.results.decomposition import Decomposition
from mpieof.results.signs import fix_signs
from mpieof.results.summary import notes_on
from mpieof.svd.methods import singular_triplets


def prepare(team: Team, data: Any, options: Options, plans: Sequence[Options] = ()) -> Prepared:
    """Read and prepare `data` once, for `options` or for each of several `plans`."""
    with team.phase("open"):
        opened = open_input(team, data, options)
    return load_matrix(team, opened, options, plans or [options])


def solve(prepared: Prepared, options: Options) -> Decomposition:
    """The modes of a prepared matrix."""
    matrix, team = prepared.matrix, prepared.matrix.team
    found = singular_triplets(matrix, options)
    values, residual = found.values, found.residual
    passes = sum(phase["passes"] for phase in team.phases[-2:])  # solve and finish
    result = Decomposition(
        team,
        prepared.fields(found.left),
        prepared.time,
        values,
        found.right.T * values,
        residual,
        matrix.squared_norm / (prepared.time.size - 1),
        asdict(options),
        prepared.counts,
        notes_on(prepared, replace(options, method=found.method), passes),
        [history_line()],
        found.next_value,
    )
    fix_signs(result)
    team.log(
        "result",
        method=found.method,
        k=options.k,
        shape=matrix.shape,
        dtype=matrix.dtype.name,
        singular_values=values.tolist(),
        residual=residual.tolist(),
        streamed=matrix.streamed_bytes > 0,
    )
    return result
