"""Weights on every kind of grid, against areas that are known in closed form."""

import h5py
import numpy as np
import pytest
from cf_files import (
    AREAS,
    DATA,
    EAST,
    LAT,
    LON,
    NORTH,
    alone,
    assert_analysis,
    assert_areas,
    assert_usable,
    bands,
    cells,
    edges,
    noise,
    regular,
    write,
)
from oracle import whole

import mpieof
from mpieof import InputError

POLES = np.array([90, 30, -30, -90], "f4")
GIVEN = noise(4, 6, seed=5)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("lat", {}),
        ("y", {"units": "degree_N"}),
        ("y", {"standard_name": "latitude"}),
        ("y", {"long_name": "Latitude", "units": "degrees"}),
        ("rlat", {"standard_name": "grid_latitude", "units": "degrees"}),
        ("rlat", {}),
    ],
)
def test_descending_latitudes_with_poles(tmp_path, name, attrs):
    changes = {"lat": None, name: (name, POLES, attrs), "v": (f"time {name} lon", DATA)}
    areas = np.repeat(bands([90, 60, 0, -60, -90]), 6)
    assert_analysis(alone(regular(tmp_path / "a.nc", **changes)), DATA, areas)


def test_coslat_is_unscaled_and_leaves_out_the_poles(tmp_path):
    result = alone(regular(tmp_path / "a.nc", lat=("lat", POLES, NORTH)), weights="coslat")
    np.testing.assert_allclose(
        result.weights, np.repeat([np.nan, 0.75**0.25, 0.75**0.25, np.nan], 6)
    )


def test_a_gaussian_grid_has_its_gaussian_weights(tmp_path):
    nodes, weights = np.polynomial.legendre.leggauss(4)
    ends = np.degrees(np.arcsin(np.clip(np.r_[0, np.cumsum(weights)] - 1, -1, 1)))
    lat = "lat", np.degrees(np.arcsin(nodes)), NORTH | {"bounds": "b"}
    path = regular(tmp_path / "a.nc", lat=lat, b=("lat two", cells(ends)))
    assert_areas(alone(path), np.repeat(weights, 6))


@pytest.mark.parametrize("lon", [[0, 10, 30, 60, 70, 75], [330, 340, 0, 30, 40, 45]])
def test_uneven_longitudes_also_across_the_seam(tmp_path, lon):
    path = regular(tmp_path / "a.nc", lon=("lon", lon, EAST))
    assert_areas(alone(path), AREAS * [10, 15, 25, 20, 7.5, 5])


def test_bounds_that_were_not_flipped_with_their_axis_are_passed_over(tmp_path):
    lat = "lat", LAT[::-1], NORTH | {"bounds": "b"}
    path = regular(tmp_path / "a.nc", lat=lat, b=("lat two", cells(edges(LAT))))
    assert_areas(alone(path), AREAS[::-1])


def test_a_region_has_the_edges_of_the_whole_grid(tmp_path):
    assert_areas(alone(regular(tmp_path / "a.nc"), select="lat=-10:20"), AREAS[1:3])


LEVELS = np.array([1000.0, 850, 500, 100])


@pytest.mark.parametrize(
    ("attrs", "thickness"),
    [
        ({"units": "millibars"}, [150, 250, 375, 400]),
        ({"positive": "down"}, [150, 250, 375, 400]),
        ({"axis": "Z", "bounds": "b"}, [100, 300, 400, 200]),
        ({"long_name": "member"}, [1, 1, 1, 1]),
    ],
)
def test_levels_are_weighted_by_thickness(team, tmp_path, attrs, thickness):
    changes = {
        "z": ("z", LEVELS, attrs),
        "b": ("z two", cells(np.array([1000.0, 900, 600, 200, 0]))),
        "v": ("time z lat lon", noise(5, 4, 4, 6)),
    }
    path, volumes = tmp_path / "a.nc", np.multiply.outer(thickness, AREAS)
    team.on_root(lambda: regular(path, **changes))
    assert_areas(mpieof.pca(path, 1), volumes)
    assert_areas(mpieof.pca(path, 1, select="z=850:500"), volumes[1:3])


def turned(lat, lon):
    """Places on a sphere whose pole is tipped over by 80°. That changes no area."""
    y, x, (cos, sin) = np.radians(lat), np.radians(lon), (np.cos(1.4), np.sin(1.4))
    a, b, c = np.cos(y) * np.cos(x), np.cos(y) * np.sin(x), np.sin(y)
    a, c = cos * a + sin * c, cos * c - sin * a
    return np.degrees(np.arcsin(c)), np.degrees(np.arctan2(b, a))


# Cells this small are bounded by great circles to 1e-4. They lie across the date line.
ROWS, COLUMNS = np.array([-30, -29.9, -29.7, -29.4]), np.array([-0.3, -0.2, 0, 0.1, 0.3, 0.6])
CELLS = np.outer(bands(edges(ROWS)), np.diff(edges(COLUMNS)))
CENTRES = turned(*np.meshgrid(ROWS, COLUMNS, indexing="ij"))


