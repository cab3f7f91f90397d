"""A variable's grid: its dimensions other than time, and all that locates its points."""

from dataclasses import replace
from math import prod

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.weights.measure import Gathering
from mpieof.errors import InputError
from mpieof.readers.cf.coordinates import ANGLES, angle_of, is_time, with_bounds
from mpieof.readers.cf.meshes import with_mesh
from mpieof.readers.dataset import Dataset, Header, short_name


def grid_of(dataset: Dataset, name: str, time_dim: str | None) -> Grid:
    """The grid of a variable's dimensions other than `time_dim`."""
    grid = _grid(dataset, name, dataset.headers[name], time_dim)
    if gathering := gathering_of(dataset, name, time_dim):
        return _with_places(grid, gathering)
    return with_mesh(dataset, name, grid)


def gathering_of(dataset: Dataset, name: str, time_dim: str | None) -> Gathering | None:
    """The grid from which a variable's points were gathered, if it is in the dataset."""
    header, seen = dataset.headers[name], dataset.seen_from(name)
    for axis, dim in enumerate(header.dims):
        dims = dataset.headers[seen[dim]].words("compress") if dim in seen else []
        if not dims:
            continue
        others = [dataset.headers[path] for path in seen.values()]
        sizes = {d: n for other in others for d, n in zip(other.dims, other.shape, strict=True)}
        if not sizes.keys() >= set(dims):
            return None
        shape, points = tuple(sizes[d] for d in dims), dataset.array(seen[dim]).values
        if points.size and points.min() > 0 and points.max() == prod(shape):  # counted from 1
            points = points - 1
        if not ((points >= 0) & (points < prod(shape))).all():
            raise InputError(f"{dataset.name}: {dim} lists points outside {' × '.join(dims)}.")
        whole = header._replace(
            dims=(*header.dims[:axis], *dims, *header.dims[axis + 1 :]),
            shape=(*header.shape[:axis], *shape, *header.shape[axis + 1 :]),
        )
        positions = dict(zip(dims, np.unravel_index(points.astype(np.int64), shape), strict=True))
        return Gathering(dim, _grid(dataset, name, whole, time_dim), positions)
    return None


def _with_places(grid: Grid, gathering: Gathering) -> Grid:
    """The grid of gathered points, each with its coordinates. It no longer refers to the whole."""
    whole, names = gathering.grid, grid.links.get("coordinates", "").split()
    coords = dict(grid.coords)
    coords[gathering.dim].attrs.pop("compress")
    for name in (*whole.dims, *whole.links.get("coordinates", "").split()):
        array = whole.coords.get(name)
        if array and array.dims and gathering.positions.keys() >= set(array.dims):
            coords[name] = gathering.coordinate(array)
            names.append(name)
    return replace(grid, coords=coords, links=grid.links | {"coordinates": " ".join(names)})


def _grid(dataset: Dataset, name: str, header: Header, time_dim: str | None) -> Grid:
    seen = dataset.seen_from(name)
    if len(set(header.dims)) < len(header.dims):
        raise InputError(f"{dataset.name}: {name} has one dimension twice. Rename one of them.")
    sizes = {d: n for d, n in zip(header.dims, header.shape, strict=True) if d != time_dim}
    coords: dict[str, Array] = {}
    auxiliary = []
    for path in _coordinates(dataset, name, header, time_dim):
        found, short = with_bounds(dataset, path, time_dim), short_name(path)
        kind = angle_of(path, dataset.headers[path])
        if kind and _repeats_an_axis(found[short], coords, kind):
            continue
        coords |= found
        auxiliary += [short] * (short not in sizes)
    links = {"coordinates": " ".join(auxiliary)} if auxiliary else {}
    for word in header.words("grid_mapping")[:1]:
        if word in seen:
            links["grid_mapping"] = short_name(word)
            mapping = replace(dataset.array(seen[word]), dims=(), values=np.array(0, "i4"))
            coords[short_name(word)] = mapping
    return Grid(tuple(sizes), tuple(sizes.values()), coords, links)


def _coordinates(dataset: Dataset, name: str, own: Header, time_dim: str | None) -> list[str]:
    """The paths of the coordinates that a variable names, and of any angle that it fails to."""
    headers, seen = dataset.headers, dataset.seen_from(name)

    def locates(path: str) -> bool:
        header = headers[path]
        dims = set(header.value_dims)
        if not (header.is_plain and dims <= set(own.dims) and header.matches(own)):
            return False
        if angle_of(path, header):  # some models repeat their latitudes at every step
            return dims != {time_dim}
        of_the_step = time_dim not in own.dims and not dims and is_time(header)
        return len(dims) <= 2 and time_dim not in (*dims, short_name(path)) and not of_the_step

    axes = [seen[dim] for dim in own.dims if seen.get(dim, name) != name]
    paths = list(filter(locates, dict.fromkeys([*axes, *dataset.linked(name)])))
    for kind in ANGLES:
        if not any(angle_of(path, headers[path]) == kind for path in paths):
            others = (p for p in seen.values() if p != name and headers[p].dims)
            paths += [p for p in others if angle_of(p, headers[p]) == kind and locates(p)][:1]
    return paths


def _repeats_an_axis(angle: Array, coords: dict[str, Array], kind: str) -> bool:
    """Whether an angle of several dimensions says no more than a dimension's own coordinate."""
    axes = (coords[dim] for dim in angle.dims if dim in coords and coords[dim].dims == (dim,))
    return len(angle.dims) > 1 and any(
        ANGLES[kind][0](axis.attrs) and np.allclose(angle.values, axis.spread_over(angle.dims))
        for axis in axes
    )
