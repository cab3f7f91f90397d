"""The thickness of layers, in the ways that models state it."""

import numpy as np
import pytest
from cf_files import AREAS, alone, assert_areas, cells, noise, regular

import mpieof
from mpieof import InputError
from mpieof.climate.base_units import in_base_units

ENDS = np.array([0.0, 10, 40, 400])
MIDDLES = cells(ENDS).mean(axis=1)
DOWN = {"units": "m", "positive": "down"}
NUMBERS = "z", np.arange(1, 4, dtype="i4"), {"axis": "Z"}
SIZES = noise(3, 4, 6, seed=3)


def layered(path, attrs=(), **changes):
    return regular(path, **{"v": ("time z lat lon", noise(5, 3, 4, 6), attrs), **changes})


@pytest.mark.parametrize(
    "changes",
    [
        {"z": ("z", MIDDLES, DOWN | {"edges": "e"}), "e": ("e", np.r_[ENDS, 900])},
        {"z": NUMBERS, "h": ("z", MIDDLES, {"units": "m", "bounds": "b"})},
        {"z": ("z", MIDDLES, {"units": "metres", "bounds": "b"})},
        {"z": NUMBERS, "dz": ("z", np.diff(ENDS), {"standard_name": "cell_thickness"})},
        {"layerThickness": ("time z", np.outer([1, 2, 3, 2, 1], np.diff(ENDS)))},
    ],
    ids=["edges", "numbers beside heights", "known by name", "cell_thickness", "MPAS"],
)
def test_true_thickness(tmp_path, changes):
    path = layered(tmp_path / "a.nc", {"coordinates": "h"}, b=("z two", cells(ENDS)), **changes)
    assert_areas(alone(path, var="v"), np.multiply.outer(np.diff(ENDS), AREAS))


def test_levels_that_are_only_numbered_claim_no_thickness(tmp_path):
    result = alone(layered(tmp_path / "a.nc", z=NUMBERS))
    assert_areas(result, [AREAS] * 3)
    assert "equal layers" in str(result) and "thickness" not in str(result)


def test_a_volume_comes_before_an_area(team, tmp_path):
    changes = {
        "z": ("z", MIDDLES, DOWN),
        "a": ("lat lon", AREAS),
        "vol": ("time z lat lon", [0 * SIZES, *[SIZES] * 4]),  # layers may vanish for a while
    }
    attrs = {"cell_measures": "area: a volume: vol"}
    path = team.on_root(lambda: layered(tmp_path / "a.nc", attrs, **changes))
    assert_areas(mpieof.pca(path, 1), SIZES)


A, B = np.array([0.0, 0.2, 0.1, 0]), np.array([0.0, 0.05, 0.6, 1])  # at the interfaces
PS = 7e4 + 300 * SIZES[0]
HYBRID = {"standard_name": "atmosphere_hybrid_sigma_pressure_coordinate", "positive": "down"}
PRESSURES = np.diff(1e5 * A[:, None, None] + B[:, None, None] * PS, axis=0) * AREAS
MID_A, MID_B = cells(A).mean(axis=1), cells(B).mean(axis=1)
CMIP = {
    "z": ("z", MID_A + MID_B, HYBRID | {"formula_terms": "ap: a b: b ps: ps", "bounds": "zb"}),
    "zb": ("z two", cells(A + B), {"formula_terms": "ap: ab b: bb ps: ps"}),
    "a": ("z", 1e5 * MID_A),
    "b": ("z", MID_B),
    "ab": ("z two", 1e5 * cells(A)),
    "bb": ("z two", cells(B)),
}
CESM_TERMS = "a: hya{0} b: hyb{0} p0: P0 ps: ps"
CESM = {
    "z": (
        "z",
        1e3 * (MID_A + MID_B),
        HYBRID | {"units": "level", "formula_terms": CESM_TERMS.format("m")},
    ),
    "ilev": ("ilev", 1e3 * (A + B), HYBRID | {"formula_terms": CESM_TERMS.format("i")}),
    "hyam": ("z", MID_A),
    "hybm": ("z", MID_B),
    "hyai": ("ilev", A),
    "hybi": ("ilev", B),
    "P0": ("", 1e5),
}
CDO_LEVELS = {"standard_name": "hybrid_sigma_pressure", "formula_terms": "ap: hyam b: hybm ps: ps"}
CDO = {
    "z": ("z", [1.0, 2, 3], CDO_LEVELS),
    "hyam": ("nhym", 1e5 * MID_A),
    "hybm": ("nhym", MID_B),
    "hyai": ("nhyi", 1e5 * A),
    "hybi": ("nhyi", B),
}


