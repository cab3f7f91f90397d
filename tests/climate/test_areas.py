"""Areas where the metadata misleads: holes, wrong bounds, copies of cells, lists of points."""

import numpy as np
import pytest
import xarray
from cf_files import (
    AREAS,
    DATA,
    EAST,
    LAT,
    LON,
    NORTH,
    alone,
    assert_areas,
    assert_usable,
    bands,
    cells,
    edges,
    noise,
    regular,
    write,
)

import mpieof
from mpieof import InputError
from mpieof.climate.weights.cells import Curvilinear
from mpieof.plotting.sheet import sheet_of


@pytest.mark.parametrize("guessed_bounds", [False, True])
@pytest.mark.parametrize(
    "lat", [[-85, -75, -65, 65, 75, 85], [-80, -70, 0, 60, 70], [70, 60, 50, -40]]
)
def test_cells_beside_a_hole_keep_their_size(tmp_path, lat, guessed_bounds):
    lat, lon = np.array(lat, float), np.array([0.0, 10, 120, 130, 140, 340, 350])
    changes = {"lat": ("lat", lat, NORTH | {"bounds": "b"}), "lon": ("lon", lon, EAST)}
    changes["b"] = ("lat two", cells(edges(lat))) if guessed_bounds else None
    path = regular(tmp_path / "a.nc", noise(5, len(lat), len(lon)), **changes)
    assert_areas(alone(path), np.repeat(np.cos(np.radians(lat)), len(lon)))


def test_true_bounds_may_be_very_uneven(tmp_path):
    ends = np.array([-90.0, -10, -5, 0, 90])
    lat = "lat", cells(ends).mean(axis=1), NORTH | {"bounds": "b"}
    path = regular(tmp_path / "a.nc", lat=lat, b=("lat two", cells(ends)))
    assert_areas(alone(path), np.repeat(bands(ends), 6))


@pytest.mark.parametrize("wrong", [slice(None), slice(2, 3)])
@pytest.mark.parametrize("junk", [[0, 0], [0, 7e-310], [np.nan, np.nan], [-1e30, 1e30]])
def test_bounds_that_were_never_written(tmp_path, wrong, junk):
    y, x = cells(edges(LAT)), cells(edges(LON))
    y[wrong] = x[wrong] = junk
    axes = {
        "lat": ("lat", LAT, NORTH | {"bounds": "y"}),
        "lon": ("lon", LON, EAST | {"bounds": "x"}),
    }
    result = alone(regular(tmp_path / "a.nc", **axes, y=("lat two", y), x=("lon two", x)))
    assert_areas(result, AREAS)
    assert ("from bounds" in str(result)) == (wrong != slice(None))


def patch(rows=20, columns=17):
    """The centres, corners and areas of cells of 0.2°."""
    lat, lon = np.meshgrid(40 + 0.2 * np.arange(rows), 10 + 0.2 * np.arange(columns), indexing="ij")
    y, x = lat[..., None] + [0.1, -0.1, -0.1, 0.1], lon[..., None] + [-0.1, -0.1, 0.1, 0.1]
    return lat, lon, y, x, np.cos(np.radians(lat))


def with_corners(path, lat, lon, y=None, x=None, data=None):
    dims = "j i" if lat.ndim == 2 else "cell"
    data = noise(5, *lat.shape) if data is None else data
    return write(
        path,
        lat=(dims, lat, NORTH | {"bounds": "y"}),
        lon=(dims, lon, EAST | {"bounds": "x"}),
        y=None if y is None else (f"{dims} n", y),
        x=None if x is None else (f"{dims} n", x),
        v=(f"time {dims}", data, {"coordinates": "lat lon"}),
    )


@pytest.mark.parametrize("listed", [False, True])
def test_cells_with_wrong_corners_get_the_area_of_their_neighbours(team, tmp_path, listed):
    lat, lon, y, x, areas = patch()
    x[0, -1, 2:], y[-1, :, 0], y[7, 7], x[7, 7], x[9, 3] = (290, 0), -60, 0, 0, x[9, 3] * 9
    arrays = [a.reshape(-1, *a.shape[2:]) if listed else a for a in (lat, lon, y, x)]
    path = team.on_root(lambda: with_corners(tmp_path / "a.nc", *arrays))
    assert_areas(mpieof.pca(path, 1), areas, rtol=1e-2 if listed else 1e-4)


@pytest.mark.parametrize("bounded", [False, True])
def test_latitudes_of_1e30(team, tmp_path, bounded):
    lat, lon, y, x, areas = patch()
    data = noise(5, *lat.shape)
    lat[4:9, 5:11] = lon[4:9, 5:11] = y[4:9, 5:11] = x[4:9, 5:11] = lat[15, 3] = 1e30
    data[:, 4:9, 5:11] = areas[4:9, 5:11] = np.nan
    corners = (y, x) if bounded else ()
    path = team.on_root(lambda: with_corners(tmp_path / "a.nc", lat, lon, *corners, data=data))
    assert_areas(mpieof.pca(path, 1), areas, rtol=5e-3)