def curvilinear(path, centres=CENTRES, data=DATA, **changes):
    variables = {
        "nav_lat": ("y x", centres[0], NORTH | {"bounds": "lat_corners"}),
        "nav_lon": ("y x", centres[1], EAST | {"bounds": "lon_corners"}),
        "v": ("time y x", data, {"coordinates": "nav_lon nav_lat"}),
    }
    return write(path, **(variables | changes))


def corners():
    nodes = turned(*np.meshgrid(edges(ROWS), edges(COLUMNS), indexing="ij"))
    return [np.stack([a[:-1, :-1], a[:-1, 1:], a[1:, 1:], a[1:, :-1]], -1) for a in nodes]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lat_corners": ("y x n", corners()[0]), "lon_corners": ("y x n", corners()[1])},
        {"v": ("time y x", DATA)},
        {"nav_lon": ("x y", CENTRES[1].T, EAST)},
        {"y": ("y", LAT, NORTH), "x": ("x", LON, EAST)},
        {
            "nav_lat": ("time y x", [CENTRES[0]] * 5, NORTH),
            "nav_lon": ("time y x", [CENTRES[1]] * 5, EAST),
        },
    ],
    ids=["centres", "corners", "not linked", "transposed", "nominal axes (MOM)", "repeated (WRF)"],
)
def test_curvilinear_grids(team, tmp_path, changes):
    path = team.on_root(lambda: curvilinear(tmp_path / "a.nc", **changes))
    assert_areas(mpieof.pca(path, 1), CELLS, rtol=1e-3)


@pytest.mark.parametrize("placeholder", [np.nan, 0, -1])
def test_land_without_a_position_leaves_the_coast_its_area(tmp_path, placeholder):
    rows, columns = 40 + 0.1 * np.arange(6), 0.1 * np.arange(6)
    centres, data = np.array(np.meshgrid(rows, columns, indexing="ij")), noise(5, 6, 6)
    areas = np.outer(bands(edges(rows)), np.ones(6))
    centres[:, 2:4, 2:4], data[:, 2:4, 2:4], areas[2:4, 2:4] = placeholder, np.nan, np.nan
    result = alone(path := curvilinear(tmp_path / "a.nc", centres, data))
    assert_areas(result, areas, rtol=1e-2)
    assert_usable(result, path, tmp_path)


def test_2d_copies_of_the_axes_change_nothing(tmp_path):
    lat, lon = np.meshgrid(LAT, LON, indexing="ij")
    copies = {"lat2": ("lat lon", lat, NORTH), "lon2": ("lat lon", lon, EAST)}
    path = regular(tmp_path / "a.nc", attrs={"coordinates": "lat2 lon2"}, **copies)
    assert_areas(alone(path), AREAS)


@pytest.mark.parametrize(("dims", "shape"), [("cell", (24,)), ("face y x", (2, 2, 6))])
def test_cells_with_corners_in_radians(tmp_path, dims, shape):
    variables = {"v": (f"time {dims}", DATA.reshape(5, *shape), {"coordinates": "clon clat"})}
    for name, centre, corner in zip(["clat", "clon"], CENTRES, corners(), strict=True):
        attrs = {"units": "radian", "bounds": f"{name}_bnds"}
        variables[name] = dims, np.radians(centre).reshape(shape), attrs
        variables[f"{name}_bnds"] = f"{dims} n", np.radians(corner).reshape(*shape, 4)
    assert_areas(result := alone(path := write(tmp_path / "a.nc", **variables)), CELLS, rtol=1e-3)
    assert_usable(result, path, tmp_path)
    with pytest.raises(InputError, match=r"no bounds or mesh.*--weights"):
        alone(write(path, **variables | {"clat_bnds": None}))


def test_mpas_cells_are_in_radians_without_saying_so(tmp_path):
    lat = np.repeat(LAT, 6)
    path = write(
        tmp_path / "a.nc",
        latCell=("nCells", np.radians(lat)),
        lonCell=("nCells", np.radians(np.tile(LON, 4))),
        areaCell=("nCells", GIVEN.ravel()),
        v=("Time nCells", DATA.reshape(5, -1)),
    )
    with pytest.raises(InputError, match="--weights"):
        alone(path)
    assert_areas(alone(path, weights=f"{path}:areaCell", select="lat=0:"), GIVEN[2:])
    np.testing.assert_allclose(alone(path, weights="coslat").weights ** 2, np.cos(np.radians(lat)))


