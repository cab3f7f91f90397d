"""Checks on what callers give, which must be the same on all ranks."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.readers.given_weights import GivenWeights
from mpieof.readers.inputs import files_read, input_paths, outline

PathLike = str | os.PathLike[str]


def files_behind(team: Team, data: Any, options: Options) -> list[Path]:
    """The files that are read for `data`, among them those that xarray opened it from."""
    if (paths := input_paths(team, data)) is None:
        parts = [data, *getattr(data, "data_vars", {}).values()]
        sources = [part.encoding.get("source") for part in parts if hasattr(part, "coords")]
        paths = [Path(source) for source in dict.fromkeys(sources) if isinstance(source, str)]
    if isinstance(options.weights, GivenWeights):
        options = replace(options, weights="none")
    return team.on_root(lambda: [path.absolute() for path in files_read(paths, options)])


def same_options(team: Team, data: Any, given: dict[str, Any]) -> Options:
    """Checked options, once all ranks are known to have the same, for the same data."""
    weights: Any = given.get("weights")
    is_array = isinstance(weights, list | tuple) or bool(np.ndim(weights))
    with team.agreed():
        if isinstance(data, list | tuple) and any(hasattr(item, "coords") for item in data):
            raise InputError("give several DataArrays as one Dataset, and name them in var=[...].")
        options = Options.of(given | {"weights": "an array"} if is_array else given)
    shared = replace(options, scratch=None)  # each rank may have a disk of its own
    team.require_same(data=outline(data), **vars(shared))
    return replace(options, weights=GivenWeights.of(team, weights)) if is_array else options
