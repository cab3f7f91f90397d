"""The products, on shapes that leave every kind of remainder, and how their kernel is built."""

import platform
import resource
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from launching import environment, python, python_command, succeeded
from llvmlite import binding

from mpieof.matrix import rows as matrix
from mpieof.matrix.kernels import building, compiled, portable
from mpieof.matrix.kernels.language import (
    fma,
    loop,
    maximum,
    minimum,
    select,
    shuffle,
    total,
    when,
)
from mpieof.matrix.kernels.values import Variable, constant
from mpieof.matrix.rows import RowMatrix
from mpieof.matrix.store import RowStore
from mpieof.parallel.team import Team


@pytest.fixture
def sweeps(monkeypatch):
    """The kinds of sweep that have taken rows."""
    kinds, add = set(), portable.Products.add
    monkeypatch.setattr(portable.Products, "add", lambda *a: (kinds.add(type(a[0])), add(*a)))
    monkeypatch.setattr(matrix, "LARGE", 0)
    return kinds


@pytest.fixture
def cache_files(tmp_path, monkeypatch):
    """Lists the files of a cache that starts empty."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return lambda: sorted(tmp_path.glob("mpieof/*"))


def check_products(seed, by_kernel, directory=None):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, 150), rng.choice([1, 3, 16, 37, 512, 4099, 9001])
    rows = rng.standard_normal((m, n)).astype(rng.choice(["f4", "f8"]))
    store = RowStore(m, n, rows.dtype, rng.choice([rows.nbytes, rows.nbytes // 2]), directory)
    store.append(rows)
    team = Team()
    team.threads = int(rng.integers(1, 4))
    exact, a = RowMatrix(team, [store], 1.0), rows.astype(float)
    exact.compiled = by_kernel
    for product in (exact, exact.quick()):
        count = rng.choice([1, 1, 2, 4, 7, 24])
        v, q = rng.standard_normal((count, n)), rng.standard_normal((m, count))
        pairs = [
            (product.times(v), a @ v.T),
            (product.transposed_times(q), q.T @ a),
            (product.normal_times(v), v @ a.T @ a),
            *zip(product.both_products(v), (a @ v.T, v @ a.T @ a), strict=True),
        ]
        for got, expected in pairs:
            bound = 100 * np.finfo(product.arithmetic).eps * np.abs(expected).max()
            np.testing.assert_allclose(got, expected, rtol=0, atol=bound)


@pytest.mark.parametrize("kind", [compiled.Products, portable.Products])
@pytest.mark.parametrize("seed", range(30))
def test_products_match_numpy(tmp_path, sweeps, seed, kind):
    check_products(seed, kind is compiled.Products, tmp_path)
    assert sweeps == {kind}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize(("features", "size"), [("+sse2", 16), ("+sse2,+avx,+avx2,+fma", 32)])
def test_products_on_processors_with_narrow_registers(monkeypatch, sweeps, features, size):
    if not set(features.split(",")) <= set(building.processor().features.split(",")):
        pytest.skip("this processor cannot run that code")
    narrow = building.Processor("x86-64", features)
    monkeypatch.setattr(building, "processor", lambda: narrow)
    for seed in range(12):
        check_products(seed, True)
    assert (narrow.register_bytes, narrow.registers, sweeps) == (size, 16, {compiled.Products})


def test_numpy_takes_over_where_one_rank_cannot_build(team, monkeypatch, sweeps):
    def refuse(*_):
        raise RuntimeError("no such target")

    if last := team.rank == team.size - 1:
        monkeypatch.setattr(compiled._products, "_versions", {})
        monkeypatch.setattr(binding, "create_mcjit_compiler", refuse)
    rows = np.random.default_rng(0).standard_normal((41, 9))
    mine = rows[team.share(len(rows))]
    store = RowStore(*mine.shape, rows.dtype, rows.nbytes, None)
    store.append(mine)
    a = RowMatrix(team, [store], 1.0)
    with a.solving(passes=2**60):
        np.testing.assert_allclose(a.quick().normal_times(rows[:3]), rows[:3] @ rows.T @ rows)
    assert sweeps == {portable.Products if last else compiled.Products}
    assert a.kernel_failures == {"RuntimeError: no such target"}


def test_heavy_libraries_are_loaded_only_for_work():
    code = (
        "import sys, numpy, mpieof\n"
        "a = numpy.random.default_rng(0).random((500, 100))\n"
        "heavy = lambda: {'llvmlite', 'numba', 'scipy', 'mpi4py.MPI'} & set(sys.modules)\n"
        "mpieof.pca(a, method='randomized'); assert not heavy(), heavy()\n"
        "sys.modules['mpieof.matrix.rows'].COMPILED_FROM = 0\n"
        "mpieof.pca(a, method='randomized'); print(*heavy())"
    )
    assert succeeded(python("-c", code)).split() == ["llvmlite"]


# The language


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("lanes", [1, 4])
def test_operations_mean_what_they_do_in_numpy(dtype, lanes):
    formulas = [lambda a, b: 2 * a + b - 1, lambda a, b: 7 - a * b, lambda a, b: -a]
    formulas += [lambda a, b: (a < b) | (a == 3), lambda a, b: ~(a >= b) & (a != b)]
    formulas += [
        lambda a, b: a.astype("f4"),
        lambda a, b: b.astype("i2"),
        lambda a, b: (a > b).astype("i4"),
    ]
    if dtype[0] == "f":
        formulas += [lambda a, b: a / b, lambda a, b: 1 / b]
    else:
        formulas += [lambda a, b: (a >> 1) ^ (b << 2), lambda a, b: b // 2 + b % 3]

    @building.kernel
    def apply(a, b, out):
        with loop(0, a.shape[0], lanes) as j:
            for i, formula in enumerate(formulas):
                out[i, j] = formula(a.load(j, lanes=lanes), b.load(j, lanes=lanes)).astype("f8")

    a, b = np.array([[3, -5, 100, 0, 2, -128, 9, 4], [3, 2, 1, 7, 90, 5, 8, 6]]).astype(dtype)
    if dtype[0] == "f":
        a[-1] = np.nan
    apply(a, b, out := np.empty((len(formulas), len(a))))
    np.testing.assert_array_equal(out, [formula(a, b) for formula in formulas])


def test_a_kernel_that_unshuffles_masks_and_sums():
    @building.kernel
    def unpack(planes, fill, scale, out, facts, gappy):
        with loop(planes.shape[0]) as i:
            squares, gaps = Variable(constant(0, "f8", 4)), Variable(constant(0, "i8", 4))
            with loop(0, planes.shape[2], 4) as j:
                low, high = (planes.load(i, byte, j, lanes=4) for byte in range(2))
                packed = shuffle(low, high, [0, 4, 1, 5, 2, 6, 3, 7]).view("i2")
                value = minimum(maximum(packed.astype("f8") * scale, -100), 100)
                out[i, j] = select(packed == fill, np.nan, value)
                squares.set(select(packed == fill, squares, fma(value, value, squares)))
                gaps += (packed == fill).astype("i8")
            facts[i] = total(squares)
            with when(total(gaps) > 0):
                gappy[i] = True

    packed = np.random.default_rng(0).integers(-300, 300, (3, 12)).astype("<i2")
    packed[1, 5] = -999
    planes = packed.view("u1").reshape(3, 12, 2).transpose(0, 2, 1).copy()
    out, squares, gappy = np.zeros((3, 20)), np.empty(3), np.zeros(3, bool)
    unpack(planes, np.int16(-999), 0.5, out[::-1, 2:14], squares, gappy)
    expected = np.where(packed == -999, np.nan, np.clip(packed / 2, -100, 100))
    np.testing.assert_array_equal(out, np.pad(expected[::-1], [(0, 0), (2, 6)]))
    np.testing.assert_array_equal(squares, np.nansum(expected**2, axis=1))
    assert gappy.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("slip", "word"),
    [
        (lambda a: a[0] + a.shape[0], "astype"),
        (lambda a: a.shape[0] * 0.5, "int64"),
        (lambda a: a[0] > 0 and a[1] > 0, "select"),
        (lambda a: a[0].__iadd__(1), "Variable"),
    ],
)
def test_slips_in_a_kernel_are_refused(slip, word):
    with pytest.raises(TypeError, match=word):
        building.kernel(slip)(np.zeros(2))


@pytest.mark.parametrize("array", [np.zeros(4)[::2], np.zeros(4, np.dtype("f8").newbyteorder())])
def test_arrays_that_a_kernel_would_misread_are_refused(array):
    with pytest.raises(ValueError, match="contiguous"):
        building.kernel(scale)(array, factor=2)


# The cache


def scale(a, *, factor):
    with loop(a.shape[0]) as i:
        a[i] = a[i] * factor


def check_a_new_job(factor=2):
    building.kernel(scale)(a := np.arange(37.0), factor=factor)
    assert a.tolist() == [factor * i for i in range(37)]


def test_code_is_kept_for_each_version_and_processor(cache_files, monkeypatch):
    check_a_new_job(2), check_a_new_job(3)
    with monkeypatch.context() as patch:
        patch.setattr(building, "processor", lambda: building.Processor("generic", ""))
        check_a_new_job(2)
    assert len(cache_files()) == 3
    monkeypatch.delattr(building, "_optimized")  # from here on, nothing can be compiled
    check_a_new_job(3), check_a_new_job(2)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "another's"])
def test_a_damaged_file_is_replaced(cache_files, damage):
    check_a_new_job(2)
    (file,) = cache_files()
    check_a_new_job(3)
    (other,), good = set(cache_files()) - {file}, file.read_bytes()
    flipped = good[:120] + bytes([good[120] ^ 1]) + good[121:]
    bad = {"empty": b"", "cut": good[:-9], "flipped": flipped, "another's": other.read_bytes()}
    file.write_bytes(bad[damage])
    check_a_new_job(2)
    assert file.read_bytes() == good


@contextmanager
def no_room():
    """Writes fail part of the way, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_cache_that_is_full_or_cannot_be_made_costs_only_time(cache_files, tmp_path):
    with no_room():
        check_a_new_job()
    assert cache_files() == []
    (tmp_path / "mpieof").rmdir()
    (tmp_path / "mpieof").touch()
    check_a_new_job()


def test_first_jobs_that_start_together(cache_files, request):
    code = (
        "import sys; sys.path.append('..'); import test_kernels as t; print(flush=True); input()\n"
        "for factor in sys.argv[1:]: t.check_a_new_job(int(factor))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    jobs = [
        subprocess.Popen(
            python_command("-c", code, *order), cwd=request.path.parent, env=environment(), **pipes
        )
        for order in ("2345", "2345", "5432")
    ]
    for job in jobs:
        job.stdout.readline()
    for job in jobs:
        job.stdin.write(b"\n")
    for job in jobs:
        job.communicate()
    assert [job.returncode for job in jobs] == [0, 0, 0]
    kept = {file: file.read_bytes() for file in cache_files()}
    for factor in range(2, 6):
        check_a_new_job(factor)
    assert len(kept) == 4 and kept == {file: file.read_bytes() for file in cache_files()}
