"""`--select` on every kind of axis."""

import random

import numpy as np
import pytest
from cf_files import (
    DATA,
    DAYS,
    EAST,
    LAT,
    LON,
    NORTH,
    alone,
    assert_read,
    assert_usable,
    noise,
    regular,
    write,
)
from mpi4py import MPI

import mpieof
from mpieof import InputError
from mpieof.climate.region import Region
from mpieof.climate.selection import chosen_steps, is_time_term
from mpieof.options import Options
from mpieof.options.selectors import Selector
from mpieof.parallel.team import Team
from mpieof.readers.inputs import open_input

CUBE = noise(5, 3, 4, 6)


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    return write(
        tmp_path_factory.mktemp("cube") / "a.nc",
        T=("T", 12.0 * np.arange(5), {"units": "hours since 1999-12-31"}),
        P=("P", [850, 500, 200], {"units": "hPa"}),
        Y=("Y", np.array([60.1, 20.1, -10.1, -50.1], "f4"), NORTH),
        X=("X", LON, EAST),
        v=("T P Y X", CUBE),
    )


@pytest.mark.parametrize(
    ("term", "axis", "kept"),
    [
        ("lat=-10.1:20.1", 2, [1, 2]),
        ("LAT=20.1:-10.1", 2, [1, 2]),
        ("Y=0:", 2, [0, 1]),
        ("latitude=:0", 2, [2, 3]),
        ("lat=-35", 2, [3]),
        ("lon=60:180", 3, [1, 2, 3]),
        ("lon=-120:60", 3, [4, 5, 0, 1]),
        ("lon=300:0", 3, [5, 0]),
        ("lon=-180:180", 3, [3, 4, 5, 0, 1, 2]),
        ("lon=-10", 3, [0]),
        ("lon=200:", 3, [4, 5]),
        ("level=480", 1, [1]),
        ("level=200:500", 1, [1, 2]),
        ("time=2000", 0, [2, 3, 4]),
        ("time=:1999", 0, [0, 1]),
        ("time=2000-01-01T12:2000", 0, [3, 4]),
        ("time=2000:2000-01-01", 0, [2, 3]),
        ("time=2000-01-01:1999", 0, [0, 1, 2, 3]),
        ("T=1999-12-31T12:00:2000-01-01", 0, [1, 2, 3]),
        ("time=2000-01-01 12:00:", 0, [3, 4]),
    ],
)
def test_each_axis(cube, term, axis, kept):
    assert_read(alone(cube, select=term), CUBE.take(kept, axis))


def test_a_region_across_the_seam_is_stored_from_west_to_east(cube, tmp_path):
    result = alone(cube, select={"lon": (-120, 60), "level": 500, "lat": slice(0, None)})
    np.testing.assert_array_equal(result.to_xarray().X, [-120, -60, 0, 60])
    assert "X -120 to 60 degrees_east" in repr(result)
    assert "P 500 hPa" in repr(result)
    assert_usable(result, cube, tmp_path)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lat=70:80", "no point lies there.*Y -50.1 to 60.1"),
        ("depth=5", "no axis depth.*P, Y, X, time"),
        ("lat=20N:30N", "not a number"),
        ("lat", "expected AXIS=LO:HI"),
        ("time=2001:", "leaves no step.*1999-12-31"),
        ("time=2000-13", "not a date"),
    ],
)
def test_bad_terms(cube, term, message):
    with pytest.raises(InputError, match=f"--select {term}.*{message}"):
        alone(cube, select=term)


@pytest.mark.parametrize(("dims", "shape"), [("y x", (4, 6)), ("cell", (24,))])
def test_grids_whose_cells_have_their_own_places(team, tmp_path, dims, shape):
    lat, lon = LAT[:, None] + np.arange(6) * 3, LON + np.arange(4)[:, None] * 10
    inside = (lat >= -5) & (lat <= 30) & ((lon >= 250) | (lon <= 100))
    variables = {
        "a": (dims, lat.reshape(shape), NORTH),
        "b": (dims, lon.reshape(shape), EAST),
        "v": (f"time {dims}", np.where(inside, DATA, np.inf).reshape(5, *shape)),
    }
    path = team.on_root(lambda: write(tmp_path / "a.nc", **variables))
    result = mpieof.pca(path, select=["lat=-5:30", "lon=-110:100"], weights="coslat")
    means = result.to_xarray()["mean"].values
    np.testing.assert_allclose(means[~np.isnan(means)], DATA.mean(axis=0)[inside])
    assert result.attrs["points_without_data"] == 0
    # The nearest latitude alone, 26°, is far to the east.
    place = mpieof.pca(path, select=["lat=26", "lon=15"], weights="none")
    assert_read(place, DATA[:, 2, 0])


def test_names_and_dimensions_without_a_coordinate(tmp_path):
    path = write(tmp_path / "a.nc", basin=("basin", list("abcd")), v=("time basin n", DATA))
    assert_read(alone(path, select=["basin=c", "n=1:3"]), DATA[:, 2, 1:4])
    assert_read(alone(path, select={"basin": ["d", "a"]}), DATA[:, [0, 3]])
    with pytest.raises(InputError, match="no point lies there"):
        alone(path, select="basin=a,x")


