"""Each step, alone and in seeded combinations, against the dense preparation of `dense.py`."""

import numpy as np
import pytest
from cf_files import EAST, NORTH, alone, bands, edges, noise, regular, write
from dense import LAT, LON, YEAR, lanczos, prepare, record, write_record
from oracle import whole

import mpieof
from mpieof import InputError

REGION = ["lat=-20:40", "lon=-100:10"]
ALONE = [
    {"resample": "monthly"},
    {"season": (11, 12, 1, 2, 3)},
    {"anomaly": "daily"},
    {"anomaly": "monthly", "detrend": True, "base_period": (2001, 2002)},
    {"remove": ["global-mean"], "select": REGION},
    {"remove": ["global-mean"], "weights": "none"},
    {"remove": ["ensemble-mean"]},
    {"remove": ["member-climatology"], "anomaly": "daily", "harmonics": 2},
    {"remove": ["trailing-mean=120d"], "months": (6, 7)},
    {"filter": "20d:100d", "months": (12, 1)},
    {"filter": "30d:"},
    {"filter": ":8d"},
    {"average": "lat"},
    {"average": "lat", "remove": ["trailing-mean=20d"], "filter": "9d:", "months": (5,)},
    {"average": "lon", "weights": "none", "standardize": True},
    {"balance": True},
]


def check(team, tmp_path, data, options, memory=None):
    """The modes are the oracle's, and the saved result projects its own data onto its PCs."""
    path = write_record(team, tmp_path / "a.nc", data)
    resources = {"memory": memory, "scratch": tmp_path}
    result = mpieof.pca(path, 2, gaps="zero", **options, **resources)
    rows, base, times = prepare(data, **options)
    u, values, _ = np.linalg.svd(rows[:, base], full_matrices=False)
    np.testing.assert_allclose(result.singular_values, values[:2], rtol=0, atol=1e-6 * values[0])
    total = np.sum(values**2) / (base.sum() - 1)
    np.testing.assert_allclose(result.total_variance, total, rtol=1e-6)
    eofs = whole(team, result.eofs)
    eofs = eofs[:, ~np.isnan(eofs[0])]
    np.testing.assert_allclose(np.abs(eofs @ u[:, :2]), np.eye(2), atol=1e-4)
    pcs, size = rows.T @ eofs.T, np.abs(result.pcs).max()
    np.testing.assert_allclose(result.pcs, pcs, rtol=0, atol=1e-5 * size)
    np.testing.assert_allclose(np.diff(result.time.positions) / 86400, np.diff(times))
    result.save(tmp_path / "result.nc")
    projected = mpieof.load(tmp_path / "result.nc").project(path, **resources)
    np.testing.assert_allclose(projected, pcs, rtol=0, atol=1e-5 * size)
    return result


@pytest.mark.parametrize("options", ALONE, ids=lambda options: str(list(options.values())))
def test_each_step_alone(team, tmp_path, options):
    members = 3 if any(word in str(options) for word in ("ensemble", "member")) else 1
    gaps = 0 if {"average", "filter"} <= set(options) else 0.01
    check(team, tmp_path, record(1250, first=40, members=members, gaps=gaps), options)


@pytest.mark.parametrize("seed", range(12))
def test_steps_in_combination(team, tmp_path, monkeypatch, seed):
    if seed % 4 == 0:
        monkeypatch.setattr("mpieof.preparation.memory.piece_bytes", lambda *_, **__: 20000)
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    members, step, resample = one_of(1, 2), one_of(0.5, 1), one_of(None, "daily", "monthly")
    slow = resample == "monthly"
    removals = ["global-mean", f"trailing-mean={90 if slow else 30}d"]
    removals += ["ensemble-mean", "member-climatology"] * (members > 1)
    options = {
        "resample": resample,
        "anomaly": one_of("mean", "monthly", "mean" if slow else "daily"),
        "remove": [each for each in removals if random.random() < 0.4],
        "select": one_of(None, REGION),
        "months": one_of(None, None, (1, 2, 3, 10, 11, 12)),
        "detrend": one_of(False, True),
        "filter": one_of(None, None, "100d:" if slow else "10d:45d"),
        "average": one_of(None, "lat", "lon"),
        "base_period": one_of(None, (2001, 2003)),
        "standardize": one_of(False, True),
        "weights": one_of(None, "none"),
        "balance": one_of(False, True),
    }
    data = record(1600, step, 10, one_of(*YEAR), members, one_of(0, 0.004), seed)
    check(team, tmp_path, data, {k: v for k, v in options.items() if v}, one_of(None, "16K"))


@pytest.mark.parametrize("options", [{"average": "lat"}, {"remove": ["global-mean"]}])
def test_filled_gaps_go_through_a_change_of_grid(team, tmp_path, options):
    data = record(300)
    expected = np.linalg.svd(prepare(data, select=REGION, **options)[0], compute_uv=False)
    data.values[0, ::29, 2, 0] = data.values[0, 5::31, 3, 3] = np.nan
    path = write_record(team, tmp_path / "a.nc", data)
    filled, zero = (
        mpieof.pca(path, 1, select=REGION, gaps=gaps, **options).singular_values[0] - expected[0]
        for gaps in ("fill", "zero")
    )
    assert abs(filled) < abs(zero)


def test_the_filter_agrees_with_xarray(team, tmp_path):
    xarray = pytest.importorskip("xarray")
    path = write_record(team, tmp_path / "a.nc", record(400))
    field = mpieof.pca(path, 19, filter="10d:40d", anomaly="none").reconstruct(as_xarray=True)
    weights = xarray.DataArray(lanczos(10, 40), dims="window")
    with xarray.open_dataset(path) as file:
        windows = file.v.rolling(time=81, center=True).construct("window")
        expected = windows.dot(weights).dropna("time", how="all")
    np.testing.assert_array_equal(field.time, expected.time)
    np.testing.assert_allclose(field, expected, atol=1e-4)