@pytest.mark.parametrize("levels", [CMIP, CESM, CDO], ids=["CMIP", "CESM", "CDO"])
def test_hybrid_pressure(team, tmp_path, levels):
    ps = "time lat lon", np.add.outer([-20, 20, 0, 5, -5], PS / 100), {"units": "hPa"}
    path = team.on_root(lambda: layered(tmp_path / "a.nc", ps=ps, **levels))
    assert_areas(mpieof.pca(path, 1, var="v"), PRESSURES)


@pytest.mark.parametrize("staggered", [False, True])
def test_wrfs_mass_levels(team, tmp_path, staggered):
    stored = PS[:, :5] if staggered else PS
    changes = {
        "ZNU": ("time z", [1 - MID_B] * 5),
        "ZNW": ("time z_stag", [1 - B] * 5),
        "PSFC": (f"time lat {'mass' if staggered else 'lon'}", [stored] * 5),
        "P_TOP": ("time", [5e3] * 5),
    }
    path = team.on_root(lambda: layered(tmp_path / "a.nc", **changes))
    ps = (stored[:, [0, 0, 1, 2, 3, 4]] + stored[:, [0, 1, 2, 3, 4, 4]]) / 2 if staggered else PS
    assert_areas(mpieof.pca(path, 1, var="v"), np.multiply.outer(np.diff(B), (ps - 5e3) * AREAS))


def test_an_undeclared_fill_value_is_no_volume(tmp_path):
    volumes = "z lat lon", np.select([SIZES > 90, SIZES < 9], [1e20, -1e34], SIZES)
    path = layered(tmp_path / "a.nc", {"cell_measures": "volume: vol"}, vol=volumes)
    assert_areas(alone(path), np.where((SIZES > 90) | (SIZES < 9), np.nan, SIZES))


def test_hybrid_levels_without_surface_pressure(tmp_path):
    result = alone(layered(tmp_path / "a.nc", **CESM), var="v")
    assert_areas(result, np.multiply.outer(np.gradient(MID_A + MID_B), AREAS))
    assert "nominal" in str(result)
    for levels in CMIP, CDO:
        with pytest.raises(InputError, match=r"parametric levels.*--weights"):
            alone(path := layered(tmp_path / "b.nc", **levels), var="v")
    assert_areas(alone(path, var="v", select="z=2"), AREAS)


@pytest.mark.parametrize("staggered", [False, True])
@pytest.mark.parametrize("kind", ["g1", "g2"])
def test_roms(team, tmp_path, kind, staggered):
    s, c = np.linspace(-1, 0, 4), np.array([-1, -0.3, -0.05, 0])
    stored = 20 + 10 * noise(4, 6 + staggered)
    name = {"standard_name": f"ocean_s_coordinate_{kind}"}
    terms = "s: {} C: {} eta: zeta depth: h depth_c: hc"
    changes = {
        "z": ("z", cells(s).mean(axis=1), name | {"formula_terms": terms.format("z", "Cs_r")}),
        "s_w": ("s_w", s, name | {"formula_terms": terms.format("s_w", "Cs_w")}),
        "Cs_r": ("z", [-0.6, -0.15, -0.01]),
        "Cs_w": ("s_w", c),
        "h": ("eta_rho xi_rho" if staggered else "lat lon", stored),
        "hc": ("", 15.0),
    }
    path = team.on_root(lambda: layered(tmp_path / "a.nc", **changes))
    h = (stored[:, 1:] + stored[:, :-1]) / 2 if staggered else stored
    ds, dc = np.diff(s)[:, None, None], np.diff(c)[:, None, None]
    thickness = 15 * ds + (h - 15) * dc if kind == "g1" else h * (15 * ds + h * dc) / (15 + h)
    assert_areas(mpieof.pca(path, 1, var="v"), thickness * AREAS)


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        ("centimeters", (0.01, "m")),
        ("millibars", (100, "Pa")),
        ("km**2", (1e6, "m2")),
        ("ms", (1, "")),
        ("kg m-3", (1, "")),
    ],
)
def test_units_of_levels_and_measures(units, expected):
    assert in_base_units(units) == expected
