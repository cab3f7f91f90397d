"""Other tools on the same job. Each saves its singular values, and writes no modes.

python bench/peers.py PEER INPUT K OUT.npy
"""

import sys
from pathlib import Path

import numpy as np

OVERSAMPLE, POWER_ITERS = 4, 10


def read(path, dtype=None, rank=0, ranks=1):
    import h5py

    with h5py.File(path, locking=False) as file:
        data = file["data"]
        top, bottom = (len(data) * r // ranks for r in (rank, rank + 1))
        rows = np.empty((bottom - top, data.shape[1]), dtype or data.dtype)
        data.read_direct(rows, np.s_[top:bottom])
    return rows


def centred(rows):
    rows -= rows.mean(axis=1, keepdims=True)
    return rows


def textbook(path, k):
    """The plain MPI program, on float64 rows."""
    from mpi4py import MPI
    from scipy.sparse.linalg import LinearOperator, eigsh

    comm = MPI.COMM_WORLD
    a = centred(read(path, float, comm.rank, comm.size))
    n = a.shape[1]

    def product(v):
        total = np.empty(n)
        comm.Allreduce(a.T @ (a @ v), total)
        return total

    start = np.random.default_rng(0).standard_normal(n)
    operator = LinearOperator((n, n), product, dtype=float)
    v = eigsh(operator, k, ncv=max(2 * k, 20), tol=1e-10, v0=start)[1]
    blocks = comm.gather(a @ v)
    return np.linalg.svd(np.vstack(blocks), full_matrices=False)[1] if blocks else None


def sklearn(path, k, **solver):
    from sklearn.decomposition import PCA

    return PCA(k, copy=False, random_state=0, **solver).fit(read(path).T).singular_values_


def by_gram(a, k):
    """An expert's few lines: the Gram matrix in float32, on the shorter side."""
    a = a if a.shape[0] >= a.shape[1] else a.T
    if a.shape[1] <= 1000:
        values, vectors = (each[..., -k:] for each in np.linalg.eigh((a.T @ a).astype(float)))
    else:
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(a.T @ a, k, tol=1e-6)
    patterns = a @ (vectors / np.sqrt(values)).astype(a.dtype)
    return np.sqrt(values), patterns


def by_primme(a, k):
    """PRIMME in float32 on the smaller of AᵀA and AAᵀ, at the best settings that were found."""
    import primme
    from scipy.sparse.linalg import LinearOperator

    a = a if a.shape[0] >= a.shape[1] else a.T
    n = a.shape[1]

    def product(v):
        return ((v.T @ a.T) @ a).T

    how = {"method": "PRIMME_DEFAULT_MIN_MATVECS", "maxBlockSize": 10 if n <= 1000 else 20}
    operator = LinearOperator((n, n), product, matmat=product, dtype=a.dtype)
    values, vectors = primme.eigsh(operator, k, tol=1e-5, ncv=120, **how)
    return np.sqrt(values), a @ (vectors / np.sqrt(values))


def xeofs_model(field, k, **how):
    import xeofs

    return xeofs.single.EOF(n_modes=k, random_state=0, **how).fit(field, "time")


def xeofs(path, k):
    import xarray

    rows = read(path)
    coords = {"row": np.arange(len(rows)), "time": np.arange(rows.shape[1])}
    model = xeofs_model(xarray.DataArray(rows, coords), k, check_nans=False)
    return model.singular_values().values


def slepc(path, k):
    """Thick-restart Lanczos on AᵀA, in PETSc's dense float64 matrix."""
    from petsc4py import PETSc
    from slepc4py import SLEPc

    comm = PETSc.COMM_WORLD
    rows = centred(read(path, float, comm.rank, comm.size))
    a = PETSc.Mat().createDense(((len(rows), None), (None, rows.shape[1])))
    a.setUp()
    for top in range(0, len(rows), 256):  # PETSc stores by columns
        a.getDenseArray()[top : top + 256] = rows[top : top + 256]
    del rows
    a.assemble()
    svd = SLEPc.SVD().create()
    svd.setOperators(a)
    svd.setType("cross")
    svd.setImplicitTranspose(True)
    svd.setDimensions(k)
    svd.setTolerances(1e-6)
    svd.solve()
    u, v = a.createVecLeft(), a.createVecRight()
    values = [svd.getSingularTriplet(i, u, v) for i in range(k)]
    return None if comm.rank else np.array(values)


def netcdf4_reading(directory, _):
    """No analysis: the ranks share the files, and only read them."""
    import netCDF4
    from mpi4py import MPI

    for path in sorted(Path(directory).glob("*.nc"))[MPI.COMM_WORLD.rank :: MPI.COMM_WORLD.size]:
        with netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            file["sst"][...]


def expert(directory, k):
    """netCDF4, NumPy and PRIMME: harmonics, then a trend, by least squares in float32."""
    import netCDF4

    paths, a = sorted(Path(directory).glob("*.nc")), None
    for year, path in enumerate(paths):
        with netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            values = file["sst"][...].reshape(365, -1)
            if a is None:
                cosines = np.repeat(np.cos(np.radians(file["lat"][:])), file["lon"].size)
                sea = np.flatnonzero((values[0] < 1e19) & (cosines > 1e-9))
                a = np.empty((365 * len(paths), len(sea)), np.float32)
            values.take(sea, axis=1, out=a[365 * year : 365 * year + 365], mode="clip")
    years = (np.arange(len(a)) + 0.5) / 365
    waves = [wave(2 * np.pi * h * years) for h in (1, 2, 3) for wave in (np.cos, np.sin)]
    cycle, line = (np.linalg.qr(np.c_[years**0, np.transpose(x)]).Q for x in (waves, years))
    basis = np.c_[cycle, line].astype(np.float32)
    fit = np.c_[cycle, line - cycle @ (cycle.T @ line)].astype(np.float32)
    a -= a[0].copy()
    factors, weights = fit.T @ a, np.sqrt(cosines[sea]).astype(np.float32)
    for top in range(0, len(a), 32):
        a[top : top + 32] -= basis[top : top + 32] @ factors
        a[top : top + 32] *= weights
    return by_primme(a, k)[0]


PEERS = {
    "textbook": textbook,
    "sklearn-arpack": lambda path, k: sklearn(path, k, svd_solver="arpack"),
    "sklearn-randomized": lambda path, k: sklearn(
        path, k, svd_solver="randomized", n_oversamples=OVERSAMPLE, iterated_power=POWER_ITERS
    ),
    "numpy-gram": lambda path, k: by_gram(centred(read(path)), k)[0],
    "primme": lambda path, k: by_primme(centred(read(path)), k)[0],
    "xeofs": xeofs,
    "slepc": slepc,
    "netcdf4-reading": netcdf4_reading,
    "expert": expert,
}

if __name__ == "__main__":
    peer, path, k, output = sys.argv[1:]
    if (values := PEERS[peer](path, int(k))) is not None:
        np.save(output, np.sort(values)[::-1])
