import os
import tracemalloc
import zlib
from itertools import pairwise

import cramjam
import fastavro
import numpy as np
import pytest
from avro_files import (
    CODECS,
    SYNC,
    array_of,
    collect,
    encoded,
    names,
    noise,
    record_of,
    write,
    write_blocks,
)
from numpy.testing import assert_array_equal

from mpieof.errors import InputError
from mpieof.matrix.kernels import building
from mpieof.matrix.kernels.choice import BuildError
from mpieof.parallel.team import Team
from mpieof.readers.avro import SortedSource, open_avro
from mpieof.readers.avro import codecs as avro_codecs
from mpieof.readers.avro.labels import Labels, RepeatedLabel
from mpieof.readers.avro.records import Records
from mpieof.writers.avro import write_avro


def read(team, *paths, limit=2**20):
    """The records and the labels, in the labels' order."""
    source = SortedSource(team, open_avro(team, paths))
    return collect(team, source, limit).T, source.labels


SCHEMAS = {
    "spark": record_of(label=["string", "null"], values=[array_of("float"), "null"]),
    "array first": record_of(
        values=["null", array_of(["null", "float"])], label=["null", "string"]
    ),
    "wordy": record_of(
        label={"type": "string", "avro.java.string": "String"}, values=array_of({"type": "float"})
    ),
    "double": record_of(label="string", values=array_of("double")),
    "mixed items": record_of(label="string", values=array_of(["null", "float", "double"])),
    "other fields": record_of(
        before={"type": "record", "name": "P", "fields": [{"name": "x", "type": "long"}]},
        values=array_of("float"),
        between={"type": "map", "values": "P"},
        label="string",
    ),
    "named types used twice": record_of(
        before={"type": "record", "name": "P", "fields": [{"name": "x", "type": "long"}]},
        pair={"type": "record", "name": "Q", "fields": [{"name": n, "type": "P"} for n in "ab"]},
        label="string",
        kind={"type": "enum", "name": "K", "namespace": "other", "symbols": ["A", "B"]},
        kinds=array_of(["null", "other.K"]),
        values=array_of("float"),
        chain={"type": "record", "name": "C", "fields": [{"name": "next", "type": ["null", "C"]}]},
        parent=["null", "Step"],
    ),
    "top-level union": ["null", record_of(label="string", values=array_of("float"))],
}


@pytest.mark.parametrize("limit", [100, 2**20])
@pytest.mark.parametrize("layout", SCHEMAS)
def test_any_layout_gives_the_same_matrix(team, tmp_path, layout, limit):
    records = noise(40, 70, dtype=np.float64 if layout in ("double", "mixed items") else np.float32)
    labels = sorted(f"{i}é" + "x" * (i * 7 % 150) for i in range(40))
    others = {"before": {"x": 300}, "between": {"a": {"x": -1}}, "kind": "B", "kinds": ["A", None]}
    others |= {"pair": {"a": {"x": 1}, "b": {"x": 2}}, "chain": {"next": {"next": None}}}
    path = team.on_root(
        lambda: write(tmp_path / "a", labels, records, SCHEMAS[layout], others, sync_interval=900)
    )
    found, found_labels = read(team, path, limit=limit)
    assert_array_equal(found, records, strict=True)
    assert found_labels == labels


