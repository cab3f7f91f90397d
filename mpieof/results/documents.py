"""Results and their products as CF documents. One loop lays out a result of any kind."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.samples import SAMPLE, Samples
from mpieof.loading.field import Field, Map
from mpieof.results.decomposition import MODE, Decomposition
from mpieof.version import VERSION
from mpieof.writers.document import Document, Spread

FORMAT_VERSION = 2
IN_USE = "sample_in_use"
# NetCDF has no complex numbers, so such a variable is stored as two, whose names end so.
POLAR: dict[str, Callable[[Any], Any]] = {"_amplitude": np.abs, "_phase": np.angle}


def netcdf_name(name: str) -> str:
    """A variable's name, made fit for the top level of a NetCDF file."""
    return name.strip("/").replace("/", "_")


def new_document(result: Decomposition, title: str) -> Document:
    """An empty document that says where it came from."""
    history = "\n".join(result.history).encode(errors="backslashreplace").decode()
    about = {
        "title": title[0].upper() + title[1:],
        "source": f"mpieof {VERSION}",
        "history": history,
    }
    return Document(result.team, {"Conventions": "CF-1.9", **about})


def add_modes(document: Document, count: int, as_levels: bool = False) -> None:
    """Add the modes' numbers."""
    about = {"long_name": MODE, "units": "1"} | ({"positive": "up"} if as_levels else {})
    document.add(MODE, Array((MODE,), np.arange(1, count + 1, dtype=np.int32), about))


def add_arrays(document: Document, samples: Samples, arrays: dict[str, Array]) -> None:
    """Add some arrays, and the coordinates of the samples."""
    document.add_coordinates([samples.members], samples.time.coords)
    for name, array in arrays.items():
        links = sample_links(samples) if array.dims[:1] == (SAMPLE,) else {}
        array = samples.spread(array)
        for ending, part, attrs in _real_parts(array.values.dtype, array.attrs | links):
            document.add(name + ending, Array(array.dims, part(array.values), attrs))


def sample_links(samples: Samples, links: dict[str, str] | None = None) -> dict[str, str]:
    """A variable's `links`, with the samples' auxiliary coordinates added."""
    time, links = samples.time, dict(links or {})
    names = [k for k, array in time.coords.items() if k != time.dim and len(array.dims) == 1]
    names += samples.members.links.get("coordinates", "").split()
    if names:
        links["coordinates"] = " ".join([*names, *links.get("coordinates", "").split()])
    return links


def named_apart(fields: list[Field], taken: set[str]) -> list[Grid]:
    """The fields' grids, with other names where theirs are `taken` or clash with each other."""
    grids: list[Grid] = []
    for field in fields:
        suffix = _suffix(field, fields)[1:] or netcdf_name(field.name)
        grids.append(field.grid.apart_from(grids, taken, suffix))
    return grids


def result_document(result: Decomposition, title: str) -> Document:
    """All that a result file holds, with the layout by which it is read back."""
    document, arrays = new_document(result, title), dict(result.arrays)
    stages = [pair for field in result.fields for pair in _stages(field, result.fields)]
    taken = {MODE, *arrays}
    for field, suffix in stages:
        taken |= {word for name, each in field.maps.items() for word in (name + suffix, *each.dims)}
    time = replace(
        result.time, coords={k: a for k, a in result.time.coords.items() if k not in taken}
    )
    samples = replace(result.samples, time=time)
    grids = named_apart([field for field, _ in stages], taken | set(samples.members.dims))
    if samples.used is not None:
        ones = Array((SAMPLE,), np.ones(samples.size, np.float32), {"long_name": "1 for a sample"})
        arrays[IN_USE] = ones

    # CDO skips maps that have auxiliary coordinates, unless it is told to take modes for levels.
    add_modes(document, result.modes, as_levels=all(map(_is_horizontal, grids)))
    add_arrays(document, samples, arrays)
    document.add_coordinates(grids, {})
    for (field, suffix), grid in zip(stages, grids, strict=True):
        for name, each in field.maps.items():
            for ending, variable in _variables(field, each, grid):
                document.add(name + ending + suffix, variable)

    layout = {
        "time": {"dim": time.dim, "coords": list(time.coords)},
        "members": _grid_layout(samples.members),
        "arrays": {name: samples.spread(array).dims for name, array in arrays.items()},
        "fields": [_field_layout(*stage, grid) for stage, grid in zip(stages, grids, strict=True)],
        "attrs": list(result.attrs),
        "notes": result.notes,
        "inputs": list(map(str, result.inputs)),
    }
    document.attrs |= result.attrs | {
        "mpieof_format": np.int32(FORMAT_VERSION),
        "mpieof_kind": result.kind,
        "mpieof_settings": json.dumps(result.settings),
        "mpieof_layout": json.dumps(layout),
    }
    return document


def _suffix(field: Field, fields: list[Field]) -> str:
    """What tells a field from the others: its name if several share its label, and its label."""
    alike = {other.name for other in fields if other.label == field.label}
    words = [netcdf_name(field.name)] * (len(alike) > 1) + [field.label] * bool(field.label)
    return "".join(f"_{word}" for word in words)


def _stages(field: Field, fields: list[Field]) -> Iterator[tuple[Field, str]]:
    """A field and then its earlier selves, each with what ends the names of its maps."""
    suffix, stage = _suffix(field, fields), field
    while True:
        yield stage, suffix
        if stage.earlier is None:
            return
        stage, suffix = stage.earlier, f"{suffix}_earlier"


def _real_parts(
    dtype: np.dtype, attrs: dict[str, Any]
) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """The variables that hold some values: each one's ending, function and attributes."""
    if dtype.kind != "c":
        yield "", np.asarray, attrs
        return
    for ending, part in POLAR.items():
        units = {"units": "radians"} if part is np.angle else {}
        yield ending, part, attrs | {"long_name": f"{attrs['long_name']}: {ending[1:]}"} | units


def _variables(field: Field, map_: Map, grid: Grid) -> Iterator[tuple[str, Spread]]:
    """A map as variables that are worked out and written a layer at a time."""
    leading = map_.layers.shape[:-1]
    attrs = {"long_name": map_.meaning, **grid.links} | (
        {"units": map_.units} if map_.units else {}
    )
    dtype = np.dtype(float) if map_.precise else field.dtype
    for ending, part, about in _real_parts(map_.layers.dtype, attrs):

        def runs(part: Any = part) -> Iterator[tuple[int, np.ndarray]]:
            for number, index in enumerate(np.ndindex(leading)):
                yield number * grid.size + field.points.start, part(map_.layers[index])

        yield ending, Spread((*map_.dims, *grid.dims), (*leading, *grid.shape), dtype, about, runs)


def _is_horizontal(grid: Grid) -> bool:
    lat, lon = grid.latitude, grid.longitude
    return bool(lat and lon and {*lat.dims, *lon.dims} == set(grid.dims))


def _grid_layout(grid: Grid) -> dict[str, Any]:
    return {
        "dims": grid.dims,
        "shape": grid.shape,
        "coords": list(grid.coords),
        "links": grid.links,
    }


def _field_layout(field: Field, suffix: str, grid: Grid) -> dict[str, Any]:
    return _grid_layout(grid) | {
        "name": field.name,
        "label": field.label,
        "attrs": {key: str(value) for key, value in field.attrs.items()},
        "dtype": field.dtype.name,
        "suffix": suffix,
        "maps": {name: each.dims for name, each in field.maps.items()},
        "next_is_earlier": field.earlier is not None,
    }
