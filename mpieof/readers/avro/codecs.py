"""Avro's codecs, applied a chunk at a time.

fastavro inflates a block whole, which for a long record takes twice its size in memory, and it
does not check snappy's CRC. No library inflates raw snappy in parts, so `_snappy_segments` does.
"""

import bz2
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import cramjam

from mpieof.matrix.kernels.choice import BuildError
from mpieof.readers.binary import Damage, Stream, read_varint, varint
from mpieof.runtime.sizes import KIB, MIB

CHUNK_BYTES = MIB
WHOLE_SNAPPY_BYTES = 16 * MIB  # a larger block is inflated in segments
_SNAPPY_REACH = 64 * KIB  # how far back the usual compressors refer

Read = Callable[[int, int], bytes]  # (start, count) within a block's stored bytes


def chunks(read: Read, stop: int, start: int = 0) -> Iterator[bytes]:
    """Stored bytes as they are."""
    for first in range(start, stop, CHUNK_BYTES):
        yield read(first, min(CHUNK_BYTES, stop - first))


def _deflate(read: Read, size: int) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        for data in chunks(read, size):
            while not inflater.eof and (chunk := inflater.decompress(data, CHUNK_BYTES)):
                yield chunk
                data = inflater.unconsumed_tail
    except zlib.error as error:
        raise Damage(f"a block does not inflate ({error})") from error
    if not inflater.eof:
        raise Damage("a compressed block has no end")


def _frames(read: Read, size: int, new: Any, failure: type[Exception]) -> Iterator[bytes]:
    """For the codecs whose decompressors behave like bz2's. A block may hold several frames."""
    inflater = new()
    for data in chunks(read, size):
        while data or not (inflater.eof or inflater.needs_input):
            inflater = new() if inflater.eof else inflater
            try:
                yield inflater.decompress(data, CHUNK_BYTES)
            except failure as error:
                raise Damage(f"a block does not inflate ({error})") from error
            data = inflater.unused_data if inflater.eof else b""
    if not inflater.eof:
        raise Damage("a compressed block has no end")


def _zstandard(read: Read, size: int) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return _frames(read, size, zstd.ZstdDecompressor, zstd.ZstdError)


def _lz4(read: Read, size: int) -> Iterator[bytes]:
    import lz4.block

    data = read(0, size)
    if int.from_bytes(data[:4], "little") > 255 * size:  # the most that lz4 can achieve
        raise Damage("a block claims an impossible size")
    try:
        whole = memoryview(lz4.block.decompress(data))
    except (lz4.block.LZ4BlockError, ValueError) as error:
        raise Damage("a block does not inflate") from error
    del data
    yield from chunks(lambda start, count: bytes(whole[start : start + count]), len(whole))


def _snappy(read: Read, size: int) -> Iterator[memoryview]:
    if size < 5:
        raise Damage("a block is too short")
    length, start = read_varint(read(0, 5), 0)
    if length > 22 * size:  # the most that snappy can achieve
        raise Damage("a block claims an impossible size")
    done = checksum = 0
    if max(length, size) > WHOLE_SNAPPY_BYTES:
        # Segments fail if the block refers further back than usual, or is damaged.
        with suppress(cramjam.DecompressionError, BuildError):
            for segment in _snappy_segments(Stream(chunks(read, size - 4, start))):
                done, checksum = done + len(segment), zlib.crc32(segment, checksum)
                yield segment
    if done < length:
        try:
            rest = _unsnap(read(0, size - 4))[done:]
        except cramjam.DecompressionError as error:
            raise Damage(f"a block does not inflate ({error})") from error
        checksum = zlib.crc32(rest, checksum)
        yield rest
    if checksum.to_bytes(4, "big") != read(size - 4, 4):
        raise Damage("a block fails its checksum")


def _unsnap(data: bytes) -> memoryview:
    return memoryview(cramjam.snappy.decompress_raw(data))


def _snappy_segments(stream: Stream) -> Iterator[memoryview]:
    """Inflate runs of elements as streams of their own, each led by the bytes it may refer to."""
    from mpieof.matrix.kernels.decoding import measure_snappy

    history = bytes(1)
    while data := stream.peek(CHUNK_BYTES):
        stored, length = measure_snappy(data, CHUNK_BYTES)
        if not stored:
            return
        literal = b"\xf4" + (len(history) - 1).to_bytes(2, "little") + history
        segment = _unsnap(b"".join([varint(len(history) + length), literal, data[:stored]]))
        stream.skip(stored)
        yield segment[len(history) :]
        history = bytes(segment[-_SNAPPY_REACH:])


# Each yields the inflated bytes of a block, given the means to read it and its stored size.
CODECS: dict[str, Callable[[Read, int], Iterator[Any]]] = {
    "null": chunks,
    "deflate": _deflate,
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": lambda read, size: _frames(read, size, bz2.BZ2Decompressor, OSError),
    "xz": lambda read, size: _frames(read, size, lzma.LZMADecompressor, lzma.LZMAError),
    "lz4": _lz4,
}