@pytest.mark.parametrize("layout", ["spark", "array first"])
def test_short_records_are_not_read_one_by_one(tmp_path, monkeypatch, layout):
    records, labels = (
        noise(30000, 9),
        sorted(str(i) * (1 + i % 40 // 39 * 20) for i in range(30000)),
    )
    labels = [f"{i:05}{label}" for i, label in enumerate(labels)]
    source = open_avro(Team(), [write(tmp_path / "a", labels, records, SCHEMAS[layout])])
    monkeypatch.delattr(Records, "read_one")
    assert_array_equal(collect(Team(), source, 50000).T, records)
    assert SortedSource(Team(), source).labels == labels


@pytest.mark.parametrize(
    ("items", "shape"),
    [
        (["float", "null"], (50, 7)),
        (["null", "double"], (5, 300)),
        (["null", "float"], (2, 400000)),
    ],
)
def test_null_items_are_nan(tmp_path, items, shape):
    records = noise(*shape)
    records[records > 1] = records[1, -3:] = np.nan
    arrays = np.where(np.isnan(records), None, records).tolist()
    schema = record_of(label="string", values=array_of(items))
    path = write(tmp_path / "a", names(shape[0]), arrays, schema)
    assert_array_equal(read(Team(), path)[0], records)


def test_nulls_and_long_snappy_blocks_need_no_compiler(tmp_path, monkeypatch):
    def fail():
        raise BuildError("no compiler")

    monkeypatch.setattr(building, "processor", fail)
    monkeypatch.setattr(avro_codecs, "WHOLE_SNAPPY_BYTES", 0)
    schema = record_of(label="string", values=array_of(["null", "float"]))
    path = write(tmp_path / "a", ["a"], [[1.0, None, 3.0]], schema, codec="snappy")
    assert_array_equal(read(Team(), path)[0], [[1, np.nan, 3]])


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(("layout", "per_block"), [("spark", 1), ("spark", 3), ("array first", 1)])
def test_long_records_are_sorted_by_label(team, tmp_path, codec, layout, per_block):
    records, order = noise(5, 8200), [3, 0, 4, 1, 2]
    labels, how = [names(5)[i] for i in order], {"sync_interval": 32000 * per_block}
    path = team.on_root(
        lambda: write(tmp_path / "a", labels, records[order], SCHEMAS[layout], codec=codec, **how)
    )
    found, found_labels = read(team, path, limit=70000)
    assert_array_equal(found, records)
    assert found_labels == names(5)


@pytest.mark.parametrize("codec", ["null", "deflate"])
def test_the_labels_of_long_records_cost_little_reading(tmp_path, monkeypatch, codec):
    path = write(tmp_path / "a", names(4), noise(4, 50000), codec=codec)
    stored, counts, pread = open_avro(Team(), [path]), [], os.pread
    monkeypatch.setattr(os, "pread", lambda *given: counts.append(given[1]) or pread(*given))
    assert SortedSource(Team(), stored).labels == names(4)
    assert 0 < sum(counts) < path.stat().st_size / 20


def test_arrays_split_into_blocks(team, tmp_path):
    records, data = noise(9, 20), b""
    for i, label in enumerate(names(9)):
        data += encoded("string", label)
        for start, stop in pairwise(sorted({0, i, 2 * i, 20})):
            values = records[i, start:stop].tobytes()
            sized = encoded("long", start - stop) + encoded("bytes", values)
            data += sized if i % 2 else encoded("long", stop - start) + values
        data += b"\0"
    path = team.on_root(lambda: write_blocks(tmp_path / "a", [(0, b""), (9, data), (0, b"")]))
    assert_array_equal(read(team, path)[0], records)


def test_floats_and_doubles_together_are_doubles(team, tmp_path):
    wide, narrow = noise(1, 5, dtype=np.float64), noise(2, 5)
    a = team.on_root(lambda: write(tmp_path / "a", "ab", narrow))
    b = team.on_root(lambda: write(tmp_path / "b", "c", wide, SCHEMAS["double"]))
    assert_array_equal(read(team, a, b)[0], np.vstack([narrow, wide]), strict=True)


def test_one_file_is_shared_by_block(team, tmp_path):
    path = team.on_root(lambda: write(tmp_path / "a", names(200), noise(200, 99), sync_interval=1))
    mine = sum(len(piece.columns) for piece in open_avro(team, [path]).pieces(team, 2**20))
    assert abs(mine - 200 / team.size) <= 2


def test_data_that_holds_the_sync_marker(team, tmp_path):
    records = np.zeros((7, 500), np.float32)
    records[:, 0] = np.arange(7)
    how = {"sync_marker": bytes(16), "sync_interval": 1}
    path = team.on_root(lambda: write(tmp_path / "a", names(7), records, **how))
    assert_array_equal(read(team, path)[0], records)


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2"])
def test_a_long_record_is_never_whole_in_memory(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(avro_codecs, "CHUNK_BYTES", 2**17)
    monkeypatch.setattr(avro_codecs, "WHOLE_SNAPPY_BYTES", 2**17)
    record = noise(600000)
    record[1000:9000], record[200000:300000] = record[1000:9000].round(), 0
    path = write(tmp_path / "a", ["a"], record[None], codec=codec, codec_compression_level=1)
    unsnap = avro_codecs._unsnap  # its memory is not Python's, so it is watched here
    monkeypatch.setattr(avro_codecs, "_unsnap", lambda x: unsnap(x) if len(x) < 2**19 else None)
    source, done = open_avro(Team(), [path]), 0
    tracemalloc.start()
    for rows, _, values in source.pieces(Team(), 2**15):
        assert np.array_equal(values[:, 0], record[done : rows.stop])
        done = rows.stop
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done == len(record)
    assert peak < record.nbytes * 2 / 3


def test_snappy_that_refers_unusually_far_back(tmp_path, monkeypatch):
    monkeypatch.setattr(avro_codecs, "CHUNK_BYTES", 2**17)
    monkeypatch.setattr(avro_codecs, "WHOLE_SNAPPY_BYTES", 2**17)
    record = noise(100000)
    record[-8:] = record[:8]
    data = encoded("string", "a") + encoded("long", len(record)) + record.tobytes() + b"\0"
    usual = bytes(cramjam.snappy.compress_raw(data[:-33]))[3:]  # without its length
    far = bytes([31 << 2 | 3]) + (record.nbytes - 32).to_bytes(4, "little")
    stored = bytes(cramjam.snappy.compress_raw(data))[:3] + usual + far + b"\0\0"
    stored += zlib.crc32(data).to_bytes(4, "big")
    path = write_blocks(tmp_path / "a", [(1, stored)], "snappy")
    assert_array_equal(read(Team(), path)[0], record[None])


@pytest.mark.parametrize(
    ("label", "values", "words"),
    [
        ("t00003", [1.0] * 4, "'t00003' is twice in .*bad"),
        ("a\nb", [1.0] * 4, r"bad: the record 'a\\nb' has a line break"),
        ("a\rb", [1.0] * 4, "bad: .* line break"),
        ("a\u2028b", [1.0] * 4, "bad: .* line break"),
        ("odd", [1.0] * 3, "bad: the record 'odd' has 3 values, but 't00000' in .* has 4"),
        ("odd", [1.0] * 5, "bad: the record 'odd' has 5 values"),
        ("odd", [], "bad: the record 'odd' has no values"),
        ("odd", None, "bad: the record 'odd' has no values"),
        (None, [1.0] * 4, "bad: the record .* has a null label"),
    ],
)
def test_a_bad_record_is_named(team, tmp_path, label, values, words):
    labels, records = names(60), noise(60, 4).tolist()
    labels[47], records[47] = label, values
    path = team.on_root(
        lambda: write(tmp_path / "bad", labels, records, SCHEMAS["spark"], sync_interval=200)
    )
    with pytest.raises(InputError, match=words):
        read(team, path)


@pytest.mark.parametrize("codec", CODECS)
def test_a_file_cut_inside_a_block(team, tmp_path, codec):
    def make():
        path = write(tmp_path / "cut", names(9), noise(9, 300), codec=codec, sync_interval=1)
        path.write_bytes(path.read_bytes()[:-500])
        return path

    with pytest.raises(InputError, match=r"cut is damaged.*'t0000[78]'.*cut short"):
        open_avro(team, [team.on_root(make)])


def test_snappys_checksum_is_verified(tmp_path):
    path = write(tmp_path / "a", names(3), noise(3, 300), codec="snappy")
    data = bytearray(path.read_bytes())
    data[-200] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match="checksum"):
        read(Team(), path)


@pytest.mark.parametrize("count", [1, 3, 2**40, 2**62, -2])
def test_a_false_count_of_records(team, tmp_path, count):
    data = b"".join(encoded("string", a) + encoded(array_of("float"), [1.0] * 99) for a in "ab")
    blocks = [(count, zlib.compress(data, wbits=-15))]
    path = team.on_root(lambda: write_blocks(tmp_path / "a", blocks, "deflate"))
    with pytest.raises(InputError, match="damaged"):
        read(team, path)


def test_a_schema_without_a_label_and_an_array(tmp_path):
    path = write(tmp_path / "a", [1], noise(1, 2), record_of(label="int", values=array_of("float")))
    with pytest.raises(InputError, match=r"label \(int\), values \(array\)"):
        open_avro(Team(), [path])


@pytest.mark.parametrize("codec", CODECS)
def test_mutated_files_are_refused_or_read_as_fastavro_reads_them(tmp_path, codec):
    random = np.random.default_rng(len(codec))
    schema = SCHEMAS["array first" if len(codec) % 2 else "spark"]
    path = write(tmp_path / "a", names(12), noise(12, 5), schema, codec=codec, sync_interval=99)
    clean, refused = path.read_bytes(), 0
    for _ in range(600 if codec == "null" else 120):
        data = bytearray(clean)
        at = random.integers(0 if random.random() < 0.3 else clean.index(SYNC), len(data))
        huge = encoded("long", int(random.choice([-1, 1]) * 2 ** random.integers(20, 63)))
        new = [random.bytes(1), random.bytes(1), b"", huge][random.integers(4)]
        data[at : at + random.choice([1, len(new) or 3])] = new
        path.write_bytes(data)
        try:
            found, labels = read(Team(), path)
        except InputError:
            refused += 1
            continue
        with path.open("rb") as file:
            pairs = [tuple(record.values()) for record in fastavro.reader(file)]
        expected = dict(pair if isinstance(pair[0], str) else pair[::-1] for pair in pairs)
        assert labels == sorted(expected)
        assert_array_equal(found, np.array([expected[label] for label in labels], np.float32))
    assert refused > 50


@pytest.mark.parametrize("seed", range(20))
def test_labels_sort_as_text(seed):
    random = np.random.default_rng(seed)
    words = ["", "a", "b", "\t", "é", "😀", "temperature.", "0" * 8]
    drawn = ("".join(random.choice(words, random.integers(6))) for _ in range(1 + seed**2))
    labels = list(dict.fromkeys("shared/" * (seed % 3) + label for label in drawn))

    def held(labels):
        return Labels([bytearray(f"{label}\n".encode()) for label in labels])

    order = held(labels).text_order()
    assert b"".join(held(labels).lines(order)).decode().splitlines() == sorted(labels)
    with pytest.raises(RepeatedLabel) as caught:
        held([*labels, labels[seed // 3]]).text_order()
    assert caught.value.args == (labels[seed // 3], seed // 3, len(labels))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fastavro_reads_what_we_write(tmp_path, dtype):
    records = noise(700, 50, dtype=dtype).T
    write_avro(tmp_path / "a", names(50), records)
    with (tmp_path / "a").open("rb") as file:
        found = {record["label"]: record["values"] for record in fastavro.reader(file)}
    assert found == dict(zip(names(50), records.tolist(), strict=True))
