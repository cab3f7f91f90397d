"""`mpieof.mca`."""

from functools import partial
from typing import Any

from mpieof.api.arguments import files_behind, same_options
from mpieof.api.result import Result
from mpieof.api.wording import naming_keywords
from mpieof.kinds.mca import coupled_modes
from mpieof.options import Options
from mpieof.options.pair import REFUSED, PairOptions
from mpieof.parallel.team import Team
from mpieof.preparation.pair import prepare_pair


@naming_keywords
def mca(left: Any, right: Any, k: int = Options.k, *, comm: Any = None, **options: Any) -> Result:
    """The k leading pairs of patterns in which two fields vary together, at their shared dates.

    Args:
        left, right: each as `data` is for `pca`, on any two grids.
        k: the number of modes. If fewer exist, the result has those.
        comm: as for `pca`.
        options: `lag=N` puts the right field N steps later, and `cca=P` asks for the canonical
            correlation of each field's P leading PCs. `var`, `select` and `weights` are the left
            field's, and `with_var`, `with_select` and `with_weights` the right's. The other
            options of `pca` serve both.

    Raises:
        InputError: on every rank, for bad data or options.
    """
    team = Team.of(comm)
    with team.guarded():
        team.require_same(**{name: options.get(name) for name in ("lag", "cca", *REFUSED)})
        checks = [partial(same_options, team, data) for data in (left, right)]
        chosen = PairOptions.of({"k": k, **options}, checks)
        sides = (left, chosen.left), (right, chosen.right)
        found = coupled_modes(prepare_pair(team, (left, right), chosen), chosen)
        found.inputs = tuple(path for side in sides for path in files_behind(team, *side))
        return Result(**vars(found))
