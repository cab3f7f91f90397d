"""GRIB's grids in CF's terms. The cells of Gaussian grids have the areas of their quadrature."""

import hashlib
from math import prod
from typing import NamedTuple

import eccodes
import numpy as np

from mpieof.climate.base_units import EARTH_RADIUS
from mpieof.climate.grid import Array
from mpieof.climate.weights.edges import cell_edges

AREA, BOUNDS = "cell_area", "latitude_bounds"
_REGULAR = ("regular_ll", "regular_gg")
_REDUCED = ("reduced_ll", "reduced_gg")
_CORNERS = [
    f"{a}Of{end}GridPointInDegrees" for a in ("latitude", "longitude") for end in ("First", "Last")
]
_NORTH = {"standard_name": "latitude", "units": "degrees_north"}
_EAST = {"standard_name": "longitude", "units": "degrees_east"}


class Geometry(NamedTuple):
    """How a field's values are laid out. It is equal for one grid in either edition."""

    kind: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    zigzag: bool  # whether every other row is stored backwards
    mark: tuple[float, ...] | bytes

    @classmethod
    def of(cls, handle: int, section: bytes) -> "Geometry":
        """The layout of a message, whose grid is described in `section`."""

        def number(key: str) -> int:
            known = eccodes.codes_is_defined(handle, key) and not eccodes.codes_is_missing(
                handle, key
            )
            return eccodes.codes_get_long(handle, key) if known else 0

        kind, count = eccodes.codes_get_string(handle, "gridType"), number("numberOfDataPoints")
        mark: tuple[float, ...] | bytes = hashlib.sha256(section).digest()
        if kind in _REGULAR + _REDUCED:  # GRIB 1 has thousandths of a degree
            mark = tuple(round(eccodes.codes_get_double(handle, key), 2) % 360 for key in _CORNERS)
            mark = tuple(round(angle, 2) for angle in mark)
        dims = ("latitude", "longitude") if kind in _REGULAR else ("y", "x")
        shape = number("Nj"), number("Ni")
        if not count or prod(shape) != count:
            return cls(kind, ("values",), (count or 1,), False, mark)
        order = -1 if number("jPointsAreConsecutive") else 1
        return cls(
            kind, dims[::order], shape[::order], bool(number("alternativeRowScanning")), mark
        )

    @property
    def size(self) -> int:
        """The number of points."""
        return prod(self.shape)

    @property
    def is_spectral(self) -> bool:
        """Whether its values are coefficients, and not values at points."""
        return self.kind.endswith(("sh", "_bf"))

    @property
    def coordinates(self) -> dict[str, Array]:
        """Those that `locate` gives, with values that only have the right shape."""

        def blank(dims: tuple[str, ...], attrs: dict[str, str]) -> Array:
            sizes = dict(zip(self.dims, self.shape, strict=True)) | {"ends": 2}
            return Array(dims, np.broadcast_to(0.0, [sizes[dim] for dim in dims]), attrs)

        if self.is_spectral or self.kind == "unstructured_grid":  # its places are in another file
            return {}
        angles = {"latitude": _NORTH, "longitude": _EAST}
        found = {n: blank((n,) if n in self.dims else self.dims, a) for n, a in angles.items()}
        if self.kind == "regular_gg":
            found["latitude"] = blank(("latitude",), _NORTH | {"bounds": BOUNDS})
            found[BOUNDS] = blank(("latitude", "ends"), {})
        elif self.kind in (*_REDUCED, "healpix"):
            found[AREA] = blank(self.dims, {"standard_name": AREA, "units": "m2"})
        return found

    def arranged(self, values: np.ndarray) -> np.ndarray:
        """A message's values on the grid."""
        values = values.reshape(self.shape)
        if self.zigzag:
            values[1::2] = values[1::2, ::-1]
        return values

    def locate(self, handle: int) -> dict[str, np.ndarray]:
        """The values of `coordinates`, from a whole message."""
        if self.zigzag:
            eccodes.codes_set_long(handle, "alternativeRowScanning", 0)
        lat, lon = (
            eccodes.codes_get_double_array(handle, key).reshape(self.shape)
            for key in ("latitudes", "longitudes")
        )
        if self.kind in _REGULAR:
            lat, lon = (lat[:, 0], lon[0]) if self.dims[0] == "latitude" else (lat[0], lon[:, 0])
            around = lon[0] + np.arange(len(lon)) * 360 / len(lon)
            lon = around if np.abs(lon - around).max() < 1e-3 else lon  # GRIB 1 rounds the last
        found = {"latitude": lat.copy(), "longitude": lon.copy()}
        if self.kind == "regular_gg":
            found[BOUNDS] = _gaussian_bands(handle, lat)
        elif self.kind in _REDUCED:
            found[AREA] = _reduced_areas(handle, lat, self.kind == "reduced_gg") * EARTH_RADIUS**2
        elif self.kind == "healpix":
            found[AREA] = np.full(self.shape, 4 * np.pi * EARTH_RADIUS**2 / lat.size)
        return found


def _gaussian_bands(handle: int, rows: np.ndarray) -> np.ndarray:
    """(rows, 2): the latitudes between which a row's band has its Gauss–Legendre weight as area."""
    from scipy.special import roots_legendre

    weights = roots_legendre(2 * eccodes.codes_get_long(handle, "N"))[1]
    edges = np.degrees(np.arcsin(np.clip(np.r_[-1, np.cumsum(weights) - 1], -1, 1)))
    above = np.searchsorted(edges, rows)
    return np.column_stack([edges[above - 1], edges[above]])


def _reduced_areas(handle: int, lat: np.ndarray, gaussian: bool) -> np.ndarray:
    """On the unit sphere: each row's band, shared among the points of its whole circle."""
    counts = eccodes.codes_get_long_array(handle, "pl")
    first, last = (eccodes.codes_get_double(handle, key) for key in _CORNERS[:2])
    rows = np.linspace(first, last, len(counts))
    # Gaussian latitudes lie within a small part of a row of evenly spaced ones.
    row = np.rint((lat - first) / ((last - first) or 1) * (len(rows) - 1)).astype(int)
    rows[row] = lat
    bands = _gaussian_bands(handle, rows) if gaussian else cell_edges(rows, None, "latitude")
    heights = np.ptp(np.sin(np.radians(np.clip(bands, -90, 90))), axis=1)
    return 2 * np.pi * heights[row] / counts[row]
