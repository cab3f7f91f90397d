"""The result file: a CF dataset, and a note of its layout by which it is read back."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.time.axis import TimeAxis
from mpieof.errors import InputError, blaming
from mpieof.parallel.pieces import boxes
from mpieof.parallel.team import Team
from mpieof.preparation.anomaly import Statistics
from mpieof.readers.netcdf.file import NetcdfFile
from mpieof.results.decomposition import Decomposition, Field
from mpieof.version import VERSION
from mpieof.writers.document import Document, Spread

FORMAT_VERSION = 1

_BY_MODE = {
    "singular_values": "singular value",
    "explained_variance": "variance that the mode explains",
    "explained_variance_ratio": "fraction of the total variance that the mode explains",
    "explained_variance_error": "sampling error of the variance, by North's rule of thumb",
    "effective_samples": "effective number of independent steps",
    "residual": "residual of the singular triplet, relative to the first singular value",
}
# Each statistic's leading dimensions, its description, and whether it has the data's units.
_STATISTICS = {
    "mean": ((), "time mean", True),
    "scale": ((), "divisor of the anomaly", False),
    "climatology": (("climatology_step",), "mean of each calendar month or day in use", True),
    "trend": (("trend_term",), "trend line: its value at the first step, and its slope", False),
}
# What a result calls its own variables and dimensions.
OWN_NAMES = frozenset(
    {"mode", "pcs", "eofs", "regression", "weights", *_BY_MODE, *_STATISTICS}
    | {dim for dims, _, _ in _STATISTICS.values() for dim in dims}
)


def netcdf_name(name: str) -> str:
    """A variable's name, made fit for the top level of a NetCDF file."""
    return name.strip("/").replace("/", "_")


def new_document(result: Decomposition, title: str) -> Document:
    """An empty document that says where it came from."""
    history = "\n".join(result.history).encode(errors="backslashreplace").decode()
    about = {"title": title, "source": f"mpieof {VERSION}", "history": history}
    return Document(result.team, {"Conventions": "CF-1.9", **about})


def add_pcs(document: Document, time: TimeAxis, pcs: np.ndarray, as_levels: bool = False) -> None:
    """Add (step, mode) principal components, with their coordinates."""
    modes = np.arange(1, pcs.shape[1] + 1, dtype=np.int32)
    about = {"long_name": "mode", "units": "1"} | ({"positive": "up"} if as_levels else {})
    document.add("mode", Array(("mode",), modes, about))
    document.add_coordinates([], time.coords)
    attrs = {"long_name": "principal component"} | time_links(time)
    document.add("pcs", Array((time.dim, "mode"), pcs, attrs))


def time_links(time: TimeAxis, links: dict[str, str] | None = None) -> dict[str, str]:
    """A variable's `links`, with the time axis's auxiliary coordinates added."""
    links = dict(links or {})
    names = [k for k, array in time.coords.items() if k != time.dim and len(array.dims) == 1]
    if names:
        links["coordinates"] = " ".join([*names, *links.get("coordinates", "").split()])
    return links


def result_document(result: Decomposition) -> Document:
    """All that a result file holds."""
    document = new_document(result, "Varimax-rotated EOFs" if result.rotated else "EOFs")
    layout = {
        "time": {"dim": result.time.dim, "coords": list(result.time.coords)},
        "fields": [_layout_of(part) for part in result.fields],
        "counts": list(result.counts),
        "notes": result.notes,
        "inputs": list(map(str, result.inputs)),
    }
    document.attrs |= {
        "mpieof_format": np.int32(FORMAT_VERSION),
        "total_variance": result.total_variance,
        **result.counts,
        "mpieof_settings": json.dumps(result.settings),
        "mpieof_layout": json.dumps(layout),
    }
    if result.next_singular_value is not None and not result.rotated:
        document.attrs["next_singular_value"] = result.next_singular_value
    # CDO skips maps that have auxiliary coordinates, unless it is told to take modes for levels.
    as_levels = all(_is_horizontal(part.grid) for part in result.fields)
    add_pcs(document, result.time, result.pcs, as_levels)
    for name, meaning in _BY_MODE.items():
        if (values := getattr(result, name)) is not None:
            document.add(name, Array(("mode",), values, {"long_name": meaning}))
    document.add_coordinates([part.grid for part in result.fields], _seasons(result))
    for part in result.fields:
        for name, variable in _maps(result, part):
            document.add(name + _suffix(part.name, len(result.fields)), variable)
    return document


