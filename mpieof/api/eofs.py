"""`mpieof.pca` and `mpieof.load`."""

from pathlib import Path
from typing import Any

from mpieof import analysis
from mpieof.api.arguments import PathLike, files_behind, same_options
from mpieof.api.result import Result
from mpieof.api.wording import naming_keywords
from mpieof.parallel.team import Team
from mpieof.results.files import read_result, read_settings


@naming_keywords
def pca(data: Any, k: int | None = None, *, comm: Any = None, **options: Any) -> Result:
    """The k leading EOFs of `data`, which is never changed.

    Args:
        data: this rank's (rows, steps) array, with a row for each point and NaN or a mask in its
            gaps; or a path, a pattern or a list of them; or an xarray DataArray or Dataset, the
            same on every rank, whose coordinates give weights and calendar.
        k: the number of modes: 10, or the recipe's. If fewer exist, the result has those.
        comm: an mpi4py communicator. The default is the world, which without `mpirun` is this
            process.
        options: those of `mpieof pca`, such as `anomaly="monthly"`, `detrend=True`,
            `months="DJF"`, `select={"lat": (20, 80)}`, `weights="coslat"`, `recipe="nao"`.

    Raises:
        InputError: on every rank, for bad data or options.
    """
    team = Team.of(comm)
    with team.guarded():
        settings = same_options(team, data, {"k": k, **options})
        if reference := settings.align_to:  # a wrong name is to cost no time
            team.on_root(lambda: read_settings(Path(reference)))
        found = analysis.solve(analysis.prepare(team, data, settings), settings)
        found.inputs = tuple(files_behind(team, data, settings))
        return Result(**vars(found))


@naming_keywords
def load(path: PathLike, *, comm: Any = None) -> Result:
    """Open a result file. Each rank gets the maps at an even share of the points."""
    team = Team.of(comm)
    with team.guarded(), team.phase("load"):
        team.require_same(path=str(path))
        return Result(**vars(read_result(team, Path(path))))
