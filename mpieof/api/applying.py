"""A result applied to other data: the work of `Result.project` and `Result.regress`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from mpieof.api.arguments import PathLike, files_behind, same_options
from mpieof.api.outputs import drafts, sources, with_history, write
from mpieof.errors import InputError, blaming, suggestion
from mpieof.kinds import regression
from mpieof.kinds.table import kind_of, write_result
from mpieof.options import (
    REGRESS_INHERITS,
    REGRESS_OPTIONS,
    Options,
    flag_of,
    options_with,
    whole_number,
)
from mpieof.results import project
from mpieof.results.decomposition import Decomposition
from mpieof.results.projection import Projection
from mpieof.results.series import standardized, write_csv


def projection(
    result: Decomposition,
    data: Any,
    given: dict[str, Any],
    climatology: str | None,
    regrid: bool,
    output: PathLike | None,
    csv: PathLike | None,
    overwrite: bool,
) -> Projection:
    """Project `data`, and write the outputs that are named."""
    team, kind = result.team, kind_of(result)
    kind.require("project")
    choices = same_options(team, data, given)
    with team.agreed():
        _only(given, options_with("chooses") + options_with("resource"), "is fixed by the result")
        if climatology not in (None, *project.CLIMATOLOGIES):
            advice = suggestion(str(climatology), project.CLIMATOLOGIES)
            raise InputError(f"--climatology {climatology}: not known. {advice}")
    team.require_same(climatology=climatology, regrid=regrid)
    inputs = [*files_behind(team, data, choices), *sources(result)]
    with drafts(team, [output, csv], overwrite, inputs) as (draft, table):
        new = project.prepare_like(result, data, choices, climatology, regrid, kind.demand)
        with team.phase("project"), team.blas_threads(team.threads):
            pcs = kind.project(result, new)
            found = Projection.of(with_history(result), new, pcs)
        if climatology is None:
            project.check_means(new.input.name, pcs, result["pcs"])
        write(found.document(), draft)
        if table:
            team.on_root(lambda: write_csv(table, new.samples, standardized(result, "--csv", pcs)))
    return found


def regression_on(
    result: Decomposition,
    data: Any,
    given: dict[str, Any],
    lag: Any,
    output: PathLike | None,
    overwrite: bool,
) -> Decomposition:
    """Regress `data` on a result's PCs, and write the maps if there is an `output`."""
    team = result.team
    with team.agreed(), blaming(f"--lag {lag}", ValueError):
        lag = whole_number(-(10**9), 10**9)(lag)
        _only(given, REGRESS_OPTIONS, "has no meaning for `regress`")
    team.require_same(lag=lag)
    # With a lag, the field is wanted in other months than the PCs.
    stored, names = result.options.settings, [*REGRESS_INHERITS, *["months"] * (not lag)]
    inherited = {name: stored[name] for name in names}
    if stored["anomaly"] != "daily":
        del inherited["harmonics"]
    coarser = result.time.cadence == "annual" and len(result.options.months) != 1
    if stored["resample"] == "monthly" and coarser:
        del inherited["resample"]  # a recipe's monthly means, which coarser data has passed by
    same_options(team, data, given)
    options = replace(Options.of(given, inherited), gaps="zero")
    if not (options.average or options.removal("global-mean")):  # nothing else needs weights
        options = replace(options, weights="none")
    inputs = files_behind(team, data, options)
    with drafts(team, [output], overwrite, [*inputs, *sources(result)]) as (draft,):
        found = regression.regress(with_history(result), data, options, lag)
        found.inputs = (*inputs, *sources(result))
        if draft:
            write_result(found, draft)
    return found


def _only(given: dict[str, Any], allowed: Collection[str], reason: str) -> None:
    if others := set(given) - set(allowed):
        Options.of(given)  # a misspelt option gets a suggestion
        raise InputError(f"{flag_of(min(others))} {reason}. Leave it out.")
