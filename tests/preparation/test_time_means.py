"""Means over periods, however the steps are shared among files, pieces and ranks."""

from dataclasses import replace

import numpy as np
import pytest
from dense import YEAR, record, time_means, write_record
from oracle import whole

import mpieof
from mpieof import InputError


def means_of(team, data, **options):
    """The (step, point) means that an analysis has taken, and its result."""
    result = mpieof.pca(data, 20, anomaly="none", gaps="zero", **options)
    return whole(team, result.reconstruct().T), result


def assert_means(means, expected):
    expected = expected.values[0].reshape(len(expected.ends), -1)
    expected = np.where(np.isnan(expected).all(axis=0), np.nan, np.nan_to_num(expected))
    np.testing.assert_allclose(means, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("calendar", YEAR)
def test_packed_files_that_split_their_periods(team, tmp_path, monkeypatch, calendar):
    monkeypatch.setattr("mpieof.preparation.memory.piece_bytes", lambda *_, **__: 1500)
    if calendar == "noleap":
        monkeypatch.setattr("mpieof.matrix.kernels.choice.COMPILED_FROM", 0)
    data, paths = record(200, 0.25, 20.5, calendar, gaps=0.02), []
    data.values[0, 200:225, 0, 0] = np.nan
    for i, steps in enumerate(np.array_split(np.arange(800), 7)):
        scale, part = 2.0 ** -(5 + i), data.at(steps)
        stored = np.round((part.values - i / 8) / scale).clip(-32000, 32000)
        data.values[:, steps] = stored * scale + i / 8
        attrs = {"scale_factor": scale, "add_offset": i / 8, "_FillValue": np.int16(-32768)}
        part = replace(part, values=np.nan_to_num(stored, nan=-32768))
        storage = {"chunksizes": (9, 2, 3)}
        paths.append(write_record(team, tmp_path / f"{i}.nc", part, False, attrs, "i2", storage))
    options = {"resample": "monthly", "max_missing": 0.2, "memory": "2K", "scratch": tmp_path}
    means, result = means_of(team, paths, **options)
    expected = time_means(data, "monthly", max_missing=0.2)
    assert np.isnan(expected.values[0, :, 0, 0]).sum() == 1
    assert_means(means, expected)
    np.testing.assert_array_equal(result.time.bounds.values, expected.ends)
    assert "2 periods cut" in repr(result)
    for regrid in (False, True):
        np.testing.assert_allclose(result.project(paths, regrid=regrid), result.pcs, atol=1e-6)


@pytest.mark.parametrize(("absent", "months"), [(3, 6), (4, 5)])
def test_absent_steps_count_as_missing(team, tmp_path, absent, months):
    data = record(182)
    data = data.at(np.delete(np.arange(182), range(100, 100 + absent)))
    means, _ = means_of(
        team, write_record(team, tmp_path / "a.nc", data, False), resample="monthly"
    )
    expected = time_means(data, "monthly")
    assert len(means) == months
    assert_means(means, expected.at(~np.isnan(expected.values[0, :, 0, 0])))


def test_days_months_and_seasons_give_the_same_winters(team, tmp_path):
    days = record(2200)
    records = days, time_means(days, "monthly"), time_means(days, season=(12, 1, 2))
    for i, (data, bounds) in enumerate((each, bounds) for each in records for bounds in (0, 1)):
        path = write_record(team, tmp_path / f"{i}.nc", data, bounds, dtype=float)
        assert_means(means_of(team, path, season="DJF")[0], records[2])


def test_members_of_different_lengths_have_their_own_periods(team, tmp_path):
    members = record(130), record(140, first=10, seed=1)
    paths = [write_record(team, tmp_path / f"{i}.nc", each) for i, each in enumerate(members)]
    means, result = means_of(team, paths, resample="monthly", samples="files")
    assert [run.stop - run.start for run in result.samples.runs] == [4, 3]
    for run, each in zip(result.samples.runs, members, strict=True):
        assert_means(means[run], time_means(each, "monthly"))


def test_seasons_agree_with_xarray(team, tmp_path):
    xarray = pytest.importorskip("xarray")
    path = write_record(team, tmp_path / "a.nc", record(1500))
    with xarray.open_dataset(path) as file:
        winters = file.v.astype(float).resample(time="QS-DEC").mean()[4:-1:4]
    np.testing.assert_allclose(
        means_of(team, path, season="DJF")[0], winters.values.reshape(3, -1), atol=1e-7
    )
    with xarray.open_dataset(path) as file:
        time_last, months = file.v.load().transpose(..., "time").copy(), file.v.resample(time="MS")
        expected = months.mean(dtype=float).values[:-1].reshape(49, -1)
    time_last.values = np.ascontiguousarray(time_last.values)
    np.testing.assert_allclose(
        means_of(team, time_last, resample="monthly")[0], expected, atol=1e-7
    )


@pytest.mark.parametrize("step", [5, 7, 8])
def test_steps_that_straddle_months_leave_none_short(team, tmp_path, step):
    data = record(365, step, calendar="noleap")
    means, _ = means_of(team, write_record(team, tmp_path / "a.nc", data), resample="monthly")
    months = np.array([date.month for date in data.dates if date.year == 2000])
    expected = [data.values[0, np.flatnonzero(months == m)].mean(axis=0) for m in range(1, 13)]
    np.testing.assert_allclose(means, np.reshape(expected, (12, -1)), atol=1e-7)


@pytest.mark.parametrize(
    ("given", "bounds", "options"),
    [
        ("annual", True, {"season": "JJA"}),
        ("annual", False, {"resample": "monthly"}),
        ("monthly", False, {"resample": "daily"}),
    ],
)
def test_coarser_data_is_refused(team, tmp_path, given, bounds, options):
    path = write_record(team, tmp_path / "a.nc", time_means(record(1100), given), bounds)
    with pytest.raises(InputError, match="does not lie within one"):
        mpieof.pca(path, **options)


@pytest.mark.parametrize(("value", "words"), [(-999, "looks like a fill"), (np.inf, "2000-02-10")])
def test_the_checks_see_single_steps(team, tmp_path, value, words):
    data = record(91)
    data.values[0, 40, 3, 1] = value
    path = write_record(team, tmp_path / "a.nc", data)
    with pytest.raises(InputError, match=words):
        mpieof.pca(path, resample="monthly")
    if value < 0:
        data.values[0, 40, 3, 1] = np.nan
        means, _ = means_of(team, path, resample="monthly", missing_value=value)
        assert_means(means, time_means(data, "monthly"))
