"""Arrays with time first, and pandas tables."""

import cftime
import numpy as np
import pandas as pd
import pytest
from oracle import assert_modes_of, prepared, with_spectrum

import mpieof
from mpieof import InputError

DATA = with_spectrum(300 / np.arange(1, 30), 54, 37, mean=100)
MONTHS = pd.date_range("2000-01-01", periods=37, freq="MS")


def own(team, points):
    return points[list(team.share(len(points)))]


@pytest.mark.parametrize("piece", [100, 3000, 2**20])
@pytest.mark.parametrize("shape", [(54,), (3, 18), (9, 2, 3)])
def test_arrays_with_time_first(team, monkeypatch, shape, piece):
    monkeypatch.setattr("mpieof.preparation.memory.piece_bytes", lambda *_, **__: piece)
    block = np.moveaxis(own(team, DATA.reshape(*shape, 37)), -1, 0).copy()
    result = mpieof.pca(block, 5, time_dim=0)
    assert_modes_of(result, prepared(DATA), np.float64)
    np.testing.assert_allclose(result.to_xarray()["mean"], DATA.mean(axis=1).reshape(shape))
    np.testing.assert_allclose(result.project(block, time_dim=0), result.pcs, atol=1e-8)


def test_a_masked_view_of_a_cube(team):
    cube = np.ma.masked_array(DATA.T.reshape(37, 6, 9))
    cube[:, :, 1] = np.ma.masked
    mine = team.share(6)
    result = mpieof.pca(cube[:, mine.start : mine.stop, :4], 5, time_dim=0)
    kept = DATA.reshape(6, 9, 37)[:, [0, 2, 3]].reshape(-1, 37)
    assert_modes_of(result, prepared(kept), np.float64)


def test_time_must_be_a_known_axis(team):
    with pytest.raises(InputError, match="time_dim=0"):
        mpieof.pca(np.ones((4, 5, 6)))
    with pytest.raises(InputError, match=r"no axis time.*--time-dim 0"):
        mpieof.pca(DATA, time_dim="time")


@pytest.mark.parametrize(
    "dates",
    [
        MONTHS,
        MONTHS.tz_localize("+09:00"),
        MONTHS.to_period("M"),
        MONTHS.date,
        MONTHS.strftime("%Y-%m-%d"),
        [cftime.Datetime360Day(date.year, date.month, 30) for date in MONTHS],
    ],
    ids=["stamps", "zone", "periods", "dates", "text", "cftime"],
)
def test_tables_have_time_along_their_dates(team, dates):
    table = pd.DataFrame(own(team, DATA).T, dates)
    winter = np.isin(MONTHS.month, [12, 1, 2]) & (MONTHS.year < 2003)
    for each in (table, table.T):
        result = mpieof.pca(each, 3, months="DJF", select={"time": (None, 2002)})
        assert_modes_of(result, prepared(DATA[:, winter]), np.float64)


def test_monthly_anomalies_of_a_whole_table_of_mixed_types(team):
    table = pd.DataFrame(DATA.T, MONTHS).astype({0: "Float64"})
    table[0] = pd.array([None] * 37, "Float64")
    result = mpieof.pca(table, 3, anomaly="monthly")
    values = table.drop(columns=0)
    anomalies = values - values.groupby(MONTHS.month).transform("mean")
    assert_modes_of(result, prepared(anomalies.to_numpy().T), np.float64)


def test_a_table_without_dates_is_an_array(team):
    assert_modes_of(mpieof.pca(pd.DataFrame(own(team, DATA)), 5), prepared(DATA), np.float64)


def test_tables_that_are_refused(team):
    table = pd.DataFrame(own(team, DATA).T, MONTHS)
    with pytest.raises(InputError, match=r"column 'index' holds datetime.*make it the index"):
        mpieof.pca(table.reset_index())
    with pytest.raises(InputError, match="Unstack"):
        mpieof.pca(table.stack().to_frame())
    with pytest.raises(InputError, match="no axis but time"):
        mpieof.pca(table, select="lat=0:")
    if team.size > 1:
        with pytest.raises(InputError, match="different dates"):
            mpieof.pca(table.shift(team.rank, "D"))