@pytest.mark.parametrize(("dim", "areas"), [("face", [90, 30, 60]), ("node", [60, 30, 40, 30, 20])])
def test_ugrid_meshes(tmp_path, dim, areas):
    """Three triangles between the pole and the equator: their areas are their widths."""
    mesh = {"node_coordinates": "x y", "face_node_connectivity": "faces"}
    faces = np.array([[1, 2, 3, -9], [1, 3, 4, -9], [1, 4, 5, -9]], "i4")
    path = write(
        tmp_path / "a.nc",
        mesh=("", 0, mesh),
        faces=("face n", faces, {"start_index": 1, "_FillValue": -9}),
        x=("node", [0.0, 0, 90, 120, 180], EAST),
        y=("node", [90.0, 0, 0, 0, 0], NORTH),
        v=(f"time {dim}", noise(5, len(areas)), {"mesh": "mesh", "location": dim}),
    )
    assert_areas(result := alone(path), areas)
    assert_usable(result, path, tmp_path)


@pytest.mark.parametrize(
    ("area", "expected"),
    [(("lat lon", GIVEN), GIVEN), (("lon lat", GIVEN.T), GIVEN), (None, AREAS)],
)
def test_cell_measures_if_the_file_has_them(team, tmp_path, area, expected):
    attrs = {"cell_measures": "area: cell volume: elsewhere"}
    path = team.on_root(lambda: regular(tmp_path / "a.nc", attrs=attrs, cell=area))
    assert_analysis(mpieof.pca(path, 3), DATA, expected)
    assert_areas(mpieof.pca(path, 1, select="lon=-60:60"), expected[:, [5, 0, 1]])


def test_areas_from_another_file(tmp_path):
    path, areas = regular(tmp_path / "a.nc"), tmp_path / "areas.nc"
    regular(areas, v=("lat lon", GIVEN))
    assert_analysis(alone(path, weights=areas), DATA, GIVEN)
    holed = np.where(GIVEN > 90, np.nan, GIVEN)
    write(areas, a=("t j i", holed[None]), b=("t j i", -GIVEN[None]), c=("i", LON[:6] + 1))
    assert_areas(alone(path, weights=f"{areas}:a"), holed)
    for word, message in [("", "several variables"), (":b", "negative"), (":d", "no variable d")]:
        with pytest.raises(InputError, match=f"areas.nc.*{message}"):
            alone(path, weights=f"{areas}{word}")
    regular(areas, v=("lat lon", GIVEN), lat=("lat", LAT[::-1], NORTH))
    with pytest.raises(InputError, match="another grid"):
        alone(path, weights=areas)
    with pytest.raises(InputError, match="Did you mean coslat"):
        alone(path, weights="coslatt")


def matrix_with_csv(tmp_path, text):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = noise(3, 5)
    (tmp_path / "lat.csv").write_bytes(text.encode())
    return tmp_path / "a.h5", tmp_path / "lat.csv"


@pytest.mark.parametrize(
    "text",
    [
        "0,-60\n1,0.5\n2,45",
        "index,latitude\n0,-60\n1,0.5\n2,45\n",
        "\ufeff0,-60\r\n1,0.5\r\n2,45\r\n",
        "\n2, 45\n\n0, -6e1\n  \n1, .5\n\n",
        "Index;LATITUDE\n0;-60\n1;0.5\n2;45\n",
        "0;-60;\n1;0,5;\n2;45;\n",
        "Ocean grid, version 2\n\nindex\tlat\n0\t-60\n1\t0.5\n2\t45\n",
        "0  -60\n1   0.5\n2   45\n",
        "0,-60\n,\n1,0.5\n2,45\n,\n",
        "0|-60\n1|0.5\n2|45\n",
        '"index","latitude"\n"0","-60"\n"1","0.5"\n"2","45"\n',
        "Latitude,Index\n-60,0\n0.5,1\n45,2\n",
        "0,-60,10\n1,0.5,20\n2,45,30\n",
        "index,name,lon,lat\n0,a,1,-60\n1,b,2,0.5\n2,c,3,45\n",
        "2020 grid\nlon lat row\n1 -60 0\n2 0.5 1\n3 45 2\n",
    ],
)
def test_latitude_files_of_every_habit(team, tmp_path, text):
    matrix, csv = team.on_root(lambda: matrix_with_csv(tmp_path, text))
    weights = whole(team, mpieof.pca(matrix, 1, latitudes=csv).weights)
    np.testing.assert_allclose(weights**2, np.cos(np.radians([-60, 0.5, 45])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,10\n2,30\n", "no latitude for row 1"),
        ("0,10\n1,\n2,30\n", "row 1"),
        ("1,10\n2,20\n3,30\n", "no latitude for row 0"),
        ("0,10\n1,20\n2,30\n3,40\n", "has index 3"),
        ("0,10\n1,20\n1,25\n2,30\n", "index 1 has two latitudes"),
        ("0,10\n1,nan\n2,30\n", "index 1 has a latitude that is not"),
        ("0,10\n1,100\n2,30\n", "index 1 has a latitude that is not"),
        ("0,10\n1,north\n2,30\n", "north"),
        ("", "index,latitude"),
    ],
)
def test_bad_latitude_files(tmp_path, text, message):
    matrix, csv = matrix_with_csv(tmp_path, text)
    with pytest.raises(InputError, match=f"lat.csv.*{message}"):
        alone(matrix, latitudes=csv)
