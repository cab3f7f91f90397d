"""The cases of MCA, CCA, POPs and promax for the kinds' contract."""

from functools import partial

import coupled_oracle as oracle
import numpy as np
from fields import LAT, LON, MONTHS, ocean, write_field
from kind_case import Case
from oracle import prepared

import mpieof

SST, RAIN = ocean(), ocean(1)[3 * len(LON) :]
SEA = ~np.isnan(SST[:, 0])
SHARED = {"anomaly": "monthly", "weights": "none"}


def on_the_grid(maps):
    whole = np.full((len(maps), len(SEA)), np.nan, maps.dtype)
    whole[:, SEA] = maps
    return whole


def run_mca(team, directory, **options):
    sst = write_field(team, directory / "sst.nc", sst=SST)
    rain = write_field(team, directory / "rain.nc", lat=LAT[3:], rain=RAIN)
    return mpieof.mca(sst, rain, 3, **SHARED, **options)


def expected_mca(lag=0, cca=None):
    steps = len(MONTHS) - lag
    a, b = prepared(SST[SEA, :steps], MONTHS[:steps]), prepared(RAIN[:, lag:], MONTHS[lag:])
    found = oracle.coupled(a, b, 3, cca)
    maps = [name for name in found if name.endswith("_left") and name != "pcs_left"]
    return found | {name: on_the_grid(found[name]) for name in maps}


def run_side(team, directory, **options):
    return run_mca(team, directory, lag=2, cca=5, **options).side("right")


def expected_side():
    found = expected_mca(lag=2, cca=5)
    return {name: found[f"{name}_right"] for name in ("pcs", "patterns", "heterogeneous")}


def eofs(team, directory, **resources):
    return mpieof.pca(write_field(team, directory / "sst.nc", sst=SST), 5, **SHARED, **resources)


def of_sst(dense, *arguments):
    found = dense(prepared(SST[SEA], MONTHS), *arguments)
    maps = {"eofs", "patterns", "correlation"} & found.keys()
    return found | {name: on_the_grid(found[name]) for name in maps}


def mca_case(name, method="auto", **options):
    run, expected = partial(run_mca, method=method, **options), partial(expected_mca, **options)
    return Case(name, "mca", run, expected, lacks=("project", "reconstruct"))


CASES = [
    mca_case("mca"),
    mca_case("mca-lagged", "block", lag=2),
    mca_case("cca", cca=5),
    Case("mca-side", "mca-side", run_side, expected_side),
    Case(
        "pop",
        "pop",
        lambda *where, **resources: eofs(*where, **resources).pop(),
        partial(of_sst, oracle.pops, 5, 30),
        projects="sst.nc",
    ),
    Case(
        "promax",
        "rotation",
        lambda *where, **resources: eofs(*where, **resources).rotate(4, promax=3),
        partial(of_sst, oracle.rotated, 4, 3),
        projects="sst.nc",
    ),
]
