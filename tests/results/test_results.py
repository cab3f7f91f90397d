"""What a result says of itself, and what it protects."""

import json
from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import pytest
import xarray as xr
from fields import MONTHS, ocean, write_field
from launching import mpieof as command
from mpi4py import MPI
from oracle import mine
from sweeps import write_matrix

import mpieof
from mpieof import InputError


def test_a_step_with_data_only_at_dropped_points_is_dropped(team, tmp_path):
    data = ocean(gaps=True)
    data[:, [5, 70, 71]] = np.nan
    data[40, 10:16] = np.nan  # within the gap rule only if those three steps do not count
    clean = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=data), 3)
    data[3, [5, 70, 71]] = 1
    result = mpieof.pca(write_field(team, tmp_path / "b.nc", sst=data), 3)
    np.testing.assert_allclose(result.pcs, clean.pcs, atol=1e-4)
    assert "3 steps without data dropped" in str(result)
    assert result.to_xarray().gaps_filled == clean.to_xarray().gaps_filled


def test_shares_of_variables_on_different_grids_follow_area(team):
    def on_cells(values, y, x):
        lat, lon = ((np.arange(n) + 0.5) / n for n in values.shape[1:])
        coords = {
            y: (y, 180 * lat - 90, {"units": "degrees_north"}),
            x: (x, 360 * lon, {"units": "degrees_east"}),
        }
        return xr.DataArray(values, coords, ("time", y, x), attrs={"units": "K"})

    values = np.random.default_rng(0).standard_normal((9, 5, 7))
    fine = on_cells(values.repeat(3, 1).repeat(2, 2), "y", "x")
    both = xr.Dataset({"coarse": on_cells(values, "lat", "lon"), "fine": fine})
    result = mpieof.pca(both, 2, var=["coarse", "fine"]).to_xarray()
    np.testing.assert_allclose((result.eofs_fine**2).sum(("y", "x")), 0.5)


def test_the_summary_says_that_a_trend_line_takes_the_mean_with_it(team):
    summary = str(mpieof.pca(mine(team, ocean()), 2, anomaly="none", detrend=True))
    assert "time mean removed; linear trend removed" in summary
    assert "mean square" not in summary


def test_the_summary_names_the_seasonal_cycle(team, tmp_path):
    noise = np.random.default_rng(0).standard_normal((77, 72))
    seasonal = write_field(team, tmp_path / "a.nc", sst=noise + 3 * np.cos(MONTHS * np.pi / 6))
    assert "seasonal cycle" in (summary := str(mpieof.pca(seasonal, 2)))
    assert "--anomaly monthly" in summary
    assert "seasonal cycle" not in str(mpieof.pca(seasonal, 2, anomaly="monthly"))
    assert "seasonal cycle" not in str(mpieof.pca(write_field(team, tmp_path / "b.nc", x=noise), 2))


def test_no_output_replaces_an_input(team, tmp_path):
    path, stored = write_field(team, tmp_path / "a.nc", sst=ocean()), tmp_path / "result.nc"
    before, result = path.read_bytes(), mpieof.pca(path, 2)
    result.save(stored)
    loaded = mpieof.load(stored)
    for each in result, result.rotate(), loaded, mpieof.pca(xr.load_dataarray(path), 2):
        with pytest.raises(InputError, match="also an input"):
            each.save(path, overwrite=True)
        with pytest.raises(InputError, match="also an input"):
            each.reconstruct(output=path, overwrite=True)
    with pytest.raises(InputError, match="also an input"):
        loaded.project(path, output=stored, overwrite=True)
    assert path.read_bytes() == before


def test_changing_an_array_leaves_the_result_as_it_was(team, tmp_path):
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=ocean()), 2)
    before = result.to_xarray().copy(deep=True)
    names = "eofs", "pcs", "singular_values", "residual", "mean", "weights", "regression"
    for array in (getattr(result, name) for name in names):
        if array.flags.writeable:
            array *= -2
    for variable in result.to_xarray().data_vars.values():
        variable.values *= -2
    xr.testing.assert_identical(result.to_xarray(), before)


def test_results_load_from_threads(tmp_path):
    result = mpieof.pca(ocean(), 3, comm=MPI.COMM_SELF)
    result.save(tmp_path / "a.nc")
    with ThreadPoolExecutor(4) as pool:
        for each in pool.map(
            lambda _: mpieof.load(tmp_path / "a.nc", comm=MPI.COMM_SELF), range(24)
        ):
            np.testing.assert_array_equal(each.pcs, result.pcs)


def test_a_backslash_is_part_of_a_name(team, tmp_path):
    team.on_root((tmp_path / "a").mkdir)
    results = {"a/b.nc": mpieof.pca(mine(team, ocean(1)), 2)}
    results["a\\b.nc"] = mpieof.pca(mine(team, ocean(2)), 2)
    for name, result in results.items():
        result.save(tmp_path / name)
    for name, result in results.items():
        np.testing.assert_array_equal(mpieof.load(tmp_path / name).pcs, result.pcs)


def test_an_experiment_that_finished_before_an_option_existed_stays_finished(tmp_path):
    write_matrix(tmp_path / "a.h5")
    sweep = 'name = "sea"\ninputs = ["a.h5"]\nk = 2\n'
    (tmp_path / "mpieof.toml").write_text(sweep)
    assert "to do" in command("run", cwd=tmp_path).stdout
    (path,) = tmp_path.glob("data/*.nc")
    with netCDF4.Dataset(path, "a") as file:
        settings = json.loads(file.mpieof_settings)
        for name in "months", "detrend", "max_missing", "stamps":
            del settings[name], settings["fingerprint"][name]
        file.mpieof_settings = json.dumps(settings)
    assert "finished, so skipped" in command("run", cwd=tmp_path).stdout
    assert mpieof.load(path, comm=MPI.COMM_SELF).reconstruct().shape == (203, 31)
    (tmp_path / "mpieof.toml").write_text(sweep + "detrend = true\n")
    assert "was made with other detrend" in command("run", cwd=tmp_path).stderr


def test_a_result_with_text_loads_while_xarray_has_it_open(tmp_path):
    names = [f"site {i}" for i in range(77)]
    field = xr.DataArray(ocean().T, {"name": ("station", names)}, ("time", "station"))
    mpieof.pca(field, 2, comm=MPI.COMM_SELF).save(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as opened:
        for _ in range(3):
            loaded = mpieof.load(tmp_path / "a.nc", comm=MPI.COMM_SELF).to_xarray()
            assert loaded.name.values.tolist() == opened.name.values.tolist() == names


@pytest.mark.parametrize(("third", "marked"), [(2.99, True), (1, False)])
def test_a_last_mode_that_is_not_distinct_is_marked(team, tmp_path, third, marked):
    random, sigma = np.random.default_rng(0), np.r_[9, 3, third, np.full(118, 0.1)]
    left, right = (np.linalg.qr(random.standard_normal((n, 121)))[0] for n in (151, 121))
    result = mpieof.pca(mine(team, left * sigma @ right.T), 2, anomaly="none")
    result.save(tmp_path / "a.nc")
    for each in result, mpieof.load(tmp_path / "a.nc"):
        assert ("* Not distinct" in str(each)) == marked
