"""Members, starts and leads as samples, from one file or many."""

import numpy as np
import pytest
import xarray
from cf_files import AREAS, DAYS, EAST, LAT, LON, NORTH, noise, write
from oracle import whole

import mpieof
from mpieof.errors import InputError

MONTHLY = {"units": "days since 2000-01-01", "calendar": "360_day"}
WEIGHTS = np.sqrt(AREAS / AREAS.mean()).ravel()
PLACES = {"lat": ("lat", LAT, NORTH), "lon": ("lon", LON, EAST)}


def made(team, path, **variables):
    team.on_root(lambda: write(path, **PLACES, **variables))
    return path


def run(team, path, data, first=0, attrs=None, **more):
    """One member's file of months."""
    time = ("time", 15.0 + 30 * np.arange(first, first + len(data)), MONTHLY)
    made(team, path, time=time, v=("time lat lon", data), **more)

    def label():
        import netCDF4

        with netCDF4.Dataset(path, "a") as file:
            file.setncatts(attrs or {})

    team.on_root(label)
    return path


def anomalies(samples, groups=None):
    """(samples, points), weighted, about the mean of each group."""
    rows = samples.reshape(-1, len(WEIGHTS)).copy()
    groups = np.zeros(len(rows)) if groups is None else np.ravel(groups)
    for group in np.unique(groups):
        rows[groups == group] -= rows[groups == group].mean(axis=0)
    return rows * WEIGHTS


def assert_pcs_of(result, rows):
    u, s, _ = np.linalg.svd(rows, full_matrices=False)
    k = result.pcs.shape[1]
    np.testing.assert_allclose(np.abs(result.pcs), np.abs(u * s)[:, :k], atol=1e-7 * s[0])


@pytest.mark.parametrize(
    "dims",
    ["member time lat lon", "time member lat lon", "time lat member lon", "lat lon time member"],
)
def test_a_member_dimension_gives_samples_wherever_it_lies(team, tmp_path, dims):
    data = noise(3, 7, 4, 6)
    stored = xarray.DataArray(data, dims=["member", "time", "lat", "lon"]).transpose(*dims.split())
    packing = {"scale_factor": 0.5, "add_offset": 7.0}
    path = made(
        team,
        tmp_path / "a.nc",
        time=("time", np.arange(7.0), DAYS),
        member=("member", [4, 5, 9]),
        v=(dims, stored.values.astype("i2"), packing),
    )
    result = mpieof.pca(path, 3, comm=team)
    assert_pcs_of(result, anomalies(data / 2))
    chosen = mpieof.pca(path, 3, comm=team, select=["member=5:9"])
    assert_pcs_of(chosen, anomalies(data[1:] / 2))
    assert chosen.project(path).shape == (21, 3)
    points = mpieof.pca(path, 3, comm=team, samples="none")
    np.testing.assert_allclose(points.project(path), points.pcs, atol=1e-6)


def test_ragged_variants_are_saved_projected_and_restored(team, tmp_path):
    one, two = noise(30, 4, 6), noise(26, 4, 6, seed=1)
    paths = [
        run(team, tmp_path / "a.nc", two, 10, {"variant_label": "r10i1p1f1"}),
        run(team, tmp_path / "b.nc", one[12:], 12, {"variant_label": "r2i1p1f1"}),
        run(team, tmp_path / "c.nc", one[:12], 0, {"variant_label": "r2i1p1f1"}),
    ]
    result = mpieof.pca(paths, 24, comm=team, anomaly="monthly")
    assert_pcs_of(result, anomalies(np.r_[one, two], np.r_[0:30, 10:36] % 12))
    result.save(tmp_path / "r.nc")
    loaded = mpieof.load(tmp_path / "r.nc", comm=team)
    np.testing.assert_array_equal(loaded.pcs, result.pcs)
    pcs = loaded.project(paths, as_xarray=True)
    assert pcs.dims == ("member", "time", "mode")
    assert list(pcs.member) == ["r2i1p1f1", "r10i1p1f1"]
    assert np.isnan(pcs[0, 30:]).all()
    np.testing.assert_allclose(pcs[1, 10:], result.pcs[30:], atol=1e-6)
    loaded.reconstruct(output=tmp_path / "v.nc")
    with xarray.open_dataset(tmp_path / "v.nc") as file:
        restored = file.v.transpose("member", "time", ...).values
    np.testing.assert_allclose(restored[0, :30], one, atol=1e-4)
    np.testing.assert_allclose(restored[1, 10:], two, atol=1e-4)
    assert np.isnan(restored[1, :10]).all()


