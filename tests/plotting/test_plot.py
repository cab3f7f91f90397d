"""Figures: what is drawn where, on every kind of grid."""

from itertools import pairwise

import launching
import matplotlib
import numpy as np
import pytest
import xarray as xr
from fields import LAT, LON, TIMES, ocean, write_field
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from mpi4py import MPI

import mpieof
from mpieof import InputError
from mpieof.climate.time.calendars import DAY
from mpieof.plotting import sheet
from mpieof.plotting.patterns import UNUSED
from mpieof.readers.netcdf.file import NetcdfFile
from mpieof.results.files import opened_result

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
SERIES = np.array([1, -2, 0.5, 3, -1, -1.5])


def figure_of(pattern, dims, days=30, attrs=None, how=None, **coords):
    """The figure of a field whose one regression map is `pattern`, if its extreme is positive."""
    time = "time", days * np.arange(6.0), {"units": "days since 2000-01-01", "calendar": "360_day"}
    values = np.multiply.outer(SERIES / SERIES.std(ddof=1), pattern)
    field = xr.DataArray(values, {"time": time, **coords}, ("time", *dims), "t", attrs)
    return mpieof.pca(field, 1, weights="none", comm=MPI.COMM_SELF).plot(**how or {})


def panel(figure, title):
    return next(axes for axes in figure.axes if axes.get_title("left").startswith(title))


def seen(figure, *places):
    """What the eye finds at (x, y) places of the first map: "red", "blue", "white" or "land"."""
    canvas, axes = FigureCanvasAgg(figure), panel(figure, "EOF")
    for line in axes.lines:
        line.set_visible(False)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255

    def name(red, green, blue):
        if np.allclose((red, green, blue), to_rgb(UNUSED), atol=0.01):
            return "land"
        return "red" if red > blue + 0.1 else "blue" if blue > red + 0.1 else "white"

    return [name(*pixels[int(y), int(x)]) for x, y in axes.transData.transform(places)]


def ticks(side):
    return [label.get_text() for label in side.get_ticklabels()]


def continents(lat, lon):
    """Warm in the north, less cold in the south, and land about 0°N 100°E."""
    return np.where((abs(lat) < 20) & (abs(lon - 100) < 20), np.nan, np.where(lat > 0, 2.0, -1.5))


