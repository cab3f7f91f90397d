"""Projections and coastlines, against what is known of the Earth."""

import numpy as np
import pytest

from mpieof.plotting.coasts import coastlines
from mpieof.plotting.projection import Conic, EqualEarth, MapProjection, Polar, projection_for

REGIONS = [
    ((0, 360, -90, 90), EqualEarth),
    ((-180, 180, 20, 90), Polar),
    ((0, 360, -90, -40), Polar),
    ((-80, 40, 20, 80), Conic),
    ((100, 180, -60, -10), Conic),
    ((20, 380, -30, 30), MapProjection),
    ((-12, 4, 48, 60), MapProjection),
]


@pytest.mark.parametrize(("box", "kind"), REGIONS)
def test_a_region_gets_its_projection_and_is_not_mirrored(box, kind):
    projection = projection_for(*box)
    assert type(projection) is kind
    lon, lat = projection.middle
    x, y = projection(lon + np.array([0, 0.1, 0]), lat + np.array([0, 0, 0.1]))
    assert np.linalg.det([x[1:] - x[0], y[1:] - y[0]]) > 0


def test_equal_earth_keeps_areas():
    lat, step = np.arange(-85.0, 90, 10), 1e-4
    projection = EqualEarth(-180, 180, -90, 90)
    width = projection(51, lat)[0] - projection(50, lat)[0]
    height = (projection(50, lat + step)[1] - projection(50, lat - step)[1]) / (2 * step)
    np.testing.assert_allclose(width * height, np.cos(np.radians(lat)), rtol=1e-6)


@pytest.mark.parametrize(
    ("box", "cape", "within"),
    [((20, 380, -60, 60), (352, 37), 1.5), ((-12, 4, 48, 60), (-5.715, 50.066), 0.05)],
)
def test_coasts_pass_a_cape_as_closely_as_the_map_needs(box, cape, within):
    x, y = coastlines(MapProjection(*box))
    assert np.nanmin(np.hypot(x - cape[0], y - cape[1])) < within


@pytest.mark.parametrize("west", [-180, 0, 25])
def test_no_coast_jumps_across_the_map_or_follows_a_cut(west):
    x, y = coastlines(MapProjection(west, west + 360, -90, 90))
    assert np.nanmax(abs(np.diff(x))) < 30
    assert not np.any((x[1:] % 180 == 0) & (np.diff(x) == 0) & (abs(np.diff(y)) > 0.5))
    assert np.nanmin(y) > -86
