import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from avro_files import collect, noise
from numpy.testing import assert_array_equal

import mpieof
from mpieof.errors import InputError
from mpieof.parallel.team import Team
from mpieof.readers.parquet import layout as parquet_layout
from mpieof.readers.parquet import open_parquet
from mpieof.readers.parquet.layout import Layout
from mpieof.writers.parquet import RowWriter, create_parquet


def write_own(path, matrix):
    layout = Layout(*matrix.shape, matrix.dtype)
    create_parquet(path, layout)
    with path.open("r+b") as file:
        writer = RowWriter(file.fileno(), layout, 0, 1000)
        writer.add(matrix.T.copy(), np.arange(layout.width))
        writer.flush()
    return path


def write_spark(path, keys, arrays, kind=None, parts=3):
    path.mkdir()
    table = pa.table({"_2": pa.array(arrays, kind or pa.list_(pa.float32())), "_1": keys})
    for i, rows in enumerate([[], *np.array_split(np.arange(len(keys)), parts)]):
        pq.write_table(table.take(pa.array(rows, pa.int64())), path / f"part-{i}", row_group_size=7)
    (path / "_SUCCESS").touch()
    (path / "part-9").touch()
    (path / ".part-0.crc").write_bytes(b"crc")
    return path


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (500, 1), (501, 7), (48, 20), (17, 300)])
def test_our_file_is_parquet_and_ranks_read_their_own_rows(
    team, tmp_path, monkeypatch, shape, dtype
):
    monkeypatch.setattr(parquet_layout, "PAGE_BYTES", 320)
    monkeypatch.setattr(parquet_layout, "GROUP_PAGES", 3)
    matrix = noise(*shape, dtype=dtype)
    path = team.on_root(lambda: write_own(tmp_path / "a", matrix))
    expected = list(enumerate(matrix.tolist()))
    table = pq.read_table(path)
    assert table.schema.types == [pa.int64(), pa.list_(pa.from_numpy_dtype(dtype))]
    assert [(row["rowidx"], row["values"]) for row in table.to_pylist()] == expected
    assert duckdb.read_parquet(str(path)).filter("rowidx >= 40").fetchall() == expected[40:]
    source = open_parquet(team, [path])
    mine = [row for piece in source.pieces(team, 200) for row in piece.rows]
    assert mine == list(team.share(shape[0]))
    assert_array_equal(collect(team, source), matrix, strict=True)


def test_our_file_rewritten_by_another_tool(team, tmp_path):
    matrix, path = noise(30, 4), tmp_path / "b"
    team.on_root(
        lambda: pq.write_table(pq.read_table(write_own(tmp_path / "a", matrix))[::-1], path)
    )
    assert_array_equal(collect(team, open_parquet(team, [path])), matrix)


@pytest.mark.parametrize("own", [True, False])
def test_mutated_files_are_refused_or_keep_their_shape(tmp_path, own):
    random, path = np.random.default_rng(0), write_own(tmp_path / "a", noise(9, 3))
    if not own:
        pq.write_table(pq.read_table(path), path)
    clean, refused = path.read_bytes(), 0
    for _ in range(200):
        data = bytearray(clean)
        data[random.integers(len(data))] ^= 1 << random.integers(8)
        path.write_bytes(data[: random.choice([len(data), len(data), len(data) // 2])])
        try:
            assert collect(Team(), open_parquet(Team(), [path])).shape == (9, 3)
        except InputError:
            refused += 1
    assert refused > 70


@pytest.mark.parametrize("index", [np.arange(50), np.arange(50) + 1, np.arange(-9, 41) * 10**12])
def test_shuffled_rows_are_placed_by_their_index(team, tmp_path, index):
    matrix, order = noise(50, 6), np.random.default_rng(0).permutation(50)
    path = team.on_root(lambda: write_spark(tmp_path / "é a", index[order], list(matrix[order])))
    source = open_parquet(team, [path])
    assert_array_equal(collect(team, source, 300), matrix, strict=True)
    if index[0]:
        assert_array_equal(source.grid.coords["row"].values, index)
    else:
        assert not source.grid.coords


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (pa.list_(pa.float32()), np.float32),
        (pa.large_list(pa.float64()), np.float64),
        (pa.list_(pa.int16(), 2), np.float32),
    ],
)
def test_kinds_of_array_and_null_items(team, tmp_path, kind, dtype):
    keys = pa.array([1, 0], pa.uint32())
    path = team.on_root(lambda: write_spark(tmp_path / "a", keys, [[1, None], [3, 4]], kind))
    expected = np.array([[3, 4], [1, np.nan]], dtype)
    assert_array_equal(collect(team, open_parquet(team, [path])), expected, strict=True)


@pytest.mark.parametrize(
    ("keys", "last", "words"),
    [
        ([2, 1, 2], [1, 2], "row index 2 is in .*part-1 and in .*part-3"),
        ([5, 70, 70], [1, 2], "row index 70 is in"),
        ([0, 1, None], [1, 2], "part-3: a row's index is null"),
        ([0, 1, 2], [1], "part-3: row 2 has 1 value, but row 0"),
        ([0, 1, 2], None, "part-3: row 2 has 0 values"),
        (["a", "b", "c"], [1, 2], r"one column of integers.*_1 \(string\)"),
    ],
)
def test_bad_rows_are_named(team, tmp_path, keys, last, words):
    path = team.on_root(lambda: write_spark(tmp_path / "a", keys, [[1, 2], [3, 4], last]))
    with pytest.raises(InputError, match=words):
        collect(team, open_parquet(team, [path]))


def spark_vectors(path, vectors):
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    kind = pa.struct(fields | {"values": pa.list_(pa.float64())})
    table = pa.table({"id": range(len(vectors)), "features": pa.array(vectors, kind)})
    pq.write_table(table, path, row_group_size=4)
    return path


def test_sparks_vectors_dense_and_sparse(team, tmp_path):
    matrix = noise(14, 6, dtype=np.float64).clip(0)
    vectors = [
        (1, None, None, row) if i % 3 and i < 8 else (0, 6, np.flatnonzero(row), row[row > 0])
        for i, row in enumerate(matrix)
    ]
    path = team.on_root(lambda: spark_vectors(tmp_path / "a", vectors))
    assert_array_equal(collect(team, open_parquet(team, [path])), matrix)
    for bad, words in ((0, 6, [6], [1.0]), "do not fit"), (None, "row 14 has 0 values"):
        team.on_root(lambda bad=bad: spark_vectors(path, [*vectors, bad]))
        with pytest.raises(InputError, match=words):
            collect(team, open_parquet(team, [path]))


def test_rows_that_are_steps(team, tmp_path):
    steps, order = noise(14, 6, dtype=np.float64), np.random.default_rng(0).permutation(14)
    table = pa.table({"step": order, "values": steps[order].tolist()})
    team.on_root(lambda: pq.write_table(table, tmp_path / "a", row_group_size=3))
    result = mpieof.pca(tmp_path / "a", 3, time_dim=0, anomaly="none")
    u, s, _ = np.linalg.svd(steps, full_matrices=False)
    np.testing.assert_allclose(np.abs(result.pcs), np.abs(u * s)[:, :3], atol=1e-6)
