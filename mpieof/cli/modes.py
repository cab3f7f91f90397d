"""The commands that use a stored result."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import (
    Command,
    Parser,
    add_command,
    add_csv,
    add_options,
    add_output,
    with_scratch,
)
from mpieof.options import REGRESS_INHERITS, REGRESS_OPTIONS, options_with
from mpieof.runtime.sizes import counted

if TYPE_CHECKING:
    from mpieof.api import Result
    from mpieof.parallel.team import Team


def add_commands(commands: Any) -> None:
    """Declare these commands."""

    def add(run: Command, name: str, output: str, purpose: str, example: str) -> Parser:
        parser = add_command(commands, run, name, purpose, example)
        parser.add_argument("result", type=Path, metavar="RESULT.nc", help="the stored modes")
        add_output(parser, output)
        if name in ("project", "regress", "reconstruct"):
            parser.add_argument("--side", metavar="left|right", help="which field of an mca")
        return parser

    example = "mpieof project eofs.nc forecast.nc --select time=2030:2040 -o pcs.nc"
    parser = add(
        _project, "project", "PCS.nc", "compute the PCs of new data on stored modes", example
    )
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="data on the result's grid")
    add_csv(parser)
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

    example = "mpieof regress nao.nc pr_*.nc -o rain.nc"
    purpose = "map another field's regression on, and correlation with, the PCs"
    parser = add(_regress, "regress", "MAPS.nc", purpose, example)
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="data on any grid; by default it gets the result's time means, anomaly and detrending",
    )
    parser.add_argument(
        "--lag", default=0, metavar="N", help="take the field N steps after the PCs"
    )
    add_options(parser, REGRESS_OPTIONS, unstated=REGRESS_INHERITS)

    example = "mpieof reconstruct eofs.nc --modes 1-3,5 -o filtered.nc"
    parser = add(
        _reconstruct, "reconstruct", "FIELD.nc", "rebuild the field from some of its modes", example
    )
    parser.add_argument("--modes", metavar="1-3,5", help="the modes to use (default: all)")

    example = "mpieof rotate eofs.nc -k 10 -o rotated.nc"
    parser = add(_rotate, "rotate", "ROTATED.nc", "rotate the leading modes by varimax", example)
    parser.add_argument("-k", metavar="N", help="how many modes to rotate (default: all)")
    parser.add_argument("--promax", metavar="P", help="go on to promax of this power, such as 4")

    example = "mpieof pop eofs.nc -k 10 -o pops.nc"
    purpose = "find the principal oscillation patterns of the leading PCs"
    parser = add(_pop, "pop", "POPS.nc", purpose, example)
    parser.add_argument("-k", metavar="N", help="how many PCs to use (default: all)")

    example = "mpieof plot eofs.nc --modes 1-3 -o modes.png"
    parser = add(_plot, "plot", "FIGURE", "draw maps, PCs and the spectrum", example)
    parser.add_argument("--modes", metavar="1-4", help="the modes to draw (default: 1-4)")
    parser.add_argument(
        "--select",
        action="append",
        metavar="AXIS=LO:HI",
        help="the level or region to show, as in level=500hPa (default: the strongest level)",
    )


def _project(arguments: Namespace, team: "Team") -> None:
    from mpieof.api.applying import projection

    how = arguments.climatology, arguments.regrid, arguments.output, arguments.csv
    result = _load(arguments, team)
    found = projection(result, arguments.inputs, with_scratch(arguments), *how, arguments.overwrite)
    steps, modes = found.pcs.shape
    size = f"{counted(steps, 'step')} on {counted(modes, 'mode')}"
    _say(team, f"{found}\n\nWrote {arguments.output}: {size}.")


def _regress(arguments: Namespace, team: "Team") -> None:
    from mpieof.api import Result
    from mpieof.results.files import opened_result

    how = {"lag": arguments.lag, "output": arguments.output, "overwrite": arguments.overwrite}
    with opened_result(team, arguments.result) as stored:  # its maps are not read
        result = _side(arguments, Result(**vars(stored)))
        maps = result.regress(arguments.inputs, **how, **with_scratch(arguments))
    _say(team, f"{maps}\n")


def _reconstruct(arguments: Namespace, team: "Team") -> None:
    from mpieof.results.reconstruct import left_out

    result = _load(arguments, team)
    result.reconstruct(arguments.modes, output=arguments.output, overwrite=arguments.overwrite)
    modes = f"modes {arguments.modes}" if arguments.modes else "all modes"
    outcome = f"Wrote {arguments.output}: {counted(result.time.size, 'step')} from {modes}."
    lacking = "; ".join(left_out(result))
    _say(team, outcome + f"\nNot put back: {lacking}." * bool(lacking))


def _rotate(arguments: Namespace, team: "Team") -> None:
    _save(arguments, _load(arguments, team).rotate(arguments.k, promax=arguments.promax))


def _pop(arguments: Namespace, team: "Team") -> None:
    _save(arguments, _load(arguments, team).pop(arguments.k))


def _save(arguments: Namespace, result: "Result") -> None:
    result.save(arguments.output, overwrite=arguments.overwrite)
    _say(result.team, f"{result}\n")


def _plot(arguments: Namespace, team: "Team") -> None:
    from mpieof.api import Result
    from mpieof.results.files import opened_result

    with opened_result(team, arguments.result) as stored:  # only the maps that are drawn are read
        Result(**vars(stored)).plot(
            arguments.output,
            arguments.modes,
            select=arguments.select,
            overwrite=arguments.overwrite,
        )
    _say(team, f"Wrote {arguments.output}.")


def _load(arguments: Namespace, team: "Team") -> "Result":
    """The result, once it is known that the output may be written."""
    from mpieof import api
    from mpieof.writers.output import check_output

    team.on_root(lambda: check_output(arguments.output, arguments.overwrite, [arguments.result]))
    return _side(arguments, api.load(arguments.result, comm=team))


def _side(arguments: Namespace, result: "Result") -> "Result":
    return result.side(side) if (side := getattr(arguments, "side", None)) else result


def _say(team: "Team", outcome: str) -> None:
    from mpieof.runtime.events import phase_line

    if team.is_root:
        print(f"{outcome}\n{phase_line(team.phases)}")
