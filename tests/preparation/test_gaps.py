"""Gaps are filled from the modes, and projected around. The truth is what was there before."""

import iris_sample_data
import numpy as np
import pytest
import xarray as xr
from fields import MONTHS, TIMES, ocean, write_field
from mpi4py import MPI
from oracle import mine, prepared, whole
from scipy.ndimage import gaussian_filter

import mpieof
from mpieof import InputError
from mpieof.cli.main import build_parser
from mpieof.matrix.kernels import choice, gappy
from mpieof.preparation.gaps import learning, step


def clouds(shape, share, widths):
    field = gaussian_filter(np.random.default_rng(1).standard_normal(shape), widths)
    return field > np.quantile(field, 1 - share)


def cloudy(points=301, steps=47, rank=3, noise=0.1, share=0.3):
    """(points, steps) data of some rank, and the same under clouds."""
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((points, rank)) @ rng.standard_normal((rank, steps))
    truth += noise * rng.standard_normal(truth.shape) + 280 + 5 * rng.random((points, 1))
    return truth, np.where(clouds(truth.shape, share, (4, 0)), np.nan, truth)


def filled(team, data, **options):
    return whole(team, mpieof.fill(mine(team, data), **options).T).T


def error(values, truth, data):
    return np.sqrt(np.mean((values - truth)[np.isnan(data)] ** 2))


@pytest.mark.parametrize(("share", "dineof"), [(0.08, 0.285), (0.5, 0.373)])
def test_el_nino_keeps_its_strength_under_clouds(share, dineof):
    clear = xr.load_dataset(f"{iris_sample_data.path}/ostia_monthly.nc").surface_temperature
    data = clear.where(~clouds(clear.shape, share, (0, 2, 6)))
    options = {"anomaly": "monthly", "max_missing": 0.95, "comm": MPI.COMM_SELF}
    truth, result = mpieof.pca(clear, 3, **options), mpieof.pca(data, 3, **options)
    assert result.explained_variance_ratio[0] == pytest.approx(0.659, abs=0.01)
    amplitudes = [np.sqrt(np.nansum(each.regression[0] ** 2)) for each in (result, truth)]
    assert amplitudes[0] == pytest.approx(amplitudes[1], rel=0.02)
    for pcs in (result.pcs, result.project(data), truth.project(data)):
        assert pcs[:, 0].std() == pytest.approx(truth.pcs[:, 0].std(), rel=0.02)
        assert np.corrcoef(pcs[:, 0], truth.pcs[:, 0])[0, 1] > 0.998
    values = mpieof.fill(data, as_xarray=True, comm=MPI.COMM_SELF)
    assert np.sqrt(((values - clear).where(data.isnull()) ** 2).mean()) < 0.92 * dineof


def test_the_modes_and_their_error_are_found_and_kept(team, tmp_path):
    truth, data = cloudy()
    result = mpieof.pca(mine(team, data), 4, max_missing=0.9)
    sigma = np.linalg.svd(prepared(truth), compute_uv=False)
    np.testing.assert_allclose(result.singular_values[:3], sigma[:3], rtol=3e-3)
    result.save(tmp_path / "a.nc")
    stored = mpieof.load(tmp_path / "a.nc")
    assert stored.fill_modes == 3
    assert stored.fill_error == pytest.approx([error(filled(team, data), truth, data)], rel=0.15)
    assert f"{np.isnan(data).sum():,} gaps filled from 3 modes" in repr(stored)
    assert "zero anomaly" not in repr(stored)


def test_data_of_low_rank_is_restored(team):
    truth, data = cloudy(noise=0)
    values = filled(team, data)
    np.testing.assert_allclose(values, truth, rtol=0, atol=1e-3)
    np.testing.assert_array_equal(values[~np.isnan(data)], data[~np.isnan(data)])


@pytest.mark.parametrize("standardize", [False, True])
def test_noise_gets_no_modes_and_keeps_its_variance(team, standardize):
    truth, data = cloudy(rank=0, noise=2)
    result = mpieof.pca(mine(team, data), 2, max_missing=0.9, standardize=standardize)
    assert result.fill_modes == 0
    assert "modes did no better" in repr(result)
    total = len(truth) if standardize else truth.var(axis=1, ddof=1).sum()
    assert result.total_variance == pytest.approx(total, rel=0.04)
    assert np.mean(whole(team, result.standard_deviation) ** 2) == pytest.approx(4, rel=0.05)


