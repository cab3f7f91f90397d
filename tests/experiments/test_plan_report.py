"""`mpieof plan` and `mpieof report`."""

import json
import re
import resource
import shlex
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from avro_files import names, noise, write
from launching import python, succeeded
from sweeps import stored, write_matrix

from mpieof import InputError
from mpieof.cli.main import build_parser
from mpieof.experiments.figure import draw
from mpieof.experiments.history import find_logs, read_runs
from mpieof.experiments.tasks import workload_of_files, workload_of_shape
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.preparation.memory import PROGRAM_BYTES, Need, Resources, room_for_rows
from mpieof.runtime.sizes import MIB, parse_size

OCEAN = "--shape 6349676 46715 --dtype float64 -k 20"
ARCHIVE = "--transpose --shape 54843120 46752 --dtype float32"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line on one rank, in tmp_path, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PLATFORM", raising=False)

    def run(line):
        arguments = build_parser().parse_args(shlex.split(line))
        arguments.run(arguments, Team())
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("platform", "nodes", "per_node", "safe", "launch"),
    [
        ("cori", 60, 16, 105, "srun -n 960 -N 60 -K1 python -m mpieof"),
        ("EC2", 30, 32, 210, "mpirun -n 960 --hostfile hosts python -m mpieof"),
    ],
)
def test_the_ocean_fits_the_reference_jobs(command, platform, nodes, per_node, safe, launch):
    text = command(f"plan {OCEAN} --platform {platform}")
    assert re.search(rf"Reference job +{nodes} nodes, 960 ranks, 2\.\d+ GiB per rank: fits", text)
    assert launch in text
    fewest = int(re.search(r"Fewest nodes +(\d+)", text)[1])
    too_few = command(f"plan {OCEAN} --platform {platform} --ranks {(fewest - 1) * per_node}")
    assert re.search("Your job.*does not fit", too_few)
    assert 1 < fewest * safe * 2**30 / (6349676 * 46715 * 8) < 1.2


def test_a_job_that_does_not_fit(command):
    text = command("plan --shape 54843120 46752 --dtype float32 --platform cori")
    assert re.search("Reference job.*does not fit", text)
    fewest = re.search(r"Fewest nodes +(\d+)", text)[1]
    assert f"-N {fewest} " in text
    assert "no job" in command(f"plan --shape {10**11} 46752 --dtype float32 --platform cori")


def test_the_suggested_job_grows_with_the_matrix(command):
    def ranks(rows):
        text = command(f"plan --shape {rows} 1024 --dtype float32 --platform cori")
        return int(re.search(r"srun -n (\d+)", text)[1])

    assert [ranks(rows) for rows in (100, 2**16, 10**6, 10**8)] == [1, 4, 48, 960]


def estimate(text):
    number, unit = re.search(r"Estimated time +([\d.]+) (\w+)", text).groups()
    return float(number) * {"s": 1, "min": 60, "h": 3600}[unit]


def test_the_time_follows_the_platforms_speeds(command, tmp_path):
    (tmp_path / "mpieof.toml").write_text('[platform.cori]\ndisk_bandwidth = "256M"')
    reading = 6349676 * 46715 * 8 / 2**28
    assert estimate(command(f"plan {OCEAN} --platform cori")) == pytest.approx(reading, rel=0.05)


@pytest.mark.parametrize("platform", ["cori", "perlmutter"])
@pytest.mark.parametrize(
    ("script", "task"), [("", f"{OCEAN} --method exact"), ("-transpose", ARCHIVE)]
)
def test_the_shipped_scripts_ask_for_enough(command, platform, script, task):
    path = Path(__file__).parents[2] / f"launch/{platform}{script}.sbatch"
    asked = dict(re.findall(r"#SBATCH --(.*)=(.*)", path.read_text()))
    ranks = int(asked["nodes"]) * int(asked["ntasks-per-node"])
    text = command(f"plan {task} --platform {platform} --ranks {ranks}")
    assert re.search(f"Your job +{asked['nodes']} nodes.*: fits", text)
    hours, minutes, _ = map(int, asked["time"].split(":"))
    assert 3600 * hours + 60 * minutes > 4 * estimate(text)


