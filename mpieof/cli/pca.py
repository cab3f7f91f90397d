"""`mpieof pca`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import add_command, add_event_log, add_options, add_output, given_options
from mpieof.options import Options

if TYPE_CHECKING:
    from mpieof.parallel.team import Team


def add_commands(commands: Any) -> None:
    """Declare `pca`."""
    parser = add_command(
        commands,
        _pca,
        "pca",
        "compute the leading EOFs of NetCDF, HDF5, Parquet or Avro files",
        "mpirun -n 4 mpieof pca tas_*.nc --anomaly monthly --detrend --months 12,1,2 \\\n"
        "      --select lat=20:80 --select lon=-90:40 -k 5 -o nao.nc",
    )
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files or Spark directories")
    add_output(parser, "RESULT.nc")
    add_options(parser)
    add_event_log(parser)


def _pca(arguments: Namespace, team: "Team") -> None:
    from mpieof import api
    from mpieof.kinds.table import summarize, write_result
    from mpieof.parallel.runlog import logged
    from mpieof.readers.inputs import files_read, input_paths
    from mpieof.writers.output import outputs

    output: Path = arguments.output
    given: dict[str, Any] = {"scratch": output.parent} | given_options(arguments)
    options, inputs = Options.of(given), input_paths(team, arguments.inputs) or []
    settings = {"inputs": inputs, **options.settings}
    with (
        logged(team, arguments.event_log, "pca", settings),
        outputs(team, [output], arguments.overwrite, files_read(inputs, options)) as (draft,),
    ):
        result = api.pca(inputs, comm=team, **given)
        write_result(result, draft)
    if team.is_root:
        print(summarize(result, timed=True))
