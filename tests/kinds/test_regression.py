"""`regress`, and the pairing of two inputs by their dates."""

import numpy as np
import pytest
import xarray as xr
from cases_regression import line
from fields import MONTHS, TIMES, ocean, write_field
from oracle import prepared, whole
from scipy import stats

import mpieof
from mpieof import InputError
from mpieof.climate.grid import Array, Grid
from mpieof.climate.pairing import paired_columns
from mpieof.climate.samples import NO_MEMBERS, Samples
from mpieof.climate.time.axis import TimeAxis
from mpieof.kinds.regression import false_discoveries
from mpieof.kinds.table import kind_of


@pytest.fixture
def modes(team, tmp_path):
    path = write_field(team, tmp_path / "sst.nc", sst=ocean())
    return mpieof.pca(path, 3, anomaly="monthly", detrend=True, comm=team)


@pytest.mark.parametrize(
    ("lag", "gaps", "memory"), [(0, False, None), (2, True, 2**12), (-1, True, None)]
)
def test_maps_agree_with_scipy(team, tmp_path, modes, lag, gaps, memory):
    data = ocean(1, gaps) + 0.3 * np.cumsum(ocean() - 287, axis=1)
    # The field begins a year later, and is stamped on another day of the month.
    path = write_field(team, tmp_path / "rain.nc", times=TIMES + 365, rain=data)
    modes.regress(path, lag=lag, memory=memory, output=tmp_path / "maps.nc")
    maps = mpieof.load(tmp_path / "maps.nc", comm=team)

    anomalies, used = np.full(data.shape, np.nan), ~np.isnan(data).all(axis=1)
    anomalies[used] = prepared(data[used], MONTHS, times=TIMES)
    anomalies[np.isnan(data)] = np.nan
    pcs = (modes.pcs / modes.pcs.std(axis=0, ddof=1))[12 - lag :]
    expected = np.array([[line(pc, row[: len(pc)]) for row in anomalies] for pc in pcs.T])
    for number, name in enumerate(["regression", "correlation", "p_value"]):
        found = whole(team, getattr(maps, name))
        np.testing.assert_allclose(found, expected[..., number], rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(maps.pcs, pcs)

    passed = stats.false_discovery_control(expected[0, used, 2]) <= 0.1
    (picture,) = kind_of(maps).plot(maps, [0]).rows[0].pictures
    np.testing.assert_array_equal(whole(team, picture.stippled)[used], passed)
    assert maps.significant_fraction[0] == pytest.approx(passed.mean())


def test_the_analysed_field_gives_the_results_own_maps(team, tmp_path, modes):
    maps = modes.regress(tmp_path / "sst.nc")
    np.testing.assert_allclose(maps.regression, modes.regression, atol=1e-4)
    np.testing.assert_allclose(maps.correlation, modes.correlation, atol=1e-4)


def test_maps_on_levels_are_drawn(team, tmp_path, modes):
    with xr.open_dataset(tmp_path / "sst.nc") as file:
        levels = xr.concat([file.sst.load(), 3 * file.sst], "level")
    modes.regress(levels).plot(tmp_path / "maps.png", 1)
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")


def test_each_member_of_a_field_pairs_with_the_one_index(team, tmp_path, modes):
    with xr.open_dataset(tmp_path / "sst.nc") as file:
        members = xr.concat([file.sst.load(), 3 * file.sst], "member")
    maps = modes.regress(members)
    assert maps.pcs.shape == (144, 3)
    np.testing.assert_allclose(maps.regression, 2 * modes.regression, atol=1e-3)


@pytest.mark.parametrize(
    ("times", "options", "words"),
    [
        (TIMES + 3600, {}, "dates that both inputs have"),
        (TIMES + 2100, {}, "share 2 dates"),
        (TIMES / 30, {"anomaly": "mean"}, "monthly, and the other daily"),
        (TIMES, {"standardize": True}, "no meaning for `regress`"),
        (TIMES, {"lag": 0.5}, "whole number"),
    ],
)
def test_refusals(team, tmp_path, modes, times, options, words):
    with pytest.raises(InputError, match=words):
        modes.regress(write_field(team, tmp_path / "a.nc", times=times, a=ocean()), **options)


def test_the_false_discovery_rate_is_benjamini_and_hochbergs(team):
    p = np.random.default_rng(0).random(1001) ** 2
    fraction, threshold = false_discoveries(team, p[team.rank :: team.size])
    passed = stats.false_discovery_control(p) <= 0.1
    assert 0 < fraction == passed.mean()
    np.testing.assert_array_equal(p <= threshold, passed)


def samples(days, calendar="standard", members=NO_MEMBERS):
    times = Array(("time",), days, {"units": "days since 2000-02-27", "calendar": calendar})
    return Samples(TimeAxis("time", len(days), {"time": times}), members)


@pytest.mark.parametrize(
    ("first", "second", "lag", "expected"),
    [
        (
            samples(np.arange(5.0)),
            samples(np.arange(5) + 0.5, "noleap"),
            0,
            [[0, 1, 3, 4], [0, 1, 2, 3]],
        ),
        (samples(np.arange(4) / 4), samples(np.arange(1, 5) / 4), 2, [[0, 1, 2], [1, 2, 3]]),
        (Samples(TimeAxis.plain(3)), Samples(TimeAxis.plain(3)), -1, [[1, 2], [0, 1]]),
        (
            *[samples(np.arange(3.0), members=Grid(("member",), (2,)))] * 2,
            1,
            [[0, 1, 3, 4], [1, 2, 4, 5]],
        ),
    ],
)
def test_columns_pair(first, second, lag, expected):
    np.testing.assert_array_equal(paired_columns(first, second, lag, "it"), expected)


def test_undated_inputs_must_be_equally_long():
    with pytest.raises(InputError, match="one input has 3 and the other 4"):
        paired_columns(Samples(TimeAxis.plain(3)), Samples(TimeAxis.plain(4)), 0, "it")


def test_a_field_of_mca_serves_as_the_index(team, tmp_path, modes):
    path = tmp_path / "sst.nc"
    coupled = mpieof.mca(path, path, 2, lag=1, comm=team)
    with pytest.raises(InputError, match="--side"):
        coupled.regress(path)
    maps = coupled.side("left").regress(path, lag=1)
    np.testing.assert_allclose(maps.correlation, coupled.heterogeneous_right, atol=1e-5)


def test_a_daily_field_gets_the_results_seasonal_means(team, tmp_path):
    months = write_field(team, tmp_path / "months.nc", sst=ocean())
    daily = np.repeat(ocean(), 30, axis=1)
    days = write_field(team, tmp_path / "days.nc", times=np.arange(2160) + 0.5, sst=daily)
    winters = mpieof.pca(months, 2, season="DJF", comm=team)
    np.testing.assert_allclose(winters.regress(days).regression, winters.regression, atol=1e-3)


@pytest.mark.parametrize("months", [((1,), ()), ((1,), (3,))])
def test_one_month_of_each_year_pairs_by_month(months):
    first, second = samples(TIMES[11::12] - 11, "360_day"), samples(TIMES - 11, "360_day")
    second = second.take(np.arange(1, 72, 12)) if months[1] else second
    mine, theirs = paired_columns(first, second, 2, "it", months)
    later = second.time.positions[theirs] - first.time.positions[mine]
    assert (later / 86400).tolist() == [60] * 5


def test_members_named_by_their_files_pair_in_order(team, tmp_path):
    sst, rain = (
        [write_field(team, tmp_path / f"{name}{i}.nc", v=factor * ocean(i)) for i in range(2)]
        for name, factor in [("sst", 1), ("rain", 2)]
    )
    modes = mpieof.pca(sst, 2, samples="files", season="DJF", comm=team)
    assert "member 2 × time 5\n" in repr(modes)
    maps = modes.regress(rain, samples="files")
    np.testing.assert_allclose(maps.regression, 2 * modes.regression, atol=1e-4)
    with pytest.raises(InputError, match="in the same order"):
        modes.regress(sst[::-1], samples="files")
    with pytest.raises(InputError, match="give --samples files"):
        modes.regress(rain)


def test_winters_stamped_in_december_pair_with_the_same_winters(team, tmp_path):
    data = ocean()
    winters = data[:, 11:-1].reshape(len(data), 5, 12)[..., :3].mean(axis=2)
    path = write_field(team, tmp_path / "djf.nc", times=TIMES[11:-1:12], sst=winters)
    modes = mpieof.pca(path, 2, season="DJF", comm=team)
    maps = modes.regress(write_field(team, tmp_path / "months.nc", sst=data))
    np.testing.assert_allclose(maps.regression, modes.regression, atol=1e-3)


@pytest.mark.parametrize("resample", [None, "monthly"])
def test_one_month_of_a_field_on_a_monthly_index(tmp_path, modes, resample):
    maps = modes.regress(tmp_path / "sst.nc", months=3, lag=2, resample=resample)
    np.testing.assert_allclose(maps.pcs, (modes.pcs / modes.pcs.std(axis=0, ddof=1))[::12])
