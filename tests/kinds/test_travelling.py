"""Hilbert and extended EOFs, beyond the contract that all kinds keep."""

import numpy as np
import pytest
import xarray as xr
from cases_pca import DATA, USED, analytic, dense_modes, lagged
from fields import LAT, LON, TIMES, write_field
from oracle import mine, prepared, whole, with_spectrum

import mpieof
from mpieof import InputError

HILBERT, LAGS = {"hilbert": True}, {"lags": 3, "lag_step": 2}
both = pytest.mark.parametrize("options", [HILBERT, LAGS], ids=["hilbert", "lags"])


def transformed(members, options):
    if options is HILBERT:
        return np.hstack([analytic(each) for each in members])
    return lagged(members, options["lags"], options["lag_step"])


def assert_modes(result, expected, bound=1e-6):
    for name, values in expected.items():
        found = getattr(result, name)
        found = whole(result.team, found) if name in result.fields[0].maps else found
        np.testing.assert_allclose(found, values, atol=bound * np.abs(values).max(), err_msg=name)


@both
@pytest.mark.parametrize("method", ["exact", "block", "gram"])
def test_few_steps_take_one_pass_for_the_whole_iteration(team, options, method):
    data = with_spectrum(0.7 ** np.arange(20), 403, 23, mean=3)
    result = mpieof.pca(mine(team, data), 3, method=method, **options)
    assert_modes(result, dense_modes(transformed([prepared(data)], options)))
    assert dict(result.notes)["Method"].endswith(" 2 passes")


@both
@pytest.mark.parametrize("steps", [20, 21])
def test_nothing_crosses_between_members(team, tmp_path, options, steps):
    data = with_spectrum(0.7 ** np.arange(20), 30, 3 * steps)
    field = xr.DataArray(
        data.T.reshape(3, steps, 30),
        {"member": [1, 2, 3], "time": xr.date_range("2000", periods=steps)},
        ("member", "time", "x"),
        name="v",
    )
    mpieof.pca(field, 3, **options).save(tmp_path / "result.nc")
    result = mpieof.load(tmp_path / "result.nc")
    assert_modes(result, dense_modes(transformed(np.hsplit(prepared(data), 3), options)))
    np.testing.assert_allclose(result.project(field), result.pcs, atol=1e-9)


@both
def test_all_modes_restore_the_input(team, tmp_path, options):
    path = write_field(team, tmp_path / "a.nc", sst=DATA)
    result = mpieof.pca(path, 72, anomaly="monthly", detrend=True, **options)
    steps = 72 if options is HILBERT else 68
    np.testing.assert_allclose(whole(team, result.reconstruct().T), DATA.T[:steps], atol=2e-4)


@both
def test_a_place_fixes_the_sign_and_the_phase(team, tmp_path, options):
    path = write_field(team, tmp_path / "a.nc", sst=DATA)
    result = mpieof.pca(path, 4, positive_at=f"lat={LAT[4]},lon={LON[2]}", **options)
    there = whole(team, result.eofs)[..., 4 * len(LON) + 2].reshape(4, -1)[:, 0]
    np.testing.assert_allclose(np.angle(there), 0, atol=1e-12)
    np.testing.assert_allclose(result.project(path), result.pcs, atol=1e-4)


@pytest.mark.parametrize(("options", "times"), [(HILBERT, 2), (LAGS, 3)], ids=["hilbert", "lags"])
def test_the_total_variance_allows_for_filled_gaps(team, options, times):
    rng = np.random.default_rng(0)
    data = with_spectrum([40, 30], 40, 200) + rng.standard_normal((40, 200))
    data = mine(team, np.where(rng.random(data.shape) < 0.15, np.nan, data))
    plain, other = (mpieof.pca(data, 2, max_missing=0.5, **each) for each in ({}, options))
    assert other.total_variance == pytest.approx(times * plain.total_variance, rel=0.015)


def test_a_travelling_wave_is_one_mode_with_its_period(team, tmp_path):
    wave = np.cos(2 * np.pi * TIMES / 360 - np.radians(np.tile(LON, len(LAT)))[:, None])
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", v=wave), 1, hilbert=True)
    assert result.explained_variance_ratio[0] == pytest.approx(1)
    assert result.period[0] == pytest.approx(360)
    along = whole(team, result.eofs)[0, : len(LON)]
    np.testing.assert_allclose(np.angle(along[1:] / along[:-1]), -np.radians(30), atol=1e-6)


def test_lags_are_fitted_on_the_base_period(team, tmp_path):
    path = write_field(team, tmp_path / "a.nc", sst=DATA)
    result = mpieof.pca(path, 3, base_period=(2001, 2004), weights="none", **LAGS)
    expected = dense_modes(transformed([DATA[USED, 12:60].astype(float)], LAGS))
    everywhere = np.einsum("mlr,lrs->sm", expected["eofs"], transformed([DATA[USED] - 285.0], LAGS))
    np.testing.assert_allclose(result.pcs, everywhere - everywhere[12:56].mean(axis=0), atol=2e-3)
    np.testing.assert_allclose(
        result.explained_variance_ratio, expected["explained_variance_ratio"], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (HILBERT | {"months": [1, 2]}, "--hilbert needs evenly spaced steps"),
        (LAGS | {"months": [1, 2]}, "--lags needs evenly spaced steps"),
        (HILBERT | {"base_period": (2001, 2004)}, "do not go together"),
        ({"lags": 73}, "only 72 in a row"),
        ({"lags": 72}, "the record must be longer"),
        ({"lags": 12, "base_period": (2001, 2001)}, "the base period must be longer"),
        ({"bootstrap": 20, "months": [1]}, "at least 10 samples"),
    ],
)
def test_what_cannot_work_is_refused_before_reading(
    team, tmp_path, monkeypatch, options, complaint
):
    monkeypatch.delattr("mpieof.preparation.pipeline.read_input")
    with pytest.raises(InputError, match=complaint):
        mpieof.pca(write_field(team, tmp_path / "a.nc", sst=DATA), **options)


@both
def test_a_step_without_data_breaks_the_record(team, tmp_path, options):
    broken = write_field(team, tmp_path / "b.nc", sst=np.where(np.arange(72) == 30, np.nan, DATA))
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=DATA), 2, **options)
    for command in result.project, lambda data: mpieof.pca(data, **options):
        with pytest.raises(InputError, match="evenly spaced steps, but 2002-06"):
            command(broken)
