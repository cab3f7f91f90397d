"""The commands that use a result: `project`, `reconstruct`, `rotate` and `plot`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import (
    Command,
    Parser,
    add_command,
    add_options,
    add_output,
    given_options,
)
from mpieof.options import options_with
from mpieof.runtime.sizes import counted

if TYPE_CHECKING:
    from mpieof.api import Result
    from mpieof.parallel.team import Team


def add_commands(commands: Any) -> None:
    """Declare the four commands."""

    def add(run: Command, name: str, output: str, purpose: str, example: str) -> Parser:
        parser = add_command(commands, run, name, purpose, example)
        parser.add_argument("result", type=Path, metavar="RESULT.nc", help="made by pca or rotate")
        add_output(parser, output)
        return parser

    example = "mpieof project eofs.nc forecast.nc --select time=2030:2040 -o pcs.nc"
    parser = add(
        _project, "project", "PCS.nc", "compute the PCs of new data on stored modes", example
    )
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="data on the result's grid")
    add_options(parser, options_with("chooses") + options_with("resource"))
    parser.add_argument(
        "--climatology",
        metavar="stored|own|none",
        help="subtract the result's climatology and trend, the new data's own, or nothing "
        "(default: stored, if it suits the data)",
    )
    parser.add_argument(
        "--regrid", action="store_true", help="interpolate from another latitude-longitude grid"
    )

    example = "mpieof reconstruct eofs.nc --modes 1-3,5 -o filtered.nc"
    parser = add(
        _reconstruct, "reconstruct", "FIELD.nc", "rebuild the field from some of its modes", example
    )
    parser.add_argument("--modes", metavar="1-3,5", help="the modes to use (default: all)")

    example = "mpieof rotate eofs.nc -k 10 -o rotated.nc"
    parser = add(_rotate, "rotate", "ROTATED.nc", "rotate the leading modes by varimax", example)
    parser.add_argument("-k", metavar="N", help="how many modes to rotate (default: all)")

    example = "mpieof plot eofs.nc --modes 1-3 -o modes.png"
    parser = add(_plot, "plot", "FIGURE", "draw maps, PCs and the spectrum", example)
    parser.add_argument("--modes", metavar="1-4", help="the modes to draw (default: 1-4)")


def _project(arguments: Namespace, team: "Team") -> None:
    result = _load(arguments, team)
    where = {"output": arguments.output, "overwrite": arguments.overwrite}
    how = {"climatology": arguments.climatology, "regrid": arguments.regrid}
    steps, modes = result.project(
        arguments.inputs,
        **where,
        **how,
        **{"scratch": arguments.output.parent} | given_options(arguments),
    ).shape
    _say(team, f"Wrote {arguments.output}: {counted(steps, 'step')} on {counted(modes, 'mode')}.")


def _reconstruct(arguments: Namespace, team: "Team") -> None:
    result = _load(arguments, team)
    result.reconstruct(arguments.modes, output=arguments.output, overwrite=arguments.overwrite)
    modes = f"modes {arguments.modes}" if arguments.modes else "all modes"
    _say(team, f"Wrote {arguments.output}: {counted(result.time.size, 'step')} from {modes}.")


def _rotate(arguments: Namespace, team: "Team") -> None:
    rotated = _load(arguments, team).rotate(arguments.k)
    rotated.save(arguments.output, overwrite=arguments.overwrite)
    _say(team, f"{rotated}\n")


def _plot(arguments: Namespace, team: "Team") -> None:
    from mpieof.api import Result
    from mpieof.results.files import opened_result

    with opened_result(team, arguments.result) as stored:  # only the maps that are drawn are read
        Result(**vars(stored)).plot(
            arguments.output, arguments.modes, overwrite=arguments.overwrite
        )
    _say(team, f"Wrote {arguments.output}.")


def _load(arguments: Namespace, team: "Team") -> "Result":
    """The result, once it is known that the output may be written."""
    from mpieof import api
    from mpieof.writers.output import check_output

    team.on_root(lambda: check_output(arguments.output, arguments.overwrite, [arguments.result]))
    return api.load(arguments.result, comm=team)


def _say(team: "Team", outcome: str) -> None:
    from mpieof.runtime.events import phase_line

    if team.is_root:
        print(f"{outcome}\n{phase_line(team.phases)}")
