"""Zarr stores on disk and on a server of the test's own: values, gaps, damage and failures."""

import asyncio
import shutil
import sys
import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import launching
import numpy as np
import pytest
import xarray
import zarr
from cf_files import DATA, LAT, LON, alone, assert_analysis, assert_read, assert_usable
from zarr import codecs

import mpieof
from mpieof import InputError
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.readers.inputs import open_input
from mpieof.readers.zarr import stores
from mpieof.readers.zarr.dataset import ZarrStore, contents_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(onsolidated metadata|Zarr V3 spec|stable)")
CHUNKS = {"chunks": (2, 2, 6)}
SHARDS = CHUNKS | {"shards": (4, 4, 6)}
WHOLE = tuple(slice(0, size) for size in DATA.shape)


def store(path, data=DATA, version=2, encoding=CHUNKS, start="2000-01-01", **how):
    time = np.datetime64(start, "ns") + np.arange(len(data)) * np.timedelta64(1, "D")
    coords = {"time": time, "lat": LAT, "lon": LON, "name": ("lat", np.array([*"abcd"], object))}
    field = xarray.Dataset({"v": (("time", "lat", "lon"), data.astype("f4"))}, coords)
    field.to_zarr(path, zarr_format=version, encoding={"v": encoding}, **how)
    return path


def values(location, box=WHOLE):
    with ZarrStore(str(location), contents_of(str(location))) as dataset:
        return dataset.array("v", box).values


@pytest.mark.parametrize(
    ("version", "encoding", "how"),
    [
        (2, CHUNKS, {"group": "ocean"}),
        (3, SHARDS, {"consolidated": False}),
        (2, CHUNKS | {"dtype": "i2", "scale_factor": 0.5, "_FillValue": 0}, {}),
        (3, CHUNKS | {"_FillValue": -1.5}, {}),
    ],
)
def test_stores_give_the_modes_of_their_data(team, tmp_path, version, encoding, how):
    data = DATA.copy()
    data[:, 1, 2] = np.nan
    path = team.on_root(lambda: store(tmp_path / "a", data, version, encoding, **how))
    assert_analysis(mpieof.pca(path, 3), data)


def test_zipped_stores_are_joined_and_projected(tmp_path):
    early = shutil.make_archive(tmp_path / "a", "zip", store(tmp_path / "a", DATA[:4]))
    store(tmp_path / "b", DATA[4:], 3, start="2000-01-05")
    late = shutil.make_archive(tmp_path / "b", "zip", tmp_path, "b")
    assert_read(result := alone([late, early]), DATA)
    assert_usable(result, [tmp_path / "a", late], tmp_path)


