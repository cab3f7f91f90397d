"""The bootstrap against resampled copies of the data, and against planted modes."""

import numpy as np
import pytest
from cases_pca import DATA
from fields import write_field
from mpi4py import MPI
from oracle import mine, whole

import mpieof
from mpieof.kinds.blocks import Blocks

VARIANCES = np.array([16.0, 4, 1])


def red_noise(rng, count, steps, memory):
    """Series of unit variance."""
    series = rng.standard_normal((steps, count))
    for step in range(1, steps):
        series[step] = memory * series[step - 1] + np.sqrt(1 - memory**2) * series[step]
    return series.T


def planted(seed, points, steps, noise):
    rng = np.random.default_rng(seed)
    patterns = np.linalg.qr(rng.standard_normal((points, len(VARIANCES)))).Q * VARIANCES**0.5
    signal = patterns @ red_noise(rng, len(VARIANCES), steps, 0.7)
    return signal + noise * red_noise(rng, points, steps, 0.5)


@pytest.mark.parametrize(("points", "bound"), [(20, 1e-6), (150, 0.2)], ids=["whole", "reduced"])
def test_errors_are_those_of_resampled_copies(team, points, bound):
    data, count = planted(0, points, 200, 0.15), 40
    result = mpieof.pca(mine(team, data), 3, bootstrap=count)
    blocks, eofs = Blocks.for_series(result.pcs, [slice(0, 200)]), whole(team, result.eofs)
    variances, maps = [], []
    for number in range(count):
        copy = data.repeat(blocks.weights(np.random.default_rng([0, number])), axis=1)
        values, vectors = np.linalg.eigh(np.cov(copy))
        overlaps = eofs @ vectors
        best = np.abs(overlaps).argmax(axis=1)
        variances.append(values[best])
        maps.append(vectors[:, best] * np.sign(overlaps[range(3), best]) * values[best] ** 0.5)
    errors = np.std(maps, axis=0, ddof=1).T * blocks.inflation**0.5
    ratios = whole(team, result.regression_error) / errors
    assert np.sqrt(np.mean((ratios - 1) ** 2)) < bound
    assert abs(ratios.mean() - 1) < bound / 4
    low = blocks.interval(np.var(np.log(variances), axis=0, ddof=1), count)[0]
    np.testing.assert_allclose(
        result.explained_variance_low, low * result.explained_variance, rtol=bound / 10
    )


def test_the_interval_holds_the_true_variance():
    """Of 210 intervals, 95% hold it with a standard deviation of 1.5%."""
    held = []
    for seed in range(70):
        result = mpieof.pca(planted(seed, 6, 300, 0), 3, bootstrap=30, comm=MPI.COMM_SELF)
        low, high = result.explained_variance_low, result.explained_variance_high
        held.append((low < VARIANCES) & (high > VARIANCES))
    assert 0.88 <= np.mean(held) <= 0.99


def test_the_ranks_and_the_units_make_no_difference(team, tmp_path):
    path = write_field(team, tmp_path / "a.nc", sst=DATA, other=10 * DATA)
    options = {"bootstrap": 20, "standardize": True, "base_period": (2000, 2004)}
    ours = mpieof.pca(path, 2, var="sst", **options).to_xarray()
    alone = mpieof.pca(path, 2, var="other", comm=MPI.COMM_SELF, **options).to_xarray()
    np.testing.assert_allclose(ours.explained_variance_high, alone.explained_variance_high, 1e-3)
    np.testing.assert_allclose(10 * ours.regression_error, alone.regression_error, 1e-2)


def test_blocks_stay_within_members_and_draw_all_samples_alike():
    rng, runs = np.random.default_rng(0), [slice(0, 4), slice(4, 8)]
    draws = np.array([Blocks(runs, 4, np.zeros(1)).weights(rng) for _ in range(50)])
    assert {tuple(draw) for draw in draws} == {(n,) * 4 + (2 - n,) * 4 for n in range(3)}
    uneven = Blocks([slice(0, 2), slice(2, 11)], 3, np.zeros(1))
    np.testing.assert_allclose(np.mean([uneven.weights(rng) for _ in range(2000)], 0), 1, atol=0.1)


def test_blocks_grow_with_persistence():
    rng = np.random.default_rng(0)
    white, pink, red = (
        Blocks.for_series(red_noise(rng, 1, 2000, memory).T, [slice(0, 2000)]).length
        for memory in (0, 0.5, 0.9)
    )
    assert white == 1
    assert 10 < pink < 30 < red < 120
