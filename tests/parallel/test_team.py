"""The MPI layer, and the small parsers."""

import os
import resource

import numpy as np
import pytest
import xarray as xr
from fields import ocean, write_field
from mpi4py import MPI
from oracle import assert_modes_of, prepared, with_spectrum

import mpieof
from mpieof import InputError
from mpieof.parallel import launcher, machine
from mpieof.parallel.pieces import boxes
from mpieof.parallel.team import Team, allow_many_descriptors
from mpieof.runtime.sizes import format_size, parse_size


def test_shares_cover_everything_once(team):
    for count in (0, 1, 3, 10, 54_843_120):
        shares = team.allgather(team.share(count))
        assert [share.start for share in shares] + [count] == team.split(count).tolist()
        assert [share.stop for share in shares] == team.split(count)[1:].tolist()
        assert np.ptp([len(share) for share in shares]) <= 1


def test_the_first_error_reaches_every_rank(team):
    with pytest.raises(InputError, match=f"^rank {team.size // 2}$"), team.agreed():
        if team.rank >= team.size // 2:
            raise InputError(f"rank {team.rank}")


class Recording:
    """A real communicator that notes the size of each array that it is given."""

    def __init__(self):
        self.sizes = []

    def __getattr__(self, name):
        def call(*arguments):
            self.sizes += [each.nbytes for each in arguments if isinstance(each, np.ndarray)]
            return getattr(MPI.COMM_WORLD, name)(*arguments)

        return call


def test_long_arrays_go_in_bounded_messages(team, monkeypatch):
    if team.size == 1:
        pytest.skip("needs several ranks")
    monkeypatch.setattr("mpieof.parallel.team.MAX_MESSAGE_BYTES", 24)
    team, values = Team(comm := Recording()), np.arange(10.0).reshape(2, 5)
    np.testing.assert_array_equal(team.sum(values.copy()), values * team.size)
    np.testing.assert_array_equal(team.broadcast_into(values + team.rank), values)
    assert comm.sizes == [24, 24, 24, 8] * 2
    counts = [48] + [0] * (team.size - 1)
    with pytest.raises(OverflowError):
        team.exchange(np.empty(48, np.uint8), counts, np.empty(48, np.uint8), counts)


def test_ranks_share_the_cores(team):
    cores = set().union(*team.allgather(machine.usable_cores()))
    assert sum(team.allgather(team.threads)) <= max(team.size, len(cores))


@pytest.fixture
def launched(monkeypatch):
    """Replaces the environment by a launcher's variables, on a node of 12 cores."""
    monkeypatch.setattr(machine, "usable_cores", lambda: set(range(12)))
    return lambda text: monkeypatch.setattr(os, "environ", dict(w.split("=") for w in text.split()))


ONE_TASK = "SLURM_STEP_NUM_TASKS=1 SLURM_STEP_TASKS_PER_NODE=1 SLURM_PROCID=0"
THREE_NODES = "SLURM_STEP_NUM_TASKS=11 SLURM_STEP_TASKS_PER_NODE=4(x2),3"


