"""MCA, POPs and rotations, beyond what the kinds' contract covers."""

import coupled_oracle as oracle
import numpy as np
import pytest
import xarray as xr
from fields import LAT, MONTHS, TIMES, ocean, write_field
from oracle import mine, prepared, whole, with_spectrum

import mpieof
from mpieof.cli.main import build_parser
from mpieof.errors import InputError
from mpieof.kinds import varimax

SST, RAIN = ocean()[33:], ocean(1)[44:]


@pytest.fixture
def files(team, tmp_path):
    def write(sst=SST, rain=RAIN, times=TIMES):
        return (
            write_field(team, tmp_path / "sst.nc", lat=LAT[3:], sst=sst),
            write_field(team, tmp_path / "rain.nc", times, LAT[4:], rain=rain),
        )

    return write


def assert_coupled(result, a, b, cca=None):
    for name, expected in oracle.coupled(a, b, result.modes, cca).items():
        found = getattr(result, name)
        found = found if name in result.arrays else whole(result.team, found)
        np.testing.assert_allclose(found, expected, 0, 1e-4 * np.abs(expected).max(), err_msg=name)


@pytest.mark.parametrize("method", ["gram", "block"])
@pytest.mark.parametrize(
    ("dtype", "decay", "unit"), [("f4", 0.9, 1e-8), ("f4", 0.3, 1e10), ("f8", 0.2, 1)]
)
def test_the_accuracy_contract(team, monkeypatch, method, dtype, decay, unit):
    monkeypatch.setattr("mpieof.matrix.rows.LARGE", 0)  # so that float32 does what it can
    a, b = (with_spectrum(unit * decay ** np.arange(40), m, 61).astype(dtype) for m in (53, 71))
    b += with_spectrum(unit * decay ** np.arange(40), 71, 61, seed=1)
    result = mpieof.mca(mine(team, a), mine(team, b), 5, method=method, anomaly="none")
    dense = a.astype(float) @ b.T.astype(float) / 60
    exact, sigma = np.linalg.svd(dense, compute_uv=False), result.singular_values
    value_bound, residual_bound = (1e-7, 1e-5) if dtype == "f4" else (1e-10, 1e-8)
    np.testing.assert_allclose(sigma, exact[:5], rtol=0, atol=value_bound * exact[0])
    u, v = whole(team, result.patterns_left).T, whole(team, result.patterns_right).T
    for misfit in dense @ v - u * sigma, dense.T @ u - v * sigma:
        assert np.linalg.norm(misfit, axis=0).max() <= residual_bound * exact[0]
    np.testing.assert_allclose(result.total_squared_covariance, np.sum(dense**2), rtol=1e-6)


@pytest.mark.parametrize("power", [0.05, 0.5, 1])
def test_a_costly_total_is_estimated_to_one_percent(team, monkeypatch, power):
    monkeypatch.setattr("mpieof.svd.crossed.CHEAP", 0)
    monkeypatch.setattr("mpieof.svd.crossed.gram_is_cheap", lambda *_: False)
    spectrum = np.arange(1.0, 150) ** -power
    a, b = with_spectrum(spectrum, 181, 150), with_spectrum(spectrum, 173, 150, seed=1)
    result = mpieof.mca(mine(team, a), mine(team, b), 1)
    assert "is an estimate" in repr(result)
    np.testing.assert_allclose(result.total_squared_covariance, np.sum((a @ b.T / 149) ** 2), 0.01)


def test_the_total_with_few_points_is_exact(team):
    a, b = np.random.default_rng(0).standard_normal((2, 70, 900))
    result = mpieof.mca(mine(team, a), mine(team, b), 2, lag=-3)
    assert "estimate" not in repr(result)
    assert_coupled(result, prepared(a[:, 3:]), prepared(b[:, :-3]))


def test_only_shared_dates_with_data_count(files):
    sst, rain = SST.copy(), RAIN.copy()
    sst[5, :20] = np.nan  # before the other begins, so that the point is whole where it matters
    rain[:, 7] = np.nan
    result = mpieof.mca(*files(sst, rain, TIMES + 20 * 30 - 14), 2, weights="none")
    steps = np.delete(np.arange(52), 7)
    assert_coupled(result, prepared(SST[:, steps + 20]), prepared(RAIN[:, steps]))


def test_the_left_choice_of_times_serves_both(files):
    how = {"select": ["time=2002:2004", "lat=0:20"], "with_select": "lat=60", "weights": "none"}
    result = mpieof.mca(*files(), 2, lag=1, **how)
    assert_coupled(result, prepared(SST[:22, 24:59]), prepared(RAIN[22:, 25:60]))


def test_a_filter_sees_the_steps_beyond_the_shared_ones(team, files):
    paths, how = files(times=TIMES + 20 * 30), {"filter": "6m:", "weights": "none"}
    a, b = (mpieof.pca(path, 72, **how) for path in paths)
    a, b = (whole(team, each.eofs).T @ each.pcs.T for each in (a, b))
    assert_coupled(mpieof.mca(*paths, 2, **how), prepared(a[:, 20:]), prepared(b[:, :-20]))