def test_what_is_left_out_causes_no_error(team, tmp_path):
    def make():
        data = DATA.copy()
        data[0] = data[:, 0] = data[..., 2] = np.inf
        regular(tmp_path / "a.nc", data)
        later = "time", np.arange(50.0, 55), DAYS
        regular(tmp_path / "b.nc", time=later, lat=("lat", LAT + 1, NORTH))

    team.on_root(make)
    result = mpieof.pca(
        tmp_path / "*.nc", select=["time=2000-01-02:2000-01", "lat=-10:", "lon=180:60"]
    )
    assert_read(result, DATA[1:, 1:][..., [3, 4, 5, 0, 1]])
    with pytest.raises(InputError, match=r"a\.nc: v at 2000-01-0.*infinite"):
        mpieof.pca(tmp_path / "a.nc")


def test_mutated_terms_choose_rightly_or_are_refused(tmp_path):
    opened = open_input(Team(MPI.COMM_SELF), regular(tmp_path / "a.nc"), Options())
    grid, time, rng, compared = opened.sources[0].grid, opened.time, random.Random(0), 0
    seeds = "lat=-10:20.5", "lon=-70:130", "lat=15", "time=2000-01-02:2000-01-04T06:00", "time=2000"
    for _ in range(3000):
        text = list(rng.choice(seeds))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(3, len(text))
            text[at : at + rng.randint(0, 1)] = rng.choice(
                [*"0159-+:=. Te٣\n", "", "nan", "9" * 400]
            )
        term = "".join(text)
        try:
            term = Selector(term)
            if is_time_term(term, time):
                kept = chosen_steps(time, [term], ())
                assert len(kept) == kept[-1] - kept[0] + 1, term
                continue
            indices = Region.of(grid, [term]).indices
        except InputError as error:
            assert str(error).startswith("--select"), term
            continue
        axis, _, span = term.partition("=")
        if axis in ("lat", "lon") and all(end.strip() for end in span.split(":")):
            ends = [float(end) for end in span.split(":")]
            if axis == "lat" and len(ends) == 1:
                expected = [np.abs(LAT - np.clip(ends[0], -90, 90)).argmin()]
            elif axis == "lat":
                expected = [i for i, y in enumerate(LAT) if min(ends) <= y <= max(ends)]
            elif len(ends) == 2 and -360 <= ends[0] <= ends[1] < ends[0] + 360 < 720:
                expected = [i % 6 for i in range(-6, 12) if ends[0] <= 60 * i <= ends[1]]
            else:
                continue
            compared += 1
            assert list(indices[axis]) == expected, term
    assert compared > 300


@pytest.mark.parametrize(
    ("select", "axis", "kept"),
    [
        ("level=850,200", 1, [0, 2]),
        ("level=50000Pa", 1, [1]),
        ("level=85 kPa, 200mb", 1, [0, 2]),
        ("level=20000:50000Pa", 1, [1, 2]),
        ("lon=-60,0,130", 3, [0, 2, 5]),
        ("time=1999-12-31T00:00,2000-01-01", 0, [0, 2, 3]),
        ({"level": [850, 200]}, 1, [0, 2]),
        ({"level": np.array([200.0, 850])}, 1, [0, 2]),
        ({"level": (850, 200)}, 1, [0, 1, 2]),
        ({"level": [None, 500]}, 1, [1, 2]),
        ({"lat": [-60, 30]}, 2, [1, 2, 3]),
        ({"lat": [-50, 20, 60]}, 2, [0, 1, 3]),
        ({"time": ["1999-12-31T12", "2000-01-01"]}, 0, [1, 2, 3]),
    ],
)
def test_lists_and_pressures(cube, select, axis, kept):
    assert_read(alone(cube, select=select), CUBE.take(kept, axis))


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("level=50000", "far outside.*P 200 to 850 hPa"),
        ("level=850,5000", "5000 lies far outside"),
        ("lat=500", "far outside"),
        ("time=1990", "far outside.*1999-12-31"),
        ("lat=500hPa", "not those of a pressure"),
        ("level=1:2,3", "expected AXIS"),
        ({"level": (850, 500, 200)}, "as a list"),
        ({"level": slice(200, 850, 2)}, "cannot have a step"),
    ],
)
def test_values_that_cannot_be_meant(cube, select, message):
    with pytest.raises(InputError, match=message):
        alone(cube, select=select)


def test_an_axis_in_pascals_and_part_of_the_circle(tmp_path):
    path = write(
        tmp_path / "a.nc",
        p=("p", [85000.0, 50000, 500], {"units": "Pa"}),
        x=("x", [0.0, 10, 20, 30, 340, 350], EAST),
        v=("time p n x", CUBE),
    )
    for term, axis, kept in [
        ("level=500hPa", 1, [1]),
        ("level=500Pa", 1, [2]),
        ("level=50000", 1, [1]),
        ("level=0:60000", 1, [1, 2]),
        ("level=500:850hPa", 1, [0, 1]),
        ("lon=-26", 3, [4]),
        ("n=0,3", 2, [0, 3]),
    ]:
        assert_read(alone(path, select=term, weights="none"), CUBE.take(kept, axis))
    for term, message in [
        ("level=500", "Give 500hPa or 500Pa"),
        ("level=200:850", "Give 200:850hPa or 200:850Pa"),
        ("level=500:", "Give 500hPa: or 500Pa:"),
        ("lon=180", "far outside"),
        ("lon=45", "far outside"),
        ("n=4", "far outside"),
    ]:
        with pytest.raises(InputError, match=message):
            alone(path, select=term)


def test_months_by_their_initials():
    for text, months in {"DJF": (12, 1, 2), "ndjfm": (11, 12, 1, 2, 3), "JJ": (6, 7)}.items():
        assert Options.of({"months": text}).months == months
    for text, message in {"J": "could be several", "JAN": "no run", "DJF" * 5: "no run"}.items():
        with pytest.raises(InputError, match=message):
            Options.of({"months": text})
