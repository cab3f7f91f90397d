"""Dense answers for MCA, CCA, POPs and rotations, from (points, steps) prepared matrices."""

import numpy as np
import scipy.linalg


def signs_of(maps):
    """The unit factor that makes each map's largest entry positive."""
    largest = np.array([each[np.abs(each).argmax()] for each in maps])
    return np.abs(largest) / largest


def eofs_of(a, k):
    u, s, _ = np.linalg.svd(a, full_matrices=False)
    return u[:, :k] * signs_of(u.T[:k]), s[:k]


def correlations(series, rows):
    return np.corrcoef(series.T, rows)[: series.shape[1], series.shape[1] :]


def coupled(a, b, k, cca=None):
    covariance = a @ b.T / (a.shape[1] - 1)
    if cca:  # by the generalized eigenproblem of the PCs' covariances
        left, right = eofs_of(a, cca)[0], eofs_of(b, cca)[0]
        x, y = left.T @ a, right.T @ b
        to_right = np.linalg.solve(y @ y.T, y @ x.T)
        weights = scipy.linalg.eigh(x @ y.T @ to_right, x @ x.T)[1][:, ::-1][:, :k]
        u, v = (w / np.linalg.norm(w, axis=0) for w in (left @ weights, right @ to_right @ weights))
    else:
        u, _, vt = np.linalg.svd(covariance, full_matrices=False)
        u, v = u[:, :k], vt[:k].T
    u, v = u * signs_of(u.T), v * signs_of(u.T)
    values, p, q = np.diag(u.T @ covariance @ v), a.T @ u, b.T @ v
    found = {
        "singular_values": values,
        "squared_covariance_fraction": values**2 / np.sum(covariance**2),
        "pc_correlation": np.diag(correlations(p, q.T)),
    }
    for side, rows, patterns, own, other in ("left", a, u, p, q), ("right", b, v, q, p):
        found |= {
            f"pcs_{side}": own,
            f"patterns_{side}": patterns.T,
            f"homogeneous_{side}": correlations(own, rows),
            f"heterogeneous_{side}": correlations(other, rows),
            f"regression_{side}": correlations(own, rows) * rows.std(axis=1, ddof=1),
        }
    return found


def pops(a, k, days):
    eofs = eofs_of(a, k)[0]
    x = eofs.T @ a
    values, vectors = np.linalg.eig(x[:, 1:] @ np.linalg.pinv(x[:, :-1]))
    patterns = (eofs @ vectors).T
    patterns = patterns * signs_of(patterns)[:, None]
    pcs = np.linalg.pinv(patterns.T) @ a * np.where(values.imag, 2, 1)[:, None]
    kept = sorted(np.flatnonzero(values.imag >= 0), key=lambda i: -abs(values[i]))
    parts = [np.outer(patterns[i], pcs[i]).real for i in kept]
    with np.errstate(divide="ignore"):
        period = 2 * np.pi * days / np.angle(values[kept])
    return {
        "patterns": patterns[kept],
        "pcs": pcs[kept].T,
        "period": period,
        "decay_time": -days / np.log(np.abs(values[kept])),
        "explained_variance_ratio": [np.sum(part**2) / np.sum(a**2) for part in parts],
    }


def rotated(a, k, power=None):
    """Kaiser's best angle for each pair of modes in turn, and then perhaps promax."""
    eofs, sigma = eofs_of(a, k)
    lengths = np.linalg.norm(eofs * sigma, axis=1)
    b = (eofs * sigma).T / lengths
    for _ in range(300):
        for i, j in zip(*np.triu_indices(k, 1), strict=True):
            z = b[i] + 1j * b[j]
            z *= np.exp(-0.25j * np.angle(np.sum(z**4) - np.sum(z**2) ** 2 / len(z)))
            b[i], b[j] = z.real, z.imag
    if power:
        b = np.linalg.lstsq(b.T, np.sign(b.T) * np.abs(b.T) ** power)[0].T @ b
    maps = b * lengths / np.linalg.norm(b * lengths, axis=1, keepdims=True)
    maps *= signs_of(maps)[:, None]
    pcs = np.linalg.lstsq(maps.T, a)[0].T
    order = np.argsort(-np.sum(pcs**2, axis=0))
    maps, pcs = maps[order], pcs[:, order]
    found = {"eofs": maps, "pcs": pcs, "explained_variance": np.sum(pcs**2, 0) / (len(pcs) - 1)}
    if power:
        found |= {"pc_correlation": np.corrcoef(pcs.T), "correlation": correlations(pcs, a)}
    return found
