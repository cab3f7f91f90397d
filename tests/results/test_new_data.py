"""New data goes through a result's time means, filters and removals, on any grid."""

import numpy as np
import pytest
from cf_files import EAST, NORTH, noise, write

import mpieof

LAT, LON = np.arange(-60.0, 61, 15), np.arange(0.0, 360, 30)
TIME = (
    "time",
    2.5 + 5 * np.arange(72 * 6),
    {"units": "days since 2000-01-01", "calendar": "360_day"},
)


@pytest.mark.parametrize(
    "options",
    [
        {"season": "DJF", "detrend": True},
        {"resample": "monthly", "anomaly": "monthly", "filter": "4m:", "months": "JJA"},
        {"resample": "monthly", "remove": "global-mean", "select": ["lon=-70:70", "lat=0:"]},
        {"resample": "annual", "average": "lat", "select": ["lon=100:"]},
    ],
)
def test_an_ensemble_on_a_finer_grid(team, tmp_path, options):
    """The finer grid holds the coarse one's points, and the second member is the analysed data."""
    data = noise(2, len(TIME[1]), len(LAT), len(LON))

    def files():
        axes = {"time": TIME, "lat": ("lat", LAT[::2], NORTH), "lon": ("lon", LON[::2], EAST)}
        write(tmp_path / "coarse.nc", **axes, v=("time lat lon", data[1, :, ::2, ::2]))
        axes |= {"lat": ("lat", LAT[::-1], NORTH), "lon": ("lon", LON, EAST)}
        packed = (2 * data[:, :, ::-1]).astype("i2")
        write(tmp_path / "fine.nc", **axes, v=("ens time lat lon", packed, {"scale_factor": 0.5}))

    team.on_root(files)
    mpieof.pca(tmp_path / "coarse.nc", 3, comm=team, **options).save(tmp_path / "r.nc")
    result = mpieof.load(tmp_path / "r.nc", comm=team)
    first, second = np.split(result.project(tmp_path / "fine.nc", regrid=True), 2)
    np.testing.assert_allclose(second, result.pcs, atol=1e-6)
    assert not np.allclose(first, second, atol=1)


@pytest.mark.parametrize("removal", ["member-climatology", "ensemble-mean"])
def test_a_single_run_on_the_modes_of_an_ensemble(team, tmp_path, removal):
    data = noise(3, len(TIME[1]), len(LAT), len(LON)).astype(float)
    axes = {"time": TIME, "lat": ("lat", LAT, NORTH), "lon": ("lon", LON, EAST)}
    models = team.on_root(lambda: write(tmp_path / "m.nc", **axes, v=("ens time lat lon", data)))
    run = team.on_root(lambda: write(tmp_path / "r.nc", **axes, v=("time lat lon", data[0] + 7)))
    result = mpieof.pca(models, 2, remove=removal, weights="none", comm=team)
    if removal == "ensemble-mean":
        with pytest.raises(mpieof.InputError, match="has no members"):
            result.project(run)
    pcs = result.project(run, climatology="own" if removal == "ensemble-mean" else None)
    expected = np.tensordot(data[0] - data[0].mean(0), result.to_xarray().eofs, ([1, 2], [1, 2]))
    np.testing.assert_allclose(pcs, expected, atol=1e-8)


def test_complex_pcs_come_as_one_data_array(team, tmp_path):
    axes = {"time": TIME, "lat": ("lat", LAT, NORTH), "lon": ("lon", LON, EAST)}
    data = "time lat lon", noise(len(TIME[1]), len(LAT), len(LON))
    path = team.on_root(lambda: write(tmp_path / "v.nc", **axes, v=data))
    result = mpieof.pca(path, 2, hilbert=True, comm=team)
    pcs = result.project(path, as_xarray=True)
    assert pcs.dims == ("time", "mode")
    np.testing.assert_allclose(pcs, result.project(path), atol=1e-10)


def test_annual_means_do_not_lose_the_climatology_of_one_month(team, tmp_path):
    def files():
        for name, days in ("months", 30), ("years", 360):
            ends = days * (np.arange(2160 // days)[:, None] + np.array([0.0, 1]))
            time = "time", ends.mean(axis=1), TIME[2] | {"bounds": "ends"}
            data = "time x", noise(len(ends), 4)
            write(tmp_path / f"{name}.nc", time=time, ends=("time two", ends), v=data)

    team.on_root(files)
    result = mpieof.pca(tmp_path / "months.nc", 2, anomaly="monthly", comm=team)
    with pytest.raises(mpieof.InputError, match="means of 360 days"):
        result.project(tmp_path / "years.nc")
    assert result.project(tmp_path / "years.nc", climatology="own").shape == (6, 2)


@pytest.mark.parametrize("months", [3, 12])
def test_sparse_steps_without_bounds_may_be_long_means(team, tmp_path, months):
    def files():
        stamps, data = 15.0 + 30 * np.arange(72), noise(72, 4)
        for name, steps in ("all", np.s_[:]), ("some", np.s_[::months]):
            time = "time", stamps[steps], TIME[2]
            write(tmp_path / f"{name}.nc", time=time, v=("time x", data[steps]))

    team.on_root(files)
    result = mpieof.pca(tmp_path / "all.nc", 2, anomaly="monthly", comm=team)
    with pytest.raises(mpieof.InputError, match=f"{30 * months} days apart.*--climatology stored"):
        result.project(tmp_path / "some.nc")
    pcs = result.project(tmp_path / "some.nc", climatology="stored")
    np.testing.assert_allclose(pcs, result.pcs[::months], atol=1e-8)
    pcs = result.project(tmp_path / "all.nc", months=list(range(1, 13, months)))
    np.testing.assert_allclose(pcs, result.pcs[::months], atol=1e-8)
