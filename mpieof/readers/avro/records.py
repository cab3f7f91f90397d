"""Avro records as NumPy arrays, without a Python object for any value."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fastavro
import numpy as np

from mpieof.errors import InputError
from mpieof.matrix.kernels.choice import BuildError
from mpieof.readers.avro.container import Extent
from mpieof.readers.avro.labels import MAX_LABEL_BYTES, are_lines, as_lines
from mpieof.readers.avro.schema import Choice
from mpieof.readers.binary import Damage, Stream, windows, zigzag
from mpieof.runtime.sizes import KIB, MIB, counted

_WINDOW_BYTES = MIB  # short records are decoded this many bytes at a time, within the cache
SHORT_RECORD_BYTES = 32 * KIB
_RECORDS_BETWEEN_TRIES = 1000  # after `read_regular` has met an irregular one
_ITEMS_AT_ONCE = 2**17


class Records:
    """Reads the records of a span in turn, and adds their labels to `labels`, a line each."""

    def __init__(self, span: Extent, labels: bytearray) -> None:
        self._span, self._shape, self._labels = span, span.header.shape, labels
        self._stream = Stream(span.data())
        self._label: str | None = None  # of the record being read, once it is known
        self._start = len(labels)
        self._pause = 0
        tag_bytes = len(self._shape.item_tag or b"")
        self._item = np.dtype([("tag", "u1", tag_bytes), ("value", self._shape.dtype)])

    def _place(self) -> str:
        if self._label is not None:
            return f"the record {self._label!r}"
        if len(self._labels) == self._start:
            return "the first record of a block"
        last = self._labels[self._labels.rfind(b"\n", 0, -1) + 1 : -1]
        return f"the record after {last.decode()!r}"

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self._span.header.path}: {self._place()} {problem}")

    @contextmanager
    def whole(self) -> Iterator[None]:
        """Surrounds the reading of all the records, and checks that nothing is left."""
        with self.blamed():
            yield
            self._stream.finish()
            if self._span.damage:
                raise Damage

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns damage into an error that names the file and the record."""
        try:
            yield
        except Damage as error:
            raise InputError(
                f"{self._span.header.path} is damaged at or near {self._place()}: "
                f"{self._span.damage or error}. Restore the file, or write it again."
            ) from error

    # Any one record

    def read_one(self, length: int | None = None, model: str = "") -> Iterator[np.ndarray]:
        """The next record's values in runs. There must be `length`, as in the record `model`."""
        count: int | None = 0
        for role, choice in self._shape.fields:
            if role == "other":
                self._decoded(choice.schema)
            elif role == "label":
                self._read_label(choice)
            elif not self._has(choice):
                count = None
            else:
                count = 0
                for run in self._runs():
                    count += len(run)
                    if length is None or count <= length:
                        yield run
        if not count:
            raise self._refusal("has no values. Leave it out, or fill its array with NaN.")
        if length not in (None, count):
            raise self._refusal(
                f"has {counted(count, 'value')}, but {model} has {length:,}. "
                "All arrays must have the same length."
            )
        self._labels += f"{self._label}\n".encode()
        self._label = None

    def read_label(self) -> None:
        """Read the next record only as far as its label. Nothing after it can then be read."""
        for role, choice in self._shape.fields:
            if role == "label":
                self._read_label(choice)
                self._labels += f"{self._label}\n".encode()
                return
            if role == "other":
                self._decoded(choice.schema)
            elif self._has(choice):
                deque(self._runs(), maxlen=0)

    def _has(self, choice: Choice) -> bool:
        return not choice.tag or self._stream.read(1) == choice.tag

    def _decoded(self, schema: Any) -> Any:
        try:
            return fastavro.schemaless_reader(self._stream, schema)  # type: ignore[arg-type]
        except (ValueError, LookupError, ArithmeticError, EOFError, RecursionError) as error:
            raise Damage(f"a field does not match the schema ({error})") from error

    def _read_label(self, choice: Choice) -> None:
        if not self._has(choice):
            raise self._refusal("has a null label. Give every record a label.")
        if (size := self._stream.integer()) > MAX_LABEL_BYTES:
            raise Damage(f"a label claims {size:,} bytes, and the limit is {MAX_LABEL_BYTES:,}")
        label = self._stream.read(size)
        self._label = label.decode(errors="backslashreplace")
        if not are_lines(label + b"\n", 1):
            raise self._refusal(
                "has a line break, a NUL or invalid UTF-8 in its label. Make it one line of text."
            )

    def _runs(self) -> Iterator[np.ndarray]:
        while count := self._stream.integer():
            if count < 0:  # a block of the array that also gives its size in bytes
                count = -count
                self._stream.integer()
            while count:
                run = self._run(min(count, _ITEMS_AT_ONCE))
                count -= len(run)
                yield run

    def _run(self, count: int) -> np.ndarray:
        """Between one and `count` items."""
        shape, stream, item = self._shape, self._stream, self._item
        if shape.item_tag is None:
            return self._one_by_one(count)
        stream.require(1 if shape.item_tag else item.itemsize)
        data = stream.peek(item.itemsize)
        items = np.frombuffer(data, item, min(count, len(data) // item.itemsize))
        if not shape.item_tag or (len(items) and (items["tag"] == shape.item_tag[0]).all()):
            stream.skip(items.nbytes)
            return items["value"]
        from mpieof.matrix.kernels.decoding import untag

        values = np.empty(count, shape.dtype)
        try:
            used, count = untag(data, shape.item_tag[0], shape.null_tag, values)
        except BuildError:
            return self._one_by_one(count)
        if not count:
            stream.require(item.itemsize)
            raise Damage("an item is neither a number nor null")
        stream.skip(used)
        return values[:count]

    def _one_by_one(self, count: int) -> np.ndarray:
        return np.array([self._decoded(self._shape.items) for _ in range(count)], self._shape.dtype)

    # Many short records at once

    def read_regular(self, out: np.ndarray) -> int:
        """Fill the first rows of `out` from records laid out in the plainest way; say how many.

        Such a record is a label and an array in one block with no nulls, so the label's length
        gives the record's. All the bytes that this assumes are checked afterwards.
        """
        fields, size = self._shape.fields, out.shape[1] * self._item.itemsize
        self._pause -= 1
        if self._pause > 0 or size > SHORT_RECORD_BYTES:
            return 0
        if len(fields) != 2 or self._shape.item_tag is None:
            return 0
        tags = {role: choice.tag for role, choice in fields}
        head = tags["array"] + zigzag(out.shape[1])
        array_bytes, array_leads = len(head) + size + 1, fields[0].role == "array"
        lead = array_leads * array_bytes + len(tags["label"])  # before the label's length
        view = self._stream.peek(_WINDOW_BYTES)[:_WINDOW_BYTES]
        data = np.frombuffer(view, np.uint8)
        bounds = _guess_bounds(view, lead, array_bytes + len(tags["label"]), len(out))
        starts, ends = bounds[:-1], bounds[1:]
        count = 0
        if len(starts):
            marks = starts + lead
            two_bytes = data[marks] >> 7
            arrays = _lines_at(data, starts if array_leads else ends - array_bytes, array_bytes)
            items = arrays[:, len(head) : -1].view(self._item)
            regular = (arrays[:, -1] == 0) & (data[marks] & 1 == 0)
            regular &= data[marks + two_bytes] < 128
            for i, byte in enumerate(head):
                regular &= arrays[:, i] == byte
            if tags["label"]:
                regular &= data[marks - 1] == tags["label"][0]
            if self._shape.item_tag:
                regular &= (items["tag"] == self._shape.item_tag[0]).all(axis=(1, 2))
            count = len(starts) if regular.all() else int(regular.argmin())
        if count:
            label_ends = ends if array_leads else ends - array_bytes
            text = as_lines(data, (marks + two_bytes + 1)[:count], label_ends[:count])
            if are_lines(text, count):
                out[:count] = items["value"][:count]
                self._labels += text
                self._stream.skip(int(bounds[count]))
            else:
                count = 0
        if count < max(len(starts), 1):
            self._pause = _RECORDS_BETWEEN_TRIES
        return count


def _lines_at(data: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """The `windows` at these starts, which need no copy if they are evenly spaced."""
    steps = np.diff(starts)
    if len(steps) and (steps == steps[0]).all():
        return np.ndarray((len(starts), width), np.uint8, data, starts[0], (steps[0], 1))
    return windows(data, starts, width)


def _guess_bounds(data: memoryview, lead: int, fixed: int, most: int) -> np.ndarray:
    """Bounds of up to `most` records of `fixed` bytes and a label, whose length is at `lead`."""
    last = len(data) - 1
    if lead < last and data[lead] < 128:  # labels are often all of one length
        size = fixed + 1 + (data[lead] >> 1)
        if (np.frombuffer(data, np.uint8)[lead::size] == data[lead]).all():
            return np.arange(min(most, len(data) // size) + 1) * size
    marks, mark, step = [lead], lead, fixed + 1
    while mark < last:
        byte = data[mark]
        mark += step + (byte >> 1 if byte < 128 else (byte >> 1) - 63 + (data[mark + 1] << 6))
        marks.append(mark)
    bounds = np.array(marks[: most + 1]) - lead
    return bounds[bounds <= len(data)]
