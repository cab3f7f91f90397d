"""Weights as an array or a DataArray."""

import numpy as np
import pytest
import xarray
from cf_files import LAT, LON, noise, regular

import mpieof
from mpieof.errors import InputError

DATA, WEIGHTS = noise(9, 4, 6), noise(4, 6, seed=1) / 10
LABELLED = xarray.DataArray(WEIGHTS, {"lat": LAT, "lon": LON})


def variances(data, weights):
    rows = ((data - data.mean(axis=0)) * weights).reshape(len(data), -1)
    return np.linalg.svd(rows, compute_uv=False)[:3] ** 2 / (len(data) - 1)


@pytest.fixture
def path(team, tmp_path):
    return team.on_root(lambda: regular(tmp_path / "a.nc", DATA))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (WEIGHTS, WEIGHTS),
        (WEIGHTS[None, :, :1].tolist(), WEIGHTS[:, :1]),
        (np.ma.masked_greater(WEIGHTS, 8), WEIGHTS * (WEIGHTS <= 8)),
        (LABELLED.T[::-1, :0:-1], WEIGHTS),
        (LABELLED[:, 2], WEIGHTS[:, 2:3]),
    ],
)
def test_the_data_is_multiplied_by_them(team, path, tmp_path, given, meant):
    result = mpieof.pca(path, 3, comm=team, weights=given, select={"lat": (-20, 90)})
    np.testing.assert_allclose(result.explained_variance, variances(DATA[:, 1:], meant[1:]))
    result.save(tmp_path / "r.nc")
    loaded = mpieof.load(tmp_path / "r.nc", comm=team)
    assert len(loaded.settings["weights"]) < 30
    np.testing.assert_allclose(loaded.project(path), result.pcs, atol=1e-6)


def test_a_rank_gives_the_weights_of_its_own_rows_or_of_all(team):
    mine = list(team.share(24))
    rows, weights = DATA.reshape(9, -1).T[mine], WEIGHTS.ravel()
    for given in (weights[mine], weights[mine, None], weights):
        result = mpieof.pca(rows, 3, comm=team, weights=given)
        np.testing.assert_allclose(result.explained_variance, variances(DATA, WEIGHTS))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (WEIGHTS[:, 0], "does not broadcast"),
        (-WEIGHTS, "negative"),
        (["a", "b"], "real numbers"),
        (LABELLED[1:], "no entry at lat -50"),
        (LABELLED.expand_dims(time=9), "runs along time"),
    ],
)
def test_weights_that_do_not_fit_are_refused(team, path, given, cause):
    with pytest.raises(InputError, match=cause):
        mpieof.pca(path, 3, comm=team, weights=given)
