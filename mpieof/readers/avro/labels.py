"""Labels as one text of lines. There may be millions, so none becomes a Python string.

All ranks wait while rank 0 sorts them. Python's and NumPy's sorts of strings take three to four
times the instructions and the memory of the radix sort here.
"""

from collections.abc import Iterator

import numpy as np

from mpieof.parallel.pieces import slices
from mpieof.readers.binary import windows
from mpieof.runtime.sizes import KIB, MIB

MAX_LABEL_BYTES = 64 * KIB
_FORBIDDEN = "\0\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # NUL, and what `splitlines` also breaks at
_NEWLINE = ord("\n")
_LEADING_BYTES = np.array([2**64 - 256 ** (8 - count) for count in range(9)], np.uint64)


def are_lines(text: bytes, count: int) -> bool:
    """Whether `text` is `count` lines of UTF-8, to every reader."""
    try:
        decoded = text.decode()
    except UnicodeDecodeError:
        return False
    return text.count(b"\n") == count and not any(map(decoded.__contains__, _FORBIDDEN))


def as_lines(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> bytes:
    """The bytes between each start and its end, as a line each."""
    lengths = ends - starts
    width = int(lengths.max()) + 1
    if starts.max() + width > len(data):
        data = np.concatenate([data, np.zeros(width, np.uint8)])
    lines = windows(data, starts, width)
    if lengths.min() == width - 1:
        lines[:, -1] = _NEWLINE
        return lines.tobytes()
    lines[np.arange(len(lines)), lengths] = _NEWLINE
    return lines[np.arange(width) <= lengths[:, None]].tobytes()


class RepeatedLabel(Exception):
    """Its arguments are the label and two of its places."""


class Labels:
    """The lines of some texts, numbered from 0."""

    def __init__(self, texts: list[bytearray]) -> None:
        """Empties `texts` as it goes, to hold them only once."""
        joined = bytearray()
        while texts:
            joined += texts.pop(0)
        joined += bytes(MAX_LABEL_BYTES + 8)  # so that a window may start at any label
        self._data = np.frombuffer(joined, np.uint8)
        self._bounds = np.zeros(joined.count(b"\n") + 1, np.min_scalar_type(-2 * len(joined)))
        found = 1
        for part in slices(len(joined), MIB):
            ends = np.flatnonzero(self._data[part] == _NEWLINE) + part.start + 1
            self._bounds[found : found + len(ends)] = ends
            found += len(ends)

    def lines(self, which: np.ndarray) -> Iterator[bytes]:
        """The text of these labels, in parts."""
        for part in slices(len(which), MIB // int(np.diff(self._bounds).max())):
            yield as_lines(self._data, self._bounds[which[part]], self._bounds[which[part] + 1] - 1)

    def _keys(self, which: np.ndarray, depth: int) -> np.ndarray:
        """Eight bytes of each label from `depth` on, as a number. Past its end they are zero."""
        keys = np.empty(len(which), np.uint64)
        for part in slices(len(which), 2**15):
            ends = self._bounds[which[part] + 1] - 1
            starts = np.minimum(self._bounds[which[part]] + depth, ends)
            words = windows(self._data, starts, 8).view(">u8")[:, 0]
            keys[part] = words & _LEADING_BYTES[np.minimum(ends - starts, 8)]
        return keys

    def text_order(self) -> np.ndarray:
        """The labels' numbers in the order of their code points, which is that of their bytes.

        They are sorted by eight bytes at a time, each round taking only those that still tie.
        """
        order = np.arange(len(self._bounds) - 1, dtype=self._bounds.dtype)
        tied, groups, depth = order.copy(), None, 0  # `tied` holds places in `order`
        while len(tied):
            keys = self._keys(order[tied], depth)
            low, high = int(keys.min()), int(keys.max())
            shared = (64 - (low ^ high).bit_length()) // 8
            if shared and high & 255:  # what all have in common would waste the key
                depth += shared
                continue
            if (keys[1:] < keys[:-1]).any():
                ranking = np.argsort(keys) if groups is None else np.lexsort((keys, groups))
                order[tied], keys = order[tied][ranking], keys[ranking]
                del ranking
            same = keys[1:] == keys[:-1]
            if groups is not None:
                same &= groups[1:] == groups[:-1]
            if (repeated := same & (keys[1:].astype(np.uint8) == 0)).any():  # both have ended
                i = repeated.argmax()
                pair = np.sort(order[tied[i : i + 2]])
                raise RepeatedLabel(next(self.lines(pair[:1]))[:-1].decode(), *pair.tolist())
            follows, leads = np.r_[False, same], np.r_[same, False]
            groups = np.cumsum(~follows[follows | leads], dtype=order.dtype)
            tied, depth = tied[follows | leads], depth + 8
        return order
