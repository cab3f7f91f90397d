import json
import resource

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
import xarray
from avro_files import CODECS, array_of, names, noise, record_of, write
from launching import assert_refused, mpieof, succeeded
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

from mpieof import pca
from mpieof.archive import sizing, transpose
from mpieof.errors import InputError
from mpieof.matrix.kernels import choice
from mpieof.parallel.team import Team
from mpieof.writers.avro import write_avro


def run(team, directory, **options):
    paths = directory / "chunk", directory / "A.parquet", directory / "names.txt"
    return transpose(*paths, team=team, **options)


def written(directory):
    table = pq.read_table(directory / "A.parquet")
    assert_array_equal(table["rowidx"], np.arange(len(table)))
    values = table["values"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    return values, (directory / "names.txt").read_text("utf-8").splitlines()


def listing(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("seed", range(30))
def test_the_transpose_is_exact(team, tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    rows, columns = (int(random.integers(1, random.choice([4, 40, 400]))) for _ in range(2))
    chunks, column_chunks = int(random.integers(1, 14)), random.choice([None, 1, 2, 5, 1000])
    items, dtype = [("float", np.float32), ("double", np.float64)][seed % 4 == 0]
    records = noise(columns, rows, dtype=dtype)
    records.flat[:3] = [-0.0, np.nan, np.inf][: records.size]
    labels = [f"tàs.{number}" for number in random.permutation(columns)]
    homes = random.integers(2 * chunks, size=columns)
    limit = int(random.choice([256, 5000, 2**20]))
    monkeypatch.setattr(sizing, "piece_bytes", lambda memory, streamed: limit)
    monkeypatch.setattr(sizing, "WRITE_BYTES", int(random.choice([2**11, 2**22])))
    monkeypatch.setattr(choice, "COMPILED_FROM", 0 if seed % 3 == 0 else 2**60)

    def make():
        schema = record_of(label="string", values=array_of(items))
        for home in range(2 * chunks):
            which, chunk = np.flatnonzero(homes == home), tmp_path / f"chunk{home // 2}"
            how = {"codec": CODECS[(seed + home) % 7], "sync_interval": 2 ** (home + 4)}
            write(chunk / f"part-{home}", [labels[i] for i in which], records[which], schema, **how)
            (chunk / "_SUCCESS").touch()
            (chunk / "part-empty").touch()
            (chunk / f".part-{home}.crc").write_bytes(b"crc")

    team.on_root(make)
    takes_part = team.rank <= random.integers(team.size)
    comm = MPI.COMM_WORLD.Split(int(takes_part))
    if takes_part:
        options = {"column_chunks": column_chunks, "scratch": tmp_path if seed % 5 == 0 else None}
        run(Team(comm), tmp_path, chunks=chunks if seed % 2 else None, **options)
    comm.Free()
    team.barrier()
    values, found = written(tmp_path)
    assert found == sorted(labels)
    assert (values.dtype, values.shape) == (dtype, (rows, columns))
    assert values.tobytes() == records[np.argsort(labels)].T.tobytes()


@pytest.mark.parametrize("shape", [(3, 400000), (90000, 13), (1100, 1100)])
def test_input_beyond_memory_gives_the_same_file(team, tmp_path, shape):
    records, order = noise(*shape), np.random.default_rng(0).permutation(shape[0])
    labels = np.array(names(shape[0]))[order].tolist()
    team.on_root(lambda: write_avro(tmp_path / "chunk0", labels, records[order]))
    assert run(team, tmp_path, memory=2**19).column_chunks > 1
    assert_array_equal(written(tmp_path)[0], records.T)
    before = (tmp_path / "A.parquet").read_bytes()
    team.barrier()
    assert team.on_root(lambda: run(Team(), tmp_path, overwrite=True)).column_chunks == 1
    assert (tmp_path / "A.parquet").read_bytes() == before
    assert listing(tmp_path) == ["A.parquet", "chunk0", "names.txt"]


@pytest.mark.parametrize(
    ("chunks", "options", "words"),
    [
        ({}, {}, "there is no .*chunk0"),
        ({"0": "a", "2": "b"}, {}, "chunk1 is missing, though there is .*chunk2"),
        ({"0": "a", "10": "b"}, {"chunks": 2}, "chunk1 is missing"),
        ({"0": "a", "01": "b"}, {}, "chunk1 is missing, though there is .*chunk01"),
        ({"0": "ab", "1": "cb"}, {}, "'b' is in .*chunk0 and in .*chunk1"),
        ({"0": "a", "1": "\n"}, {}, "chunk1: .*line break"),
        ({"0": "", "1": ""}, {}, "no records"),
        ({"0": "a", "1/_temporary/part": "b"}, {}, "chunk1 .*not finished"),
        ({"0": "a", "1/.lost": "b"}, {}, "chunk1 holds no data"),
        ({"0": "a"}, {"column_chunks": 2, "scratch": "/no/such"}, "scratch file in /no/such"),
    ],
)
def test_a_fault_leaves_no_output(team, tmp_path, chunks, options, words):
    def make():
        for name, labels in chunks.items():
            (tmp_path / f"chunk{name}").parent.mkdir(parents=True, exist_ok=True)
            write(tmp_path / f"chunk{name}", labels, noise(len(labels), 20))
        return listing(tmp_path)

    before = team.on_root(make)
    with pytest.raises(InputError, match=words):
        run(team, tmp_path, **options)
    assert team.on_root(lambda: listing(tmp_path)) == before


@pytest.mark.parametrize("column_chunks", [1, 2])
def test_a_full_disk_leaves_no_output(team, tmp_path, column_chunks):
    team.on_root(lambda: write_avro(tmp_path / "chunk0", names(100), noise(100, 1000)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write .*A\.parquet.*too large"):
            run(team, tmp_path, column_chunks=column_chunks)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert team.on_root(lambda: listing(tmp_path)) == ["chunk0"]


@pytest.mark.parametrize("name", ["chunk0", "A.parquet"])
def test_pca_reads_either_form(team, tmp_path, name):
    records = noise(12, 31, dtype=np.float64)
    team.on_root(lambda: write_avro(tmp_path / "chunk0", names(12)[::-1], records[::-1]))
    run(team, tmp_path)
    pca(tmp_path / name, k=3, comm=team).save(tmp_path / "eofs.nc")
    left, sigma, _ = np.linalg.svd(records - records.mean(axis=0), full_matrices=False)
    if team.is_root:
        result = xarray.load_dataset(tmp_path / "eofs.nc")
        assert_allclose(abs(result.pcs), abs(left * sigma)[:, :3], atol=1e-7)
        assert name == "A.parquet" or result.label.values.tolist() == names(12)


def test_the_command(tmp_path):
    records = noise(5, 11)
    write(tmp_path / "mes données" / "0", names(5), records, codec="snappy")
    words = "transpose", "mes données/", "-o", "A.parquet", "--labels", "names.txt"
    options = "--column-chunks", 2, "--memory", "128M", "--event-log", "log"
    summary = succeeded(mpieof(*words, *options, ranks=3, cwd=tmp_path))
    assert "5 records of 11 values" in summary
    assert "2 column chunks" in summary
    table = duckdb.read_parquet(str(tmp_path / "A.parquet")).fetchall()
    assert table == list(enumerate(records.T.tolist()))
    assert json.loads((tmp_path / "log").read_text().splitlines()[-1])["event"] == "end"
    assert_refused(mpieof(*words, cwd=tmp_path), "A.parquet exists")
    assert_refused(mpieof(*words, "--chunks", 0, cwd=tmp_path), "--chunks", "at least 1")
