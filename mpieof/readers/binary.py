"""Byte-level tools that Avro and Parquet share."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mpieof.runtime.sizes import MIB

# No label, header or unused field is this long, so a count that says so is damaged.
MAX_FIELD_BYTES = 256 * MIB


class Damage(Exception):
    """Bytes that break their format. The message is a clause; the caller adds the file."""


def varint(number: int) -> bytes:
    """A natural number, seven bits to a byte."""
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def zigzag(number: int) -> bytes:
    """A signed integer, as both Avro and Thrift write it."""
    return varint(number << 1 ^ number >> 63)


def read_varint(data: bytes | memoryview, start: int) -> tuple[int, int]:
    """The natural number at `start`, and where it ends."""
    number = shift = 0
    for byte in data[start : start + 10]:
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            return number, start + shift // 7
    raise Damage("a number has no end")


def read_zigzag(data: bytes | memoryview, start: int) -> tuple[int, int]:
    """The signed integer at `start`, and where it ends."""
    number, end = read_varint(data, start)
    return number >> 1 ^ -(number & 1), end


def windows(data: Any, starts: np.ndarray, width: int) -> np.ndarray:
    """A copy of the `width` bytes at each of `starts`, as the rows of an array."""
    overlapping: np.ndarray = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
    return overlapping[starts].view(np.uint8).reshape(len(starts), width)


class Stream:
    """Chunks of bytes, read as one sequence.

    Damage met while looking ahead is raised only when its place is reached, so that the reader
    can say in which record it lies.
    """

    def __init__(self, chunks: Iterator[Any]) -> None:
        self._chunks = chunks
        self._buffer = memoryview(b"")
        self._damage: Damage | None = None
        self.position = 0

    def peek(self, count: int) -> memoryview:
        """The bytes at hand: at least `count`, unless the stream ends first."""
        if (have := len(self._buffer)) < count:
            parts = [self._buffer] if have else []
            try:
                for chunk in self._chunks:
                    parts.append(chunk)
                    if (have := have + len(chunk)) >= count:
                        break
            except Damage as damage:
                self._damage = damage
            self._buffer = memoryview(parts[0] if len(parts) == 1 else b"".join(parts))
        return self._buffer

    def require(self, count: int) -> memoryview:
        """The bytes at hand, which must be at least `count`."""
        if not 0 <= count <= MAX_FIELD_BYTES:
            raise Damage(f"a field claims to have {count:,} bytes")
        if len(data := self.peek(count)) < count:
            raise self._damage or Damage("the data ends too soon")
        return data

    def skip(self, count: int) -> None:
        """Move past bytes that are at hand."""
        self._buffer = self._buffer[count:]
        self.position += count

    def read(self, count: int) -> bytes:
        """The next `count` bytes."""
        data = bytes(self.require(count)[:count])
        self.skip(count)
        return data

    def integer(self) -> int:
        """The next signed integer."""
        self.require(1)
        number, end = read_zigzag(self.peek(10), 0)
        self.skip(end)
        return number

    def finish(self) -> None:
        """Check that nothing is left."""
        if self.peek(1):
            raise Damage("a block holds more than its count of records")
        if self._damage:
            raise self._damage
