"""Files that all ranks write, awkward names for them, and event logs that were cut short."""

import errno
import fcntl
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from oracle import with_spectrum

import mpieof
from mpieof import InputError
from mpieof.experiments.history import read_runs
from mpieof.parallel.team import Team
from mpieof.runtime import disk
from mpieof.runtime.events import append_event
from mpieof.writers.shared import SharedFile

DATA = with_spectrum([5, 3, 2, 1], 31, 20)


@pytest.fixture
def result():
    return mpieof.pca(DATA, 3, comm=Team())


@pytest.mark.parametrize("has_locks", [True, False])
def test_each_node_locks_one_byte_or_writes_synchronously(team, tmp_path, monkeypatch, has_locks):
    """The real thing, on NFS, is in cluster/nfs_checks.py."""
    path, asked, lockf = tmp_path / "shared", [], fcntl.lockf

    def lock(*arguments):
        asked.append(team.rank)
        if not has_locks:
            raise OSError(errno.ENOLCK, "No locks available")
        lockf(*arguments)

    monkeypatch.setattr(fcntl, "lockf", lock)
    monkeypatch.setattr(Team, "node", property(lambda team: team.rank // 2 * 2))
    team.on_root(path.touch)
    with SharedFile.opened(team, path) as file:
        file.write(np.full(3, team.rank, np.uint8), 3 * team.rank)
        synchronous = bool(fcntl.fcntl(file.descriptor, fcntl.F_GETFL) & os.O_DSYNC)
    several_nodes = team.size > 2
    assert len(asked) == (several_nodes and team.rank % 2 == 0)
    assert synchronous == (several_nodes and not has_locks)
    assert list(path.read_bytes()) == np.repeat(range(team.size), 3).tolist()


def test_every_rank_syncs_before_the_output_appears(team, tmp_path, monkeypatch):
    path, synced = tmp_path / "a.nc", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), path.exists())))
    mpieof.pca(np.array_split(DATA, team.size)[team.rank], 3, comm=team).save(path)
    assert {(file.st_ino, visible) for file, visible in synced} == {(path.stat().st_ino, False)}


def test_a_sync_that_fails_on_one_rank_leaves_no_output(team, tmp_path, monkeypatch):
    def over_quota(_):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    if team.rank == team.size - 1:
        monkeypatch.setattr(os, "fsync", over_quota)
    with pytest.raises(InputError, match=r"cannot write .*/a.nc: Disk quota"):
        mpieof.pca(np.array_split(DATA, team.size)[team.rank], 3, comm=team).save(tmp_path / "a.nc")
    assert team.on_root(lambda: list(tmp_path.iterdir())) == []


def test_long_arrays_go_to_the_disk_in_bounded_parts(tmp_path, monkeypatch):
    sizes, pwrite, preadv = [], os.pwrite, os.preadv
    monkeypatch.setattr(disk, "MAX_TRANSFER_BYTES", 32)
    monkeypatch.setattr(os, "pwrite", lambda *given: sizes.append(pwrite(*given)) or sizes[-1])
    monkeypatch.setattr(os, "preadv", lambda *given: sizes.append(preadv(*given)) or sizes[-1])
    file = disk.ScratchFile(tmp_path)
    file.write(np.arange(9.0), 5)
    assert file.read(np.empty(9), 5).tolist() == list(range(9))
    assert sizes == [32, 32, 8] * 2
    assert list(tmp_path.iterdir()) == []


def test_threads_save_side_by_side(result, tmp_path):
    paths = [tmp_path / f"{number}.nc" for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(result.save, paths))
    for path in paths:
        np.testing.assert_array_equal(xr.load_dataset(path).eofs, result.to_xarray().eofs)


def test_attributes_that_netcdf4_reserves_are_left_out(tmp_path):
    attrs = {"CLASS": "DIMENSION_SCALE", "NAME": "x", "_Netcdf4Dimid": 7, "units": "km"}
    field = xr.DataArray(DATA, {"x": ("x", np.arange(31.0), attrs)}, ("x", "time"))
    mpieof.pca(field, 2, comm=Team()).save(tmp_path / "a.nc")
    saved = xr.load_dataset(tmp_path / "a.nc")
    assert (saved.x.units, saved.x.values.tolist()) == ("km", list(range(31)))
    assert saved.eofs.dims == ("mode", "x")


@pytest.mark.parametrize("name", ["a\\b.nc", "c\\d/e.nc"])
def test_a_backslash_is_part_of_a_name(result, tmp_path, name):
    for directory in ("a", "c/d", "c\\d"):
        (tmp_path / directory).mkdir(parents=True)
    result.save(tmp_path / name)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]
    saved = xr.load_dataset((tmp_path / name).rename(tmp_path / "plain.nc"))
    np.testing.assert_array_equal(saved.eofs, result.to_xarray().eofs)


@pytest.mark.parametrize("name", ["loop", "loop/a.nc"])
def test_a_loop_of_links_is_refused(result, tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match=f"{name}: .*symbolic links"):
        result.save(tmp_path / name, overwrite=True)
    assert (tmp_path / "loop").readlink() == Path("loop")


def test_a_figure_that_needs_tex_is_refused(result, tmp_path):
    with pytest.raises(InputError, match=r"/x.pgf: .*TeX.*\.pdf"):
        result.plot(tmp_path / "x.pgf", modes=1)
    assert list(tmp_path.iterdir()) == []


def log_run(log, seconds):
    append_event(log, "start", command="pca", ranks=1, settings={"input": "été.nc"})
    spread = {"max": seconds, "median": seconds}
    facts = dict.fromkeys(["seconds", "waiting", "peak_memory"], spread)
    append_event(log, "phase", phase="solve", passes=1, **facts)
    append_event(log, "end")


def test_a_log_that_is_cut_anywhere_keeps_its_runs_apart(tmp_path):
    log_run(first := tmp_path / "first", 1.0)
    log_run(second := tmp_path / "second", 10.0)
    whole, log = first.read_bytes(), tmp_path / "log"
    for length in range(len(whole)):
        log.write_bytes(whole[:length])
        log_run(log, 10.0)
        last_lines = log.read_bytes().splitlines()[-3:]
        assert [json.loads(line)["event"] for line in last_lines] == ["start", "phase", "end"]
        # Older versions went on in the middle of the line.
        for content in (log.read_bytes(), whole[:length] + second.read_bytes()):
            log.write_bytes(content)
            *earlier, last = read_runs([log])
            assert (last.total, last.status) == (10, "finished")
            assert [run.total for run in earlier] in ([], [0], [1])


def test_a_run_whose_start_is_cut_is_not_added_to_the_one_before(tmp_path):
    log_run(log := tmp_path / "log", 1.0)
    start, rest = log.read_text().split("\n", 1)
    log.write_text(f"{start}\n{rest}{start[:30]}\n{rest}")
    assert [run.total for run in read_runs([log])] == [1]
