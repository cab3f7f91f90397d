"""The kinds that `pca` gives, and varimax. The oracles make the lagged and complex copies."""

from functools import partial

import numpy as np
from fields import MONTHS, TIMES, WEIGHTS, ocean, write_field
from kind_case import Case
from oracle import prepared

import mpieof

K = 3
DATA = ocean()  # of four ranks, the first two own little but land
USED = ~np.isnan(DATA[:, 0])
MATRIX = prepared(DATA[USED], MONTHS, times=TIMES) * WEIGHTS[USED, None]


def run(team, directory, **options):
    path = write_field(team, directory / "ocean.nc", sst=DATA)
    return mpieof.pca(path, K, anomaly="monthly", detrend=True, weights="coslat", **options)


def dense_modes(windows, k=K, weights=1):
    """Of (lag, row, sample) values, with the largest entry of each pattern positive."""
    matrix, freedom = windows.reshape(-1, windows.shape[-1]), windows.shape[-1] - 1
    left, values, _ = np.linalg.svd(matrix, full_matrices=False)
    eofs = left[:, :k].T
    eofs = eofs / np.sign(eofs[range(k), np.abs(eofs).argmax(axis=1)])[:, None]
    pcs = eofs.conj() @ matrix
    covariances = (pcs.conj() / values[:k, None]) @ matrix.T
    shape = k, *windows.shape[:-1]
    return {
        "singular_values": values[:k],
        "explained_variance": values[:k] ** 2 / freedom,
        "explained_variance_ratio": values[:k] ** 2 / np.sum(values**2),
        "total_variance": np.sum(values**2) / freedom,
        "pcs": pcs.T,
        "eofs": eofs.reshape(shape),
        "regression": covariances.reshape(shape) / freedom**0.5 / weights,
        "correlation": (covariances / np.linalg.norm(matrix, axis=1)).reshape(shape),
    }


def on_ocean(windows):
    modes = dense_modes(windows, weights=WEIGHTS[USED])
    for name in "eofs", "regression", "correlation":
        maps = np.full((*modes[name].shape[:-1], len(USED)), np.nan, modes[name].dtype)
        maps[..., USED] = modes[name]
        modes[name] = maps
    return modes


def analytic(matrix):
    """The imaginary part has each wave a quarter of its period later."""
    return matrix + 1j * np.fft.irfft(-1j * np.fft.rfft(matrix), matrix.shape[1])


def lagged(members, lags, step):
    """The centred windows of a list of (row, step) matrices."""
    span = (lags - 1) * step
    windows = np.array(
        [
            np.hstack([each[:, lag : each.shape[1] - span + lag] for each in members])
            for lag in range(0, span + 1, step)
        ]
    )
    return windows - windows.mean(axis=2, keepdims=True)


def varimax():
    """Kaiser's own method: the best angle for each pair of modes in turn."""
    modes = on_ocean(MATRIX)
    loadings = modes["eofs"] * modes["singular_values"][:, None]
    lengths = np.linalg.norm(loadings, axis=0)
    loadings /= lengths
    for _ in range(100):
        for i, j in zip(*np.triu_indices(K, 1), strict=True):
            z = loadings[i] + 1j * loadings[j]
            z *= np.exp(-0.25j * np.angle(np.nansum(z**4) - np.nansum(z**2) ** 2 / USED.sum()))
            loadings[i], loadings[j] = z.real, z.imag
    sizes = np.sqrt(np.nansum((loadings * lengths) ** 2, axis=1))
    eofs = (loadings * lengths / sizes[:, None])[np.argsort(-sizes)]
    eofs *= np.sign(eofs[range(K), np.nanargmax(np.abs(eofs), axis=1)])[:, None]
    pcs = np.linalg.lstsq(eofs[:, USED].T, MATRIX)[0].T
    return {"singular_values": np.sort(sizes)[::-1], "eofs": eofs, "pcs": pcs}


def rotated(team, directory, **resources):
    return run(team, directory, **resources).rotate()


def case(name, expected, **options):
    return Case(name, name, partial(run, **options), expected, projects="ocean.nc")


CASES = [
    case("eof", lambda: on_ocean(MATRIX)),
    Case("varimax", "rotation", rotated, varimax, projects="ocean.nc"),
    case("hilbert", lambda: on_ocean(analytic(MATRIX)), hilbert=True),
    case(
        "extended",
        lambda: on_ocean(lagged([MATRIX], 4, 3)) | {"lag": [0, 3, 6, 9]},
        lags=4,
        lag_step=3,
    ),
    case("bootstrap", lambda: on_ocean(MATRIX), bootstrap=20),
]
