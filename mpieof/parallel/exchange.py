"""The all-to-all: pieces go from the ranks that read them to the ranks that own their rows."""

import struct
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from itertools import groupby
from typing import Literal

import numpy as np

from mpieof.errors import InputError
from mpieof.parallel.pieces import Indices, Piece, as_array, cut, shifted, slices
from mpieof.parallel.team import MAX_MESSAGE_BYTES, Team

# A parcel is this header, the indices that are not ranges, and the values. The header has the first
# row and the number of rows, the same for the columns, the values' type, and whether they lie by
# columns.
_HEADER = struct.Struct("4q7s?")
_ORDERS: tuple[Literal["C"], Literal["F"]] = "C", "F"
_LISTED = -1  # in place of the first index


def deliver(
    team: Team,
    pieces: Iterable[Piece],
    bounds: np.ndarray,
    receive: Callable[[Piece], None],
    limit: int,
    total_bytes: int | None = None,
    *,
    join: bool = True,
    overlap: bool = False,
) -> None:
    """Hand each row of every rank's `pieces` to `receive` on the rank that owns it.

    Rank r owns the rows `bounds[r]:bounds[r + 1]`, and receives them numbered from 0. In one round
    a rank sends and receives about `limit` bytes at most, however the pieces fall. Ranks may have
    different numbers of pieces. Neither `pieces` nor `receive` may hold a collective; both may
    raise InputError, and both may reuse a piece's memory for the next one.

    With `join`, the pieces of a round that have the same rows arrive as one. With `overlap`, the
    next piece is read on another thread while the last one travels, but `pieces` and `receive`
    still never run at the same time.
    """
    limit = min(limit, MAX_MESSAGE_BYTES // 2)
    reading = _Reading(team, iter(pieces), bounds, receive, limit)
    post = _Post(team, limit)
    arrived: list[Piece] = []
    ahead = None
    with closing(reading), ThreadPoolExecutor(1) as reader:
        while True:
            failure = None
            try:
                if ahead:
                    ahead.result()
                for piece in _joined(arrived) if join else arrived:
                    receive(piece)
                if not ahead:
                    reading.advance()
            except InputError as error:
                failure = error
            failed, busy, done = post.announce(reading, failure is not None)
            if failed:
                with team.agreed():
                    if failure:
                        raise failure
            team.progress.update(done, total_bytes)
            if not busy:
                break
            arrived, ahead = [], None
            if post.pack(reading.queues):
                if overlap:
                    ahead = reader.submit(copy_context().run, reading.advance)
                arrived = post.exchange()
    team.tally.matrix_bytes += reading.nbytes


class _Reading:
    """This rank's pieces: its own rows are received at once, and the others wait in queues."""

    def __init__(
        self,
        team: Team,
        pieces: Iterator[Piece],
        bounds: np.ndarray,
        receive: Callable[[Piece], None],
        limit: int,
    ) -> None:
        self._rank, self._pieces, self._bounds = team.rank, pieces, bounds
        self._receive, self._limit = receive, limit
        self.queues: dict[int, deque[Piece]] = {}
        self.ended = False
        self.nbytes = 0

    def advance(self) -> None:
        """Read until there is something to send, or for one round's worth."""
        enough = self.nbytes + self._limit
        while not (self.queues or self.ended or self.nbytes >= enough):
            piece = next(self._pieces, None)
            if piece is None:
                self.ended = True
            elif piece.values.size:
                self.nbytes += piece.values.nbytes
                self._sort(piece)

    def close(self) -> None:
        """Let the reader close its files now: an error's traceback may keep it for long."""
        if isinstance(self._pieces, Generator):
            self._pieces.close()

    def _sort(self, piece: Piece) -> None:
        for owner, (rows, columns, values) in cut(piece, self._bounds):
            rows = shifted(rows, -int(self._bounds[owner]))
            if owner == self._rank:
                self._receive(Piece(rows, columns, values))
            else:
                parts = slices(len(rows), self._limit // values[0].nbytes)
                self.queues[owner] = deque(Piece(rows[p], columns, values[p]) for p in parts)


class _Post:
    """The rounds of sending. Each makes two job-wide calls, or three if a rank may be flooded."""

    def __init__(self, team: Team, limit: int) -> None:
        self._team, self._limit = team, limit
        self._outgoing = self._incoming = np.empty(0, np.uint8)
        # The bytes of this round's parcel for and from each rank, and of each rank's largest.
        self._sent = self._received = self._largest = np.zeros(team.size, np.int64)

    def announce(self, reading: _Reading, failed: bool) -> tuple[int, int, int]:
        """Offer the next parcels. Returns the failed ranks, the busy ones, and the bytes read."""
        sizes = np.zeros(self._team.size, np.int64)
        for rank, queue in reading.queues.items():
            sizes[rank] = _parcel_bytes(queue[0])
        self._sent = self._within_limit(sizes)
        news = np.empty((self._team.size, 5), np.int64)
        news[:, 0] = self._sent
        busy = bool(reading.queues) or not reading.ended
        news[:, 1:] = self._sent.max(), failed, busy, reading.nbytes
        news = self._team.swap(news)
        self._received, self._largest = news[:, 0], news[:, 1]
        failures, readers, nbytes = news[:, 2:].sum(axis=0).tolist()
        return failures, readers, nbytes

    def pack(self, queues: dict[int, deque[Piece]]) -> bool:
        """Take the parcels that go in this round from the queues. Says whether any rank has one."""
        if not self._largest.any():
            return False
        # No rank can be offered more than the largest parcels of all the others.
        if self._largest.sum() - self._largest.min() > self._allowance:
            self._received = self._within_limit(self._received)
            self._sent = self._team.swap(self._received)
        if len(self._outgoing) < self._sent.sum():
            self._outgoing = np.empty(self._sent.sum(), np.uint8)
        for rank, parcel in _parcels(self._outgoing, self._sent):
            _pack(queues[rank].popleft(), parcel)
            if not queues[rank]:
                del queues[rank]
        return True

    def exchange(self) -> list[Piece]:
        """Send what has been packed. The pieces that arrive last until the next exchange."""
        sent, received = self._sent, self._received
        if len(self._incoming) < received.sum():
            self._incoming = np.empty(received.sum(), np.uint8)
        self._team.exchange(self._outgoing, sent.tolist(), self._incoming, received.tolist())
        return [_unpack(parcel) for _, parcel in _parcels(self._incoming, received)]

    @property
    def _allowance(self) -> int:
        """The limit, with a margin for headers and for rows that divide unevenly."""
        return self._limit + self._limit // 8

    def _within_limit(self, sizes: np.ndarray) -> np.ndarray:
        """The sizes that fit one round, at least one of them, with 0 for the others."""
        # Each rank starts with its neighbour, so that they do not all choose the same partners.
        turns = np.roll(sizes, -self._team.rank)
        totals = turns.cumsum()
        return np.roll(turns * ((totals <= self._allowance) | (totals == turns)), self._team.rank)


def _parcels(buffer: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The parts of a buffer that are not empty, each with its rank."""
    ranks, ends = np.flatnonzero(sizes), sizes.cumsum()
    for rank, end, size in np.c_[ranks, ends[ranks], sizes[ranks]].tolist():
        yield rank, buffer[end - size : end]


def _parcel_bytes(piece: Piece) -> int:
    listed = sum(len(indices) for indices in piece[:2] if not isinstance(indices, range))
    return _HEADER.size + 8 * (listed + -(-piece.values.nbytes // 8))


def _pack(piece: Piece, parcel: np.ndarray) -> None:
    values, offset, spans = piece.values, _HEADER.size, []
    for indices in piece.rows, piece.columns:
        spans += [indices.start if isinstance(indices, range) else _LISTED, len(indices)]
        if not isinstance(indices, range):
            np.ndarray(len(indices), np.int64, parcel, offset)[...] = indices
            offset += 8 * len(indices)
    by_columns = abs(values.strides[0]) < abs(values.strides[1])
    _HEADER.pack_into(parcel.data, 0, *spans, values.dtype.str.encode(), by_columns)
    np.ndarray(values.shape, values.dtype, parcel, offset, order=_ORDERS[by_columns])[...] = values


def _unpack(parcel: np.ndarray) -> Piece:
    top, height, left, width, dtype, by_columns = _HEADER.unpack_from(parcel.data)
    offset, axes = _HEADER.size, list[Indices]()
    for first, count in (top, height), (left, width):
        if first == _LISTED:
            axes.append(np.frombuffer(parcel.data, np.int64, count, offset).copy())
            offset += 8 * count
        else:
            axes.append(range(first, first + count))
    shape, kind = (height, width), np.dtype(dtype.rstrip(b"\0").decode())
    return Piece(
        axes[0], axes[1], np.ndarray(shape, kind, parcel, offset, order=_ORDERS[by_columns])
    )


def _joined(pieces: list[Piece]) -> Iterator[Piece]:
    """Pieces of the same rows side by side: single steps are slow to place one by one."""
    for _, group in groupby(pieces, lambda p: p.rows if isinstance(p.rows, range) else id(p)):
        first, *others = same = list(group)
        if others:
            columns = np.concatenate([as_array(piece.columns) for piece in same])
            yield Piece(first.rows, columns, np.concatenate([p.values.T for p in same]).T)
        else:
            yield first
