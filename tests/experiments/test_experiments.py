"""`mpieof run`: results, logs and resuming."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
from launching import assert_refused, environment, mpieof, python_command, succeeded
from sweeps import events, stored, write_matrix

from mpieof import InputError
from mpieof.experiments import fingerprint, run
from mpieof.experiments.sweep import read_sweep
from mpieof.parallel.team import Team
from mpieof.preparation.memory import PROGRAM_BYTES, default_memory

SWEEP = 'name = "sea"\ninputs = ["a.h5"]\nmethod = ["exact", "randomized"]\nk = [2, 5]\n'
SINGLE = 'name = "sea"\ninputs = ["a.h5"]\nk = 2\n'
NAMES = ["sea-exact-2", "sea-exact-5", "sea-randomized-2", "sea-randomized-5"]


def run_text(team, home, text, overwrite=False, platform="local"):
    path, said = home / "mpieof.toml", []
    team.on_root(lambda: path.write_text(text))
    run.run_sweep(team, read_sweep(path, platform, team.size), overwrite, said.append)
    return team.broadcast("\n".join(said))


def identities(home):
    return {p.stem: (p.stat().st_ino, p.stat().st_mtime_ns) for p in home.glob("data/*.nc")}


def test_a_sweep_reads_once_and_logs_everything(team, tmp_path):
    sigma = team.on_root(lambda: write_matrix(tmp_path / "a.h5"))
    run_text(team, tmp_path, SWEEP)
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == [f"{n}.nc" for n in NAMES]
    readings = []
    for name in NAMES:
        k, tolerance = int(name[-1]), 1e-10 if "exact" in name else 1e-6
        found = stored(tmp_path / f"data/{name}.nc")
        np.testing.assert_allclose(found, sigma[:k], rtol=0, atol=tolerance * sigma[0])
        log = events(tmp_path / f"eventLogs/{name}.jsonl")
        assert (log[0]["event"], log[-1]["event"]) == ("start", "end")
        assert (log[0]["ranks"], log[0]["settings"]["k"]) == (team.size, k)
        phases = [event for event in log if event["event"] == "phase"]
        assert [p["phase"] for p in phases] == [
            "open",
            "read",
            "prepare",
            "solve",
            "finish",
            "write",
        ]
        readings.append(phases[1]["seconds"])
        assert "a.h5" in (tmp_path / f"{name}.log").read_text()
    assert all(reading == readings[0] for reading in readings)


def test_only_what_is_missing_is_done(team, tmp_path):
    team.on_root(lambda: write_matrix(tmp_path / "a.h5"))
    run_text(team, tmp_path, SINGLE)
    before = identities(tmp_path)
    team.on_root((tmp_path / "a.h5").touch)
    said = run_text(team, tmp_path, SWEEP + 'memory = "1G"\nseed = 0', overwrite=True)
    assert said.count("skipped") == 1
    after = identities(tmp_path)
    assert sorted(after) == NAMES and before.items() < after.items()
    assert run_text(team, tmp_path, SWEEP).count("skipped") == 4
    assert identities(tmp_path) == after


def latitudes(home, latitude):
    (home / "lat.csv").write_text("".join(f"{i},{latitude + i % 7}\n" for i in range(203)))


@pytest.mark.parametrize(
    ("change", "added", "reason"),
    [
        (lambda home: None, "detrend = true", "other detrend"),
        (lambda home: write_matrix(home / "a.h5", seed=1), "", "other inputs"),
        (lambda home: latitudes(home, 20), "", "other latitudes"),
        (lambda home: os.truncate(home / "data/sea-exact-2.nc", 999), "", "cannot be read"),
    ],
)
def test_a_stale_result_is_neither_skipped_nor_replaced(team, tmp_path, change, added, reason):
    text = SINGLE + 'latitudes = "lat.csv"\n'
    team.on_root(lambda: (write_matrix(tmp_path / "a.h5"), latitudes(tmp_path, 10)))
    run_text(team, tmp_path, text)
    team.on_root(lambda: change(tmp_path))
    before = identities(tmp_path)
    with pytest.raises(InputError, match=rf"sea-exact-2\.nc.*{reason}.*--overwrite"):
        run_text(team, tmp_path, text + added)
    assert identities(tmp_path) == before
    assert "to redo" in run_text(team, tmp_path, text + added, overwrite=True)
    assert identities(tmp_path) != before
    assert "skipped" in run_text(team, tmp_path, text + added)


@pytest.mark.parametrize("hashed_bytes", [0, 2**20])
def test_fingerprints_follow_directories_and_weights(tmp_path, monkeypatch, hashed_bytes):
    monkeypatch.setattr(fingerprint, "HASHED_BYTES", hashed_bytes)
    home = tmp_path / "first"
    (home / "rows").mkdir(parents=True)

    def after_writing(name, text, variable="area"):
        (home / name).write_text(text)
        (home / "x.toml").write_text(f'inputs = "rows"\nweights = "w.nc:{variable}"')
        return str(fingerprint.fingerprints(read_sweep(home / "x.toml", "local", 1)))

    (home / "rows/part-0").write_text("a")
    marks = [after_writing("w.nc", "a"), after_writing("w.nc", "bb")]
    marks += [after_writing("rows/part-0", "bb"), after_writing("rows/part-1", "a")]
    assert after_writing("rows/.crc", "a") == marks[-1]
    home = home.rename(tmp_path / "second")
    assert after_writing("notes", "a") == marks[-1]
    marks.append(after_writing("notes", "a", variable="volume"))
    assert len(set(marks)) == len(marks)


def test_a_failure_in_reading_is_in_every_log(team, tmp_path):
    team.on_root(lambda: write_matrix(tmp_path / "a.h5"))
    with pytest.raises(InputError, match="salinity"):
        run_text(team, tmp_path, SWEEP + 'var = "salinity"')
    team.barrier()
    assert not list((tmp_path / "data").iterdir())
    for name in NAMES:
        last = events(tmp_path / f"eventLogs/{name}.jsonl")[-1]
        assert last["event"] == "failure" and "salinity" in last["error"]
        assert "salinity" in (tmp_path / f"{name}.log").read_text()


def test_one_failure_leaves_the_others_their_turn(team, tmp_path, monkeypatch):
    def solve(prepared, options, solve=run.solve):
        if (options.method, options.k) == ("exact", 5):
            raise InputError("no convergence")
        return solve(prepared, options)

    monkeypatch.setattr(run, "solve", solve)
    team.on_root(lambda: write_matrix(tmp_path / "a.h5"))
    with pytest.raises(InputError, match="sea-exact-5: no convergence"):
        run_text(team, tmp_path, SWEEP)
    assert set(NAMES) - set(identities(tmp_path)) == {"sea-exact-5"}
    endings = [events(tmp_path / f"eventLogs/{name}.jsonl")[-1]["event"] for name in NAMES]
    assert endings == ["end", "failure", "end", "end"]


def test_a_platform_limits_the_memory(tmp_path):
    write_matrix(tmp_path / "a.h5")
    team = Team()
    run_text(team, tmp_path, SINGLE + '[platform.small]\nsafe_memory = "500M"', platform="small")
    assert 0 < default_memory(team) <= 500 * 2**20 - PROGRAM_BYTES


def test_a_killed_sweep_resumes(tmp_path):
    home = tmp_path / "été 1"
    home.mkdir()
    sigma = write_matrix(home / "a.h5")
    # The job stops with its third result written but not yet published.
    stalling = (
        "import time, mpieof.experiments.run as run, mpieof.cli.main as cli\n"
        "write = run.write_result\n"
        "def stall(result, draft):\n"
        "    write(result, draft)\n"
        "    if 'randomized' in str(draft.parent.name): time.sleep(1000)\n"
        "run.write_result = stall\n"
        "cli.main()"
    )
    (home / "mpieof.toml").write_text(SWEEP)
    command = python_command("-c", stalling)
    with subprocess.Popen(command, cwd=home, env=environment(PLATFORM="")) as job:
        try:
            while not list(home.glob("data/.sea-randomized-2*/draft*")):
                assert job.poll() is None
                time.sleep(0.02)
            assert_refused(mpieof(cwd=home, env={"PLATFORM": ""}), "another job")
        finally:
            job.send_signal(signal.SIGKILL)
    before = identities(home)
    assert sorted(before) == NAMES[:2]

    said = succeeded(mpieof(cwd=home, ranks=3, env={"PLATFORM": "Local"}))
    assert said.count("skipped") == 2
    assert before.items() < identities(home).items()
    assert sorted(path.name for path in (home / "data").iterdir()) == [f"{n}.nc" for n in NAMES]
    np.testing.assert_allclose(stored(home / "data/sea-randomized-2.nc"), sigma[:2], rtol=1e-6)
    for name, ranks in zip(NAMES, ([1], [1], [1, 3], [1, 3]), strict=True):
        log = events(home / f"eventLogs/{name}.jsonl")
        assert [event["ranks"] for event in log if event["event"] == "start"] == ranks


def test_a_typing_mistake_is_told_once(tmp_path):
    (tmp_path / "mpieof.toml").write_text(SWEEP + "detrnd = true")
    assert_refused(mpieof(cwd=tmp_path, ranks=3), "mpieof.toml", "detrnd", "detrend")
    assert [path.name for path in tmp_path.iterdir()] == ["mpieof.toml"]