def test_holes_and_unwritten_corners_in_a_curvilinear_grid(tmp_path):
    lat, lon, y, x, areas = (a[np.r_[:4, 15:20]][:, np.r_[:3, 8, 14:17]] for a in patch())
    result = alone(with_corners(tmp_path / "a.nc", lat, lon, 0 * y, 1e-30 * x))
    assert_areas(result, areas, rtol=5e-3)
    assert "from coordinates" in str(result)


def test_an_area_does_not_depend_on_the_box_it_is_asked_for_in():
    lat, lon, y, x, _ = patch(40, 30)
    rng = np.random.default_rng(0)
    lat[rng.random(lat.shape) < 0.3], x[rng.random(lat.shape) < 0.2] = np.nan, 0
    grid = Curvilinear(lat, lon, (y, x))
    everywhere = grid.areas((slice(0, 40), slice(0, 30)))
    for box in np.s_[0:1, 0:30], np.s_[13:25, 11:12], np.s_[39:40, 20:30]:
        np.testing.assert_array_equal(grid.areas(box), everywhere[box])


def test_a_thinned_grid_keeps_uneven_cells_whose_centres_are_offset():
    lat, lon = np.meshgrid(np.arange(-40.0, 41, 20), np.arange(0.0, 101, 20), indexing="ij")
    widths = np.ones(lat.shape)
    widths[2, 3] = 2
    y = lat[..., None] + [0, 0, 1, 1]
    x = lon[..., None] + widths[..., None] * [0, 1, 1, 0]
    x[1, 1, 2] += 60  # a wrong corner must still be found
    areas = Curvilinear(lat, lon, (y, x)).areas(np.s_[0:5, 0:6])
    true = np.radians(widths) * (np.sin(np.radians(lat + 1)) - np.sin(np.radians(lat)))
    assert areas[1, 1] == pytest.approx(true[1, 1], rel=0.05)
    true[1, 1] = areas[1, 1]
    np.testing.assert_allclose(areas, true, rtol=1e-3)


def test_a_meridian_stored_twice_counts_once(team, tmp_path):
    data = noise(5, 2, 4, 6)[..., [*range(6), 0]]
    data[:, 1, 2, 0] = np.nan  # here only the copy has data
    changes = {"lon": ("lon", np.r_[LON, 360.00002], EAST), "v": ("time band lat lon", data)}
    path = team.on_root(lambda: regular(tmp_path / "a.nc", **changes))
    areas = np.stack([np.c_[AREAS, np.full(4, np.nan)]] * 2)
    areas[1, 2, [0, 6]] = areas[1, 2, [6, 0]]
    assert_areas(mpieof.pca(path, 1), areas, rtol=1e-5)


def test_nemos_halos_and_fold_count_once(team, tmp_path):
    lat, lon = np.meshgrid(np.arange(12.0), np.arange(-10, 361, 10.0), indexing="ij")
    lat[-1], lon[-1] = lat[-3, ::-1], lon[-3, ::-1]
    path = team.on_root(lambda: with_corners(tmp_path / "a.nc", lat.astype("f4"), lon.astype("f4")))
    used = ~np.isnan(mpieof.pca(path, 1).to_xarray().weights.values)
    assert used[:-1, 1:-1].all() and used.sum() == 11 * 36


def test_stations_in_a_table_stop_but_a_sparse_mask_does_not(team, tmp_path):
    data = np.where(np.eye(6)[[3, 0, 5, 1, 4, 2]], noise(5, 6, 6), np.nan)
    lat, lon = ("lat", [1.0, 3, 9, 10, 25, 28], NORTH), ("lon", [0.0, 7, 9, 20, 21, 40], EAST)
    table = team.on_root(lambda: regular(tmp_path / "a.nc", data, lat=lat, lon=lon))
    with pytest.raises(InputError, match=r"stations.*--weights"):
        mpieof.pca(table, 1)
    assert_areas(mpieof.pca(table, 1, weights="none"), 1 + 0 * data[0])
    masked = team.on_root(lambda: regular(tmp_path / "b.nc", data, lat=("lat", LON / 9, NORTH)))
    assert_areas(mpieof.pca(masked, 1), np.cos(np.radians(LON / 9))[:, None] + 0 * data[0])