@pytest.mark.parametrize("method", ["gram", "block"])
def test_a_base_period_gives_the_modes_of_those_years(files, method):
    paths, how = files(), {"detrend": True, "method": method}
    result = mpieof.mca(*paths, 2, base_period="2001:2003", **how)
    alone = mpieof.mca(*paths, 2, select="time=2001:2003", **how)
    assert result.pcs_right.shape == (72, 2)
    np.testing.assert_allclose(result.pcs_right[12:48], alone.pcs_right, atol=1e-4)
    for name in "squared_covariance_fraction", "heterogeneous_right":
        np.testing.assert_allclose(getattr(result, name), getattr(alone, name), atol=1e-5)


@pytest.mark.parametrize("cca", [None, 33])
def test_each_side_projects_and_reconstructs_at_its_own_dates(team, files, tmp_path, cca):
    paths = files()
    how = {"anomaly": "monthly", "detrend": True, "standardize": True, "lag": 1, "cca": cca}
    mpieof.mca(*paths, 33, with_select="lon=0:150", **how).save(tmp_path / "result.nc")
    result = mpieof.load(tmp_path / "result.nc")
    left, right = result.side("left"), result.side("right")
    np.testing.assert_allclose(left.project(paths[0])[:-1], result.pcs_left, atol=1e-4)
    np.testing.assert_allclose(right.project(paths[1])[1:], result.pcs_right, atol=1e-4)
    original = xr.load_dataarray(paths[1]).sel(lon=slice(0, 150))[1:]
    xr.testing.assert_allclose(right.reconstruct(as_xarray=True), original, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lag": 100}, "dates that both inputs have at --lag 100"),
        ({"lag": 70}, "share 2 steps"),
        ({"lag": "soon"}, "--lag soon: expected a whole number"),
        ({"hilbert": True}, "--hilbert has no meaning"),
        ({"with_select": "lat"}, "--with-select lat"),
        ({"cca": 36}, "at most 35"),
    ],
)
def test_refusals_come_before_the_reading(files, monkeypatch, options, message):
    monkeypatch.delattr("mpieof.preparation.pair.read_input")
    with pytest.raises(InputError, match=message):
        mpieof.mca(*files(), **options)


def test_several_variables_and_grids_a_side_survive_the_file(team, files, tmp_path):
    sst = xr.load_dataset(files()[0])
    u, v = sst.sst.isel(lat=slice(1, 4)), sst.sst.isel(lon=slice(0, 5)).rename(lat="y", lon="x")
    winds = xr.Dataset({"u": u**2, "v": v[::-1].assign_coords(time=v.time)})
    result = mpieof.mca(sst, winds, 2, with_var=["u", "v"], balance=True)
    result.save(tmp_path / "result.nc")
    right = mpieof.load(tmp_path / "result.nc").side("right")
    np.testing.assert_allclose(right.project(winds), result.pcs_right, atol=1e-5)


def test_the_command(team, files, tmp_path):
    (sst, rain), output = files(), tmp_path / "out.nc"
    words = f"mca {sst} --with {rain} --anomaly monthly --weights none --lag -1 -k 2 -o {output}"
    arguments = build_parser().parse_args(words.split())
    arguments.run(arguments, team)
    a, b = prepared(SST[:, 1:], MONTHS[1:]), prepared(RAIN[:, :-1], MONTHS[:-1])
    assert_coupled(mpieof.load(output), a, b)


def test_pop_finds_a_damped_wave_and_rebuilds_the_field(team):
    wave = np.outer(np.exp(0.4j * np.arange(17)), np.exp((0.25j * np.pi - 0.02) * np.arange(60)))
    data = wave.real + np.outer(np.arange(17), 0.8 ** np.arange(60))
    pops = mpieof.pca(mine(team, data), 3, anomaly="none").pop()
    np.testing.assert_allclose(pops.period, [8, np.inf])
    np.testing.assert_allclose(pops.decay_time, [50, -1 / np.log(0.8)])
    np.testing.assert_allclose(pops.reconstruct(1), mine(team, wave.real), atol=1e-9)


def test_pop_refuses_broken_time(files):
    with pytest.raises(InputError, match="evenly spaced"):
        mpieof.pca(files()[0], 3, months="DJF").pop()


@pytest.mark.parametrize("moments_up_to", [0, varimax.MOMENTS_UP_TO])
def test_varimax_converges_where_one_mode_dwarfs_the_others(team, monkeypatch, moments_up_to):
    monkeypatch.setattr(varimax, "MOMENTS_UP_TO", moments_up_to)
    monkeypatch.setattr(varimax, "PLAIN_STEPS", 20)
    result = mpieof.pca(mine(team, SST), 6, anomaly="none").rotate()
    loadings = whole(team, result.eofs) * result.singular_values[:, None]
    loadings /= np.linalg.norm(loadings, axis=0)
    for i, j in zip(*np.triu_indices(6, 1), strict=True):  # no slope, and at a maximum
        z = loadings[i] + 1j * loadings[j]
        turn = np.mean(z**4) - np.mean(z**2) ** 2
        assert abs(turn.imag) < 1e-13 < turn.real