def test_an_average_is_reconstructed_with_its_mean_and_says_what_it_lacks(team, tmp_path):
    data = record(60)
    path = write_record(team, tmp_path / "a.nc", data)
    mpieof.pca(path, 5, average="lon", detrend=True).save(tmp_path / "result.nc")
    result = mpieof.load(tmp_path / "result.nc")
    result.reconstruct(output=tmp_path / "field.nc")
    field = whole(team, result.reconstruct().T)
    np.testing.assert_allclose(field, np.nanmean(data.values[0], axis=2), atol=1e-5)
    assert b"the variation along lon" in (tmp_path / "field.nc").read_bytes()
    assert "weighted mean along lon" in repr(result)


def test_levels_have_their_own_global_means_and_can_be_averaged(tmp_path):
    values, areas = noise(9, 3, len(LAT), len(LON)), bands(edges(LAT))[:, None]
    depth = {"units": "m", "positive": "down", "bounds": "layers"}
    path = write(
        tmp_path / "a.nc",
        time=("time", np.arange(9.0), {"units": "days since 2000-01-01"}),
        depth=("depth", [5.0, 20, 65], depth),
        layers=("depth two", [[0.0, 10], [10, 30], [30, 100]]),
        lat=("lat", LAT, NORTH),
        lon=("lon", LON, EAST),
        v=("time depth lat lon", values),
        surface=("time lat lon", values[:, 0]),
    )
    means = (values * areas).mean(axis=(2, 3), keepdims=True) / areas.mean()
    field = alone(path, var="v", remove="global-mean", anomaly="none").reconstruct().T
    np.testing.assert_allclose(field, (values - means).reshape(9, -1), atol=1e-9)
    result = alone(path, var=["v", "surface"], average="level")
    expected = np.stack([np.average(values, 1, [10, 20, 70]), values[:, 0]], axis=1)
    np.testing.assert_allclose(result.reconstruct().T, expected.reshape(9, -1), atol=1e-9)
    np.testing.assert_allclose(result.project(path), result.pcs, atol=1e-9)


def test_a_region_is_cut_from_a_curvilinear_grid(tmp_path):
    y, x = np.mgrid[:5, :6]
    lat, lon, values, areas = 10.0 * y + 3 * x, 20.0 * x + y, noise(7, 5, 6), noise(5, 6, seed=1)
    path = write(
        tmp_path / "a.nc",
        time=("time", np.arange(7.0), {"units": "days since 2000-01-01"}),
        lat=("y x", lat, NORTH),
        lon=("y x", lon, EAST),
        area=("y x", areas, {"units": "m2"}),
        v=("time y x", values, {"coordinates": "lat lon", "cell_measures": "area: area"}),
    )
    result = alone(path, remove="global-mean", anomaly="none", select="lat=18:35", weights="coslat")
    field, inside = result.reconstruct().T, (lat >= 18) & (lat <= 35)
    expected = values[:, inside] - (values * areas).sum(axis=(1, 2))[:, None] / areas.sum()
    np.testing.assert_allclose(field[:, ~np.isnan(field[0])], expected, atol=1e-9)
    weights = result.weights[~np.isnan(field[0])]
    np.testing.assert_allclose(weights**2, np.cos(np.radians(lat[inside])))
    with pytest.raises(InputError, match="Choose the region by lat and lon"):
        alone(path, remove="global-mean", select="y=1:3")
    with pytest.raises(InputError, match="each cell has its own"):
        alone(path, average="lat")


def test_an_average_of_constants_stays_zero_when_standardized(team, tmp_path):
    data = record(800)
    data.values[:, :, 4] = 271.35
    path = write_record(team, tmp_path / "a.nc", data)
    result = mpieof.pca(path, 2, average="lon", anomaly="daily", standardize=True)
    assert not whole(team, result.eofs)[:, 4].any()


def test_one_new_step_gets_the_climatology_of_its_hour(team, tmp_path):
    data = record(500, 0.5)
    result = mpieof.pca(write_record(team, tmp_path / "a.nc", data), 2, anomaly="daily")
    pcs = result.project(write_record(team, tmp_path / "b.nc", data.at([7])))
    np.testing.assert_allclose(pcs, result.pcs[[7]], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resample": "annual", "months": "JJA"}, "give --season"),
        ({"season": "DJF", "anomaly": "daily"}, "no annual cycle"),
        ({"season": "JJA"}, "--season leaves no step"),
        ({"resample": "monthly"}, "no whole month"),
        ({"average": "level"}, "no such axis"),
        ({"anomaly": "daily"}, "more than a year"),
        ({"filter": "20d:100d"}, "loses 100 steps"),
        ({"filter": "4d:3d"}, "shorter period first"),
        ({"remove": "trailing-mean=120d"}, "leaves no step"),
        ({"remove": "ensemble-mean"}, "several members"),
        ({"remove": "global-mean", "select": "lat=80:90"}, "no point lies there"),
        ({"base_period": "1991:1999"}, "holds no step"),
    ],
)
def test_contradictions_are_refused_before_reading(tmp_path, monkeypatch, options, words):
    monkeypatch.setattr("mpieof.preparation.pipeline.read_input", None)
    with pytest.raises(InputError, match=words):
        alone(regular(tmp_path / "a.nc"), **options)