def test_variants_that_follow_each_other_are_one_record(team, tmp_path):
    data = noise(9, 4, 6)
    paths = [
        run(team, tmp_path / "a.nc", data[:4], 0, {"variant_label": "r1"}),
        run(team, tmp_path / "b.nc", data[4:], 4, {"variant_label": "r2"}),
    ]
    assert mpieof.pca(paths, 2, comm=team).samples.shape == (9,)


def test_each_pattern_is_a_member(team, tmp_path):
    data = noise(2, 8, 4, 6)
    for name, own in zip("xy", data, strict=True):
        run(team, tmp_path / f"{name}1.nc", own[:3])
        run(team, tmp_path / f"{name}2.nc", own[3:], 3)
    result = mpieof.pca([f"{tmp_path}/y*.nc", f"{tmp_path}/x*.nc"], 3, comm=team, samples="files")
    assert_pcs_of(result, anomalies(data[::-1]))
    assert list(result.samples.members.coords["member"].values) == ["y*.nc", "x*.nc"]
    firsts = mpieof.pca(f"{tmp_path}/?1.nc", 3, comm=team, samples="files")
    assert_pcs_of(firsts, anomalies(data[:, :3]))


def forecasts(team, path, data, units="months"):
    """(lead, member, start) forecasts that start every third month."""
    starts = 15.0 + 90 * np.arange(data.shape[2])
    return made(
        team,
        path,
        init=("init", starts, MONTHLY),
        lead=("lead", np.arange(len(data)), {"units": units}),
        v=("lead number init lat lon", data),
    )


def test_a_forecast_is_of_the_month_for_which_it_holds(team, tmp_path):
    data = noise(5, 2, 9, 4, 6)
    path = forecasts(team, tmp_path / "f.nc", data)
    lead, _, start = np.indices(data.shape[:3])
    months = (3 * start + lead) % 12
    result = mpieof.pca(path, 3, comm=team, samples="lead", anomaly="monthly")
    assert_pcs_of(result, anomalies(data, months))
    mpieof.pca(path, 24, comm=team, samples="lead", anomaly="monthly").save(tmp_path / "r.nc")
    restored = mpieof.load(tmp_path / "r.nc", comm=team).reconstruct()
    np.testing.assert_allclose(whole(team, restored.T), data.reshape(-1, 24), atol=1e-4)
    winter = mpieof.pca(path, 3, comm=team, samples="lead", months=[12, 1])
    assert_pcs_of(winter, anomalies(data[np.isin(months, [11, 0])]))

    observed = noise(36, 4, 6, seed=2)
    modes = mpieof.pca(run(team, tmp_path / "o.nc", observed), 3, comm=team, anomaly="monthly")
    rows = anomalies(observed, np.arange(36) % 12)
    patterns = np.linalg.lstsq(modes.pcs, rows, rcond=None)[0]
    departures = data - observed.reshape(3, 12, 4, 6).mean(axis=0)[months]
    pcs = modes.project(path, as_xarray=True)
    assert pcs.dims == ("lead", "number", "init", "mode")
    np.testing.assert_allclose(
        pcs, (departures.reshape(5, 2, 9, -1) * WEIGHTS) @ patterns.T, atol=1e-6
    )


@pytest.mark.parametrize(
    ("units", "options", "cause"),
    [
        ("1", {"samples": "lead", "anomaly": "monthly"}, "lead has no units of time"),
        ("months", {"samples": "lead", "season": "DJF"}, "not taken along lead"),
        ("months", {"samples": "run"}, "no such dimension. Choose from: lead, number"),
        ("months", {"samples": ["lead", "none"]}, "does not go with"),
    ],
)
def test_what_cannot_be_meant_is_refused(team, tmp_path, units, options, cause):
    path = forecasts(team, tmp_path / "f.nc", noise(2, 2, 9, 4, 6), units)
    with pytest.raises(InputError, match=cause):
        mpieof.pca(path, 2, comm=team, **options)


def test_an_infinite_value_is_traced_to_its_member(team, tmp_path):
    data = noise(2, 3, 4, 4, 6)
    data[1, 2, 3, 0, 5] = np.inf
    path = forecasts(team, tmp_path / "f.nc", data)
    with pytest.raises(InputError, match="lead index 1, number index 2, lat index 0, lon index 5"):
        mpieof.pca(path, 2, comm=team)