@pytest.mark.parametrize("first", [0, 1])
def test_gathered_points(team, tmp_path, first):
    land = np.array([23, 1, 2, 7, 12, 13, 20], "i4")
    changes = {
        "land": ("land", land + first, {"compress": "lat lon"}),
        "z": ("z", [1.0, 2, 5], {"units": "m", "positive": "down"}),
        "v": ("time z land", noise(5, 3, 7)),
    }
    path = team.on_root(lambda: regular(tmp_path / "a.nc", **changes))
    volumes = np.outer([1, 2, 3], AREAS.ravel()[land])
    assert_areas(mpieof.pca(path, 1), volumes)
    assert_areas(mpieof.pca(path, 1, select="lat=0:"), volumes[:, land >= 12])


def test_gathered_points_can_be_drawn_and_need_their_grid(tmp_path):
    land = "land", np.array([1, 8, 23], "i4"), {"compress": "lat lon"}
    path = regular(tmp_path / "a.nc", land=land, v=("time land", noise(5, 3)))
    sheet = sheet_of((result := alone(path)).fields[0].grid, {})
    assert sheet.y.values.tolist() == [-50, -10, 70]
    assert (sheet.x.values % 360).tolist() == [60, 120, 300]
    assert_usable(result, path, tmp_path)
    with pytest.raises(InputError, match="gathered from"):
        alone(xarray.load_dataset(path).v)


def test_degrees_west(tmp_path):
    lon = "lon", LON, {"units": "degrees_west", "bounds": "b"}
    ends = np.array([-10.0, 10, 100, 150, 200, 280, 350])
    path = regular(tmp_path / "a.nc", lon=lon, b=("lon two", cells(ends)))
    assert_areas(alone(path, select="lon=-130:-50"), (AREAS * np.diff(ends))[:, 1:3])


def test_uneven_axes_of_a_projection(tmp_path):
    y, x = (
        (dim, values, {"standard_name": f"projection_{dim}_coordinate", "units": "km"})
        for dim, values in (("y", LAT), ("x", LON))
    )
    path = write(tmp_path / "a.nc", y=y, x=x, v=("time y x", DATA))
    assert_areas(alone(path), np.repeat(np.diff(edges(LAT)), 6))


def test_variables_on_different_grids_share_by_area(tmp_path):
    """The second has twice the cells, on half the area, which its file gives in km²."""
    half = 2 * np.pi * 6371.0**2
    changes = {
        "lat": ("lat", [-67.5, -22.5, 22.5, 67.5], NORTH),
        "w": ("time cell", noise(5, 48), {"cell_measures": "area: area"}),
        "area": ("cell", np.full(48, half / 48), {"units": "km2"}),
    }
    maps = alone(regular(tmp_path / "a.nc", **changes), var=["v", "w"]).to_xarray()
    assert float((maps.weights_v**2).sum() / (maps.weights_w**2).sum()) == pytest.approx(2)


def test_a_meridian_counts_once_without_latitudes_too(tmp_path):
    path = write(tmp_path / "a.nc", lon=("lon", [0, 120, 240, 360]), v=("time lon", noise(5, 4)))
    assert_areas(alone(path), [1, 1, 1, np.nan])


def test_positions_that_are_rounded_or_unwritten_are_no_copies(tmp_path):
    assert_areas(alone(regular(tmp_path / "a.nc", lon=("lon", 0 * LON, EAST))), AREAS)
    lat, lon, *_ = patch()
    path = with_corners(tmp_path / "b.nc", np.round(lat * 2) / 2, np.round(lon * 2) / 2)
    assert not np.isnan(alone(path, weights="coslat").weights).any()


def test_a_2d_grid_whose_first_row_is_the_pole(team, tmp_path):
    rows = np.arange(90.0, 80, -1)
    lat, lon = np.meshgrid(rows, np.arange(0.0, 40, 2), indexing="ij")
    path = team.on_root(lambda: with_corners(tmp_path / "a.nc", lat, lon))
    assert_areas(mpieof.pca(path, 1), np.repeat(bands(edges(rows)), 20), rtol=1e-3)


@pytest.mark.parametrize("prefix", ["", "grid_"])
def test_plain_degrees_are_not_degrees_south(tmp_path, prefix):
    lat, lon = (
        (name[:3], values, {"units": "degrees", "standard_name": prefix + name})
        for name, values in (("latitude", LAT), ("longitude", LON))
    )
    result = alone(regular(tmp_path / "a.nc", lat=lat, lon=lon))
    assert_areas(result, AREAS)
    np.testing.assert_array_equal(result.to_xarray().lat, LAT)
    np.testing.assert_array_equal(result.to_xarray().lon, LON)


def test_the_summary_says_that_mom6_axes_are_nominal(tmp_path):
    lat = "lat", LAT, NORTH | {"long_name": "h point nominal latitude"}
    assert "from nominal axes" in str(alone(regular(tmp_path / "a.nc", lat=lat)))
    assert "nominal" not in str(alone(regular(tmp_path / "b.nc")))
