"""Thrift's compact protocol, in which Parquet's page headers and footer are written."""

from typing import Any

from mpieof.readers.binary import varint, zigzag


class Long(int):
    """Thrift's i64. A plain int is an i32."""


def encode(struct: dict[int, Any]) -> bytes:
    """A struct, given as {field number: value} in ascending order."""
    return _typed(struct)[1]


def _typed(value: Any) -> tuple[int, bytes]:
    """The number of a value's type, and its bytes."""
    if isinstance(value, int):
        return 6 if isinstance(value, Long) else 5, zigzag(value)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    if isinstance(value, list):
        kinds, items = zip(*map(_typed, value), strict=True)
        size = bytes([min(len(items), 15) << 4 | kinds[0]])
        return 9, size + (varint(len(items)) if len(items) >= 15 else b"") + b"".join(items)
    encoded, previous = [], 0
    for number, field in value.items():
        kind, data = _typed(field)
        encoded += [bytes([number - previous << 4 | kind]), data]
        previous = number
    return 12, b"".join(encoded) + b"\0"