def _is_horizontal(grid: Grid) -> bool:
    lat, lon = grid.latitude, grid.longitude
    return bool(lat and lon and {*lat.dims, *lon.dims} == set(grid.dims))


def _seasons(result: Decomposition) -> dict[str, Array]:
    """The coordinate of the climatology, if there is one."""
    if (kind := result.settings["anomaly"]) not in ("monthly", "daily"):
        return {}
    seasons = np.unique(result.time.seasons(kind)).astype(np.int32)
    if kind == "monthly":
        values, meaning = seasons + 1, "calendar month"
    else:
        values, meaning = 100 * (seasons // 31 + 1) + seasons % 31 + 1, "calendar day, as MMDD"
    return {"climatology_step": Array(("climatology_step",), values, {"long_name": meaning})}


def write_result(result: Decomposition, draft: Path) -> None:
    """Write a result file. No rank gathers the EOFs."""
    with result.team.phase("write"):
        result_document(result).write(draft)


def _suffix(name: str, fields: int) -> str:
    return f"_{netcdf_name(name)}" if fields > 1 else ""


def _layout_of(part: Field) -> dict[str, Any]:
    grid = part.grid
    return {
        "name": part.name,
        "attrs": {key: str(value) for key, value in part.attrs.items()},
        "dtype": part.dtype.name,
        "dims": grid.dims,
        "coords": list(grid.coords),
        "links": grid.links,
        "statistics": list(part.statistics.arrays()),
    }


def _maps(result: Decomposition, part: Field) -> Iterator[tuple[str, Spread]]:
    grid, first = part.grid, int(part.owners[result.team.rank])

    def maps(
        leading: dict[str, int], get: Callable[[int], Any], dtype: Any, meaning: str, units: bool
    ) -> Spread:
        attrs = {"long_name": meaning, **grid.links}
        if units and "units" in part.attrs:
            attrs["units"] = part.attrs["units"]
        count = prod(leading.values())
        shape = (*leading.values(), *grid.shape)
        runs = lambda: ((i * grid.size + first, get(i)) for i in range(count))  # noqa: E731
        return Spread((*leading, *grid.dims), shape, np.dtype(dtype), attrs, runs)

    modes = {"mode": len(part.eofs)}
    meaning = "empirical orthogonal function, of unit norm in weighted space"
    yield "eofs", maps(modes, part.eofs.__getitem__, part.dtype, meaning, False)
    meaning = "anomaly per standard deviation of the principal component"
    yield (
        "regression",
        maps(modes, lambda i: result.regression_of(part, i), part.dtype, meaning, True),
    )
    yield "weights", maps({}, lambda _: part.weights, float, "weight of the point", False)
    for name, values in part.statistics.arrays().items():
        dims, meaning, units = _STATISTICS[name]
        leading = dict(zip(dims, values.shape, strict=False))
        yield name, maps(leading, np.atleast_2d(values).__getitem__, float, meaning, units)


@contextmanager
def _opened(path: Path) -> Iterator[NetcdfFile]:
    damaged = f"{path} is not a whole mpieof result"
    with NetcdfFile(path) as file, blaming(damaged, LookupError, AttributeError, ValueError):
        if "mpieof_format" not in file.attrs:
            raise InputError(f"{path} is not an mpieof result. Make one with `mpieof pca`.")
        if (version := file.attrs["mpieof_format"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {version}, from {file.attrs['source']}, and this mpieof "
                f"{VERSION} reads formats up to {FORMAT_VERSION}. Upgrade mpieof."
            )
        yield file


def read_settings(path: Path) -> dict[str, Any]:
    """The settings that made a result. Not collective."""
    with _opened(path) as file:
        return json.loads(file.attrs["mpieof_settings"])


def read_result(
    team: Team, path: Path, drawn: Callable[[int], list[int]] | None = None
) -> Decomposition:
    """Read a result. Rank 0 reads what all share, and each rank the maps at its own points.

    For a figure, `drawn` picks mode numbers, given how many there are. The other modes' maps are
    then zero, and climatology and trend are left out.
    """
    shared, layouts, grids = team.on_root(lambda: _read_shared(path))
    only = drawn(len(shared["singular_values"])) if drawn else None
    with team.agreed(), _opened(path) as file:
        fields = [
            _read_field(team, file, layout, grid, _suffix(layout["name"], len(layouts)), only)
            for layout, grid in zip(layouts, grids, strict=True)
        ]
    return Decomposition(team=team, fields=fields, **shared)


def _read_shared(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]], list[Grid]]:
    with _opened(path) as file:
        layout = json.loads(file.attrs["mpieof_layout"])
        sizes = {d: n for h in file.headers.values() for d, n in zip(h.dims, h.shape, strict=True)}

        def arrays(names: list[str]) -> dict[str, Array]:
            return {name: _read_array(file, name) for name in names}

        def grid(part: dict[str, Any]) -> Grid:
            shape = tuple(sizes[dim] for dim in part["dims"])
            return Grid(tuple(part["dims"]), shape, arrays(part["coords"]), part["links"])

        _shape(file, "pcs", (layout["time"]["dim"], "mode"))
        pcs = _read_array(file, "pcs").values
        shared = {
            "time": TimeAxis(layout["time"]["dim"], len(pcs), arrays(layout["time"]["coords"])),
            "singular_values": _read_array(file, "singular_values").values,
            "pcs": pcs,
            "residual": _read_array(file, "residual").values
            if "residual" in file.headers
            else None,
            "total_variance": float(file.attrs["total_variance"]),
            "settings": json.loads(file.attrs["mpieof_settings"]),
            "counts": {name: int(file.attrs[name]) for name in layout["counts"]},
            "notes": [tuple(note) for note in layout["notes"]],
            "history": file.attrs["history"].splitlines(),
            "next_singular_value": file.attrs.get("next_singular_value"),
            "inputs": tuple(map(Path, layout.get("inputs", ()))),
            "file": path.resolve(),
        }
        return shared, layout["fields"], [grid(part) for part in layout["fields"]]


