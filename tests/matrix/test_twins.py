"""The compiled twins of reading and preparing give what NumPy gives, and so does a failed build."""

import h5py
import numpy as np
import pytest
from fields import ocean, write_field

import mpieof
from mpieof.matrix.kernels import building, choice, deferred_compiled, moving, moving_compiled
from mpieof.matrix.kernels.moving import NO_ROW
from mpieof.preparation import sweep
from mpieof.preparation.fitting import GroupMeans, LeastSquares
from mpieof.preparation.rows import Rows, Term

SHAPES = [(1, 1), (3, 70), (49, 33), (70, 19), (50, 1), (131, 2100)]


@pytest.fixture
def large(monkeypatch):
    """Every job counts as large, and is shared among threads."""
    monkeypatch.setattr(choice, "COMPILED_FROM", 0)
    monkeypatch.setattr(moving_compiled, "THREAD_BYTES", 64)
    with choice.kernels_for(0, 3):
        yield


def noisy(shape, dtype, order="C", gaps=0.2):
    """Values with gaps, in the middle of an array whose rim would spoil any answer."""
    rng = np.random.default_rng(0)
    values = np.full(np.add(shape, 2), np.inf, dtype, order)[1:-1, 1:-1]
    values[...] = np.where(rng.random(shape) < gaps, np.nan, 280 + rng.standard_normal(shape))
    return values


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_are_counted_and_placed(large, dtype, order):
    for shape in SHAPES:
        values = noisy(shape, dtype, order)
        by_row, by_column, infinite = moving_compiled.count_valid(values)
        assert np.array_equal(by_row, np.isfinite(values).sum(1)) and not infinite
        assert np.array_equal(by_column, np.isfinite(values).sum(0))
        assert moving_compiled.extremes(values) == (np.nanmin(values), np.nanmax(values))
        assert np.isnan(moving_compiled.extremes(values * np.nan)).all()

        rows = np.random.default_rng(1).permutation(shape[0] + 2)[2:]
        rows[1::5] = NO_ROW
        columns = np.arange(shape[1]) + 1 + 2 * (np.arange(shape[1]) >= 16)
        target, expected = np.zeros((2, shape[0] + 3, shape[1] + 4), dtype)
        expected[np.ix_(rows[rows >= 0], columns)] = values[rows >= 0]
        moving.scatter(rows, columns, values, target)
        assert np.array_equal(target, expected, equal_nan=True)

        values[-1, -1] = -np.inf
        assert moving.count_valid(values)[2]


@pytest.mark.parametrize("stored", ["i1", "u2", "f4", "i8"])
def test_values_are_unshuffled_and_masked(large, stored):
    numbers = np.random.default_rng(0).integers(0, 9, (5, 3, 47)).astype(stored) * 13
    planes = np.moveaxis(numbers[..., None].view(np.uint8), -1, 0).copy()
    for out in np.zeros_like(numbers), np.zeros((5, 4, 50), stored)[:, 1:, 3:]:
        assert moving_compiled.unshuffle(planes, out) is None
        assert np.array_equal(out, numbers)
    out = np.zeros((5, 150), np.result_type(stored, "f4"))
    assert moving_compiled.copy_masked(numbers, [13, 26], out[:, :141].reshape(5, 3, 47)) is None
    expected = np.where(np.isin(numbers, [13, 26]), np.nan, numbers).reshape(5, -1)
    assert np.array_equal(out, np.pad(expected, [(0, 0), (0, 9)]), equal_nan=True)


@pytest.mark.parametrize(("gaps", "packed"), [(0, False), (0.2, True)])
def test_deferred_rows_are_the_spelt_out_ones(large, gaps, packed):
    def prepared(shape, deferred):
        time = np.arange(shape[1])
        packing = (1 + time % 3 / 7, time / 100) if packed else None
        rows = Rows(noisy(shape, "f4", gaps=gaps), packing, gaps > 0, 0)
        if not deferred:
            assert rows.values.shape == shape
        found = [rows.sums(), rows.counts, GroupMeans(time % 3).of(rows)]
        rows.subtract(Term(time % 3, found[-1]))
        series = np.c_[time**0, np.cos(time), np.sin(time), np.cos(time / 3), time / len(time)]
        found.append(LeastSquares(series[::2]).of(rows.at(time[::2])))
        rows.subtract(Term(series, found[-1]))
        rows = rows.at(slice(1, None))
        found.append(rows.squares())
        rows.multiply(found[-1] ** -0.5)
        written = rows.written(keep_gaps=True)
        assert rows.is_deferred == deferred
        return found, written

    for shape in (3, 70), (49, 33), (131, 2100):
        (found, written), (expected, plain) = prepared(shape, True), prepared(shape, False)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-10)
        np.testing.assert_allclose(written, plain, rtol=2e-7, atol=1e-11)


def test_a_long_constant_row_is_known_for_one(large):
    rows = Rows(np.random.default_rng(0).random((9, 1)).repeat(200_003, axis=1), None, False, 0)
    rows.subtract(Term(np.zeros(200_003, int), rows.sums()[None] / rows.counts))
    assert (np.sqrt(rows.squares() / rows.counts) <= rows.noise * rows.level).all()
    assert rows.is_deferred


@pytest.mark.parametrize("builds", [True, False])
def test_a_large_job_gives_a_small_one_s_result(team, tmp_path, monkeypatch, builds):
    data = ocean(gaps=True)
    data[40, :20] = np.nan  # a point that gets its row late
    path = write_field(team, tmp_path / "sst.nc", chunks=(5, 7, 11), sst=data)
    options = {"k": 3, "anomaly": "monthly", "detrend": True, "standardize": True}
    options |= {"max_missing": 0.5, "gaps": "zero"}
    expected = mpieof.pca(path, **options)

    def refuse():
        raise building.BuildError("no compiler")

    monkeypatch.setattr(choice, "COMPILED_FROM", 0)
    monkeypatch.setattr(sweep, "SPELT_OUT_BLOCK", 300)
    monkeypatch.setattr(sweep, "DEFERRED_BLOCK", 700)
    for module in () if builds else (building, moving_compiled, deferred_compiled):
        monkeypatch.setattr(module, "processor", refuse)
    result = mpieof.pca(path, **options)
    np.testing.assert_allclose(result.singular_values, expected.singular_values, rtol=1e-6)
    np.testing.assert_allclose(result.pcs, expected.pcs, atol=1e-4)


@pytest.mark.parametrize(("dtype", "time_first"), [("<f4", False), (">f8", False), ("<f4", True)])
def test_a_contiguous_matrix_is_read_without_hdf5(team, tmp_path, monkeypatch, dtype, time_first):
    data = np.random.default_rng(0).standard_normal((20_011, 70)).astype(dtype)
    data[:3] = data[9000:9500] = np.nan

    def write():
        with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
            file["data"] = data.T if time_first else data

    team.on_root(write)
    calls, read = [], h5py.Dataset.read_direct
    monkeypatch.setattr(h5py.Dataset, "read_direct", lambda *a: calls.append(read(*a)))
    monkeypatch.setattr(choice, "COMPILED_FROM", 0)
    result = mpieof.pca(tmp_path / "a.h5", k=2, time_dim=0 if time_first else None)
    valid = data[~np.isnan(data[:, 0])].astype(float)
    expected = np.linalg.svd(valid - valid.mean(axis=1, keepdims=True), compute_uv=False)
    np.testing.assert_allclose(result.singular_values, expected[:2], rtol=1e-6)
    assert len(calls) <= 1  # a rank's last few rows
