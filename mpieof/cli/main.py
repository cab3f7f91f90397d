"""The program: choose a command, run it, and turn its outcome into an exit status.

Nothing heavy is imported before a command runs, so that `--help` is quick and starts no MPI.
"""

import gc
import os
import sys
import time
from typing import NoReturn

from mpieof.cli import demo, experiments, fill, mca, modes, pca, transpose
from mpieof.cli.arguments import Parser
from mpieof.cli.console import open_console
from mpieof.errors import InputError, flags_kept
from mpieof.parallel import launcher
from mpieof.version import VERSION


def build_parser() -> Parser:
    """The parser of the whole command line."""
    parser = Parser(
        prog="mpieof",
        description="EOFs (principal components) of climate data, on one process or under MPI.",
        epilog="example:\n  mpieof pca sst.nc --anomaly monthly -k 4 -o eofs.nc\n\n"
        "Without arguments, mpieof runs ./mpieof.toml if there is one.",
    )
    parser.add_argument("--version", action="version", version=f"mpieof {VERSION}")
    parser.set_defaults(program=parser)  # the demo runs other commands
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (pca, mca, modes, fill, transpose, experiments, demo):
        module.add_commands(commands)
    return parser


def main() -> NoReturn:
    """Run the command line."""
    words = sys.argv[1:] or ["run" if experiments.DEFAULT_FILE.exists() else "--help"]
    # Otherwise every rank starts a thread for every core. Code that gains by threads asks for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Only this thread calls MPI, and some libraries lack or are slowed by support for more.
    os.environ.setdefault("MPI4PY_RC_THREAD_LEVEL", "funneled")
    gc.set_threshold(100_000)  # the default spends a tenth of a short run on searching for cycles
    open_console()
    flags_kept.set(True)
    team = None
    try:
        arguments = build_parser().parse_args(words)
        from mpieof.cli.signals import stop_on_signals
        from mpieof.parallel.team import Team
        from mpieof.writers.output import require_utf8

        team = Team.world() if arguments.parallel else Team()
        team.quiet_seconds = 2
        for word in words:
            require_utf8(word)
        stop_on_signals(team)
        with team.guarded():
            arguments.run(arguments, team)
    except InputError as error:
        rank = team.rank if team else launcher.rank()
        if rank == 0:
            print(f"mpieof: error: {error}", file=sys.stderr, flush=True)
        if team:
            team.barrier()
        elif rank:
            time.sleep(launcher.GRACE_SECONDS)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()  # or Python searches all of its objects once more before it exits
    sys.exit(0)
