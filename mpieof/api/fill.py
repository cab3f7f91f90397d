"""`mpieof.fill`."""

from dataclasses import replace
from typing import Any

from mpieof.api.arguments import PathLike, files_behind, same_options
from mpieof.api.outputs import as_dataset, drafts, write
from mpieof.api.wording import naming_keywords
from mpieof.errors import InputError
from mpieof.loading.gap_rule import apply_gap_rule
from mpieof.loading.reading import read_input
from mpieof.options import flag_of
from mpieof.options.commands import FILL_MAX_MISSING, FILL_OPTIONS
from mpieof.parallel.team import Team
from mpieof.preparation import memory, pipeline
from mpieof.preparation.gaps.step import Fill
from mpieof.preparation.step import Context
from mpieof.results.filled import Filled


@naming_keywords
def fill(
    data: Any,
    *,
    as_xarray: bool = False,
    output: PathLike | None = None,
    overwrite: bool = False,
    comm: Any = None,
    **options: Any,
) -> Any:
    """`data` with its gaps estimated from its leading modes, and its valid values unchanged.

    `data` and `comm` are as for `pca`. `options` are those that choose variables and times;
    `anomaly` and `detrend`, which name what is fitted beside the modes; and `max_missing`
    (default 0.95), beyond which a point keeps its gaps. Steps without any data stay empty.

    Returns this rank's (points, steps) array; or `as_xarray` the whole field on its grid (a
    Dataset for several variables); or with `output` nothing, but streams it to that NetCDF file.
    """
    team = Team.of(comm)
    with team.guarded():
        team.require_same(as_xarray=bool(as_xarray))
        filled = fill_and_write(team, data, options, output, overwrite)
        if as_xarray:
            document = filled.document()
            whole, several = as_dataset(document), len(filled.loaded.fields) > 1
            return whole if several else whole[list(document.variables)[-1]]
        return filled.array() if output is None else None


def fill_and_write(
    team: Team, data: Any, given: dict[str, Any], output: PathLike | None, overwrite: bool
) -> Filled:
    """The filled data, which is also written to `output` if there is one. Collective."""
    options = same_options(team, data, {"max_missing": FILL_MAX_MISSING} | given)
    with team.agreed():
        if others := set(given) - {"max_missing", *FILL_OPTIONS}:
            raise InputError(f"{flag_of(min(others))} has no meaning for `fill`. Leave it out.")
    options = replace(options, weights="none")  # a point of no weight would be dropped
    with drafts(team, [output], overwrite, files_behind(team, data, options)) as (draft,):
        with team.phase("open"):
            opened = pipeline.open_for(team, data, options)
        with team.phase("read"):
            loaded = read_input(team, opened, memory.room_for(team, opened, [options]))
            apply_gap_rule(loaded, max_missing=1)  # every valid value is written
        samples = loaded.samples
        with team.phase("fill"), team.blas_threads(1):
            step = Fill(Context(options, samples, slice(None), samples.time))
            step.fill(loaded, thorough=True)
        filled = Filled(loaded, step.arrays, step.words)
        if draft:
            write(filled.document(), draft)
    return filled
