"""Reading a result file of any kind and of any format, by the layout that it holds."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.samples import NO_MEMBERS, Samples
from mpieof.climate.time.axis import TimeAxis
from mpieof.errors import InputError, blaming
from mpieof.loading.field import Field, Map
from mpieof.parallel.pieces import boxes
from mpieof.parallel.sharing import once_a_node
from mpieof.parallel.team import Team
from mpieof.readers.netcdf.file import NetcdfFile
from mpieof.results.decomposition import Decomposition
from mpieof.results.documents import FORMAT_VERSION, IN_USE, POLAR
from mpieof.results.format_1 import layout_of_format_1
from mpieof.version import VERSION


def read_settings(path: Path) -> tuple[dict[str, Any], int]:
    """The settings that made a result, and how many gaps its data had. Not collective."""
    with _open(path) as file, _whole(file):
        return json.loads(file.attrs["mpieof_settings"]), int(file.attrs.get("gaps_filled", 0))


def read_result(team: Team, path: Path) -> Decomposition:
    """A result, with each rank's share of the maps in memory."""
    with opened_result(team, path) as result, team.agreed():
        for field in result.fields:
            _read_maps(field)
    return result


@contextmanager
def opened_result(team: Team, path: Path) -> Iterator[Decomposition]:
    """A result for use within the block, whose maps are read a layer at a time when asked for."""
    shared, layouts, grids = once_a_node(team, lambda: _read_shared(path))
    with ExitStack() as stack:
        fields: list[Field] = []
        with team.agreed():
            file = stack.enter_context(_open(path))
            for layout, grid in reversed(list(zip(layouts, grids, strict=True))):
                with _whole(file):
                    field = _field(team, file, layout, grid)
                field.earlier = fields.pop() if layout["next_is_earlier"] else None
                fields.append(field)
        yield Decomposition(team, fields=fields[::-1], file=path.resolve(), **shared)


def _read_maps(field: Field) -> None:
    field.maps = {name: replace(each, layers=each.values) for name, each in field.maps.items()}
    if field.earlier:
        _read_maps(field.earlier)


def _open(path: Path) -> NetcdfFile:
    file = NetcdfFile(path)
    version = file.attrs.get("mpieof_format")
    if version is not None and version <= FORMAT_VERSION:
        return file
    file.close()
    if version is None:
        raise InputError(f"{path} is not an mpieof result. Make one with `mpieof pca`.")
    raise InputError(
        f"{path} has format {version}, from {file.attrs.get('source')}, and this mpieof "
        f"{VERSION} reads formats up to {FORMAT_VERSION}. Upgrade mpieof."
    )


def _whole(file: NetcdfFile) -> Any:
    return blaming(f"{file.name} is not a whole mpieof result", LookupError, ValueError)


def _read_shared(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]], list[Grid]]:
    """What is the same on all ranks: most of the result, and its fields' layouts and grids."""
    with _open(path) as file, _whole(file):
        layout, kind = json.loads(file.attrs["mpieof_layout"]), file.attrs.get("mpieof_kind")
        if file.attrs["mpieof_format"] == 1:
            layout, kind = layout_of_format_1(layout, file.headers)
        arrays = {name: _array(file, name, dims) for name, dims in layout["arrays"].items()}
        dim, coords = layout["time"]["dim"], layout["time"]["coords"]
        along = [h.shape[h.dims.index(dim)] for h in file.headers.values() if dim in h.dims]
        time = TimeAxis(dim, along[0], {name: _array(file, name) for name in coords})
        members = _grid(file, layout["members"]) if layout["members"]["dims"] else NO_MEMBERS
        used = np.flatnonzero(arrays.pop(IN_USE).values == 1) if IN_USE in arrays else None
        samples = Samples(time, members, used)
        shared = {
            "kind": kind,
            "samples": samples,
            "arrays": {name: samples.gathered(array) for name, array in arrays.items()},
            "attrs": {name: np.asarray(file.attrs[name]).item() for name in layout["attrs"]},
            "settings": json.loads(file.attrs["mpieof_settings"]),
            "notes": [tuple(note) for note in layout["notes"]],
            "history": file.attrs["history"].splitlines(),
            "inputs": tuple(map(Path, layout["inputs"])),
        }
        return shared, layout["fields"], [_grid(file, each) for each in layout["fields"]]


def _grid(file: NetcdfFile, layout: dict[str, Any]) -> Grid:
    coords = {name: _array(file, name) for name in layout["coords"]}
    return Grid(tuple(layout["dims"]), tuple(layout["shape"]), coords, layout["links"])


class _StoredVariable:
    """A real variable, or the two of a complex one, whose last dimensions may be a grid's."""

    def __init__(self, file: NetcdfFile, name: str, suffix: str, dims: list[str] | None) -> None:
        self._file, real = file, name + suffix in file.headers
        self._names = [name + ending + suffix for ending in ([""] if real else POLAR)]
        if not real and self._names[0] not in file.headers:
            raise ValueError(f"it has no variable {name + suffix}")
        self.header = file.headers[self._names[0]]
        if dims is not None and any(file.headers[n].dims != tuple(dims) for n in self._names):
            raise ValueError(f"{name + suffix} must have the dimensions ({', '.join(dims)})")
        self.dtype = self.header.dtype if real else np.dtype(complex)
        unused = ("_FillValue", "missing_value")
        self.attrs = {key: value for key, value in self.header.attrs.items() if key not in unused}
        if not real:
            self.attrs["long_name"] = self.attrs["long_name"].removesuffix(": amplitude")

    def read(self, box: tuple[slice, ...]) -> np.ndarray:
        values, *phase = (self._file.read(name, box) for name in self._names)
        return values * np.exp(1j * phase[0].astype(float)) if phase else values


def _array(file: NetcdfFile, name: str, dims: list[str] | None = None) -> Array:
    stored = _StoredVariable(file, name, "", dims)
    values = stored.read(tuple(slice(0, size) for size in stored.header.shape))
    if dims is not None:
        stored.attrs.pop("coordinates", None)
    values = np.array(values, object if values.dtype.kind == "U" else None)
    return Array(stored.header.dims, values, stored.attrs)


class _LayersOnFile:
    """A map's layers at this rank's points."""

    def __init__(self, stored: _StoredVariable, field: Field) -> None:
        grid, points, shape = field.grid, field.points, stored.header.shape
        self._stored, self._boxes = stored, list(boxes(grid.shape, points.start, points.stop))
        leading = len(shape) - len(grid.shape)
        if shape[leading:] != grid.shape:
            raise ValueError(f"its maps must have the shape {grid.shape}")
        self.shape, self.dtype = (*shape[:leading], len(points)), stored.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        layer = tuple(slice(i, i + 1) for i in np.ravel(index).tolist())
        runs = [self._stored.read(layer + box).ravel() for box in self._boxes]
        return np.concatenate(runs) if runs else np.empty(0, self.dtype)


def _field(team: Team, file: NetcdfFile, layout: dict[str, Any], grid: Grid) -> Field:
    about = layout["name"], layout["attrs"], np.dtype(layout["dtype"]), grid
    field = Field(*about, team.split(grid.size), team.rank, label=layout["label"])
    for name, dims in layout["maps"].items():
        stored = _StoredVariable(file, name, layout["suffix"], [*dims, *grid.dims])
        words = stored.attrs["long_name"], stored.attrs.get("units", "")
        precise = stored.header.dtype == np.float64
        field.maps[name] = Map(tuple(dims), _LayersOnFile(stored, field), *words, precise)
    return field