@pytest.mark.parametrize("version", [2, 3])
def test_each_chunk_is_decoded_once(team, tmp_path, monkeypatch, version):
    path = team.on_root(lambda: store(tmp_path / "a", DATA, version, [CHUNKS, SHARDS][version - 2]))
    touched, read = np.zeros((3, 2), int), ZarrStore.read

    def counting(self, name, box):
        if name == "v":
            touched[tuple(slice(s.start // 2, (s.stop + 1) // 2) for s in box[:2])] += 1
        return read(self, name, box)

    monkeypatch.setattr(ZarrStore, "read", counting)
    mpieof.pca(path, 2)
    assert (team.sum(touched) == 1).all()


@pytest.mark.parametrize(
    ("version", "dtype", "fill", "unwritten"),
    [
        (2, "f4", None, np.nan),
        (2, "i2", None, np.nan),
        (2, "i2", -7, np.nan),
        (2, "f4", 0, 0),
        (3, "f4", np.nan, np.nan),
        (3, "i2", 0, 0),
    ],
)
def test_a_chunk_that_was_never_written(tmp_path, version, dtype, fill, unwritten):
    group = zarr.open_group(tmp_path, mode="w", zarr_format=version)
    group.create_array("v", shape=DATA.shape, dtype=dtype, fill_value=fill, **CHUNKS)[2:] = DATA[2:]
    np.testing.assert_array_equal(values(tmp_path), np.r_[DATA[:2] * 0 + unwritten, DATA[2:]])


def test_stale_consolidated_metadata_hides_no_step(tmp_path):
    before = (store(tmp_path, DATA[:4]) / ".zmetadata").read_bytes()
    (store(tmp_path, mode="w") / ".zmetadata").write_bytes(before)
    assert_read(alone(tmp_path), DATA)


@pytest.mark.parametrize("kept", [0, 30, None])
@pytest.mark.parametrize(("version", "key"), [(2, "v/0.1.0"), (3, "v/c/0/0/0")])
def test_a_damaged_chunk_is_refused(team, tmp_path, version, key, kept):
    def damaged():
        chunk = store(tmp_path / "a", DATA, version, [CHUNKS, SHARDS][version - 2]) / key
        if kept is None:
            chunk.unlink()
            chunk.symlink_to("nowhere")
        else:
            chunk.write_bytes(chunk.read_bytes()[:kept])

    team.on_root(damaged)
    with pytest.raises(InputError, match=f"a: {key} cannot be read"):
        mpieof.pca(tmp_path / "a", 2)


@pytest.mark.parametrize("index", [None, "start", "end"])
@pytest.mark.parametrize(
    "codec", [None, codecs.BloscCodec(), codecs.ZstdCodec(), codecs.GzipCodec()]
)
def test_no_codec_passes_a_chunk_that_is_cut_short(tmp_path, codec, index):
    shards = index and {"shape": DATA.shape, "index_location": index}
    how = {"chunks": (5, 2, 6), "shards": shards, "compressors": codec}
    zarr.open_group(tmp_path, mode="w").create_array("v", data=DATA, **how)
    np.testing.assert_array_equal(values(tmp_path), DATA)
    (chunk := tmp_path / "v/c/0/0/0").write_bytes(chunk.read_bytes()[:-9])
    for box in WHOLE, (slice(0, 5), slice(2, 4) if index else slice(0, 2), slice(0, 6)):
        with pytest.raises(InputError, match="v/c/0/0/0 cannot be read"):
            values(tmp_path, box)


def test_an_array_may_be_a_store_by_itself(tmp_path):
    zarr.create_array(tmp_path, data=DATA, dimension_names=["time", "y", "x"])
    assert_read(alone(tmp_path), DATA)


def test_a_store_is_guarded_like_a_file(tmp_path):
    path = store(tmp_path / "a")
    with pytest.raises(InputError, match="lies within the input"):
        alone(path).save(path / "out.nc")
    [source] = open_input(Team(), path, Options(var=("v",))).sources
    source.checks.confirm_unchanged()
    (path / "v/0.0.0").write_bytes(b"other")
    with pytest.raises(InputError, match="changed while it was being read"):
        source.checks.confirm_unchanged()


def test_a_notebooks_running_loop_does_no_harm(tmp_path):
    async def cell():
        return values(store(tmp_path))

    np.testing.assert_array_equal(asyncio.run(cell()), DATA)


def test_the_error_without_the_library_gives_the_command(tmp_path, monkeypatch):
    path = store(tmp_path)
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(InputError, match=r"pip install 'mpieof\[zarr\]'"):
        alone(path)


@pytest.fixture
def serving(monkeypatch):
    """Serves a directory on loopback. Requests for chunks meet the `faults`, one after another."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pauses = dict.fromkeys(("init_backoff", "max_backoff"), timedelta(milliseconds=2))
    retries = {"max_retries": 2, "retry_timeout": timedelta(60), "backoff": pauses | {"base": 2}}
    monkeypatch.setattr(stores, "RETRIES", retries)

    @contextmanager
    def serve(directory, faults=()):
        faults, over = iter(faults), threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                file = directory / self.path.lstrip("/")
                fault = next(faults, None) if self.path.startswith("/v/c/") else None
                if isinstance(fault, int) or not file.is_file():
                    return self.send_error(fault or 404)
                if fault == "silent":
                    return over.wait()
                over.wait(0.05 * (fault == "slow"))
                body, asked = file.read_bytes(), self.headers["Range"]
                self.send_response(206 if asked else 200)
                if asked:
                    low, high = asked.removeprefix("bytes=").split("-")
                    ends = (int(low), int(high or len(body)) + 1) if low else (-int(high), None)
                    part = range(len(body))[slice(*ends)]
                    self.send_header("Content-Range", f"bytes {part[0]}-{part[-1]}/{len(body)}")
                    body = body[part.start : part.stop]
                body = b"" if fault == "empty" else body
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                return self.wfile.write(body[:-3] if fault == "short" else body)

            def do_HEAD(self):
                self.send_error(404)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                over.set()
                server.shutdown()

    return serve


def test_a_url_is_read_through_slow_and_failing_replies(team, tmp_path, serving):
    data = DATA.copy()
    data[:, :2] = np.nan  # these chunks are not written
    path = team.on_root(lambda: store(tmp_path / "a", data, 3, SHARDS))
    with serving(path, [503, "slow", 500]) as url:
        assert_analysis(mpieof.pca(team.broadcast(url), 3), data)
        team.barrier()


@pytest.mark.parametrize("encoding", [CHUNKS, SHARDS])
@pytest.mark.parametrize("fault", [500, 403, "short", "empty", "silent"])
def test_a_failed_request_is_never_a_gap(tmp_path, serving, monkeypatch, fault, encoding):
    with serving(store(tmp_path, DATA, 3, encoding), [None] + [fault] * 99) as url:
        contents = contents_of(url)
        monkeypatch.setattr(stores, "TIMEOUT", "50ms" if fault == "silent" else "60s")
        with pytest.raises(InputError, match=f"{url}: v cannot be read"):
            ZarrStore(url, contents).read("v", (slice(0, 2), slice(0, 4), slice(0, 6)))


def test_a_url_without_a_listed_store_is_explained(tmp_path, serving):
    store(tmp_path / "a", consolidated=False)
    with serving(tmp_path) as url:
        with pytest.raises(InputError, match="no consolidated metadata"):
            alone(f"{url}/a")
        with pytest.raises(InputError, match="no Zarr store there"):
            alone(f"{url}/b")


def test_an_experiment_takes_a_url(tmp_path, serving):
    with serving(store(tmp_path / "a")) as url:
        (sweep := tmp_path / "sweep.toml").write_text(f'inputs = ["{url}"]\nk = 3\n')
        launching.succeeded(launching.mpieof("run", sweep))
    [result] = tmp_path.rglob("*.nc")
    found = mpieof.load(result, comm=Team())
    np.testing.assert_allclose(found.pcs, alone(tmp_path / "a", 3).pcs, atol=1e-3)