def _read_array(file: NetcdfFile, name: str) -> Array:
    header = file.headers[name]
    values = file.read(name, tuple(slice(0, size) for size in header.shape))
    attrs = {key: value for key, value in header.attrs.items() if key != "_FillValue"}
    return Array(header.dims, np.array(values, object if values.dtype.kind == "U" else None), attrs)


def _shape(file: NetcdfFile, name: str, dims: tuple[str, ...]) -> tuple[int, ...]:
    """A variable's shape, unless another program has changed its dimensions."""
    if file.headers[name].dims != dims:
        raise ValueError(f"{name} must have the dimensions ({', '.join(dims)})")
    return file.headers[name].shape


def _read_field(
    team: Team,
    file: NetcdfFile,
    layout: dict[str, Any],
    grid: Grid,
    suffix: str,
    only: list[int] | None,
) -> Field:
    mine = team.share(grid.size)
    slabs = list(boxes(grid.shape, mine.start, mine.stop))

    def read(name: str, dims: tuple[str, ...] = (), numbers: list[int] | None = None) -> np.ndarray:
        leading = _shape(file, name + suffix, (*dims, *grid.dims))[: len(dims)]
        values = np.zeros((*leading, mine.stop - mine.start))  # takes no memory until written
        for index in [(number - 1,) for number in numbers] if numbers else np.ndindex(leading):
            done = 0
            for box in slabs:
                run = np.ravel(file.read(name + suffix, (*(slice(i, i + 1) for i in index), *box)))
                values[index][done : done + len(run)] = run
                done += len(run)
        return values

    names = ["mean", "scale"] if only else layout["statistics"]
    statistics = Statistics(**{name: read(name, _STATISTICS[name][0]) for name in names})
    about = layout["name"], layout["attrs"], np.dtype(layout["dtype"]), grid, team.split(grid.size)
    return Field(*about, statistics, read("weights"), read("eofs", ("mode",), only))
