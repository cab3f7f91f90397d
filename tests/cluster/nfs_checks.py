"""Outputs written by ranks on different NFS clients. `.ci/nfs` runs these."""

import errno
import fcntl
import os
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import mpieof
from mpieof.archive import transpose
from mpieof.writers.avro import write_avro

NFS, SERVER = Path("/mnt/nfs"), Path("/mnt/server")


@pytest.fixture(params=["locks", "no-locks"])
def name(request, monkeypatch):
    """A new name for an output, on a file system that has locks or refuses them."""

    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    if request.param == "no-locks":
        monkeypatch.setattr(fcntl, "lockf", refuse)
    return request.node.name


@pytest.fixture(autouse=True)
def cached_pages(team, monkeypatch):
    """Each client reads a file before it writes to it, which makes stale pages likely."""
    assert len(set(team.allgather(NFS.stat().st_dev))) == 3
    pwrite, readers = os.pwrite, {}

    def read_and_write(descriptor, data, offset):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        if path not in readers:
            readers[path] = path.open("rb")  # it stays open, since closing drops the file's locks
            readers[path].read()
            time.sleep(0.3)  # lets the other clients read before this one has written
        return pwrite(descriptor, data, offset)

    monkeypatch.setattr(os, "pwrite", read_and_write)
    yield
    for reader in readers.values():
        reader.close()


def variables(path):
    with h5py.File(path, locking=False) as file:
        return {name: values[...].tobytes() for name, values in file.items()}


def assert_whole(team, write, local, name, content):
    """Hold what the server and each client see against the same output on a local disk."""
    write(local / name)
    for _ in range(2):  # the second time replaces a file that the clients have cached
        write(NFS / name)
        whole = [content(place / name) == content(local / name) for place in (SERVER, NFS)]
        assert team.allgather(whole) == [[True, True]] * team.size


def result_of(team):
    rows = np.random.default_rng(team.rank).standard_normal((1201, 23))
    return mpieof.pca(rows, 5, method="gram", comm=team)


def test_a_result(team, tmp_path, name):
    result = result_of(team)
    assert_whole(team, lambda path: result.save(path, overwrite=True), tmp_path, name, variables)


def test_a_reconstruction(team, tmp_path, name):
    result = result_of(team)

    def write(path):
        result.reconstruct(output=path, overwrite=True)

    assert_whole(team, write, tmp_path, name, variables)


@pytest.mark.parametrize("column_chunks", [1, 3])
def test_a_transpose(team, tmp_path, name, column_chunks):
    records = np.random.default_rng(0).standard_normal((23, 4801), np.float32)
    labels = [f"{number:02}" for number in range(len(records))]
    team.on_root(lambda: write_avro(tmp_path / "chunk0", labels, records))

    def write(path):
        options = {"column_chunks": column_chunks, "overwrite": True, "team": team}
        transpose(tmp_path / "chunk", path, Path(f"{path}.txt"), **options)

    assert_whole(team, write, tmp_path, name, Path.read_bytes)
