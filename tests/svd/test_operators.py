"""The solvers' contract on operators other than A itself, against their dense forms."""

import tracemalloc

import numpy as np
import pytest
from oracle import prepared, whole, with_spectrum

from mpieof.analysis import prepare
from mpieof.options import METHODS, Options
from mpieof.parallel.team import Team
from mpieof.svd.methods import singular_triplets, solve, vectors_held
from mpieof.svd.operators import Operator, Stack
from mpieof.svd.space import Settings

STEPS, K = 120, 4
DATA = with_spectrum(0.7 ** np.arange(100), 131, STEPS)
OTHER = with_spectrum(0.8 ** np.arange(100), 143, STEPS, seed=1)
REAL = np.random.default_rng(0).standard_normal((2, STEPS, 111))
MAPS = {"real": REAL, "complex": REAL + 1j * np.random.default_rng(1).standard_normal(REAL.shape)}


class Mapped(Stack):
    def __init__(self, matrix, maps):
        super().__init__(matrix, maps.shape[2], len(maps), maps.dtype)
        self.maps = maps

    def transform(self, vectors, part):
        return vectors @ self.maps[part].T

    def transform_back(self, vectors, part):
        return vectors @ self.maps[part].conj()


class Crossed(Operator):
    """A·Bᵀ."""

    def __init__(self, a, b):
        shape, bound = (a.shape[0], b.shape[0]), a.squared_norm * b.squared_norm
        super().__init__([a, b], shape, bound, local_columns=b.local_rows)

    def times(self, vectors):
        return self.matrices[0].times(self.matrices[1].transposed_times(vectors.T))

    def adjoint_times(self, left):
        return self.matrices[1].times(self.matrices[0].transposed_times(left)).T


def load(team, data, **options):
    """An even split, in which no row has to move to another rank."""
    return prepare(team, data[team.share(len(data))], Options(k=K, **options)).matrix


def assert_triplets_of(found, dense, team, held_as, split=False):
    value_bound, residual_bound = (1e-7, 1e-5) if held_as == "f4" else (1e-10, 1e-8)
    exact = np.linalg.svd(dense, compute_uv=False)
    left, right = whole(team, found.left.T).T, whole(team, found.right) if split else found.right
    np.testing.assert_allclose(found.values, exact[:K], rtol=0, atol=value_bound * exact[0])
    np.testing.assert_allclose(left.conj().T @ left, np.eye(K), atol=1e-8)
    for misfit in (
        dense @ right.T - left * found.values,
        dense.conj().T @ left - right.T * found.values,
    ):
        assert np.linalg.norm(misfit, axis=0).max() <= residual_bound * exact[0]
    assert 0.9 * exact[K] <= found.next_value <= exact[K] + value_bound * exact[0]


@pytest.mark.parametrize(("dtype", "memory"), [("f8", None), ("f4", 2**14)])
@pytest.mark.parametrize("kind", MAPS)
@pytest.mark.parametrize("method", METHODS)
def test_stacked_transforms(team, tmp_path, monkeypatch, method, kind, dtype, memory):
    monkeypatch.setattr("mpieof.matrix.rows.LARGE", 0)
    data = DATA.astype(dtype)
    operator = Mapped(load(team, data, memory=memory, scratch=tmp_path), MAPS[kind])
    assert operator.streamed == bool(memory)
    dense = np.stack(prepared(data) @ MAPS[kind], axis=1).reshape(operator.shape)
    assert_triplets_of(solve(operator, Settings(K, method, 0, 8, 10)), dense, team, dtype)


@pytest.mark.parametrize("method", METHODS)
def test_columns_split_among_the_ranks(team, method):
    found = solve(Crossed(load(team, DATA), load(team, OTHER)), Settings(K, method, 0, 8, 10))
    assert_triplets_of(found, DATA @ OTHER.T, team, "f8", split=True)


@pytest.mark.parametrize("method", ["exact", "block", "gram"])
def test_a_start_that_lacks_the_first_mode_does_no_harm(team, method):
    start = np.linalg.svd(DATA)[2][1 : K + 2]
    found = solve(Stack(load(team, DATA)), Settings(K, method, 0, 0, 0, start))
    assert_triplets_of(found, DATA, team, "f8")


def test_a_good_start_needs_no_iteration(team):
    start = np.linalg.svd(DATA)[2][: K + 1]
    found = solve(Stack(load(team, DATA)), Settings(K, "randomized", 0, 0, 0, start))
    assert_triplets_of(found, DATA, team, "f8")


@pytest.mark.parametrize("method", METHODS)
def test_nothing_follows_the_last_value(team, method):
    matrix = load(team, with_spectrum([4, 3, 2, 1], 131, STEPS))
    assert solve(Stack(matrix), Settings(K, method, 0, 4, 2)).next_value is None


@pytest.mark.parametrize("method", METHODS)
def test_vectors_held_covers_the_measured_peak(monkeypatch, method):
    monkeypatch.setattr("mpieof.matrix.rows.LARGE", 0)
    monkeypatch.setattr("mpieof.svd.space.GROWTH_BYTES", 0)
    rows, steps, options = 60, 1200, Options(k=30, method=method)
    steep = with_spectrum(0.8 ** np.arange(rows), rows, steps).astype("f4")  # so float64 reruns
    matrix = load(Team(), steep)
    singular_triplets(matrix, options)  # loads the libraries
    tracemalloc.start()
    singular_triplets(matrix, options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    planned = 8 * steps * vectors_held(options, rows, steps, 1).root
    kernel_copies = 8 * steps * (rows + 3 * options.k)
    assert planned / 3 <= peak <= planned + kernel_copies
