"""The scripts of launch/ on a real Slurm and across hosts. `.ci/cluster` runs these."""

import subprocess
from pathlib import Path

import fastavro
import numpy as np
import pyarrow.parquet
import pytest
from launching import DEADLINE_SECONDS, environment, mpieof, succeeded
from sweeps import events, stored, write_matrix

HERE = Path(__file__).parent
LAUNCH = HERE.parents[1] / "launch"
NAMES = [f"ocean-{method}-{k}" for method in ("exact", "randomized") for k in (10, 20)]


def new_home(directory):
    """A directory with the example experiment file, and the matrix that it names."""
    directory.mkdir()
    example = (LAUNCH / "mpieof.toml").read_text()
    (directory / "mpieof.toml").write_text(example.replace("/shared/", ""))
    write_matrix(directory / "ocean.h5", rows=1009, columns=53)
    return directory


@pytest.fixture
def home(tmp_path):
    return new_home(tmp_path / "océan runs")


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    home = new_home(tmp_path_factory.mktemp("one") / "rank")
    succeeded(mpieof("run", "--platform", "local", cwd=home))
    return home


@pytest.fixture(scope="module")
def slurm():
    """The environment in which Slurm's commands find a running cluster."""
    env = environment(SLURM_CONF=str(HERE / "slurm.conf"))
    daemons = [subprocess.Popen([name, "-D"], env=env) for name in ("slurmctld", "slurmd")]
    yield env
    for daemon in daemons:
        daemon.kill()
        daemon.wait()


def sbatch(env, home, script, *arguments):
    job = ["sbatch", "--wait", "--nodes=1", "--ntasks-per-node=3", "--output=job.out"]
    done = subprocess.run(
        [*job, LAUNCH / script, *arguments],
        cwd=home,
        env=env | {"SCRATCH": str(home)},
        timeout=DEADLINE_SECONDS,
    )
    assert done.returncode == 0, (home / "job.out").read_text()


def assert_same_answers(home, one_rank, platform, hosts):
    for name in NAMES:
        start = events(home / f"eventLogs/{name}.jsonl")[0]
        assert (start["settings"]["platform"], start["hosts"]) == (platform, hosts)
        for variable, tolerance in (("singular_values", 1e-10), ("pcs", 1e-7), ("eofs", 1e-7)):
            found, expected = (stored(d / f"data/{name}.nc", variable) for d in (home, one_rank))
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * expected.max())


@pytest.mark.parametrize("platform", ["cori", "perlmutter"])
def test_slurm_runs_the_experiments(slurm, home, one_rank, platform):
    sbatch(slurm, home, f"{platform}.sbatch")
    assert_same_answers(home, one_rank, platform, {"head": 3})


@pytest.mark.parametrize("platform", ["cori", "perlmutter"])
def test_slurm_runs_the_transpose(slurm, home, platform):
    steps = np.arange(5 * 7, dtype=np.float32).reshape(5, 7)
    fields = [
        {"name": "label", "type": "string"},
        {"name": "values", "type": {"type": "array", "items": "float"}},
    ]
    with (home / "my chunk0").open("wb") as file:
        records = [{"label": f"t{i}", "values": step.tolist()} for i, step in enumerate(steps)]
        fastavro.writer(file, {"type": "record", "name": "Step", "fields": fields}, records)
    arguments = ["my chunk", "-o", "A b.parquet", "--labels", "names.txt", "--event-log", "t.jsonl"]
    sbatch(slurm, home, f"{platform}-transpose.sbatch", *arguments)
    assert events(home / "t.jsonl")[0]["ranks"] == 3
    table = pyarrow.parquet.read_table(home / "A b.parquet")
    assert table["values"].to_pylist() == steps.T.tolist()


PCA = "mpieof pca ocean.h5 -k 2 --event-log runs.jsonl --overwrite -o a.nc"
CHILD = f"python -c 'import subprocess, sys; subprocess.run(sys.argv[1:], check=True)' {PCA}"


@pytest.mark.parametrize(
    ("start", "typed", "ranks"),
    [
        ("srun -n 1 --pty bash --norc", [PCA, PCA, CHILD], [1, 1, 1]),
        ("srun -n 4 --pty bash --norc", [PCA, PCA, f"srun --overlap -n 3 {PCA}"], [1, 1, 3]),
        ("salloc -n 4", [PCA, PCA, f"srun {PCA}", f"mpirun -n 2 {PCA}"], [1, 1, 4, 2]),
        (f"srun -n 3 --pty {PCA}", [], [3]),
    ],
    ids=["one-task", "four-tasks", "salloc", "no-shell"],
)
def test_commands_typed_into_slurms_shells(slurm, home, start, typed, ranks):
    subprocess.run(
        ["script", "--quiet", "--return", "--command", start, "/dev/null"],  # gives it a terminal
        cwd=home,
        env=slurm | {"SHELL": "/bin/bash", "HOME": str(home)},
        input=f"{' && '.join(typed)}; exit\n".encode(),
        timeout=DEADLINE_SECONDS,
        check=True,
    )
    log = events(home / "runs.jsonl")
    assert [event["ranks"] for event in log if event["event"] == "start"] == ranks


@pytest.mark.parametrize("launch", ["srun", "mpirun"])
@pytest.mark.parametrize("script", [f"{PCA}; {PCA}", CHILD], ids=["second-command", "child"])
def test_a_program_that_cannot_join_its_tasks_says_why(slurm, home, launch, script):
    run = subprocess.run(
        [launch, "-n", "2", "bash", "-c", script],
        cwd=home,
        env=slurm,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert run.returncode != 0
    assert run.stderr.count("mpieof: error: this process cannot join") == 1, run.stderr


def test_tasks_that_work_alone_share_their_node(slurm):
    program = (
        "from mpieof.parallel.team import Team; t = Team.world(); print(t.size, t.ranks_on_node)"
    )
    said = subprocess.check_output(
        ["srun", "-n", "3", "python", "-c", program],
        env=slurm | {"MPIEOF_MPI": "no"},
        timeout=DEADLINE_SECONDS,
    )
    assert said.splitlines() == [b"1 3"] * 3


def test_a_hostfile_run_spans_two_hosts(home, one_rank):
    (home / "my hosts").write_text("# two nodes\nnode1:2\nnode2:1\n")
    env = environment(
        HYDRA_LAUNCHER="ssh",
        HYDRA_LAUNCHER_EXEC="remote_shell",  # by PATH, since MPICH hangs on a space in this one
        # The hosts share a kernel. Without these, UCX would bypass the network by shared memory.
        UCX_TLS="tcp,self",
        UCX_NET_DEVICES="eth0",
    )
    env["PATH"] += f":{HERE}"
    subprocess.run(
        [LAUNCH / "ec2.sh", "my hosts"], cwd=home, env=env, timeout=DEADLINE_SECONDS, check=True
    )
    assert_same_answers(home, one_rank, "ec2", {"node1": 2, "node2": 1})