def test_the_total_variance_is_right_where_seasons_differ_in_size(team, tmp_path):
    rng = np.random.default_rng(0)
    anomalies = (
        rng.standard_normal((77, 30)) / np.arange(1, 31) ** 0.5 @ rng.standard_normal((30, 72))
    )
    seasons = np.geomspace(0.1, 30, 77)[:, None] * np.sin(np.pi * MONTHS / 6)
    clear = seasons + anomalies * np.geomspace(1, 3, 77)[:, None]
    gappy = np.where(rng.random(clear.shape) < 0.3, np.nan, clear)
    truth, result = (
        mpieof.pca(
            write_field(team, tmp_path / name, sst=data), 2, anomaly="monthly", max_missing=1
        )
        for name, data in (("clear.nc", clear), ("gappy.nc", gappy))
    )
    assert result.total_variance == pytest.approx(truth.total_variance, rel=0.025)


@pytest.mark.parametrize("memory", ["1G", "16K"])
def test_an_average_keeps_the_variance_that_filled_values_lack(team, tmp_path, memory):
    rng = np.random.default_rng(0)
    clear = rng.standard_normal((77, 72)) * np.geomspace(1, 3, 77)[:, None]
    gappy = np.where(rng.random(clear.shape) < 0.3, np.nan, clear)
    options = {"average": "lat", "max_missing": 1, "memory": memory, "scratch": tmp_path}
    truth, result = (
        mpieof.pca(write_field(team, tmp_path / name, sst=data), 2, **options)
        for name, data in (("clear.nc", clear), ("gappy.nc", gappy))
    )
    assert result.total_variance == pytest.approx(truth.total_variance, rel=0.08)


def test_neither_k_nor_ranks_nor_streaming_change_the_answer(team, tmp_path, monkeypatch):
    monkeypatch.setattr(step, "LEAST_VALUES", 1)  # so that only a part of the rows is learned from
    data = cloudy(points=701, noise=0.5)[1]
    alone = mpieof.pca(data, 2, max_missing=0.9, comm=MPI.COMM_SELF)
    shared = mpieof.pca(mine(team, data), 5, max_missing=0.9, memory="16K", scratch=tmp_path)
    assert "streamed" in repr(shared)
    np.testing.assert_array_equal(shared.fill_error, alone.fill_error)
    np.testing.assert_allclose(shared.singular_values[:2], alone.singular_values, rtol=1e-5)


def test_modes_of_training_rows_are_refined_on_all_rows(team, monkeypatch):
    truth, data = cloudy(points=1501, rank=8, noise=0.5)
    best = error(filled(team, data), truth, data)
    monkeypatch.setattr(step, "MOST_VALUES", 1)
    refined = error(filled(team, data), truth, data)
    monkeypatch.setattr(step, "REFINEMENTS", 0)
    assert refined < 1.02 * best < 0.99 * error(filled(team, data), truth, data)


def test_a_long_record_is_learned_from_as_many_rows_as_fit(team, tmp_path, monkeypatch):
    def recorded(loaded, share, original=step.passes.training_rows):
        shares.append(share)
        return original(loaded, share)

    shares, (truth, data) = [], cloudy()
    monkeypatch.setattr(step, "MOST_VALUES", 40 * 47)  # so that 47 steps are a long record
    monkeypatch.setattr(step.passes, "training_rows", recorded)
    for memory in ("1G", "16K"):
        assert error(filled(team, data, memory=memory, scratch=tmp_path), truth, data) < 0.12
    assert shares == pytest.approx([128 / 301, 40 / 301])


def test_an_iteration_that_does_not_settle_gets_fewer_modes(team, monkeypatch):
    def restless(fit, *data, iterate=learning.iterate):
        fit = iterate(fit, *data)
        return learning.Fit(fit.model, fit.factors, settled=fit.model.modes < 3)

    monkeypatch.setattr(learning, "iterate", restless)
    result = mpieof.pca(mine(team, cloudy()[1]), 2, max_missing=0.9)
    assert "from 2 modes (with more modes, the iteration did not settle)" in repr(result)


def test_a_land_mask_alone_changes_no_bit(team):
    ours, zero = (mpieof.pca(mine(team, ocean()), 3, gaps=gaps) for gaps in ("fill", "zero"))
    np.testing.assert_array_equal(ours.pcs, zero.pcs)
    assert ours.arrays.keys() == zero.arrays.keys()


