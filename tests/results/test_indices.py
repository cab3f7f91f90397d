"""Signs, recipes, CSV files and what Python's callers see."""

import csv
import pickle
from contextvars import Context

import numpy as np
import pytest
import xarray as xr
from fields import LAT, LON, TIMES, ocean, write_field
from oracle import whole

import mpieof
from mpieof import InputError
from mpieof.api.wording import with_keywords
from mpieof.cli.main import build_parser
from mpieof.climate.samples import Samples
from mpieof.climate.time.axis import TimeAxis
from mpieof.experiments.sweep import read_sweep
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.results.series import write_csv


@pytest.fixture
def sst(team, tmp_path):
    return write_field(team, tmp_path / "sst.nc", sst=ocean())


def run(team, *words):
    arguments = build_parser().parse_args(list(map(str, words)))
    arguments.run(arguments, team)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def smooth(lat, lon, seed=0):
    """Four waves of distinct strengths, as (time, lat, lon)."""
    y, x = np.radians(np.meshgrid(lat, lon, indexing="ij"))
    waves = [8 * np.cos(x), 4 * np.sin(x), 2 * np.sin(2 * y), np.cos(2 * x + 1)]
    values = np.tensordot(np.random.default_rng(seed).standard_normal((60, 4)), waves, 1)
    time = xr.date_range("2000-01", periods=60, freq="MS") + np.timedelta64(14, "D")
    lat, lon = ("lat", lat, {"units": "degrees_north"}), ("lon", lon, {"units": "degrees_east"})
    return xr.DataArray(values, {"time": time, "lat": lat, "lon": lon}, name="v")


def test_correlation_is_that_of_the_data_with_the_pcs(team, sst):
    result = mpieof.pca(sst, 3, standardize=True, comm=team)
    for each in result, result.rotate():
        expected = np.corrcoef(each.pcs.T, ocean())[:3, 3:]
        np.testing.assert_allclose(whole(team, each.correlation), expected, atol=1e-5)


@pytest.mark.parametrize(("place", "point"), [("lat=38,lon=-65", 65), ("lat=-60,lon=65", 1)])
def test_patterns_are_positive_at_the_nearest_point_in_use(team, sst, place, point):
    plain, result = (mpieof.pca(sst, 8, positive_at=p, comm=team) for p in (None, place))
    signs = np.sign(whole(team, plain.eofs)[:, point])
    assert (signs < 0).any()
    np.testing.assert_array_equal(result.eofs, plain.eofs * signs[:, None])
    np.testing.assert_array_equal(result.pcs, plain.pcs * signs)


def test_a_place_needs_coordinates():
    with pytest.raises(InputError, match="need latitudes"):
        mpieof.pca(ocean(), positive_at=(0, 0), comm=Team())


@pytest.mark.parametrize(
    ("lat", "lon"), [(LAT, LON), (LAT[::-1], LON - 360), (np.arange(-70.0, 71, 7), LON + 11)]
)
@pytest.mark.parametrize("place", [(30, 50), (-30, 230)])
def test_signs_follow_a_result_on_any_grid(team, tmp_path, lat, lon, place):
    reference = mpieof.pca(smooth(lat, lon), 3, positive_at=place, comm=team)
    reference.save(tmp_path / "r.nc")
    result = mpieof.pca(smooth(LAT, LON), 4, align_to=tmp_path / "r.nc", comm=team)
    assert np.diag(np.corrcoef(result.pcs.T, reference.pcs.T)[:3, 4:]).min() > 0.9


def test_the_users_options_override_a_recipes():
    options = Options.of({"recipe": "nao", "select": {"longitude": (0, 90)}, "months": "JJA"})
    assert options.select == ("lat=20:80", "longitude=0:90")
    assert (options.season, options.months) == ((), (6, 7, 8))
    assert options.recipe_words == "--select lat=20:80 --positive-at lat=38,lon=-25"
    assert Options.of_result(options.settings) == options
    assert not Options.of({"recipe": "enso", "detrend": False}).detrend
    assert Options.of({"recipe": "pdo", "align_to": "a.nc"}).positive_at is None


def test_an_experiment_takes_k_from_its_recipe_and_stays_exact(tmp_path):
    (tmp_path / "a.nc").touch()
    (tmp_path / "e.toml").write_text('inputs = "a.nc"\nrecipe = "rmm"')
    (experiment,) = read_sweep(tmp_path / "e.toml", "local", 1).experiments
    assert (experiment.name, experiment.options.average) == ("e-exact-2", "lat")


def test_csv_files_and_the_summary_of_project(team, sst, tmp_path, capsys):
    modes, first, second = (tmp_path / name for name in ("m.nc", "a.csv", "b.csv"))
    run(team, "pca", sst, "-k", 2, "--weights", "none", "-o", modes, "--csv", first)
    result = mpieof.load(modes, comm=team)
    header, *rows = rows_of(first)
    assert header == ["date", "pc1", "pc2"]
    assert [row[0] for row in rows[::71]] == ["2000-01-16", "2005-12-16"]
    index = np.array([row[1:] for row in rows], float)
    np.testing.assert_allclose(index, result.pcs / result.pcs.std(axis=0, ddof=1))

    outputs = "-o", tmp_path / "p.nc", "--csv", second
    run(team, "project", modes, sst, "--select", "time=2004:2005", *outputs)
    later = np.array([row[1:] for row in rows_of(second)[1:]], float)
    np.testing.assert_allclose(later, index[48:], atol=1e-4)
    share = result.pcs[48:, 0].var() / np.nansum(ocean()[:, 48:].astype(float).var(axis=1))
    if team.is_root:
        line = [row.split() for row in capsys.readouterr().out.splitlines() if row[:4] == "   1"][
            -1
        ]
        assert line[1:3] == [f"{index[48:, 0].mean():.3f}", f"{100 * share:.2f}"]


