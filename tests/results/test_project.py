"""New data on stored modes: which climatology, which months, and which grids."""

import numpy as np
import pytest
import xarray as xr
from fields import MONTHS, TIMES, ocean, write_field
from oracle import whole
from scipy.interpolate import RegularGridInterpolator

import mpieof
from mpieof import InputError

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
LAT, LON = np.arange(-60.0, 61, 20), np.arange(0.0, 360, 30)


def field(lat=LAT, lon=LON, levels=None, steps=13):
    coords = {"time": ("time", TIMES[:steps], {"units": "days since 2000-01-01"})}
    if levels:
        coords["plev"] = "plev", np.array(levels, float), {"units": "Pa"}
    coords |= {"lat": ("lat", lat, NORTH), "lon": ("lon", lon, EAST)}
    values = np.random.default_rng(0).standard_normal([len(c[1]) for c in coords.values()])
    return xr.DataArray(values, coords, tuple(coords), name="x")


def from_the_date_line(x):
    return x.assign_coords(lon=("lon", (x.lon.values + 180) % 360 - 180, EAST)).sortby("lon")


def assert_own_pcs(result, data, **options):
    np.testing.assert_allclose(result.project(data, **options), result.pcs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("memory", [None, "1M"])
def test_a_model_with_another_climate_loses_its_own_climatology(team, tmp_path, memory):
    data = ocean(gaps=True).astype(float)
    options = {"anomaly": "monthly", "detrend": True, "standardize": True, "gaps": "zero"}
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=data), 3, **options)
    model = xr.load_dataarray(tmp_path / "a.nc").astype(float)
    biased = model + 1e3 * np.random.default_rng(1).random((12, 7, 11))[MONTHS]
    with pytest.raises(InputError, match="--climatology none if it holds anomalies, own"):
        result.project(biased)
    assert np.abs(result.project(biased, climatology="stored")).max() > 100
    assert_own_pcs(result, biased, climatology="own", memory=memory)
    with pytest.raises(InputError, match="only one step for each calendar month"):
        result.project(biased[:12], climatology="own")


def test_anomalies_are_projected_as_they_are(team):
    x = field()
    result = mpieof.pca(x + 285, 3, detrend=True)
    with pytest.raises(InputError, match="--climatology"):
        result.project(x)
    patterns = whole(team, result.eofs * result.weights)
    expected = x.values.reshape(13, -1) @ patterns.T
    np.testing.assert_allclose(result.project(x, climatology="none"), expected, atol=1e-9)
    with pytest.raises(InputError, match="--climatology mine: not known"):
        result.project(x, climatology="mine")


def test_the_months_are_those_of_the_result(team, tmp_path):
    path = write_field(team, tmp_path / "a.nc", sst=ocean())
    mpieof.pca(path, 2, months=[12, 1, 2]).save(tmp_path / "result.nc")
    result = mpieof.load(tmp_path / "result.nc")
    assert_own_pcs(result, path)
    np.testing.assert_allclose(result.project(path, months=1), result.pcs[::3], atol=1e-4)
    with pytest.raises(InputError, match="month 7"):
        result.project(path, months=[1, 7])
    assert len(result.project(path, months=[1, 7], climatology="own")) == 12


def test_another_level_is_refused(team):
    x = field(levels=[85000, 50000])
    in_hpa = x.assign_coords(plev=("plev", [850.0, 500], {"units": "hPa"}))
    for result in mpieof.pca(x.sel(plev=50000), 2), mpieof.pca(x.sel(plev=[50000]), 2):
        for other in x.sel(plev=85000), x.sel(plev=[85000]):
            with pytest.raises(InputError, match=r"another level.*85000"):
                result.project(other)
        for same in x.sel(plev=50000), x.sel(plev=[50000]), in_hpa.sel(plev=500):
            assert_own_pcs(result, same)


@pytest.mark.parametrize("lon", [None, (-90, 40), (120, -80), (200, None)])
def test_the_same_grid_in_any_order(team, tmp_path, lon):
    x = field(levels=[85000, 50000, 20000])
    result = mpieof.pca(x, 3, select={"lon": lon, "lat": (-20, 60)} if lon else None)
    other = from_the_date_line(x)[:, ::-1, ::-1].transpose("lon", "time", "lat", "plev")
    team.on_root(lambda: other.rename(lat="y", lon="z").to_netcdf(tmp_path / "a.nc"))
    assert_own_pcs(result, other)
    assert_own_pcs(result, tmp_path / "a.nc", climatology="own")


