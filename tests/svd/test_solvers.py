"""One contract for every solver, against float64 LAPACK."""

import numpy as np
import pytest
from mpi4py import MPI
from oracle import assert_modes_of, mine, prepared, whole, with_spectrum

import mpieof
from mpieof import InputError
from mpieof.matrix import rows as matrix
from mpieof.matrix.kernels import compiled
from mpieof.options import METHODS
from mpieof.svd import block
from mpieof.svd.tsqr import r_factor, tsqr

DECAY = 1 / np.sqrt(np.arange(1, 121))
NOISE = np.random.default_rng(0).standard_normal((301, 157))


def spectrum(*leading, m=301, n=157, **more):
    return with_spectrum(np.r_[leading, DECAY * min(leading) * 0.95], m, n, **more)


def travelling_wave():
    x, t = np.ogrid[0 : 2 * np.pi : 201j, 0 : 2 * np.pi : 145j]
    return sum(np.cos(j * (x[:-1] - t[:, :-1])) / j for j in range(1, 40))


# name: (matrix, k, whether the spectrum falls quickly enough for randomized's fixed work)
CASES = {
    "climate-like": (with_spectrum(DECAY, 301, 157, mean=2.85), 12, False),
    "one mode": (spectrum(3, 1), 1, True),
    "travelling wave": (travelling_wave(), 5, False),
    "fivefold value": (spectrum(9, 5, 5, 5, 5, 5, 1), 6, True),
    "twentyfold value": (spectrum(9, *[5] * 20, 1), 21, True),
    "copies beyond k": (spectrum(9, *[5] * 12), 4, False),
    "nearly equal values": (spectrum(*(1 + 3e-7 * np.arange(14)[::-1])), 6, False),
    "tiny": (1e-12 * spectrum(9, 7, 5, 1), 3, True),
    "huge": (1e20 * spectrum(9, 7, 5, 1), 3, True),
    "small signal on a large mean": (spectrum(2, 1, 0.5, 0.1, mean=285), 3, True),
    "flat": (NOISE, 10, False),
    "steep": (with_spectrum(10 ** (-5 / 9 * np.arange(25)), 301, 157), 10, True),
    "a cliff above noise": (with_spectrum([3e7], 301, 157) + NOISE, 8, False),
    "k above the rank": (with_spectrum([4, 3, 2], 301, 157), 9, True),
    "k above the columns": (NOISE[:, :7], 50, True),
    "k just below the columns": (NOISE[:, :20], 17, True),
    "more columns than rows": (NOISE[:11], 8, True),
    "more ranks than rows": (NOISE[:2], 5, True),
    "one row, two steps": (NOISE[:1, :2], 3, True),
}


@pytest.fixture(params=["portable", "compiled"])
def kernel(request, monkeypatch):
    """Forces one kernel, and confirms that it ran. Gives the types of the compiled products."""
    for name in ("LARGE", "COMPILED_FROM"):
        monkeypatch.setattr(matrix, name, 0 if request.param == "compiled" else 2**60)
    used, start = set(), compiled.Products.__init__

    def spy(self, x, summed, shape, dtype):
        used.add(np.dtype(dtype).name)
        start(self, x, summed, shape, dtype)

    monkeypatch.setattr(compiled.Products, "__init__", spy)
    yield used
    assert bool(used) == (request.param == "compiled")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", METHODS)
def test_contract(team, kernel, method, case, dtype):
    data, k, falls_quickly = CASES[case]
    data = data.astype(dtype)
    given = mine(team, data).copy()
    result = mpieof.pca(given, k, method=method)
    np.testing.assert_array_equal(given, mine(team, data))
    expected = prepared(data)
    if method != "randomized" or falls_quickly:
        assert_modes_of(result, expected, dtype)
        return
    # Fixed work promises no digits, but its values are lower bounds and its residuals are true.
    exact = np.linalg.svd(expected, compute_uv=False)[:k]
    assert np.all(result.singular_values <= exact + 1e-7 * exact[0])
    assert np.all(result.singular_values >= 0.95 * exact - 1e-6 * exact[0])
    misfit = expected.T @ whole(team, result.eofs).T - result.pcs
    residual = np.linalg.norm(misfit, axis=0) / result.singular_values[0]
    np.testing.assert_allclose(result.residual, residual, atol=1e-6)


