"""Gaps, anomalies, weights and several variables, against row-by-row NumPy."""

import numpy as np
import pytest
from fields import MONTHS, TIMES, WEIGHTS, ocean, write_field
from oracle import assert_modes_of, mine, prepared, whole

import mpieof
from mpieof import InputError, analysis
from mpieof.options import Options


@pytest.mark.parametrize("memory", [None, "4K"])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("detrend", [False, True])
@pytest.mark.parametrize("anomaly", ["mean", "monthly", "daily"])
def test_every_preparation_with_gaps(team, tmp_path, anomaly, detrend, standardize, memory):
    data = ocean(gaps=True)
    data[:, 17] = np.nan
    data[40, :30] = np.nan  # too gappy
    path = write_field(team, tmp_path / "sst.nc", sst=data)
    options = {
        "anomaly": anomaly,
        "harmonics": "none",
        "gaps": "zero",
        "detrend": detrend,
        "standardize": standardize,
    }
    result = mpieof.pca(path, 5, weights="coslat", memory=memory, scratch=tmp_path, **options)
    steps, used = np.arange(len(TIMES)) != 17, np.isnan(data).mean(axis=1) < 0.2
    rows = data[used][:, steps]
    groups, times = None if anomaly == "mean" else MONTHS[steps], TIMES[steps] if detrend else None
    expected = prepared(rows, groups, True, times, standardize) * WEIGHTS[used, None]
    assert_modes_of(result, expected)
    np.testing.assert_array_equal(~np.isnan(whole(team, result.eofs)[0]), used)
    np.testing.assert_allclose(whole(team, result.mean)[used], np.nanmean(rows, 1, float), 1e-13)
    assert result.attrs["steps_without_data"] == result.attrs["points_with_too_many_gaps"] == 1
    assert result.attrs["gaps_filled"] == np.isnan(rows).sum() > 0
    assert f"{np.isnan(rows).sum()} gaps filled" in repr(result)


def test_no_anomaly_keeps_the_mean(team):
    data = ocean()[30:]
    assert_modes_of(mpieof.pca(mine(team, data), 4, anomaly="none"), data.astype(float))


def test_a_point_may_miss_exactly_the_stated_fraction(team):
    data = ocean()[30:, :50]
    data[0, :5] = data[1, :6] = np.nan
    used = ~np.isnan(whole(team, mpieof.pca(mine(team, data), 2).mean))
    assert used[:3].tolist() == [True, False, True]


def test_losing_most_points_stops_the_run(team):
    data = ocean()[30:]
    data[5:, :20] = np.nan
    with pytest.raises(InputError, match="--max-missing"):
        mpieof.pca(mine(team, data))
    assert_modes_of(mpieof.pca(mine(team, data), max_missing=0.5, gaps="zero"), prepared(data))


def test_masked_entries_are_gaps(team):
    data = ocean(gaps=True)[30:]
    masked = np.ma.array(np.nan_to_num(data, nan=1e20), mask=np.isnan(data))
    assert_modes_of(mpieof.pca(mine(team, masked), gaps="zero"), prepared(data))


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_constant_and_straight_rows_stay_zero_when_standardized(team, scale):
    data = ocean()[30:].astype(float)
    data[0], data[1], data[2] = 0.1, 0, 3 + 0.1 * np.arange(data.shape[1])
    block = mine(team, (data * scale).astype(np.float32))
    eofs = whole(team, mpieof.pca(block, 3, standardize=True, detrend=True).eofs)
    assert not eofs[:, :3].any()
    assert eofs[:, 3:].all()


@pytest.mark.parametrize("memory", [None, "4K"])
@pytest.mark.parametrize("units", ["K", "Pa"])
def test_variables_in_other_units_get_equal_variance(team, tmp_path, units, memory):
    first, second = ocean(), 500 * ocean(seed=1)[::-1]
    path = write_field(team, tmp_path / "two.nc", units={"b": units}, a=first, b=second)
    result = mpieof.pca(path, 4, var=["a", "b"], weights="none", memory=memory, scratch=tmp_path)
    parts = [prepared(data[~np.isnan(data[:, 0])]) for data in (first, second)]
    if units == "Pa":
        parts = [part / np.sqrt(part.var(axis=1, ddof=1).sum()) for part in parts]
    exact = np.linalg.svd(np.vstack(parts), compute_uv=False)
    np.testing.assert_allclose(result.singular_values, exact[:4], rtol=0, atol=1e-7 * exact[0])
    assert {"eofs_a", "eofs_b", "regression_b", "mean_a"} <= set(result.to_xarray())


def test_land_takes_no_room_and_leaves_no_rank_short(team, tmp_path):
    data = ocean()
    matrix = analysis.prepare(
        team, write_field(team, tmp_path / "a.nc", sst=data), Options()
    ).matrix
    counts = team.allgather(matrix.local_rows)
    assert sum(counts) == np.sum(~np.isnan(data[:, 0]))
    assert max(counts) - min(counts) <= 1


def test_points_that_first_have_data_late(team, tmp_path, monkeypatch):
    monkeypatch.setattr("mpieof.preparation.memory.piece_bytes", lambda *_, **__: 700)
    data = ocean()
    data[31::3, :4] = np.nan
    path = write_field(team, tmp_path / "a.nc", sst=data, chunks=(1, 7, 11))
    for memory in (None, "4K"):
        result = mpieof.pca(path, 4, weights="none", gaps="zero", memory=memory, scratch=tmp_path)
        assert_modes_of(result, prepared(data[~np.isnan(data[:, -1])]))
