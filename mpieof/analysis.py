"""The pipeline: open → read → prepare → solve → finish. Start reading here."""

from collections.abc import Sequence
from typing import Any

from mpieof.climate.samples import Samples
from mpieof.kinds.table import demand_of, kind_for
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.preparation import pipeline
from mpieof.preparation.pipeline import Prepared
from mpieof.results.decomposition import Decomposition


def prepare(team: Team, data: Any, options: Options, plans: Sequence[Options] = ()) -> Prepared:
    """Read and prepare `data` once, for `options` or for each of several `plans`."""

    def check(samples: Samples) -> None:
        for plan in plans or [options]:
            kind_for(plan).check(samples, plan)

    return pipeline.prepare(pipeline.load(team, data, options, plans, check, demand_of), options)


def solve(prepared: Prepared, options: Options) -> Decomposition:
    """The modes of a prepared matrix, of the kind that the options ask for."""
    return kind_for(options).solve(prepared, options)