@pytest.mark.parametrize(
    ("variables", "needs_mpi", "rank", "on_node"),
    [
        ("", False, 0, 1),
        ("SLURM_NTASKS=8 SLURM_PROCID=0", False, 0, 1),  # a batch script
        (f"{ONE_TASK} PMI_SIZE=1 PMI_FD=5", False, 0, 1),
        (f"{ONE_TASK} PMI_SIZE=6 PMI_RANK=5 MPI_LOCALNRANKS=3", True, 5, 3),
        (f"{ONE_TASK} PALS_RANKID=0 PALS_LOCAL_SIZE=6", True, 0, 6),
        ("OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_LOCAL_SIZE=2", True, 3, 2),
        (f"{THREE_NODES} SLURM_NODEID=1 SLURM_PROCID=7", True, 7, 4),
        (f"{THREE_NODES} SLURM_NODEID=2 SLURM_PROCID=9", True, 9, 3),
        (f"{THREE_NODES} MPIEOF_MPI=no", False, 0, 4),
        ("PMIX_RANK=0", True, 0, 1),
        ("MPIEOF_MPI=yes", True, 0, 1),
    ],
)
def test_what_launchers_say(launched, variables, needs_mpi, rank, on_node):
    launched(variables)
    assert (launcher.needs_mpi(), launcher.rank()) == (needs_mpi, rank)
    alone = Team(MPI.COMM_SELF)
    assert (alone.ranks_on_node, alone.threads) == (on_node, 12 // on_node)


def test_a_rank_may_hold_a_descriptor_for_each_of_many_others():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    try:
        allow_many_descriptors()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= min(4096, limits[1])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_an_unclear_override_is_refused(launched):
    launched("MPIEOF_MPI=perhaps")
    with pytest.raises(InputError, match=r"MPIEOF_MPI.*yes or no"):
        Team.world()


def test_two_communicators_work_side_by_side(team):
    half = MPI.COMM_WORLD.Split(team.rank % 2)
    data = with_spectrum([5, 3, 2, 1], 31, 20, seed=team.rank % 2)
    result = mpieof.pca(np.array_split(data, half.size)[half.rank], 3, comm=half)
    assert_modes_of(result, prepared(data), np.float64)
    half.Free()


def test_one_rank_that_is_given_something_else_stops_all(team, tmp_path):
    if team.size == 1:
        pytest.skip("needs several ranks")
    data = with_spectrum([5, 3, 2, 1], 8, 20)
    field = xr.DataArray(data, {"x": np.arange(8)}, ("x", "time"))
    result = mpieof.pca(data, 3)
    for call, usual, odd, words in [
        (mpieof.pca, data, [], "data is an array on rank 0"),
        (mpieof.pca, "a.nc", "b.nc", "b.nc.* on rank"),
        (mpieof.pca, "a.nc", None, "an array on rank"),
        (mpieof.pca, field[:4], field[4:], "x from 4"),
        (lambda k: mpieof.pca(data, k), 2, 0, "-k 0"),
        (lambda k: mpieof.pca(data, k), 2, 3, "k is 2 on rank 0 but 3"),
        (lambda flag: mpieof.pca(data, detrend=flag), False, True, "detrend is"),
        (lambda size: result.project(data, memory=size), "1G", "lots", "--memory lots"),
        (lambda flag: result.project(data, as_xarray=flag), False, True, "as_xarray is"),
        (result.reconstruct, 1, 9, "from 1 to 3"),
        (result.reconstruct, 1, 2, "modes is"),
        (result.rotate, 2, 9, "k is"),
        (result.plot, None, tmp_path / "a.png", "output is"),
        (result.save, tmp_path / "a.nc", tmp_path / "b.nc", "output is"),
        (mpieof.load, "a.nc", "b.nc", "path is"),
    ]:
        with pytest.raises(InputError, match=words):
            call(odd if team.rank == team.size - 1 else usual)


def test_ranks_with_nothing_to_read_keep_in_step(team, tmp_path):
    """With `memory` given, the first to ask for its share of the cores is the rank that reads."""
    path = write_field(team, tmp_path / "a.nc", chunks=(72, 7, 11), sst=ocean())
    result = mpieof.pca(path, 2, memory="1G")
    result.save(tmp_path / "b.nc")
    pcs = mpieof.load(tmp_path / "b.nc").project(path, memory="1G")
    np.testing.assert_allclose(pcs, result.pcs, atol=1e-5)


def test_boxes_hold_exactly_a_range():
    rng = np.random.default_rng(0)
    for _ in range(300):
        array = np.arange(
            np.prod(shape := tuple(rng.integers(1, 5, rng.integers(0, 5))), dtype=int)
        )
        start, stop = np.sort(rng.integers(0, array.size + 1, 2))
        slabs = [np.ravel(array.reshape(shape)[box]) for box in boxes(shape, start, stop)]
        assert np.concatenate([[], *slabs]).tolist() == list(range(start, stop))
        assert len(slabs) <= max(1, 2 * len(shape) - 1)


def test_sizes():
    for text, count in {"512M": 2**29, "6g": 6 * 2**30, "1.5 GiB": 3 * 2**29, 4096: 4096}.items():
        assert parse_size(text) == parse_size(format_size(count)) == count
    for text in ("", "G", "6", "-1G", "1e9", "nan", "1,5G", "6GG", "9" * 5000, True):
        with pytest.raises(ValueError, match="such as 512M"):
            parse_size(text)


def test_mutated_sizes_are_read_right_or_refused():
    rng, read = np.random.default_rng(0), 0
    for _ in range(2000):
        letters = list("12.5 GiB")
        for place in rng.integers(len(letters), size=2):
            letters[place] = rng.choice([*"0123456789.kMGTiB -e٣\n", ""])
        try:
            count = parse_size(text := "".join(letters))
        except ValueError:
            continue
        number = text.upper().rstrip("BI")
        power = " KMGT".find(number[-1]) if number[-1].isalpha() else 0
        assert count == int(float(number.rstrip("KMGT")) * 1024**power)
        read += 1
    assert read > 100