def test_a_csv_file_names_members_and_keeps_labels_text(team, tmp_path):
    members = xr.concat([smooth(LAT, LON, seed) for seed in (0, 1)], "number")
    result = mpieof.pca(members.assign_coords(number=[3, 7]), 1, comm=team)
    result.to_csv(tmp_path / "m.csv")
    header, *rows = rows_of(tmp_path / "m.csv")
    assert (header, rows[61][:2]) == (["member", "date", "pc1"], ["7", "2000-02-15"])

    labels, path = ["=1+1", 'a,"b"\nc', "007", "-5"], tmp_path / "labels.csv"
    team.on_root(lambda: write_csv(path, Samples(TimeAxis.plain(4, labels)), np.ones((4, 1))))
    assert [row[0] for row in rows_of(path)[1:]] == ["'=1+1", *labels[1:]]


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("Raise --max-missing, or -k.", "Raise max_missing=, or k=."),
        ("--anomaly monthly needs dates", 'anomaly="monthly" needs dates'),
        ("--anomaly weekly: not known", 'anomaly="weekly": not known'),
        ("--months [13]: must be", "months=[13]: must be"),
        ("--lags needs --detrend --seed 3.", "lags= needs detrend=True seed=3."),
        (
            "a--var.nc or --var.nc, `nccopy -c`, --shape",
            "a--var.nc or --var.nc, `nccopy -c`, --shape",
        ),
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert with_keywords(flags) == keywords


def test_pythons_errors_name_keywords(team):
    with pytest.raises(InputError, match=r"^max_missing=2: expected"):
        Context().run(mpieof.pca, np.eye(3), max_missing=2, comm=team)


def test_a_result_shows_as_html_and_can_be_pickled(tmp_path):
    alone = Team()
    path = write_field(alone, tmp_path / "<b>.nc", times=TIMES, sst=ocean())
    result = mpieof.pca(path, 2, comm=alone)
    assert "&lt;b&gt;.nc" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(copy.reconstruct(), result.reconstruct())


def test_the_nao_was_lowest_in_the_winter_of_2010(team):
    path = pytest.importorskip("eofs.examples").example_data_path("hgt_djf.nc")
    result = mpieof.pca(path, 1, recipe="nao", comm=team)
    assert result.time.label(result.pcs.argmin()).startswith("2010-01")
    assert "nao: --select lat=20:80 --select lon=-90:40 --season DJF" in str(result)


@pytest.mark.parametrize("stretch", [0.8, 1.25])
@pytest.mark.parametrize("sign", [1, -1])
def test_rmm_has_its_order_and_signs_whichever_mode_is_stronger(team, stretch, sign):
    time, lon = xr.date_range("2001", "2004"), np.arange(5.0, 360, 15)
    phase, x = np.arange(len(time))[:, None, None] * 2 * np.pi / 45, np.radians(lon - 125)
    index = np.stack([np.cos(phase), np.sin(phase)]) * sign

    def wave(shift):
        shapes = -stretch * index[0] * np.cos(x + shift) - index[1] * np.sin(x + shift)
        return ("time", "lat", "lon"), shapes * np.ones((3, 1))

    coords = smooth(np.array([-10.0, 0, 10]), lon).drop_vars("time").coords
    data = xr.Dataset({"olr": wave(0), "u850": wave(1), "u200": wave(2)}, {"time": time, **coords})
    result = mpieof.pca(data, recipe="rmm", var=["olr", "u850", "u200"], comm=team)
    assert (np.diff(result.singular_values) > 0) == (stretch < 1)
    np.testing.assert_allclose(result.singular_values, np.linalg.norm(result.pcs, axis=0))
    assert np.diag(np.corrcoef(result.pcs.T, index[:, 120:, 0, 0])[:2, 2:]).min() > 0.95


def test_rmm_takes_its_winds_as_levels_of_one_variable(team):
    time, random = xr.date_range("2001", "2003"), np.random.default_rng(0)
    coords = smooth(np.array([-10.0, 0, 10]), np.arange(0.0, 360, 72)).drop_vars("time").coords
    olr, u850, u200 = (
        xr.DataArray(size * random.normal(size=(len(time), 3, 5)), dims=("time", "lat", "lon"))
        for size in (20, 1, 4)
    )
    winds = xr.concat([u850, u200], "level")
    winds["level"] = "level", [850.0, 200], {"units": "hPa"}
    apart, together = (
        mpieof.pca(xr.Dataset(own, {"time": time, **coords}), recipe="rmm", var=[*own], comm=team)
        for own in ({"olr": olr, "u850": u850, "u200": u200}, {"olr": olr, "u": winds})
    )
    assert together.total_variance == pytest.approx(3)
    np.testing.assert_allclose(together.pcs, apart.pcs, atol=1e-5)