def test_maps_pcs_and_spectrum_show_the_result(team, tmp_path):
    data = ocean()
    path = write_field(team, tmp_path / "a.nc", units={"b": "Pa"}, a=data, b=data[::-1] * 90)
    result = mpieof.pca(path, 4, var=["a", "b"])
    figure, maps = result.plot(modes=[1, 3]), result.to_xarray()
    assert (figure is None) == (team.rank > 0)
    if figure is None:
        return
    share = 100 * result.explained_variance_ratio
    for name, units in (("a", "K"), ("b", "Pa")):
        (image,) = panel(figure, f"EOF 3 ({share[2]:.1f}%), {name}").collections
        expected, shown = maps[f"regression_{name}"].sel(mode=3), image.get_array().filled(np.nan)
        parts = np.ones(np.array(shown.shape) // expected.shape)
        np.testing.assert_allclose(shown, np.kron(expected, parts), rtol=1e-6)
        assert image.norm.vmin == -image.norm.vmax
        assert image.colorbar.ax.get_ylabel() == units
    limits, pc = panel(figure, "PC 3").dataLim, result.pcs[:, 2] / result.pcs[:, 2].std(ddof=1)
    np.testing.assert_allclose(limits.intervalx, 2000 + TIMES[[0, -1]] / 360)
    np.testing.assert_allclose(limits.intervaly, [pc.min(), pc.max()])
    spectrum = panel(figure, "Explained variance")
    np.testing.assert_allclose([bar.get_height() for bar in spectrum.patches], share)
    lengths = [np.ptp(line[:, 1]) for line in spectrum.collections[0].get_segments()]
    np.testing.assert_allclose(lengths, 2 * share * np.sqrt(2 / result.effective_samples))


def test_a_rotated_result_has_no_error_bars():
    figure = mpieof.pca(ocean(), 3, comm=MPI.COMM_SELF).rotate().plot()
    assert panel(figure, "Rotated EOF 3").get_xlabel() == "row"
    assert not panel(figure, "Explained variance").collections


@pytest.mark.parametrize("kind", ["regular", "turned", "curvilinear", "mesh", "sampled mesh"])
def test_every_grid_is_drawn_in_its_place(kind, monkeypatch):
    monkeypatch.setattr(sheet, "PIXELS", 120)
    monkeypatch.setattr(sheet, "MOST_SCATTERED", 1500 if kind == "sampled mesh" else 10**5)
    lat, lon = np.meshgrid(np.arange(58.0, -60, -4), np.arange(40.0, 240, 4), indexing="ij")
    if kind == "regular":
        dims, coords = ("y", "x"), {"y": ("y", lat[:, 0], NORTH), "x": ("x", lon[0], EAST)}
    elif kind == "turned":
        dims, coords = ("x", "y"), {"y": ("y", lat[:, 0], NORTH), "x": ("x", lon[0], EAST)}
        lat, lon = lat.T, lon.T
    else:
        lat, lon = lat + lon / 50, lon + lat / 10
        if "mesh" in kind:
            lat, lon = (np.r_[a.ravel(), a.ravel() + 2] for a in (lat, lon))
        dims = ("j", "i")[: lat.ndim]
        coords = {"lat": (dims, lat, NORTH), "lon": (dims, (lon + 180) % 360 - 180, EAST)}
    figure = figure_of(continents(lat, lon), dims, **coords)
    places = (200, 30), (200, -30), (100, 0), (60, 40)
    assert seen(figure, *places) == ["red", "blue", "land", "red"]
    assert "180°" in [text.get_text() for text in panel(figure, "EOF").texts]


def test_a_map_ends_where_the_points_in_use_do():
    pattern = np.where((LAT[:, None] > -10) & (LON > 100), 1.0, np.nan)
    figure = figure_of(pattern, ("y", "x"), y=("y", LAT, NORTH), x=("x", LON, EAST))
    assert panel(figure, "EOF").axis() == (105, 315, -10, 70)


@pytest.mark.parametrize("pole", [1, -1])
def test_a_polar_cap_is_seen_from_above(pole):
    lat, lon = pole * np.arange(52.5, 90, 5), np.arange(2.5, 360, 5)
    pattern = np.tile(np.select([lon < 90, lon < 180, lon < 270], [2, -1.5, np.nan], 0), (8, 1))
    figure = figure_of(pattern, ("y", "x"), y=("y", lat, NORTH), x=("x", lon, EAST))
    eastwards = [(23, -10 * pole), (23, 10 * pole), (-23, 10 * pole), (-23, -10 * pole)]
    assert seen(figure, *eastwards) == ["red", "blue", "land", "white"]


def test_levels():
    levels = "p", np.array([1000.0, 850, 500, 200]), {"units": "hPa"}
    profile, lat = np.array([-1, 0.2, 0.5, 2]), ("y", LAT, NORTH)
    pattern = profile[:, None, None] * np.ones((7, 11))
    figure = figure_of(pattern, ("p", "y", "x"), p=levels, y=lat, x=("x", LON, EAST))
    assert panel(figure, "EOF").get_title("left").endswith("p 200 hPa")
    np.testing.assert_allclose(panel(figure, "EOF").collections[0].get_array(), 2)
    section = figure_of(pattern[..., 0].T, ("y", "p"), p=levels, y=lat)
    assert seen(section, (0, 200), (0, 1000)) == ["red", "blue"]
    chosen = figure_of(
        pattern,
        ("p", "y", "x"),
        p=levels,
        y=lat,
        x=("x", LON, EAST),
        how={"select": "level=500hPa"},
    )
    assert panel(chosen, "EOF").get_title("left").endswith("p 500 hPa")
    np.testing.assert_allclose(panel(chosen, "EOF").collections[0].get_array(), 0.5)
    column = panel(figure_of(profile, ("p",), p=levels), "EOF")
    np.testing.assert_allclose(column.lines[-1].get_xydata(), np.c_[profile, levels[1]][::-1])
    assert column.yaxis_inverted() and panel(section, "EOF").yaxis_inverted()


def test_members_are_bars_and_stations_are_dots():
    values = np.array([1.0, -1, 2])
    members = panel(figure_of(values, ("run",), run=[1, 2, 101]), "EOF")
    np.testing.assert_allclose([bar.get_height() for bar in members.patches], values)
    assert ticks(members.xaxis) == ["1", "2", "101"]
    lat, lon = ("s", [50.0, 40, 45], NORTH), ("s", [10.0, 20, 30], EAST)
    stations = figure_of(values, ("s",), lat=lat, lon=lon, name=("s", ["Ulm", "$Vlor", "Yalta"]))
    assert seen(stations, *panel(stations, "EOF").collections[0].get_offsets()) == [
        "red",
        "blue",
        "red",
    ]
    assert {"Ulm", "$Vlor", "Yalta"} < {text.get_text() for text in panel(stations, "EOF").texts}


@pytest.mark.parametrize(
    ("days", "second", "after"),
    [(1 / 24, "2000-01-01\n02:00", 7200), (1, "2000-01-03", 2 * DAY), (90, "2000-05", 120 * DAY)],
)
def test_short_periods_are_labelled_with_dates_that_stay_apart(days, second, after):
    figure = figure_of(np.ones(2), ("x",), days)
    axes = panel(figure, "PC 1")
    assert ticks(axes.xaxis)[1] == second
    assert axes.get_xticks()[1] - axes.dataLim.x0 == pytest.approx(after)
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
    assert boxes[-1].x1 < figure.bbox.x1


def test_no_line_crosses_the_months_left_out(team, tmp_path):
    path = write_field(team, tmp_path / "a.nc", sst=ocean())
    if figure := mpieof.pca(path, 1, months=[6, 7]).plot():
        assert sum(len(stems.get_segments()) for stems in panel(figure, "PC 1").collections) == 12


def test_a_long_series_keeps_its_extremes_in_few_strokes():
    data = np.random.default_rng(0).standard_normal((3, 50_000))
    result = mpieof.pca(data, 1, comm=MPI.COMM_SELF)
    axes, pc = panel(result.plot(), "PC 1"), result.pcs[:, 0] / result.pcs.std(ddof=1)
    np.testing.assert_allclose(axes.dataLim.intervaly, [pc.min(), pc.max()])
    assert sum(len(stems.get_segments()) for stems in axes.collections) < 2100


def test_each_member_has_a_line_and_their_mean_another():
    values = np.random.default_rng(0).standard_normal((3, 8, 5))
    field = xr.DataArray(values, {"time": np.arange(8.0)}, ("member", "time", "x"), "t")
    result = mpieof.pca(field, 1, comm=MPI.COMM_SELF)
    axes, pcs = panel(result.plot(), "PC 1"), result.pcs.reshape(3, 8) / result.pcs.std(ddof=1)
    np.testing.assert_allclose([line[::2, 1] for line in axes.collections[0].get_segments()], pcs)
    np.testing.assert_allclose(axes.lines[0].get_ydata()[::2], pcs.mean(axis=0))


def test_the_callers_axes_and_colours(team, tmp_path):
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=ocean()), 3)
    axes = Figure().subplots(2, 2) if team.is_root else None
    if figure := result.plot(axes=axes, cmap="PuOr", vmax=3, select={"lon": (100, 220)}):
        assert figure is axes[0, 0].figure
        titles = [each.get_title("left")[:5] for each in axes.flat]
        assert titles == ["EOF 1", "PC 1", "EOF 2", "PC 2"]
        (image,) = axes[1, 0].collections
        assert (image.cmap.name, image.get_clim()) == ("PuOr", (-3, 3))
        assert axes[1, 0].get_xlim() == (105, 225)


