"""Checks on what callers give, which must be the same on all ranks."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.readers.inputs import files_read, input_paths, outline

PathLike = str | os.PathLike[str]


def files_behind(team: Team, data: Any, options: Options) -> list[Path]:
    """The files that are read for `data`, among them those that xarray opened it from."""
    if (paths := input_paths(team, data)) is None:
        parts = [data, *getattr(data, "data_vars", {}).values()]
        sources = [part.encoding.get("source") for part in parts if hasattr(part, "coords")]
        paths = [Path(source) for source in dict.fromkeys(sources) if isinstance(source, str)]
    return team.on_root(lambda: [path.absolute() for path in files_read(paths, options)])


def same_options(team: Team, data: Any, given: dict[str, Any]) -> Options:
    """Checked options, once all ranks are known to have the same, for the same data."""
    with team.agreed():
        _check_habits(data, given.get("weights"))
        options = Options.of(given)
    shared = replace(options, scratch=None)  # each rank may have a disk of its own
    team.require_same(data=outline(data), **vars(shared))
    return options


def _check_habits(data: Any, weights: Any) -> None:
    """Say how to give what users of eofs and xeofs are used to giving."""
    if isinstance(data, list | tuple) and any(hasattr(item, "coords") for item in data):
        raise InputError("give several DataArrays as one Dataset, and name them in var=[...].")
    if isinstance(weights, list | tuple) or np.ndim(weights):
        raise InputError(
            'weights must be "auto", "coslat", "none" or a NetCDF file of cell areas, not an '
            "array. Save the squares of these weights in such a file, and give its name."
        )
