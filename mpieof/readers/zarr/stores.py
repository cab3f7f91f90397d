"""The bytes of a store. Only an object that the store says is not there counts as never written."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from zarr import AsyncArray
from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.codecs import ShardingCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, ObjectStore, StorePath, WrapperStore, ZipStore

from mpieof.errors import InputError
from mpieof.readers.locations import url_of, zarr_in_zip

T = TypeVar("T")

# obstore's own settings for retries are kept. Its 30 seconds are few for a large chunk.
RETRIES: Any = None
TIMEOUT = "120s"
_MOST_KEPT_INDICES = 64
_this_thread = threading.local()


class _Loop(asyncio.SelectorEventLoop):
    """Does at once what zarr would hand to a pool. The callers are a rank's share of threads."""

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> Any:  # type: ignore[override]
        future = self.create_future()
        future.set_result(func(*args))
        return future

    def __del__(self) -> None:
        self.close()


def finish(work: Coroutine[Any, Any, T]) -> T:
    """The result of one of zarr's coroutines, worked out on this thread."""
    if _loop_is_running():  # as in a notebook; a thread can run only one
        with ThreadPoolExecutor(1) as other:
            return other.submit(lambda: finish(work)).result()
    if not hasattr(_this_thread, "loop"):
        _this_thread.loop = _Loop()
        _this_thread.loop.set_exception_handler(lambda *_: None)  # the first error is raised
    loop = _this_thread.loop
    try:
        return loop.run_until_complete(work)
    finally:
        if left := asyncio.all_tasks(loop):  # zarr leaves the other chunks running if one fails
            for task in left:
                task.cancel()
            loop.run_until_complete(asyncio.wait(left))


def _loop_is_running() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


class _Strict(WrapperStore[Store]):
    """Refuses empty and short objects.

    zarr takes an empty one for chunks that a shard lacks, and Blosc reads past a short one's end.
    """

    def __init__(self, store: Store, length_of: Callable[[np.ndarray], int]) -> None:
        super().__init__(store)
        self._length_of = length_of  # the least that a whole object has, by its first bytes
        self._indices: dict[tuple[str, ByteRequest], Buffer] = {}

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if byte_range and (known := self._indices.get((key, byte_range))):
            return known
        found = await self._store.get(key, prototype, byte_range)
        least, inner = 1, False
        if isinstance(byte_range, RangeByteRequest):
            least, inner = byte_range.end - byte_range.start, byte_range.start > 0
        if found is None:
            local = self._store.root if isinstance(self._store, LocalStore) else None
            if inner or (local and os.path.lexists(local / key)):
                raise OSError(f"{key} has gone, or is a link to nothing")
        elif len(found) < least or (not byte_range and self._is_short(found)):
            raise OSError(f"{key} is cut short")
        elif isinstance(byte_range, SuffixByteRequest):  # zarr asks for a shard's index each time
            if len(self._indices) >= _MOST_KEPT_INDICES:
                self._indices.clear()
            self._indices[key, byte_range] = found
        return found

    def _is_short(self, whole: Buffer) -> bool:
        return len(whole) < self._length_of(whole.as_numpy_array())


def _blosc_length(stored: np.ndarray) -> int:
    """By c-blosc's README_CHUNK_FORMAT."""
    return max(16, int.from_bytes(stored[12:16].tobytes(), "little"))


def _shard_length(chunks: int, stored: np.ndarray) -> int:
    """Of a shard that begins with its index: the offset and the size of each chunk."""
    index = stored[: 16 * chunks].view("<u8").reshape(chunks, 2)
    return int(index[index[:, 0] != np.iinfo(np.uint64).max].sum(axis=1).max(initial=0))


def guarded(array: AsyncArray) -> StorePath:
    """An array's place in its store, which then gives only whole chunks."""
    metadata, length_of = array.metadata, lambda stored: 1
    last = metadata.compressor if metadata.zarr_format == 2 else metadata.codecs[-1]
    if "blosc" in type(last).__name__.lower():
        length_of = _blosc_length
    elif isinstance(last, ShardingCodec) and "start" in str(last.index_location):  # or an enum
        length_of = partial(_shard_length, prod(array.shards or ()) // prod(array.chunks))
    return StorePath(_Strict(array.store, length_of), array.path)


def open_store(location: str) -> StorePath:
    """The top of a store, for reading."""
    if url_of(location):
        return StorePath(_remote(location))
    if (path := Path(location)).is_dir():
        return StorePath(finish(LocalStore.open(path, read_only=True)))
    return StorePath(finish(ZipStore.open(path, mode="r")), zarr_in_zip(path) or "")


def _remote(url: str) -> Store:
    from obstore.store import from_url

    if url.endswith(".zip"):
        raise InputError(f"{url} is a zip file, which is read only from a disk. Download it.")
    client: Any = {"timeout": TIMEOUT} | ({"allow_http": True} if url.startswith("http:") else {})
    return ObjectStore(from_url(url, client_options=client, retry_config=RETRIES), read_only=True)
