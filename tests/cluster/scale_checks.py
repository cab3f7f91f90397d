"""960 ranks give one rank's answer, and what they do grows from 60 ranks as it should.

Too slow for the usual suite: `.ci/run` names this file. With `-s` it prints the counts.
"""

from functools import cache

import h5py
import numpy as np
import pyarrow.parquet
import pytest
from avro_files import array_of, names, record_of, write
from cf_files import DAYS, EAST, NORTH
from cf_files import write as write_netcdf
from standin import run_job
from sweeps import stored

from mpieof import analysis
from mpieof.archive import transpose
from mpieof.kinds.table import write_result
from mpieof.options import METHODS, Options

FEW, MANY = 60, 960
LATITUDES, LONGITUDES, FILES, STEPS_A_FILE, K = 61, 127, 121, 2, 4
POINTS, STEPS = LATITUDES * LONGITUDES, FILES * STEPS_A_FILE
SOURCES = ("a.h5", "day*.nc")
MATRIX_BYTES = 8 * POINTS * STEPS


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One field with λᵢ ∝ 1/i², as an HDF5 matrix, many NetCDF files with land, and an archive."""
    home, random = tmp_path_factory.mktemp("scale"), np.random.default_rng(0)
    field = random.standard_normal((STEPS, POINTS)) / np.arange(1, STEPS + 1)[:, None]
    with h5py.File(home / "a.h5", "w") as file:
        file["a"] = field.T
    for chunk, steps in enumerate(np.array_split(random.permutation(STEPS), 7)):
        schema = record_of(label="string", values=array_of("double"))
        write(home / f"chunk{chunk}", np.array(names(STEPS))[steps].tolist(), field[steps], schema)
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


def result(home, source, method, ranks):
    return home / f"result-{source[0]}-{method}-{ranks}.nc"


@cache
def analysed(home, source, ranks):
    """A job that reads a source once, and solves and writes it by each method."""
    plans = [Options(k=K, method=method) for method in METHODS]

    def analyse(team):
        prepared = analysis.prepare(team, home / source, plans[0], plans)
        for plan in plans:
            write_result(analysis.solve(prepared, plan), result(home, source, plan.method, ranks))
        return team.phases if team.is_root else None

    return show(source, run_job(ranks, analyse))


@cache
def transposed(home, ranks):
    paths = home / "chunk", home / f"{ranks}.parquet", home / f"{ranks}.txt"
    return show("transpose", run_job(ranks, lambda team: transpose(*paths, team=team)))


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
    return job


def total(transfers):
    return sum(size for _, size in transfers)


@pytest.fixture(params=[*SOURCES, "transpose"])
def work(request):
    return request.param


@pytest.fixture
def jobs(work, home):
    """The same work on few ranks and on many. One rank goes first, and imports what they need."""
    if work == "transpose":
        return [transposed(home, ranks) for ranks in (1, FEW, MANY)][1:]
    return [analysed(home, work, ranks) for ranks in (1, FEW, MANY)][1:]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("method", METHODS)
def test_960_ranks_give_one_ranks_modes(home, source, method):
    analysed(home, source, 1), analysed(home, source, MANY)
    for name, tolerance in (("singular_values", 1e-12), ("pcs", 1e-9), ("eofs", 1e-9)):
        one, many = (stored(result(home, source, method, ranks), name) for ranks in (1, MANY))
        np.testing.assert_allclose(many, one, rtol=0, atol=tolerance * np.nanmax(np.abs(one)))


def test_960_ranks_give_one_ranks_transpose(home):
    transposed(home, 1), transposed(home, MANY)
    for suffix in (".parquet", ".txt"):
        assert (home / f"{MANY}{suffix}").read_bytes() == (home / f"1{suffix}").read_bytes()
    values = pyarrow.parquet.read_table(home / f"{MANY}.parquet")["values"].combine_chunks()
    np.testing.assert_array_equal(values.flatten(), stored(home / "a.h5", "a").ravel())


def test_collectives_do_not_grow_with_the_ranks(jobs):
    few, many = (job.counts[-1].collectives.total() for job in jobs)
    assert many <= 1.05 * few


def growth(jobs, measure):
    """What each further rank adds to a count."""
    return (measure(jobs[1]) - measure(jobs[0])) / (MANY - FEW)


def test_a_further_rank_costs_each_other_one_little(jobs):
    def bookkeeping(job):
        received = job.counts[-1].received
        return received.total() - received["Alltoallv"] - received["Alltoall"]

    assert growth(jobs, bookkeeping) < 100
    # A round of the all-to-all needs a few numbers from every rank, beside the values.
    last = jobs[1].counts[-1]
    assert last.received["Alltoall"] <= 64 * MANY * last.collectives["Alltoall"]


def test_a_further_rank_costs_rank_0_little(jobs):
    assert growth(jobs, lambda job: job.counts[0].received.total()) < 8000
    assert growth(jobs, lambda job: job.counts[0].calls) < 300
    few, many = (job.counts[0].received["recv"] for job in jobs)
    assert many <= 2 * few  # the trees have 6 and 10 levels


def test_the_input_is_read_about_once(jobs, work):
    # A rank's share is less here than one read of HDF5's, or one search for an Avro block.
    least = 2**20 if work == "transpose" else 2**16
    for job in jobs:
        read = job.system.get("rchar", total(job.reads))
        assert MATRIX_BYTES <= read < 1.5 * MATRIX_BYTES + least * len(job.counts)
    assert growth(jobs, lambda job: job.system.get("syscr", len(job.reads))) < 12


def test_each_rank_writes_each_of_its_parts_once(jobs):
    few, many = jobs
    assert total(many.writes) == total(few.writes)
    assert len(many.writes) / MANY <= len(few.writes) / FEW
