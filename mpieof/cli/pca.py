"""`mpieof pca`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpieof.cli.arguments import (
    add_command,
    add_csv,
    add_event_log,
    add_options,
    add_output,
    with_scratch,
)
from mpieof.options import Options

if TYPE_CHECKING:
    from mpieof.parallel.team import Team


def add_commands(commands: Any) -> None:
    """Declare `pca`."""
    parser = add_command(
        commands,
        _pca,
        "pca",
        "compute the leading EOFs of NetCDF, Zarr, GRIB, HDF5, Parquet or Avro inputs",
        "mpieof pca sst.nc --anomaly monthly --detrend --select lat=-30:30 -k 5 -o eofs.nc\n"
        "  mpirun -n 4 mpieof pca psl_*.nc --recipe nao -o nao.nc --csv nao.csv",
    )
    parser.usage = "%(prog)s INPUT... -o RESULT.nc [options]"
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, stores or Spark directories"
    )
    add_output(parser, "RESULT.nc")
    add_csv(parser)
    add_event_log(parser)
    add_options(parser)


def _pca(arguments: Namespace, team: "Team") -> None:
    from mpieof import api
    from mpieof.api.outputs import drafts
    from mpieof.kinds.table import summarize, write_result
    from mpieof.parallel.runlog import logged
    from mpieof.readers.inputs import files_read, input_paths
    from mpieof.results.series import standardized, write_csv

    output: Path = arguments.output
    given: dict[str, Any] = with_scratch(arguments)
    options, inputs = Options.of(given), input_paths(team, arguments.inputs) or []
    settings, paths = {"inputs": inputs, **options.settings}, [output, arguments.csv]
    with (
        logged(team, arguments.event_log, "pca", settings),
        drafts(team, paths, arguments.overwrite, files_read(inputs, options)) as (draft, table),
    ):
        result = api.pca(arguments.inputs, comm=team, **given)
        write_result(result, draft)
        if table:
            team.on_root(lambda: write_csv(table, result.samples, standardized(result, "--csv")))
    if team.is_root:
        print(summarize(result, timed=True))