def test_a_square_grid_is_not_taken_for_its_transpose(team):
    x = field(lat=np.arange(5.0), lon=np.arange(5.0))
    assert_own_pcs(mpieof.pca(x, 2), x.transpose().rename(lat="y", lon="z"))


def test_cells_with_their_own_positions_are_found_in_any_order(team):
    x = field()
    lon, lat = np.meshgrid(LON, LAT)
    coords = {"lat": (("j", "i"), lat + lon / 90, NORTH), "lon": (("j", "i"), lon + lat / 9, EAST)}
    x = xr.DataArray(x.values, {"time": x.time, **coords}, ("time", "j", "i"))
    result = mpieof.pca(x, 2)
    assert_own_pcs(result, x[:, ::-1].roll(i=5, roll_coords=True).transpose())
    with pytest.raises(InputError, match="no cell lies at"):
        result.project(x.assign_coords(lat=(("j", "i"), x.lat.values + 1, NORTH)))


def test_other_points_are_refused(team):
    result = mpieof.pca(field(), 2)
    for other in field(lon=LON + 1), field(lat=LAT[1:]), field(levels=[1, 2]), field()[:, 0]:
        with pytest.raises(InputError, match="another grid"):
            result.project(other)


def test_regridding_is_bilinear_over_the_valid_neighbours(team):
    lat, lon = np.arange(-75.0, 80, 15), np.arange(10.0, 360, 40)
    result = mpieof.pca(field(), 3, select={"lon": (-90, 40)}, anomaly="none", gaps="zero")
    new = field(lat, lon)
    new.values[np.random.default_rng(2).random(new.shape) < 0.1] = np.nan
    padded = np.pad(new.values, [(0, 0), (0, 0), (1, 1)], "wrap").transpose(1, 2, 0)
    axes, grid = (lat, np.r_[-30, lon, 370]), result.to_xarray()
    points = tuple(np.meshgrid(grid.lat, grid.lon % 360, indexing="ij"))
    sums, weights = (
        RegularGridInterpolator(axes, values)(points).reshape(-1, 13)
        for values in (np.nan_to_num(padded), 1.0 * ~np.isnan(padded))
    )
    expected = whole(team, result.eofs * result.weights) @ (sums / weights.clip(1e-30))
    for other in new, from_the_date_line(new)[:, ::-1].transpose():
        np.testing.assert_allclose(result.project(other, regrid=True), expected.T, atol=1e-9)
    for part in new[:, 4:], new[:, :, :4]:
        with pytest.raises(InputError, match="does not reach"):
            result.project(part, regrid=True)


def test_regridding_keeps_levels_and_the_own_climatology(team):
    x = field(levels=[85000, 50000])
    finer = field(np.arange(-60.0, 61, 10), np.arange(0.0, 360, 15), levels=[85000, 50000])
    finer.values[:, :, ::2, ::2] = x.values + 50
    assert_own_pcs(mpieof.pca(x, 2), finer[:, ::-1], regrid=True, climatology="own")


def test_a_valid_range_is_judged_as_in_the_analysis(team, tmp_path):
    x, path = field(), tmp_path / "a.nc"
    team.on_root(lambda: x[:, ::-1].assign_attrs(valid_min=-1.0).to_netcdf(path))
    with pytest.raises(InputError, match="--valid-range"):
        mpieof.pca(x, 2).project(path)
    assert_own_pcs(mpieof.pca(x, 2, valid_range="ignore"), path)


def test_selected_levels_are_found_in_any_unit_of_pressure(team):
    in_pa = field(levels=[85000, 50000, 20000])
    in_hpa = in_pa.assign_coords(plev=("plev", [850.0, 500, 200], {"units": "hPa"}))
    for levels in "level=500", "level=400:900":
        assert_own_pcs(mpieof.pca(in_hpa, 2, select=levels), in_pa[:, ::-1])
    with pytest.raises(InputError, match=r"another level|500"):
        mpieof.pca(in_hpa, 2, select="level=500").project(in_pa[:, ::2])
