"""Points and polygons on the unit sphere."""

import numpy as np

from mpieof.parallel.pieces import slices


def unit_vectors(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """(3, …) points on the sphere, from degrees."""
    y, x = np.radians(lat, dtype=np.float64), np.radians(lon, dtype=np.float64)
    cosine = np.cos(y)
    return np.stack(np.broadcast_arrays(cosine * np.cos(x), cosine * np.sin(x), np.sin(y)))


def cosine_of_latitude(degrees: np.ndarray) -> np.ndarray:
    """cos(latitude) in float64, exactly zero at the poles."""
    degrees = np.abs(degrees.astype(np.float64))
    return np.where(degrees >= 90, 0, np.cos(np.radians(degrees)))


def triangle_areas(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """Solid angles, by the formula of Van Oosterom and Strackee (1983)."""
    volume = (a * np.cross(b - a, c - a, axis=0)).sum(axis=0)
    return 2 * np.arctan2(np.abs(volume), 1 + (a * b + b * c + c * a).sum(axis=0))


def polygon_areas(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """The areas of convex cells, whose corners are the last axis. Missing corners are skipped."""
    areas = np.zeros(lat.shape[:-1])
    flat, lat, lon = areas.reshape(-1), lat.reshape(areas.size, -1), lon.reshape(areas.size, -1)
    for part in slices(areas.size, 2**13):
        flat[part] = fan_areas(unit_vectors(lat[part].T, lon[part].T))
    return areas


def fan_areas(corners: np.ndarray) -> np.ndarray:
    """The same from (3, corner, …) unit vectors."""
    return np.nansum(triangle_areas(corners[:, :1], corners[:, 1:-1], corners[:, 2:]), axis=0)