@pytest.mark.parametrize("seed", range(25))
def test_exact_finds_repeated_values_wherever_they_lie(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(np.r_[DECAY, [DECAY[rng.integers(12)]] * rng.integers(1, 5)])[::-1]
    data = with_spectrum(values, 200, 400, seed).astype(np.float32)
    assert_modes_of(mpieof.pca(data, 12, seed=seed, comm=MPI.COMM_SELF), prepared(data))


def awkward_spectrum(rng, kind, count):
    tight = 1 + 10 ** rng.uniform(-8, 0) * rng.random(count)
    return [
        np.r_[1, 10 ** rng.uniform(-6.4, -5) * tight[1:]],  # a cluster below a cliff
        rng.choice(10 ** rng.uniform(-6, 0, 6), count),  # few values, many copies
        rng.choice(10 ** rng.uniform(-3, 0, 20), count) * tight**1e-3,  # near copies
        10 ** (-np.arange(count) * rng.uniform(0.01, 1)),
    ][kind]


@pytest.mark.parametrize("seed", range(60))
def test_random_awkward_spectra(kernel, seed):
    rng = np.random.default_rng(seed)
    (m, n), k, dtype = rng.integers(30, 230, 2), rng.integers(1, 30), rng.choice(["f4", "f8"])
    data = with_spectrum(awkward_spectrum(rng, seed % 4, min(m, n) - 1), m, n, seed).astype(dtype)
    expected = prepared(data)
    for method in ("exact", "block", "gram"):
        assert_modes_of(
            mpieof.pca(data, k, method=method, comm=MPI.COMM_SELF), expected, data.dtype
        )


def hard_matrix(rng, kind, m=260, n=240):
    k, step = int(rng.integers(1, 12)), np.linspace(0, 1, n - 1)
    head, tail = np.linspace(3, 2, k - 1), np.linspace(0.9, 0.1, n - 1)
    if kind == "outlier rows":
        data = rng.standard_normal((m, n))
        data[: rng.integers(1, 4)] *= 10 ** rng.uniform(1, 3)
        return data, k
    values = {
        "cluster across k": np.r_[head, 0.1 * (1 - 10 ** rng.uniform(-5, -3) * step)],
        "plateau": np.r_[head[: k // 2], np.ones(150), tail],
        "just above a plateau": np.r_[head, 1 + 10 ** rng.uniform(-6.3, -5), np.ones(180), tail],
        "nearly flat": 1 - 10 ** rng.uniform(-5, -2) * step,
    }[kind]
    return with_spectrum(values[: n - 1], m, n, int(rng.integers(1000))), k


@pytest.mark.parametrize("kernel", ["compiled"], indirect=True)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "kind", ["cluster across k", "plateau", "just above a plateau", "nearly flat", "outlier rows"]
)
def test_hard_spectra_in_float32(kernel, kind, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(block, "FEWEST_THINNED_ROWS", 1)
    data, k = hard_matrix(np.random.default_rng(seed), kind)
    data, passes = data.astype(np.float32), {}
    expected = prepared(data)
    for method in ("exact", "block", "gram", "auto"):
        result = mpieof.pca(data, k, method=method, comm=MPI.COMM_SELF)
        assert_modes_of(result, expected)
        passes[method] = sum(phase["passes"] for phase in result.team.phases[-2:])
    assert "float32" in kernel
    assert max(passes["block"], passes["auto"]) <= 1.5 * passes["exact"]


@pytest.mark.parametrize("above", [1e-5, 1e-3, 0.3])
@pytest.mark.parametrize("others", [1, 0])
def test_a_head_start_finds_a_mode_that_its_rows_lack(kernel, monkeypatch, above, others):
    monkeypatch.setattr(block, "FEWEST_THINNED_ROWS", 1)
    data = with_spectrum(np.arange(1.0, 200) ** -0.5, 1301, 299)
    data[:: block.THINNING] *= others
    right = np.linalg.svd(np.vstack([data, np.ones(299)]), full_matrices=False).Vh
    last = np.linalg.svd(data, compute_uv=False)[7] * (1 + above) * right[-1]  # in no other row
    data = np.vstack([data, last]).astype(np.float32)
    assert_modes_of(mpieof.pca(data, 8, method="block", comm=MPI.COMM_SELF), prepared(data))


@pytest.mark.parametrize("outlier", [False, True])
def test_a_wide_matrix_is_finished_from_the_products_at_hand(team, kernel, outlier):
    data = with_spectrum(np.arange(1.0, 61) ** -0.7, 1451, 1450).astype(np.float32)
    if outlier:  # copies of one row share their rounding errors, so float64 must finish
        data[100:140] = 4 * data[100]
    result = mpieof.pca(mine(team, data), 5, method="block")
    assert_modes_of(result, prepared(data))
    assert result.team.phases[-1]["passes"] == (outlier or not kernel)


@pytest.mark.parametrize("method", METHODS)
def test_same_bits_twice_and_same_modes_on_one_rank(team, kernel, method):
    data = spectrum(9, 7, 5, 3, 1).astype(np.float32)
    first, second = (mpieof.pca(mine(team, data), 4, method=method) for _ in range(2))
    for name in ("singular_values", "pcs", "eofs"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    alone = mpieof.pca(data, 4, method=method, comm=MPI.COMM_SELF)
    np.testing.assert_allclose(first.pcs, alone.pcs, atol=1e-5)
    np.testing.assert_allclose(whole(team, first.eofs), alone.eofs, atol=1e-5)


@pytest.mark.parametrize("memory", ["1K", "100K"])
@pytest.mark.parametrize("method", METHODS)
def test_streamed_rows_keep_the_contract(team, tmp_path, kernel, method, memory):
    data = spectrum(9, 7, 5, 1, m=403 if memory == "100K" else 130).astype(np.float32)
    result = mpieof.pca(mine(team, data), 3, method=method, memory=memory, scratch=tmp_path)
    assert_modes_of(result, prepared(data))
    assert "streamed" in repr(result)
    assert not list(tmp_path.iterdir())


def test_a_solver_that_does_not_converge_fails(team, monkeypatch):
    monkeypatch.setattr(block, "MAX_PASSES", 3)
    with pytest.raises(InputError, match="not converged"):
        mpieof.pca(mine(team, NOISE), 5, method="block")


def test_asking_for_too_many_modes_says_so(team):
    assert "only 6 modes, not the 50" in repr(mpieof.pca(mine(team, NOISE[:, :7]), 50))


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (np.full((9, 30), 0.1) * np.arange(9)[:, None], {}, "constant"),
        (np.outer(NOISE[:9, 0], np.arange(30)).astype("f4"), {"detrend": True}, "nothing is left"),
        (NOISE[:, :1], {}, "1 time step"),
        (NOISE[:, :0], {}, "0 time steps"),
        (NOISE[:0], {}, "no rows"),
        (NOISE, {"k": 0}, "at least 1"),
        (NOISE, {"k": 2.5}, "whole number"),
        (NOISE, {"metod": "gram"}, "Did you mean method"),
        (NOISE, {"method": "randomised"}, "Did you mean randomized"),
        (NOISE, {"anomaly": "monthly"}, "monthly"),
        (NOISE, {"months": [1]}, "--months"),
        (NOISE * np.nan, {}, "no valid value"),
        (NOISE * 1e200, {}, "too large"),
        (NOISE * 1j, {}, "real numbers"),
        (NOISE[0], {}, "shape"),
        (np.where(NOISE[300, 5] == NOISE, -np.inf, NOISE), {}, "row 300, column 5"),
    ],
)
def test_bad_input_is_refused_on_every_rank(team, data, options, words):
    with pytest.raises(InputError, match=words):
        mpieof.pca(mine(team, data), **options)


@pytest.mark.parametrize(
    "tall",
    [
        NOISE[:, :9],
        NOISE[:13, :9],
        NOISE[:5, :9],
        NOISE[:, :9] * 10.0 ** -np.arange(9),
        with_spectrum(10.0 ** -np.arange(0, 16, 2), 301, 9),
        NOISE[:, :9] * [0, 1, 1, 0, 1, 1, 1, 1, 1],
    ],
    ids=["tall", "few rows a rank", "wide", "graded", "ill-conditioned", "zero columns"],
)
def test_tsqr_invariants(team, tall):
    q, r = tsqr(team, mine(team, tall))
    q = whole(team, q.T).T
    np.testing.assert_allclose(q.T @ q, np.eye(min(tall.shape)), atol=1e-13)
    np.testing.assert_allclose(q @ r, tall, atol=1e-13)
    np.testing.assert_array_equal(r, np.triu(r))
    stacked = team.broadcast(r_factor(team, mine(team, tall)))
    np.testing.assert_allclose(stacked.T @ stacked, tall.T @ tall, atol=1e-11)