@pytest.mark.parametrize(
    "options",
    [
        {"anomaly": "monthly", "detrend": True, "standardize": True},
        {"anomaly": "monthly", "base_period": "2001:2004"},
        {"anomaly": "daily", "harmonics": 2},
        {"anomaly": "none"},
        {"anomaly": "monthly", "remove": "global-mean", "select": "lat=-20:60"},
        {"average": "lat"},
    ],
)
def test_every_preparation_of_variables_in_unlike_units(team, tmp_path, options):
    rng = np.random.default_rng(3)
    a, b = (rng.standard_normal((2, 77, 3)) * [3, 2, 1]) @ rng.standard_normal((3, 72))
    a += 280 + 9 * rng.random((77, 12))[:, MONTHS] + rng.random((77, 1)) * TIMES / 500
    clear = {"a": a, "b": 1e5 + 1e3 * (b + 0.1 * rng.standard_normal(b.shape))}
    hidden = clouds((2, *a.shape), 0.15, (0, 1, 0))
    gappy = {k: np.where(gaps, np.nan, clear[k]) for k, gaps in zip(clear, hidden, strict=True)}
    truth, result = (
        mpieof.pca(path, 2, var=["a", "b"], max_missing=0.5, **options)
        for name, data in (("clear.nc", clear), ("gappy.nc", gappy))
        for path in [write_field(team, tmp_path / name, units={"b": "Pa"}, **data)]
    )
    for name in ("explained_variance", "explained_variance_ratio"):
        np.testing.assert_allclose(result[name], truth[name], rtol=0.03)
    assert result.fill_error[0] < 2 < 50 < result.fill_error[1] < 500


@pytest.mark.parametrize("shape", [(1, 9), (2, 3), (9, 2), (3, 40)])
def test_tiny_and_constant_data(team, shape):
    data = np.r_[np.random.default_rng(0).standard_normal(shape), np.full((1, shape[1]), 7.0)]
    data[0, 0] = data[-1, -1] = np.nan
    values = filled(team, data)
    assert values[-1, -1] == 7
    assert abs(values[0, 0]) < 4
    assert np.isfinite(mpieof.pca(mine(team, data), 1, max_missing=0.5).total_variance)


@pytest.mark.parametrize("memory", ["1G", "4K"])
def test_the_command_writes_every_valid_value(team, tmp_path, memory, monkeypatch, capsys):
    monkeypatch.setattr("mpieof.preparation.memory.piece_bytes", lambda *_, **__: 700)
    data = ocean(gaps=True)
    data[31::3, :4] = data[:, 17] = data[41, 2:] = np.nan  # late points, a step, a hopeless point
    path = write_field(team, tmp_path / "a.nc", sst=data, chunks=(1, 7, 11))
    words = ["fill", path, "-o", tmp_path / "b.nc", "--memory", memory]
    arguments = build_parser().parse_args(map(str, words))
    arguments.run(arguments, team)
    assert ("69 gaps left" in capsys.readouterr().out) == team.is_root
    before, after = (xr.load_dataset(tmp_path / name).sst for name in ("a.nc", "b.nc"))
    xr.testing.assert_equal(after.where(before.notnull()), before)
    left = np.isnan(data) & ((np.isnan(data).mean(axis=1) > 0.95)[:, None] | (np.arange(72) == 17))
    values = after.values.reshape(72, -1).T
    np.testing.assert_array_equal(np.isnan(values), left)
    assert error(values, ocean(), np.where(left, 0, data)) < 2 * after.fill_error < 2
    np.testing.assert_allclose(whole(team, mpieof.fill(path).T).T, values, rtol=1e-6)
    with pytest.raises(InputError, match="has no meaning for `fill`"):
        mpieof.fill(path, standardize=True)


