"""UGRID meshes: faces that are given by the numbers of their nodes."""

from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.sphere import polygon_areas, unit_vectors
from mpieof.errors import InputError
from mpieof.readers.cf.coordinates import ANGLES, angle_of, in_degrees
from mpieof.readers.dataset import Dataset


def _faces(dataset: Dataset, name: str) -> tuple[str, np.ndarray, Array, Array] | None:
    """A UGRID mesh's face dimension, (face, corner) nodes, and nodes' latitude and longitude."""
    seen = dataset.seen_from(name)
    for word in dataset.headers[name].words("mesh")[:1]:
        if word not in seen:
            return None
        mesh = dataset.headers[seen[word]]
        nodes = [seen[each] for each in mesh.words("node_coordinates") if each in seen]
        angles = [[p for p in nodes if angle_of(p, dataset.headers[p]) == kind] for kind in ANGLES]
        tables = [seen[each] for each in mesh.words("face_node_connectivity") if each in seen]
        if not (tables and all(angles)):
            return None
        coords = {kind: dataset.array(found[0]) for kind, found in zip(ANGLES, angles, strict=True)}
        for kind in ANGLES:
            in_degrees(coords, kind, kind)
        table = dataset.array(tables[0])
        dim = str(mesh.attrs.get("face_dimension", table.dims[0]))
        corners = table.values.T if dim == table.dims[-1] else table.values
        corners = corners - np.int64(table.attrs.get("start_index", 0))
        corners = np.where(corners >= 0, corners, corners[:, :1])  # a short face repeats a corner
        if not ((corners >= 0) & (corners < coords["latitude"].values.size)).all():
            raise InputError(f"{dataset.name}: {tables[0]} names nodes that the mesh lacks.")
        return dim, corners.astype(np.int64), coords["latitude"], coords["longitude"]
    return None


def with_mesh(dataset: Dataset, name: str, grid: Grid) -> Grid:
    """The grid, with a mesh turned into centres and bounds, which every CF program reads."""
    if (mesh := _faces(dataset, name)) is None:
        return grid
    dim, corners, *nodes = mesh
    coords, names = dict(grid.coords), grid.links.get("coordinates", "").split()
    on_faces = dim in grid.dims
    if not on_faces and nodes[0].dims[0] not in grid.dims:
        return grid
    x, y, z = unit_vectors(*(node.values for node in nodes))[:, corners].sum(axis=-1)
    centres = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    for (kind, (test, units, _)), node, centre in zip(ANGLES.items(), nodes, centres, strict=True):
        if (own := grid.name_of(test)) is None:
            names.append(own := kind)
            attrs = {"standard_name": kind, "units": units}
            coords[own] = Array((dim,), centre, attrs) if on_faces else node
        if on_faces and "bounds" not in coords[own].attrs:
            coords[own].attrs["bounds"] = f"{own}_bounds"
            coords[f"{own}_bounds"] = Array((dim, "corner"), node.values[corners])
    return replace(grid, coords=coords, links=grid.links | {"coordinates": " ".join(names)})


def node_areas(dataset: Dataset, name: str) -> Array | None:
    """For data on a mesh's nodes: each node's equal share of the faces that it is a corner of."""
    mesh = _faces(dataset, name)
    if mesh is None or mesh[2].dims[0] not in dataset.headers[name].dims:
        return None
    _, corners, lat, lon = mesh
    real = np.c_[np.ones(len(corners), bool), corners[:, 1:] != corners[:, :1]]
    shares = polygon_areas(lat.values[corners], lon.values[corners]) / real.sum(axis=1)
    return Array(
        lat.dims, np.bincount(corners.ravel(), (real.T * shares).T.ravel(), len(lat.values))
    )
