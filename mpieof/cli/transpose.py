"""`mpieof transpose`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import add_command, add_event_log, add_output, value_of
from mpieof.runtime.sizes import counted, format_size, parse_size

if TYPE_CHECKING:
    from mpieof.parallel.team import Team

_OPTIONS = ("chunks", "column_chunks", "memory", "scratch", "overwrite")


def add_commands(commands: Any) -> None:
    """Declare `transpose`."""
    parser = add_command(
        commands,
        _transpose,
        "transpose",
        "turn Avro records of time steps into one Parquet file of points",
        "mpirun -n 4 mpieof transpose archive/chunk -o A.parquet --labels names.txt",
    )
    add = parser.add_argument
    add("base", metavar="BASE", help="BASE0, BASE1, … are Avro files or Spark directories")
    add_output(parser, "A.parquet")
    add("--labels", type=Path, required=True, metavar="NAMES.txt", help="the labels file to write")
    add(
        "--chunks",
        type=value_of("--chunks"),
        metavar="N",
        help="how many chunks to read (default: all)",
    )
    add(
        "--column-chunks",
        type=value_of("--column-chunks"),
        metavar="C",
        help="hold at most 1/C of the matrix in memory at once (default: as --memory allows)",
    )
    add(
        "--memory",
        type=value_of("--memory", parse_size),
        metavar="SIZE",
        help="a rank's memory (default: its share)",
    )
    add(
        "--scratch",
        type=Path,
        metavar="DIR",
        help="for what does not fit (default: within the output)",
    )
    add_event_log(parser)


def _transpose(arguments: Namespace, team: "Team") -> None:
    from mpieof.archive import transpose
    from mpieof.parallel.runlog import logged
    from mpieof.runtime.events import phase_line

    paths = {name: getattr(arguments, name) for name in ("base", "output", "labels")}
    settings = paths | {name: getattr(arguments, name) for name in _OPTIONS}
    with logged(team, arguments.event_log, "transpose", settings):
        done = transpose(**settings, team=team)
    if team.is_root:
        waited = "a scratch file" if arguments.scratch else "the output"
        held = counted(done.column_chunks, "column chunk") + f" through {waited}"
        print(
            f"Input    {counted(done.chunks, 'chunk')} in {counted(done.files, 'file')}: "
            f"{counted(done.columns, 'record')} of {counted(done.rows, 'value')}",
            f"Matrix   {done.rows:,} × {done.columns:,}, {done.dtype}, {format_size(done.nbytes)} "
            f"on {counted(team.size, 'rank')}, {held if done.column_chunks > 1 else 'in memory'}",
            f"Output   {arguments.output}, with the labels in {arguments.labels}",
            phase_line(team.phases),
            sep="\n",
        )
