"""Map projections of the sphere, and the choice of one that suits a region."""

from dataclasses import dataclass
from typing import Any

import numpy as np

Plane = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class MapProjection:
    """A box of longitudes and latitudes, laid out as they are."""

    west: float
    east: float
    south: float
    north: float

    @property
    def middle(self) -> tuple[float, float]:
        return (self.west + self.east) / 2, (self.south + self.north) / 2

    def __call__(self, lon: Any, lat: Any) -> Plane:
        """Where places lie on the map, in degrees of arc."""
        x, y = np.broadcast_arrays(lon, lat)
        return x, y

    def outline(self) -> Plane:
        """The map's edge, all round."""
        lon = self.west, self.east, self.east, self.west, self.west
        lat = self.south, self.south, self.north, self.north, self.south
        along = np.linspace(0, 4, 401)
        return self(np.interp(along, range(5), lon), np.interp(along, range(5), lat))

    def aspect(self) -> float:
        """Height over width. A thin strip is stretched, so that it can be read."""
        x, y = self.outline()
        return float(np.clip(np.ptp(y) / np.ptp(x) / self._shrinking(), 0.3, 2))

    def _shrinking(self) -> float:
        return np.cos(np.radians(self.middle[1])) if type(self) is MapProjection else 1


class EqualEarth(MapProjection):
    """For the globe (Šavrič, Patterson and Jenny 2019, Int. J. Geogr. Inf. Sci. 33)."""

    _HEIGHT = np.poly1d([0.003796, 0, 0.000893, 0, 0, 0, -0.081106, 0, 1.340264, 0])

    def __call__(self, lon: Any, lat: Any) -> Plane:
        angle = np.arcsin(np.sqrt(0.75) * np.sin(np.radians(lat)))
        x = (lon - self.middle[0]) * np.cos(angle) / np.sqrt(0.75) / self._HEIGHT.deriv()(angle)
        return super().__call__(x, np.degrees(self._HEIGHT(angle)))


class Conic(MapProjection):
    """For a sector: the equidistant conic (Snyder 1987, USGS Professional Paper 1395, §16)."""

    def touching(self) -> tuple[float, float]:
        """The meridian that stands upright, and the parallel at which the cone touches."""
        return self.middle

    def __call__(self, lon: Any, lat: Any) -> Plane:
        meridian, parallel = self.touching()
        radius = np.degrees(1 / np.tan(np.radians(parallel))) + parallel - lat
        angle = np.sin(np.radians(parallel)) * np.radians(lon - meridian)
        return radius * np.sin(angle), -radius * np.cos(angle)


class Polar(Conic):
    """The view from over a pole, with 0° below the north pole and above the south."""

    def touching(self) -> tuple[float, float]:
        return 0, 90 * np.sign(self.middle[1])

    def outline(self) -> Plane:
        return self(np.linspace(0, 360, 361), min(self.south, self.north, key=abs))


def projection_for(west: float, east: float, south: float, north: float) -> MapProjection:
    """The projection that suits a box."""
    box, middle = (west, east, south, north), (south + north) / 2
    nearest, farthest = sorted(np.sign(middle) * np.array([south, north]))
    if east - west > 200 and nearest > -5 and farthest >= 70:
        return Polar(west, west + 360, *((south, 90) if middle > 0 else (-90, north)))
    if east - west > 270 and north - south > 125:
        return EqualEarth(*box)
    if 20 < east - west <= 200 and nearest > 0 and abs(middle) >= 30:
        return Conic(*box)
    return MapProjection(*box)