@pytest.mark.parametrize(("bias", "said"), [(0, False), (60, True)])
def test_the_summary_tells_of_members_with_other_climates(team, tmp_path, bias, said):
    data = noise(3, 36, 4, 6) + bias * np.arange(3)[:, None, None, None]
    paths = [run(team, tmp_path / f"{i}.nc", own) for i, own in enumerate(data)]
    result = mpieof.pca(paths, 2, comm=team, samples="files", anomaly="monthly")
    assert ("--remove member-climatology" in str(result.notes)) == said


@pytest.mark.parametrize("dims", ["", "realization"])
def test_days_of_members_that_are_stamped_differently_pair_up(team, tmp_path, dims):
    data = noise(2, 2, 95, 4, 6)
    for name, variable in zip("uv", data, strict=True):
        for i, own in enumerate(variable):
            field = (
                f"{dims} time lat lon",
                own[None] if dims else own,
                {"coordinates": "realization"},
            )
            made(
                team,
                tmp_path / f"{name}{i}.nc",
                time=("time", np.arange(95) + 30.5 * i, MONTHLY),
                realization=(dims, [7 + i] if dims else 7 + i),
                **{name: field},
            )
    result = mpieof.pca(f"{tmp_path}/*.nc", 2, comm=team, var=["u", "v"])
    assert result.samples.shape == (2, 125)
    assert list(result.samples.members.coords["member"].values) == ["7", "8"]
    assert_pcs_of(result, np.hstack([anomalies(variable) for variable in data]))
    months = mpieof.pca(f"{tmp_path}/u*.nc", 2, comm=team, resample="monthly")
    assert_pcs_of(months, anomalies(data[0, :, :90].reshape(6, 30, -1).mean(axis=1)))


def test_files_of_members_may_each_hold_several(team, tmp_path):
    data = noise(2, 3, 5, 4, 6)

    def files(first):
        return [
            made(
                team,
                tmp_path / f"{i}.nc",
                time=("time", np.arange(5.0) + i, DAYS),
                member=("member", np.arange(3) + first * i),
                v=("member time lat lon", own),
            )
            for i, own in enumerate(data)
        ]

    result = mpieof.pca(files(0), 2, comm=team, samples="files")
    assert result.samples.dims == ("file", "member", "time")
    assert_pcs_of(result, anomalies(data))
    with pytest.raises(InputError, match="hold different members: member 0 against 3"):
        mpieof.pca(files(3), 2, comm=team, samples="files")


@pytest.fixture
def hindcasts():
    """Three members that start each November, and hold for that month and the next three."""
    coords = {
        "lead": ("lead", np.arange(4), {"units": "months"}),
        "init": xarray.date_range("2000-11-01", periods=6, freq="12MS"),
    }
    data = noise(3, 4, 6, 5).astype(float)
    return xarray.DataArray(data, coords, ("member", "lead", "init", "x"))


def test_each_lead_has_its_own_ensemble_mean(team, hindcasts):
    options = {"samples": "lead", "remove": "ensemble-mean", "comm": team}
    spread = hindcasts - hindcasts.mean("member")
    result = mpieof.pca(hindcasts, 2, **options)
    assert result.total_variance == pytest.approx(float((spread**2).sum()) / 71)
    with pytest.raises(InputError, match="needs several members"):
        mpieof.pca(hindcasts.isel(member=0), 2, **options)


def test_forecasts_meet_observations_in_the_months_for_which_they_hold(team, hindcasts):
    time = xarray.date_range("2000", periods=84, freq="MS")
    observed = xarray.DataArray(noise(84, 5).astype(float), {"time": time}, ("time", "x"))
    winters = mpieof.pca(observed, 2, months="DJF", comm=team)
    assert winters.project(hindcasts).shape == (3 * 3 * 6, 2)

    modes = mpieof.pca(observed, 2, comm=team)
    perfect = [observed.values[10 + lead :: 12][:6] for lead in range(4)]
    maps = modes.regress(hindcasts.copy(data=[perfect] * 3), samples="lead")
    pcs = np.concatenate([modes.pcs[10 + lead :: 12][:6, 0] for lead in range(4)])
    expected = np.corrcoef(pcs, np.concatenate(perfect).T)[0, 1:]
    np.testing.assert_allclose(whole(team, maps.correlation)[0], expected, atol=1e-6)

    with pytest.raises(InputError, match="lags count steps of 30"):
        mpieof.pca(observed, 2, lags=2, comm=team).project(hindcasts)
