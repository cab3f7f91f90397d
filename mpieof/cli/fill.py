"""`mpieof fill`."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import (
    add_command,
    add_event_log,
    add_options,
    add_output,
    with_scratch,
)
from mpieof.options.commands import FILL_MAX_MISSING, FILL_OPTIONS

if TYPE_CHECKING:
    from mpieof.parallel.team import Team


def add_commands(commands: Any) -> None:
    """Declare `fill`."""
    parser = add_command(
        commands,
        _fill,
        "fill",
        "write the input with its gaps estimated from its leading modes",
        "mpieof fill cloudy_sst.nc -o sst.nc",
    )
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files or Spark directories")
    add_output(parser, "FIELD.nc")
    parser.add_argument(
        "--max-missing",
        metavar="F",
        help=f"leave the gaps of points that miss more than this (default: {FILL_MAX_MISSING})",
    )
    add_options(parser, FILL_OPTIONS)
    add_event_log(parser)


def _fill(arguments: Namespace, team: "Team") -> None:
    from mpieof.api.fill import fill_and_write
    from mpieof.parallel.runlog import logged
    from mpieof.runtime.events import phase_line

    given: dict[str, Any] = with_scratch(arguments)
    inputs, output = arguments.inputs, arguments.output
    with logged(team, arguments.event_log, "fill", {"inputs": inputs, **given}):
        filled = fill_and_write(team, inputs, given, output, arguments.overwrite)
    if team.is_root:
        print(f"Wrote {output}: {filled.words}.\n{phase_line(team.phases)}")