def test_packed_values_lose_nothing_and_the_command_is_logged(team, tmp_path):
    truth, data = (1e6 + each / 10 for each in cloudy(points=77))  # float32 has steps of 0.06 here
    data[:, 5] = data[8, 3:] = np.nan  # a step and a point that `pca` drops
    path, output, log = (tmp_path / name for name in ("a.nc", "b.nc", "log"))
    packing = {"dtype": "i2", "scale_factor": 1e-4, "add_offset": 1e6 + 28, "_FillValue": -32768}
    days = np.datetime64("2001-01-01", "ns") + np.arange(47) * np.timedelta64(1, "D")
    field = xr.DataArray(data.T, {"time": days}, ("time", "x"), "p")
    team.on_root(lambda: field.to_netcdf(path, encoding={"p": packing}))
    words = ["fill", path, "-o", output, "--event-log", log]
    arguments = build_parser().parse_args(map(str, words))
    arguments.run(arguments, team)
    before, after = (xr.load_dataset(each).p.values.T for each in (path, output))
    np.testing.assert_array_equal(after[~np.isnan(data)], before[~np.isnan(data)])
    kept = np.ix_(np.arange(77) != 8, np.arange(47) != 5)
    assert error(after[kept], truth[kept], data[kept]) < 0.013
    sigma = np.linalg.svd(prepared(truth[kept]), compute_uv=False)
    result = mpieof.pca(path, 3, max_missing=0.9)
    np.testing.assert_allclose(result.singular_values, sigma[:3], rtol=0.01)
    assert team.on_root(log.read_text).count('"fill"') == 2  # the command, and its phase


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("dtype", "terms"), [("f4", 3), ("f8", 37)])
def test_the_kernels_and_their_twins_solve_each_row(monkeypatch, compiled, dtype, terms):
    monkeypatch.setattr(choice, "COMPILED_FROM", 0 if compiled else np.inf)
    truth, data = (each.astype(dtype) for each in cloudy(points=9, steps=101, share=0.2))
    data[0], data[1, ~np.isnan(data[1])] = truth[0], 0.1  # no gaps, and no variance
    basis = np.linalg.qr(np.random.default_rng(2).standard_normal((101, terms)))[0].astype("f4")
    ridges = np.geomspace(1e-3, 1e3, terms, dtype="f4")
    with choice.kernels_for(0, 1):
        values, missing, means, scales = gappy.standardized(data)
        gaps, products, pulls = gappy.Gaps(missing), values @ basis, np.tile(ridges, (9, 1))
        given = products, pulls, np.vecdot(values, values)
        factors, squares = gappy.ridge_changes(gaps, basis, ridges, *given, 30)
        estimates = gappy.at_gaps(gaps, basis, factors)
        assert choice.job().compiled == compiled
    np.testing.assert_allclose(means, np.nanmean(data.astype(float), axis=1), rtol=1e-7)
    np.testing.assert_allclose(scales, np.nanstd(data.astype(float), axis=1), 1e-6, 1e-15)
    np.testing.assert_allclose(
        values * scales[:, None], np.nan_to_num(data - means[:, None]), 0, 1e-5
    )
    for i, valid in enumerate(~np.isnan(data)):
        normal = basis[valid].T @ basis[valid] + np.diag(ridges)
        miss = factors[i] - np.linalg.solve(normal, products[i] + ridges)
        assert miss @ normal @ miss < 10 * gappy.TOLERANCE * squares[i]
        left = (values[i] - basis @ factors[i])[valid]
        assert squares[i] == pytest.approx(left @ left, rel=1e-4)
    np.testing.assert_allclose(estimates, (factors @ basis.T)[np.isnan(data)], atol=1e-5)


def test_steps_with_gaps_are_projected_by_least_squares(team, monkeypatch):
    monkeypatch.setattr("mpieof.results.project.BATCH_VALUES", 200)
    truth, data = cloudy(noise=0.5)
    data[:, 3], data[5], data[2:, 9] = truth[:, 3], np.nan, np.nan
    data[:2, 9] = truth[:2, 9]  # two points cannot tell four modes apart
    result = mpieof.pca(mine(team, truth), 4)
    eofs, anomalies = whole(team, result.eofs).T, data - truth.mean(axis=1)[:, None]
    expected = np.array(
        [np.linalg.lstsq(eofs[~np.isnan(x)], x[~np.isnan(x)])[0] for x in anomalies.T]
    )
    expected[9] = np.nan
    np.testing.assert_allclose(result.project(mine(team, data)), expected, rtol=0, atol=1e-9)
    zero = mpieof.pca(mine(team, truth), 4, gaps="zero").project(mine(team, data))
    np.testing.assert_allclose(zero, np.nan_to_num(anomalies).T @ eofs, rtol=0, atol=1e-9)
