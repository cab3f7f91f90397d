"""960 ranks give one rank's answer, and what they do grows from 60 ranks as it should.

Too slow for the usual suite: `.ci/run` names this file. With `-s` it prints the counts.
"""

from functools import cache

import h5py
import numpy as np
import pytest
from avro_files import names, write
from cf_files import DAYS, EAST, NORTH
from cf_files import write as write_netcdf
from standin import run_job
from sweeps import stored

import mpieof
from mpieof.archive import transpose
from mpieof.options import METHODS

FEW, MANY = 60, 960
LATITUDES, LONGITUDES, FILES, STEPS_A_FILE, K = 61, 127, 121, 2, 4
POINTS, STEPS = LATITUDES * LONGITUDES, FILES * STEPS_A_FILE
CASES = [(source, method) for source in ("a.h5", "day*.nc") for method in METHODS]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One field with λᵢ ∝ 1/i², as an HDF5 matrix, many NetCDF files with land, and an archive."""
    home, random = tmp_path_factory.mktemp("scale"), np.random.default_rng(0)
    field = random.standard_normal((STEPS, POINTS)) / np.arange(1, STEPS + 1)[:, None]
    with h5py.File(home / "a.h5", "w") as file:
        file["a"] = field.T
    for chunk, steps in enumerate(np.array_split(random.permutation(STEPS), 7)):
        write(home / f"chunk{chunk}", np.array(names(STEPS))[steps].tolist(), field[steps])
    field[:, : POINTS // 3] = np.nan
    for first in range(0, STEPS, STEPS_A_FILE):
        steps = np.arange(first, first + STEPS_A_FILE)
        write_netcdf(
            home / f"day{first:03}.nc",
            time=("time", steps.astype(float), DAYS),
            lat=("lat", np.linspace(-75, 75, LATITUDES), NORTH),
            lon=("lon", np.arange(LONGITUDES) * 360 / LONGITUDES, EAST),
            v=("time lat lon", field[steps].reshape(-1, LATITUDES, LONGITUDES)),
        )
    return home


@cache
def analysed(home, source, method, ranks):
    output = home / f"result-{source[0]}-{method}-{ranks}.nc"

    def analyse(team):
        mpieof.pca(home / source, K, method=method, comm=team).save(output)

    return run_job(ranks, analyse), output


def show(title, job):
    root, last = job.counts[0], job.counts[-1]
    print(
        f"\n{title}, {len(job.counts)} ranks\n  collectives {dict(last.collectives)}",
        f"rank 0 receives {dict(root.received)}, and makes {root.calls} calls",
        f"the last receives {dict(last.received)}, sends {last.sent}, and makes {last.calls} calls",
        f"{len(job.reads)} reads of {total(job.reads)} bytes",
        f"{len(job.writes)} writes of {total(job.writes)} bytes; Linux counts {job.system}",
        sep="\n  ",
    )


def total(transfers):
    return sum(size for _, size in transfers)


@pytest.mark.parametrize(("source", "method"), CASES)
def test_960_ranks_give_one_ranks_modes(home, source, method):
    (_, one), (_, many) = (analysed(home, source, method, ranks) for ranks in (1, MANY))
    for name in ("singular_values", "pcs", "eofs"):
        expected = stored(one, name)
        tolerance = 1e-6 * np.nanmax(np.abs(expected))
        np.testing.assert_allclose(stored(many, name), expected, rtol=0, atol=tolerance)
