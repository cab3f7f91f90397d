"""`mpieof demo`: a made-up ocean whose modes are known, taken through every step."""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import add_command
from mpieof.errors import blaming

if TYPE_CHECKING:
    from mpieof.parallel.team import Team


def add_commands(commands: Any) -> None:
    """Declare `demo`."""
    purpose = "make a small field with known modes, analyse it and draw the result"
    parser = add_command(commands, _demo, "demo", purpose, "mpirun -n 4 mpieof demo")
    default = Path("mpieof-demo")
    parser.add_argument(
        "directory",
        nargs="?",
        type=Path,
        default=default,
        help=f"for its files (default: {default})",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier demo's files")


def _demo(arguments: Namespace, team: "Team") -> None:
    from mpieof.cli import demo_ocean
    from mpieof.writers.output import outputs

    team.quiet_seconds = 0  # its phases are too short to show their progress otherwise
    here: Path = arguments.directory
    inputs = [here / name for name in ("sst.nc", "latitudes.csv", "chunk0", "chunk1", "chunk2")]
    field, latitudes, *chunks = inputs

    def make_directory() -> None:
        with blaming(here):
            here.mkdir(parents=True, exist_ok=True)

    def say(text: str) -> None:
        if team.is_root:
            print(text)

    def run(*words: object) -> None:
        line = [str(word) for word in words] + ["--overwrite"] * arguments.overwrite
        say(f"\n$ mpieof {shlex.join(line)}")
        team.phases.clear()
        step = arguments.program.parse_args(line)
        step.run(step, team)

    team.on_root(make_directory)
    with outputs(team, inputs, arguments.overwrite) as drafts:
        team.on_root(lambda: demo_ocean.write(drafts[0], drafts[1], drafts[2:]))
    known = ", ".join(f"{share}%" for share in demo_ocean.PERCENT)
    say(f"Made {field}, and the same as {len(chunks)} Avro chunks. Its modes explain {known}.")
    matrix, result = here / "sst.parquet", here / "eofs.nc"
    run("transpose", here / "chunk", "-o", matrix, "--labels", here / "labels.txt")
    run("pca", matrix, "--latitudes", latitudes, "-k", 4, "-o", here / "rows.nc")
    run("pca", field, "--weights", "coslat", "-k", 8, "-o", result)
    run("plot", result, "--modes", "1-3", "-o", here / "eofs.png")
