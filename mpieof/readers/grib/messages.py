"""Where the fields of a GRIB file lie, and their values.

The sections are those of the WMO Manual on Codes, volume I.2, FM 92. All that is in them but the
date is left to ecCodes.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import eccodes
import numpy as np

from mpieof.errors import InputError, blaming

MISSING = np.float32(9.969209968386869e36)  # NetCDF's, since ecCodes's own 9999 may be data
_END = b"7777"
_LONGEST_HEADING = 256  # of a bulletin, which may stand between messages
_GRID, _BITMAP, _DATA = 3, 6, 7  # sections of GRIB 2
_EARLIER_BITMAP = 254
# ecCodes decodes some other packings only to doubles.
_DECODED_TO_FLOAT = (
    "grid_simple",
    "grid_ccsds",
    "grid_complex",
    "grid_complex_spatial_differencing",
)

Sections = dict[int, tuple[int, int]]  # the start and the length of each, by its number


class Place(NamedTuple):
    """Where a field is. A message of GRIB 2 may hold several."""

    path: str
    offset: int
    size: int
    field: int = 0

    def __str__(self) -> str:
        return f"{self.path}: the message at byte {self.offset:,}"


class Heading(NamedTuple):
    """What comes before a field's values."""

    coded: bytes  # all of it, for ecCodes
    grid: bytes
    date: tuple[int, ...]  # the year, month, day, hour and minute of the analysis
    undated: bytes  # all else that says what the field is


def reading(subject: object) -> AbstractContextManager[None]:
    """Blame a file for the errors of ecCodes."""
    return blaming(f"{subject} cannot be read", eccodes.CodesInternalError)


def find_messages(path: str) -> np.ndarray:
    """(messages, 2): offsets and sizes, found by hopping from each message to the next."""
    damaged = InputError(f"{path} is cut short or damaged. Download or write it again.")
    with blaming(path), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        try:
            found = list(eccodes.codes_extract_offsets_sizes(path, eccodes.CODES_PRODUCT_GRIB))
        except eccodes.CodesInternalError:
            raise damaged from None
        # ecCodes passes over whatever does not begin as a message does.
        ends = [0, *(offset + size for offset, size in found)]
        starts = [*(offset for offset, _ in found), os.fstat(file.fileno()).st_size]
        for end, start in zip(ends, starts, strict=True):
            between = os.pread(file.fileno(), min(max(start - end, 0), 2**20), end).strip(b"\0")
            remains = _END in between or (between and b"GRIB".startswith(between[:4]))
            if start < end or remains or len(between) > _LONGEST_HEADING or start - end > 2**20:
                raise damaged
    return np.array(found, np.int64).reshape(-1, 2)


def headings(descriptor: int, place: Place) -> list[Heading]:
    """The heading of each field of a message."""

    def read(start: int, length: int) -> bytes:
        return os.pread(descriptor, length, place.offset + start)

    start = read(0, 16)
    if start[7] == 1:
        product = read(8, int.from_bytes(start[8:11])).ljust(28, b"\0")
        after = 8 + len(product)
        grid = read(after, int.from_bytes(read(after, 3))) if product[7] & 0x80 else b""
        date = 100 * (product[24] - 1) + product[12], *product[13:17]
        coded = read(0, min(place.size, after + len(grid) + 16))
        return [Heading(coded, grid or product[4:7], date, product[:12] + product[17:] + grid)]
    found = []
    for sections in _fields(read, place):
        field = {n: read(*where) for n, where in sections.items() if n < _BITMAP}
        identity, coded = field[1], start + b"".join(field.values())
        undated = [
            start[6:8],
            identity[:12],
            identity[18:],
            *(field.get(n, b"") for n in (2, 3, 4)),
        ]
        date = int.from_bytes(identity[12:14]), *identity[14:18]
        found.append(Heading(coded, field[_GRID], date, b"".join(undated)))
    return found


def _fields(read: Callable[[int, int], bytes], place: Place) -> list[Sections]:
    """The sections of each field of a GRIB 2 message. Those that a field omits are the last's."""
    fields, sections, start, bitmap = [], Sections(), 16, (0, 0)
    while start < place.size - len(_END):
        head = read(start, 6)
        length, number = int.from_bytes(head[:4]), head[4]
        if not (length >= 5 and 0 < number <= _DATA):
            break
        sections[number] = start, length
        if number == _BITMAP and head[5] == 0:
            bitmap = start, length
        elif number == _BITMAP and head[5] == _EARLIER_BITMAP:
            sections[number] = bitmap
        elif number == _DATA:
            fields.append(dict(sorted(sections.items())))
        start += length
    if start != place.size - len(_END) or not fields or fields[0].keys() | {2} != set(range(1, 8)):
        raise InputError(f"{place} is damaged. Download or write the file again.")
    return fields


@contextmanager
def handle_of(message: bytes, heading_only: bool = False) -> Iterator[int]:
    """ecCodes's handle of a message."""
    handle = eccodes.codes_new_from_message(message, partial=heading_only)
    try:
        yield handle
    finally:
        eccodes.codes_release(handle)


def message_at(place: Place) -> bytes:
    """A field as a message of its own."""
    with open(place.path, "rb", buffering=0) as file:  # noqa: PTH123
        message = os.pread(file.fileno(), place.size, place.offset)
    if len(message) < place.size or not (message.startswith(b"GRIB") and message.endswith(_END)):
        raise InputError(f"{place} is cut short or damaged. Download or write the file again.")
    if message[7] == 1:
        return message
    fields = _fields(lambda start, length: message[start : start + length], place)
    if len(fields) == 1:
        return message
    body = b"".join(message[at : at + length] for at, length in fields[place.field].values())
    return message[:8] + (16 + len(body) + len(_END)).to_bytes(8) + body + _END


def values_at(place: Place, count: int) -> np.ndarray:
    """A field's `count` values in their stored order, with MISSING where it has none."""
    with reading(place), handle_of(message_at(place)) as handle:
        if (size := eccodes.codes_get_size(handle, "values")) != count:
            raise InputError(f"{place} has {size:,} values for {count:,} points. Write it again.")
        eccodes.codes_set_double(handle, "missingValue", float(MISSING))
        if eccodes.codes_get_string(handle, "packingType") in _DECODED_TO_FLOAT:
            return eccodes.codes_get_float_array(handle, "values")
        return eccodes.codes_get_double_array(handle, "values").astype(np.float32)
