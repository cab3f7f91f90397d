"""The command line, as a user runs it."""

import json
import os
import re
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
import xarray as xr
from fields import ocean, write_field
from launching import (
    DEADLINE_SECONDS,
    assert_refused,
    environment,
    mpieof,
    python,
    python_command,
    succeeded,
)
from oracle import prepared

from mpieof.cli.main import build_parser
from mpieof.parallel.team import Team


@pytest.fixture
def here(tmp_path):
    directory = tmp_path / "données d'été $1"
    directory.mkdir()
    write_field(Team(), directory / "sst.nc", sst=ocean())
    return directory


def files(directory):
    return sorted(path.name for path in directory.iterdir())


def test_from_a_field_to_a_figure(here):
    def run(line, ranks=3):
        return succeeded(mpieof(*line.split(), cwd=here, ranks=ranks))

    summary = run("pca sst.nc -k 4 --weights none -o eofs.nc --event-log events.jsonl")
    assert summary.count("52 points × 72 steps") == 1
    data = ocean()
    exact = np.linalg.svd(prepared(data[~np.isnan(data[:, 0])]), compute_uv=False)
    result = xr.load_dataset(here / "eofs.nc")
    np.testing.assert_allclose(result.singular_values, exact[:4], rtol=1e-7)
    assert "mpieof pca sst.nc -k 4" in result.history
    events = [json.loads(line) for line in (here / "events.jsonl").read_text().splitlines()]
    phases = [event["phase"] for event in events if event["event"] == "phase"]
    assert phases == ["open", "read", "prepare", "solve", "finish", "write"]

    assert "varimax of 3 modes" in run("rotate eofs.nc -k 3 -o rotated.nc", ranks=2)
    run("reconstruct rotated.nc -o field.nc")
    run("project eofs.nc field.nc -o pcs.nc", ranks=2)
    expected = result.pcs * [1, 1, 1, 0]
    np.testing.assert_allclose(xr.load_dataset(here / "pcs.nc").pcs, expected, atol=2e-4)
    run("plot rotated.nc -o modes.png", ranks=1)
    assert (here / "modes.png").read_bytes().startswith(b"\x89PNG")
    assert not [name for name in files(here) if name.startswith(".")]


def test_the_demo_finds_its_known_modes(tmp_path):
    run = mpieof("demo", cwd=tmp_path, ranks=3)
    assert "explain 50%, 25%, 15%" in succeeded(run)
    assert "read: 100%" in run.stderr
    for name in ("rows.nc", "eofs.nc"):
        ratios = xr.load_dataset(tmp_path / "mpieof-demo" / name).explained_variance_ratio
        np.testing.assert_allclose(ratios[:3], [0.5, 0.25, 0.15], atol=1e-6)
    assert (tmp_path / "mpieof-demo/eofs.png").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pca absent.nc -o out.nc", ["absent.nc", "No such file"]),
        ("pca notes.txt -o out.nc", ["notes.txt", "is not a", "NetCDF"]),
        ("pca cut.nc -o out.nc", ["cut.nc", "truncated"]),
        ("pca infinite.h5 -o out.nc", ["infinite.h5", "row 8, column 2", "infinite"]),
        ("pca sst.nc -o notes.txt", ["notes.txt", "--overwrite"]),
        ("pca sst.nc -o link.nc --overwrite", ["link.nc", "also an input"]),
        ("pca sst.nc -o out.nc --event-log sst.nc", ["sst.nc", "not an event log"]),
        ("pca sst.nc -o nowhere/out.nc", ["nowhere"]),
        ("pca \udce9t\udce9.nc -o out.nc", ["udce9.nc", "UTF-8"]),
        ("pca sst.nc -o out.nc -k 0", ["-k 0"]),
        ("pca sst.nc -o out.nc --metod gram", ["--metod"]),
        ("pca vast.h5 -o out.nc", ["vast.h5", "memory", "ranks"]),
        ("rotate sst.nc -o out.nc", ["sst.nc", "not an mpieof result"]),
    ],
)
def test_bad_input_gets_one_error_and_changes_nothing(here, line, words):
    (here / "notes.txt").write_text("mine")
    (here / "cut.nc").write_bytes((here / "sst.nc").read_bytes()[:-500])
    (here / "link.nc").symlink_to("sst.nc")
    with h5py.File(here / "infinite.h5", "w") as file:
        file["a"] = np.where(np.arange(45).reshape(9, 5) == 42, np.inf, 1)
    with h5py.File(here / "vast.h5", "w") as file:
        file.create_dataset("a", (10**10, 50_000), "f4", chunks=(10, 1000))
    before = {name: (here / name).read_bytes() for name in files(here)}
    assert_refused(mpieof(*line.split(), cwd=here, ranks=3), *words)
    assert {name: (here / name).read_bytes() for name in files(here)} == before


def test_a_launcher_from_another_mpi_is_refused(here):
    run = mpieof("pca", "sst.nc", "-o", "out.nc", cwd=here, env={"SLURM_STEP_NUM_TASKS": "4"})
    assert_refused(run, "4 processes", "another MPI")


