"""From what the user gave to an opened Input."""

import glob
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.errors import InputError
from mpieof.options import WEIGHTINGS, Options, weights_file
from mpieof.parallel.team import Team
from mpieof.readers.cf.opening import open_fields
from mpieof.readers.formats import Locations, common_format
from mpieof.readers.locations import url_of
from mpieof.readers.plain import matrices
from mpieof.readers.source import Checks, Input
from mpieof.readers.watch import Watch
from mpieof.runtime.lustre import striping_advice


def _named(data: Any) -> list[str] | None:
    items = data if isinstance(data, list | tuple) else [data]
    named = all(isinstance(item, str | os.PathLike) for item in items)
    return [url_of(item) or os.fspath(item) for item in items] if named else None


def _is_labelled(data: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, xarray.DataArray | xarray.Dataset)


def _is_table(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def outline(data: Any) -> Any:
    """As much of `data` as must be the same on all ranks and is cheap to compare."""
    if (names := _named(data)) is not None:
        return sorted(names)  # a directory may be listed in any order, and rank 0's is taken
    if not _is_labelled(data):
        return "a table" if _is_table(data) else "an array"
    parts = [f"{size} of {dim}" for dim, size in data.sizes.items()]
    for name, coord in data.coords.items():
        parts += [f"{name} from {first}" for first in np.asarray(coord.values).flat[:1]]
    return f"an xarray object with {', '.join(sorted(parts))}"


def _locations(team: Team, data: Any) -> Locations | None:
    """What `data` names, with patterns expanded."""
    if isinstance(data, Locations):
        return data
    if (items := _named(data)) is None:
        return None

    def expand() -> Locations:
        locations = Locations()
        locations.given = []
        for item in (os.path.expanduser(item) for item in items):  # noqa: PTH111
            matches = [] if os.path.lexists(item) else sorted(glob.glob(item))  # noqa: PTH207
            locations += matches or [item]
            locations.given += [item] * max(1, len(matches))
        if not locations:
            raise InputError("no input was given.")
        return locations

    return team.on_root(expand)


def input_paths(team: Team, data: Any) -> list[Path] | None:
    """The paths that `data` names, with patterns expanded, or None if it is not paths."""
    locations = _locations(team, data)
    return None if locations is None else list(map(Path, locations))


def files_read(inputs: list[Path], options: Options) -> list[Path]:
    """The inputs, and the paths that the options may name."""
    weights = [] if options.weights in WEIGHTINGS else [weights_file(options.weights)[0]]
    return [*inputs, *weights, *map(Path, filter(None, [options.latitudes]))]


def open_input(team: Team, data: Any, options: Options) -> Input:
    """Open files, an xarray object, or this rank's points as a table or an array."""
    locations = _locations(team, data)
    watch = Watch(team, list(map(Path, locations or [])), options.var)
    opened = _open(team, data, locations, options)
    for source in opened.sources:
        source.checks = Checks(options.valid_range, options.missing_value, watch.confirm_unchanged)
    if locations and (advice := team.on_root(lambda: striping_advice(map(Path, locations)))):
        opened.notes.append(("Striping", advice))
    return opened


def _open(team: Team, data: Any, locations: Locations | None, options: Options) -> Input:
    if locations is not None:
        first, last = locations[0], locations[-1]
        name = first if len(locations) == 1 else f"{len(locations)} files ({first} … {last})"
        return common_format(team, locations).open(team, locations, name, options)
    if _is_labelled(data):
        from mpieof.readers.labelled import Labelled

        dataset = Labelled(data)
        return open_fields(team, [lambda: dataset], dataset.name, options)
    return (matrices.open_table if _is_table(data) else matrices.open_array)(team, data, options)