def test_the_plan_of_a_transpose_runs_and_knows_its_size(command, tmp_path):
    write(tmp_path / "chunk0", names(90), noise(90, 3000))
    text = command("plan --transpose chunk")
    assert "3,000 × 90 float32" in text
    command(re.search("Launch +python -m mpieof (.*)", text)[1])
    planned = parse_size(re.search(r"Disk +(\S+ \S+)", text)[1].replace(" ", ""))
    assert planned == pytest.approx((tmp_path / "A.parquet").stat().st_size, rel=0.02)


def test_600_modes_of_the_ocean_fit_on_cori(command):
    for method in ("exact", "randomized", "auto"):
        text = command(f"plan {OCEAN} -k 600 --method {method} --platform cori")
        assert re.search("Reference job +60 nodes.*: fits", text)


def test_rank_0s_arrays_count_once_a_node_but_wholly_under_a_ranks_limit():
    need, node = Need(each=10, root=160), Resources(32, on_node=16, threads=1, share=200)
    assert node.left_after(need) == (16 * 200 - 16 * 10 - 160) / 16
    assert node._replace(cap=200).left_after(need) == 200 - 10 - 160


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A directory with a.h5, whose vectors are large beside its 72 MB of rows."""
    home, rng = tmp_path_factory.mktemp("wide"), np.random.default_rng(0)
    with h5py.File(home / "a.h5", "w") as file:
        file["a"] = rng.random((120, 150_000), np.float32)
    return home


def measured_peak(home, options, threads=1, addresses=resource.RLIM_INFINITY):
    """The peak of `mpieof pca` in a new process, whose own high-water mark starts at nothing."""
    script = (
        "import atexit, resource; from mpieof.parallel import machine\n"
        f"resource.setrlimit(resource.RLIMIT_AS, ({addresses}, {addresses}))\n"
        f"machine.usable_cores = lambda: frozenset(range({threads}))\n"
        "atexit.register(lambda: print(open('/proc/self/status').read()))\n"
        "from mpieof.cli.main import main; main()"
    )
    line = f"pca a.h5 -o a.nc --overwrite {options}".split()
    text = succeeded(python("-c", script, *line, cwd=home, env={"OMP_NUM_THREADS": str(threads)}))
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", text)[1])


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize("threads", [1, 6])
def test_the_planned_peak_bounds_the_measured_one(wide, threads):
    options = Options(k=10, method="randomized", power_iters=1)
    work = workload_of_files([wide / "a.h5"], [options])
    planned = work.peak(Resources(1, 1, threads, share=0))
    measured = measured_peak(wide, "-k 10 --method randomized --power-iters 1", threads)
    assert planned / 2 < measured <= planned


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_limit_on_addresses_is_kept_or_refused(wide):
    assert measured_peak(wide, "-k 2 --method randomized", addresses=1000 * MIB) < 1000 * MIB
    with pytest.raises(AssertionError, match=r"mpieof: error: .*`ulimit -v` leaves"):
        measured_peak(wide, "-k 100 --method randomized", addresses=1000 * MIB)


@pytest.mark.parametrize("method", ["exact", "randomized", "auto"])
@pytest.mark.parametrize("shape", [(10**9, 10), (10**8, 500), (3 * 10**8, 9000)])
def test_the_advised_ranks_are_enough(command, shape, method):
    options = Options(method=method, memory=2**30)
    with pytest.raises(InputError, match="Even with its rows streamed") as refusal:
        room_for_rows(Team(), *shape, 4 * shape[0] * shape[1], "a", [options])
    ranks = int(re.search(r"it takes ([\d,]+) ranks", str(refusal.value))[1].replace(",", ""))
    work = workload_of_shape(*shape, "float32", [options])
    enough, half = (work.peak(Resources(n, 1, Team().threads, 0)) for n in (ranks, ranks // 2))
    assert enough <= 2**30 + PROGRAM_BYTES < half


def test_coordinates_and_chunks_are_part_of_the_plan(tmp_path):
    def peak(name, chunks, curvilinear):
        with netCDF4.Dataset(tmp_path / name, "w") as file:
            for dim, size in {"time": 8, "y": 200, "x": 300}.items():
                file.createDimension(dim, size)
            field = file.createVariable("a", "f4", ("time", "y", "x"), "zlib", chunksizes=chunks)
            field[:] = 1
            if curvilinear:
                field.coordinates = "lat lon"
                for axis, values in zip(("lat", "lon"), np.mgrid[:200, :300] / 5, strict=True):
                    file.createVariable(axis, "f8", ("y", "x"))[:] = values
        work = workload_of_files([tmp_path / name], [Options(weights="none")])
        return work.peak(Resources(64, 16, 1, 0))

    plain = peak("a.nc", (1, 20, 30), False)
    assert peak("b.nc", (8, 200, 300), False) > plain + 8 * 200 * 300 * 4
    assert peak("c.nc", (1, 20, 30), True) > plain + 2 * 200 * 300 * 8


def test_a_giant_chunk_takes_room_or_is_refused():
    small = [Options(memory=64 * MIB)]
    assert room_for_rows(Team(), 100, 100, 40_000, "a", small, Need(20 * MIB, 0)) < 44 * MIB
    with pytest.raises(InputError, match="smaller chunks"):
        room_for_rows(Team(), 100, 100, 40_000, "a", small, Need(2**30, 0))


def test_the_launch_line_runs(command, tmp_path):
    sigma = write_matrix(tmp_path / "my $sea.h5")
    text = command("plan 'my $sea.h5' -k 3 --var temperatures --ranks 1")
    assert "203 × 31 float64" in text
    command(re.search("Launch +python -m mpieof (.*)", text)[1])
    np.testing.assert_allclose(stored(tmp_path / "eofs.nc"), sigma[:3])


def test_a_sweep_on_a_platform_of_ones_own(command, tmp_path):
    write_matrix(tmp_path / "a.h5")
    (tmp_path / "mpieof.toml").write_text(
        'inputs = "a.h5"\n[platform.bare]\n[platform.mine]\n'
        'launcher = "srun"\nnodes = 2\nranks_per_node = 3\nnode_memory = "8G"'
    )
    assert "srun -n 6 -N 2 -K1 python -m mpieof run --platform mine" in command(
        "plan --platform mine --ranks 6"
    )
    with pytest.raises(InputError, match="ranks_per_node"):
        command("plan --platform bare")


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("plan", "INPUT"),
        ("plan --shape 5 5", "--dtype"),
        ("plan --shape 5 0 --dtype float32", "--shape 0"),
        ("plan --shape 5 5 --dtype complex64", "--dtype complex64"),
        (f"plan {OCEAN} --platform corry", "cori?"),
        (f"plan --shape {10**15} 46752 --dtype float32 --platform cori", "more nodes"),
        (f"plan --shape 10 {10**12} --dtype float32", "no number of ranks"),
        (f"plan --shape {10**12} 10 --dtype float32", "Even with its rows streamed"),
        ("plan --transpose", "BASE"),
        ("plan --transpose absent", "absent"),
        (f"plan --transpose {OCEAN}", "-k does not go"),
        (f"plan --transpose --shape 5 {10**9} --dtype float32", "fewer chunks"),
        ("plan absent.h5", "absent.h5"),
        ("report", "eventLogs"),
        ("report .", "no event logs"),
    ],
)
def test_refusals(command, line, word):
    with pytest.raises(InputError, match=re.escape(word)):
        command(line)


def test_plan_and_report_start_no_mpi(command, tmp_path):
    write_matrix(tmp_path / "a.h5")
    command("pca a.h5 -o a.nc --event-log a.jsonl")
    script = (
        "import sys; from mpieof.cli.main import main\n"
        "sys.modules['mpi4py'] = None\n"
        "for sys.argv[1:] in ['plan', 'a.h5'], ['report', 'a.jsonl']:\n"
        "    try: main()\n"
        "    except SystemExit as end: assert end.code == 0"
    )
    text = succeeded(python("-c", script, cwd=tmp_path, env={"SLURM_STEP_ID": "0"}))
    assert "Launch" in text and "finished" in text


def row(text, name):
    return next(line for line in text.splitlines() if line.startswith(f"{name} ")).split()


def test_the_report_measures_randomized_against_exact(command, tmp_path):
    sigma = write_matrix(tmp_path / "a.h5")
    write_matrix(tmp_path / "b.h5", seed=1)
    sweep = 'name = "{0}"\ninputs = "{0}.h5"\nk = {1}\npower_iters = 0\nmethod = {2}'
    (tmp_path / "a.toml").write_text(sweep.format("a", 5, ["exact", "randomized"]))
    (tmp_path / "b.toml").write_text(sweep.format("b", 5, ["randomized"]))
    (tmp_path / "c.toml").write_text('inputs = "a.h5"\nvar = "salinity"')
    command("run a.toml"), command("run b.toml")
    with pytest.raises(InputError):
        command("run c.toml")
    text = command("report")
    error = np.abs(stored(tmp_path / "data/a-randomized-5.nc") / sigma[:5] - 1).max()
    assert error > 1e-3 and row(text, "a-randomized-5")[-1] == f"{error:.1e}"
    assert row(text, "b-randomized-5")[-1] == "-"  # no exact run has seen this matrix
    assert row(text, "run")[3:9] == ["open", "read", "prepare", "solve", "finish", "write"]
    assert re.search("c-exact-10 failed: .*salinity", text)


def write_log(path, ranks, seconds, ending='{"event": "end"}'):
    def spread(value):
        return {"min": 0, "median": value / 2, "max": value}

    start = {"event": "start", "command": "run", "ranks": ranks, "settings": {"method": "exact"}}
    phase = {"event": "phase", "phase": "solve", "passes": 7, "peak_memory": spread(2**30)}
    phase |= {"seconds": spread(seconds), "waiting": spread(seconds / 2)}
    with path.open("a") as file:
        file.write(f"{json.dumps(start)}\n{json.dumps(phase)}\n{ending}\n")


def test_the_figure_shows_scaling(command, tmp_path):
    write_log(tmp_path / "$\\one$.jsonl", 1, 99.0, ending='{"event": "pha')
    assert row(command("report ."), "$\\one$")[1:4] == ["unfinished", "1", "99.00"]
    write_log(tmp_path / "$\\one$.jsonl", 1, 8.0)
    assert len(draw(read_runs(find_logs([tmp_path]))).axes) == 1
    write_log(tmp_path / "four.jsonl", 4, 2.5)
    _, times, efficiency = draw(read_runs(find_logs([tmp_path]))).axes
    assert times.lines[0].get_xydata().tolist() == [[1, 8], [4, 2.5]]
    assert efficiency.lines[0].get_ydata().tolist() == [100, 80]
    text = command("report . -o scaling.png")
    assert row(text, "four")[1:9] == ["finished", "4", "2.50", "2.50", "25%", "7", "1", "GiB"]
    assert (tmp_path / "scaling.png").read_bytes().startswith(b"\x89PNG")
    for line in ("report . -o scaling.png", "report . -o scaling.txt", "report scaling.png"):
        with pytest.raises(InputError, match="scaling"):
            command(line)