def test_help_has_examples_and_starts_no_mpi(tmp_path):
    commands = build_parser()._subparsers._group_actions[0].choices
    assert {"pca", "regress", "transpose", "run"} < commands.keys()
    for name, parser in commands.items():
        assert re.search(rf"example:\n.*mpieof {name}", parser.format_help(), re.DOTALL)
    run = python("-X", "importtime", "-m", "mpieof", cwd=tmp_path)
    assert "usage: mpieof" in succeeded(run)
    assert "mpi4py" not in run.stderr
    assert "numpy" not in run.stderr


def test_a_reader_that_leaves_costs_no_result(here):
    (here / "mpieof.toml").write_text('inputs = "sst.nc"\nk = [1, 2]')
    reading, writing = os.pipe()
    os.close(reading)
    for words in (["--help"], ["run", "--platform", "local"]):
        line = python_command("-m", "mpieof", *words)
        run = subprocess.run(line, cwd=here, env=environment(), stdout=writing, stderr=writing)
        assert run.returncode == 0
    os.close(writing)
    assert files(here / "data") == ["mpieof-exact-1.nc", "mpieof-exact-2.nc"]


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "ascii"}])
def test_letters_that_the_locale_lacks(here, locale):
    run = mpieof("pca", here / "sst.nc", "-k", 2, "-o", here / "é.nc", env=locale)
    assert "52 points" in succeeded(run)
    assert "é.nc" in xr.load_dataset(here / "é.nc").history


# Runs mpieof with a fault on the last rank, at the moment when it writes to a draft.
FAULTY = """
import errno, os, pathlib, resource, signal, sys, time
from mpieof.cli.main import main
from mpieof.parallel.team import Team

fault, team = sys.argv.pop(1), Team.world()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
def strike(*_):
    if fault == "full":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if fault == "bug":
        raise ZeroDivisionError("a bug")
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    pathlib.Path(fault).touch()
    time.sleep(1000)
if fault == "limit":  # also reaches what libraries write
    import matplotlib.font_manager  # which may have a cache to write first
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
elif team.rank == team.size - 1:
    os.pwrite = os.pwritev = strike
main()
"""
WRITERS = {
    "pca": "pca sst.nc -o out --event-log events.jsonl",
    "reconstruct": "reconstruct eofs.nc -o out",
    "rotate": "rotate eofs.nc -o out",
    "transpose": "transpose chunk -o out --labels out.txt",
    "project": "project eofs.nc sst.nc -o out",
    "plot": "plot eofs.nc --modes 1 -o out",
    "report": "report events.jsonl -o out",
    "demo": "demo .",
}


@pytest.fixture
def job(here):
    """Makes the arguments of a command that is to replace the file `out`, with a fault."""
    import mpieof
    from mpieof.parallel.runlog import logged
    from mpieof.writers.avro import write_avro

    with logged(team := Team(), here / "events.jsonl", "pca", {}), team.phase("read"):
        write_avro(here / "chunk0", list("abc"), ocean()[30:33])
    mpieof.pca(here / "sst.nc", 3, comm=Team()).save(here / "eofs.nc")
    (here / "out").write_text("old")
    return lambda command, fault: ["-c", FAULTY, fault, *WRITERS[command].split(), "--overwrite"]


@pytest.mark.parametrize("command", ["pca", "reconstruct", "rotate", "transpose"])
def test_a_disk_that_is_full_for_one_rank_is_one_error(here, job, command):
    before = files(here)
    assert_refused(python(*job(command, "full"), cwd=here, ranks=2), "out", "No space left")
    assert (here / "out").read_text() == "old"
    assert files(here) == before


@pytest.mark.parametrize("command", ["project", "plot", "report", "demo"])
def test_a_library_that_runs_out_of_room_is_one_error(here, job, command):
    before = {name: (here / name).read_bytes() for name in files(here)}
    assert_refused(python(*job(command, "limit"), cwd=here), "File too large")
    assert {name: (here / name).read_bytes() for name in files(here)} == before


@pytest.mark.parametrize(
    ("command", "fault"), [("pca", "bug"), ("pca", "killed"), ("transpose", "killed")]
)
def test_a_failed_rank_ends_the_job_and_the_next_job_tidies_up(here, job, command, fault):
    run = python(*job(command, fault), cwd=here, ranks=3)
    assert run.returncode not in (0, 2)
    assert ("a bug" in run.stderr) == (fault == "bug")
    assert (here / "out").read_text() == "old"
    succeeded(mpieof(*WRITERS[command].split(), "--overwrite", cwd=here))
    assert (here / "out").stat().st_size > 100
    assert not [name for name in files(here) if name.startswith(".")]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_second_job_and_a_signal_leave_the_old_output(here, job, stop, ranks):
    line = python_command(*job("pca", "waiting"), ranks=ranks)
    before = files(here)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(line, cwd=here, env=environment(ranks), **streams) as first:
        while not (here / "waiting").exists() and first.poll() is None:
            time.sleep(0.05)
        second = mpieof("pca", "sst.nc", "-o", "out", "--overwrite", cwd=here)
        os.kill(first.pid, stop)
        said = first.communicate(timeout=DEADLINE_SECONDS)[0]
    assert_refused(second, "another job")
    assert b"Traceback" not in said
    assert first.returncode == 128 + stop if ranks == 1 else first.returncode != 0
    assert (here / "out").read_text() == "old"
    assert files(here) == [*before, "waiting"]
    assert "stopped by SIG" in (here / "events.jsonl").read_text().splitlines()[-1]
