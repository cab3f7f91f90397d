"""The commands `run`, `plan` and `report`."""

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import (
    Parser,
    add_command,
    add_options,
    add_output,
    given_options,
    value_of,
)
from mpieof.errors import InputError
from mpieof.options import Options, flag_of

if TYPE_CHECKING:
    from mpieof.experiments.tasks import Analyses, Transpose
    from mpieof.parallel.team import Team

DEFAULT_FILE = Path("mpieof.toml")


def add_commands(commands: Any) -> None:
    """Declare this module's commands."""
    parser = add_command(
        commands,
        _run,
        "run",
        "run the experiments of a file, skipping what is finished",
        "srun -n 960 python -m mpieof run mpieof.toml --platform cori",
    )
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default=DEFAULT_FILE,
        metavar="FILE.toml",
        help=f"the experiment file (default: {DEFAULT_FILE})",
    )
    _add_platform(parser)
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="redo the results whose settings or inputs have changed; finished ones stay",
    )

    parser = add_command(
        commands,
        _plan,
        "plan",
        "find the nodes, time and launch line for files, a shape or an experiment file",
        "mpieof plan --shape 6349676 46715 --dtype float64 -k 20 --platform cori",
        parallel=False,
    )
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help="as for pca")
    parser.add_argument(
        "--transpose", action="store_true", help="plan the transpose, whose BASE is the INPUT"
    )
    parser.add_argument(
        "--shape",
        nargs=2,
        type=value_of("--shape"),
        metavar=("M", "N"),
        help="points and time steps",
    )
    parser.add_argument("--dtype", metavar="T", help="the type of the values, such as float32")
    _add_platform(parser)
    parser.add_argument(
        "--ranks", type=value_of("--ranks"), metavar="N", help="plan for this many ranks"
    )
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE.toml",
        help="the experiment file: its platforms, and its sweep if no INPUT or --shape is given "
        f"(default: {DEFAULT_FILE})",
    )
    add_options(parser)

    parser = add_command(
        commands,
        _report,
        "report",
        "compare the runs in event logs by time, memory and accuracy",
        "mpieof report eventLogs -o report.png",
        parallel=False,
    )
    parser.add_argument(
        "logs",
        nargs="*",
        type=Path,
        default=[Path("eventLogs")],
        metavar="LOG",
        help="event logs, or directories of them (default: eventLogs)",
    )
    add_output(parser, "FIGURE", required=False)


def _add_platform(parser: Parser) -> None:
    parser.add_argument(
        "--platform",
        metavar="NAME",
        default=os.environ.get("PLATFORM") or "local",
        help="cori, ec2, perlmutter, local or one of the file's (default: $PLATFORM, or local)",
    )


def _run(arguments: Namespace, team: "Team") -> None:
    from mpieof.experiments.sweep import read_sweep

    sweep = team.on_root(lambda: read_sweep(arguments.file, arguments.platform, team.size))
    from mpieof.experiments.run import run_sweep  # slow, so it comes after the check

    run_sweep(team, sweep, arguments.overwrite, print)


def _plan(arguments: Namespace, team: "Team") -> None:
    from mpieof.experiments.config import Config, read_config
    from mpieof.experiments.plan import Plan

    path = arguments.config or DEFAULT_FILE
    config = read_config(path) if arguments.config or path.exists() else Config()
    platform = config.platform(arguments.platform)
    if bool(arguments.shape) != bool(arguments.dtype) or (arguments.shape and arguments.inputs):
        raise InputError("give either INPUT, or --shape M N together with --dtype T.")
    task, words = _transposing(arguments) if arguments.transpose else _analysing(arguments, path)
    print(Plan(task, platform).text(arguments.ranks, words))


def _analysing(arguments: Namespace, path: Path) -> tuple["Analyses", list[str]]:
    """What is to be planned, and the command that does it."""
    from mpieof.experiments.sweep import by_matrix, read_sweep
    from mpieof.experiments.tasks import Analyses, workload_of_files, workload_of_shape

    given, platform = given_options(arguments), arguments.platform.lower()
    words = ["run", *([str(path)] if arguments.config else []), "--platform", platform]
    if arguments.shape:
        rows, columns = arguments.shape
        workloads = [workload_of_shape(rows, columns, arguments.dtype, [Options.of(given)])]
    elif arguments.inputs:
        workloads = [workload_of_files(arguments.inputs, [Options.of(given)])]
        words = ["pca", *arguments.inputs, *_flags(given), "-o", "eofs.nc"]
    elif path.exists() and not given:
        groups = by_matrix(read_sweep(path, platform, arguments.ranks or 1).experiments)
        workloads = [
            workload_of_files(group[0].locations, [each.options for each in group])
            for group in groups
        ]
    else:
        raise InputError(
            "give INPUT, or --shape M N --dtype T. With neither, and no options of pca, "
            f"the plan is for the experiments in {path}, which must exist."
        )
    return Analyses(workloads), words


def _transposing(arguments: Namespace) -> tuple["Transpose", list[str]]:
    """The transpose that is to be planned, and the command that does it."""
    from mpieof.experiments.tasks import Transpose, held_type

    given = given_options(arguments)
    if others := given.keys() - {"memory"}:
        raise InputError(f"{flag_of(min(others))} does not go with --transpose. Leave it out.")
    memory, base = Options.of(given).memory, "BASE"
    if arguments.shape:
        rows, columns = arguments.shape
        task = Transpose(rows, columns, held_type(arguments.dtype), memory)
    elif len(arguments.inputs) == 1:
        task = Transpose.of_archive(base := arguments.inputs[0], memory)
    else:
        raise InputError("--transpose needs the archive's one BASE, or --shape M N --dtype T.")
    return task, ["transpose", base, *_flags(given), "-o", "A.parquet", "--labels", "names.txt"]


def _flags(given: dict[str, Any]) -> list[str]:
    """Options as they were typed."""
    words: list[str] = []
    for name, value in given.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, bool):
                words.append(flag_of(name if item else f"no_{name}"))
            else:
                words += [flag_of(name), item]
    return words


def _report(arguments: Namespace, team: "Team") -> None:
    from mpieof.experiments.history import find_logs, read_runs
    from mpieof.experiments.report import tabulate

    logs = find_logs(arguments.logs)
    runs = read_runs(logs)
    if arguments.output:
        from mpieof.experiments.figure import draw
        from mpieof.plotting.canvas import save_figure
        from mpieof.writers.output import outputs

        with outputs(team, [arguments.output], arguments.overwrite, logs) as [draft]:
            save_figure(draw(runs), draft)
    print(tabulate(runs))