def test_text_stays_text():
    attrs = {"long_name": r"cost_in $ of $\frac{", "units": r"$\nonsense$"}
    with matplotlib.rc_context({"text.usetex": True}):
        figure = figure_of(np.ones(2), ("$x^$",), attrs=attrs)
        assert figure._repr_png_().startswith(b"\x89PNG")
    theirs = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert len(theirs) == 3
    assert not any(text.get_parse_math() or text.get_usetex() for text in theirs)


def test_a_large_grid_is_thinned(monkeypatch):
    monkeypatch.setattr(sheet, "PIXELS", 10)
    figure = figure_of(np.arange(1.0, 2001).reshape(40, 50), ("y", "x"))
    shown = panel(figure, "EOF").collections[0].get_array()
    np.testing.assert_allclose(shown, np.arange(1.0, 2001).reshape(40, 50)[::4, ::5])


def test_only_what_is_drawn_is_read(team, tmp_path, monkeypatch):
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=ocean()), 3, anomaly="monthly")
    result.save(tmp_path / "eofs.nc")
    read, layers = NetcdfFile.read, set()

    def counted(file, name, box):
        layers.add((name, box[0].start))
        return read(file, name, box)

    with opened_result(team, tmp_path / "eofs.nc") as stored:
        monkeypatch.setattr(NetcdfFile, "read", counted)
        mpieof.Result(**vars(stored)).plot(modes=2)
    assert layers == {("regression", 1)}


def test_figures_that_cannot_be_made(team, tmp_path):
    result = mpieof.pca(write_field(team, tmp_path / "a.nc", sst=ocean()), 21)
    with pytest.raises(InputError, match="at most 20"):
        result.plot(modes="1-21")
    with pytest.raises(InputError, match="no axis level"):
        result.plot(select="level=500hPa")
    with pytest.raises(InputError, match=r"colours.*rainbows"):
        result.plot(cmap="rainbows")
    with pytest.raises(InputError, match="far outside"):
        result.plot(select="lat=-200")
    with pytest.raises(InputError, match="3 axes do not suit 2 modes"):
        result.plot(modes="1-2", axes=Figure().subplots(3))
    with pytest.raises(InputError, match=r"modes\.xyz.*png"):
        result.plot(tmp_path / "modes.xyz", 1)
    team.barrier()  # rank 0 clears the draft away
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_command_writes_the_format_that_the_suffix_names(tmp_path, ranks):
    mpieof.pca(ocean(), 2, comm=MPI.COMM_SELF).save(tmp_path / "eofs.nc")
    run = launching.mpieof("plot", "eofs.nc", "-o", "modes.pdf", cwd=tmp_path, ranks=ranks)
    assert launching.succeeded(run).count("Wrote") == 1
    assert (tmp_path / "modes.pdf").read_bytes().startswith(b"%PDF")
