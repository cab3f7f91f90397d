"""`mpieof mca`."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import (
    add_command,
    add_event_log,
    add_options,
    add_output,
    with_scratch,
)
from mpieof.options.pair import ADDED, SHARED, PairOptions

if TYPE_CHECKING:
    from mpieof.parallel.team import Team


def add_commands(commands: Any) -> None:
    """Declare `mca`."""
    parser = add_command(
        commands,
        _mca,
        "mca",
        "find the patterns in which two fields vary together",
        "mpieof mca sst.nc --with prcp.nc --anomaly monthly --lag 1 -k 3 -o coupled.nc",
    )
    add = parser.add_argument
    add("inputs", nargs="+", metavar="LEFT", help="the first field, as for pca")
    add("--with", dest="right", nargs="+", required=True, metavar="RIGHT", help="the second field")
    add_output(parser, "RESULT.nc")
    add("--lag", metavar="N", help="take the right field this many steps later (default: 0)")
    add("--cca", metavar="P", help="find the canonical correlations of each field's P leading PCs")
    add("--with-var", action="append", metavar="NAME", help="the right field's --var")
    add("--with-select", action="append", metavar="AXIS=LO:HI", help="the right field's --select")
    add("--with-weights", metavar="HOW", help="its --weights (default: the left's, if not a file)")
    add_options(parser, SHARED)
    add_event_log(parser)


def _mca(arguments: Namespace, team: "Team") -> None:
    from mpieof.api.coupled import mca
    from mpieof.kinds.table import summarize, write_result
    from mpieof.parallel.runlog import logged
    from mpieof.readers.inputs import files_read, input_paths
    from mpieof.writers.output import outputs

    given = with_scratch(arguments)
    given |= {name: getattr(arguments, name) for name in ADDED}
    options = PairOptions.of(given)
    left, right = (input_paths(team, each) or [] for each in (arguments.inputs, arguments.right))
    read = [*files_read(left, options.left), *files_read(right, options.right)]
    with (
        logged(team, arguments.event_log, "mca", {"inputs": left + right, **options.settings}),
        outputs(team, [arguments.output], arguments.overwrite, read) as (draft,),
    ):
        result = mca(arguments.inputs, arguments.right, comm=team, **given)
        write_result(result, draft)
    if team.is_root:
        print(summarize(result, timed=True))
