"""Measurements within a running interpreter. Each prints JSON on its last line."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

import mpieof
from mpieof.parallel.team import Team


def best(action, repeats=7):
    times = []
    for _ in range(repeats):
        TEAM.barrier()
        start = time.perf_counter()
        action()
        TEAM.barrier()
        times.append(time.perf_counter() - start)
    return min(times)


def errors(reference, *outputs):
    """The largest error in a singular value, relative to the first."""
    import netCDF4

    def values(path):
        return (
            np.load(path) if path.endswith(".npy") else netCDF4.Dataset(path)["singular_values"][:]
        )

    exact = values(reference)
    return [float(np.abs(values(path) - exact).max() / exact[0]) for path in outputs]


def one_pass(path):
    """Nanoseconds a value for AᵀA·V, and for the quickest plain read of the same rows."""
    from mpieof import analysis
    from mpieof.options import Options

    matrix = analysis.prepare(TEAM, path, Options()).matrix
    [(_, rows)] = matrix._stores[0].panels()
    vectors = np.random.default_rng(0).standard_normal((8, rows.shape[1]))
    ones = np.ones(rows.shape[1], rows.dtype)
    with matrix.solving(100):
        times = {
            "read": min(best(rows.view(np.int32).max), best(lambda: rows @ ones)),
            "1 vector": best(lambda: matrix.normal_times(vectors[:1])),
            "8 vectors": best(lambda: matrix.quick().normal_times(vectors)),
        }
    return {name: 1e9 * seconds / rows.size for name, seconds in times.items()}


def planned(rows, columns, ranks):
    """The peak that `mpieof plan` gives for 20 modes."""
    from mpieof.options import Options
    from mpieof.parallel.team import Team
    from mpieof.preparation.memory import Resources, Workload

    rows, columns, ranks = int(rows), int(columns), int(ranks)
    work = Workload(rows, columns, 4 * rows * columns, [Options(k=20)])
    return work.peak(Resources(ranks, ranks, max(1, Team().threads // ranks), 0))


def in_memory(path, k):
    """Seconds for the fastest peer and for mpieof, on time-first data that is not to be changed."""
    import xarray
    from peers import by_gram, by_primme, read

    steps = np.ascontiguousarray(read(path).T)
    field, k = xarray.DataArray(steps, dims=("time", "point")), int(k)
    peer = by_gram if min(steps.shape) <= 1000 else by_primme
    return {
        peer.__name__: best(lambda: peer(steps - steps.mean(axis=0), k), 2),
        "array": best(lambda: mpieof.pca(steps, k, time_dim=0), 2),
        "DataArray": best(lambda: mpieof.pca(field, k), 2),
    }


def write(path, size):
    """Seconds to write this many bytes into one file, shared among the ranks."""
    chunk, path = bytes(2**20), Path(path)
    mine = TEAM.share(int(size) // len(chunk))

    def fill():
        with path.open("r+b", buffering=0) as file:
            file.seek(mine.start * len(chunk))
            file.writelines([chunk] * len(mine))
            os.fsync(file.fileno())  # as mpieof does

    times = []
    for _ in range(3):
        TEAM.on_root(path.touch)
        times.append(best(fill, 1))
        TEAM.on_root(path.unlink)
    return min(times)


def rotation(path, k):
    """Seconds for varimax in mpieof and in xeofs, from modes that are in memory."""
    import xarray
    import xeofs
    from peers import read, xeofs_model

    rows = read(path)
    ours = mpieof.pca(rows, int(k), method="auto")
    coords = {"row": np.arange(len(rows)), "time": np.arange(rows.shape[1])}
    theirs = xeofs_model(xarray.DataArray(rows, coords), int(k))
    rotator = xeofs.single.EOFRotator(n_modes=int(k), max_iter=10_000)
    return {"mpieof": best(ours.rotate, 2), "xeofs": best(lambda: rotator.fit(theirs), 1)}


def small():
    """Seconds for ten modes of a 500 × 100 array."""
    from eofs.standard import Eof
    from generate import panels

    [(_, rows)] = panels(500, 100, dtype="float64")

    def theirs():
        solver = Eof(rows.T)
        return solver.eofs(neofs=10), solver.pcs(npcs=10), solver.varianceFraction(10)

    methods = {m: best(lambda m=m: mpieof.pca(rows, method=m), 50) for m in ("exact", "auto")}
    return methods | {"eofs": best(theirs, 50)}


if __name__ == "__main__":
    TEAM = Team.world()
    figures = globals()[sys.argv[1]](*sys.argv[2:])
    if TEAM.is_root:
        print(json.dumps(figures))
