"""The all-to-all: pieces go from the ranks that read them to the ranks that own their rows."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from mpieof.parallel.pieces import Indices, Piece, as_array, cut, shifted, slices
from mpieof.parallel.team import MAX_MESSAGE_BYTES, Team


class _Offer(NamedTuple):
    """What a rank needs to know about a piece in order to receive it."""

    rows: Indices
    columns: Indices
    dtype: np.dtype
    order: Literal["C", "F"]

    @classmethod
    def of(cls, piece: Piece) -> "_Offer":
        down, across = np.abs(piece.values.strides)
        return cls(piece.rows, piece.columns, piece.values.dtype, "F" if down < across else "C")

    @property
    def nbytes(self) -> int:
        return len(self.rows) * len(self.columns) * self.dtype.itemsize

    def within(self, buffer: np.ndarray, offset: int) -> Piece:
        shape = len(self.rows), len(self.columns)
        values = np.ndarray(shape, self.dtype, buffer, offset, order=self.order)
        return Piece(self.rows, self.columns, values)


def deliver(
    team: Team,
    pieces: Iterable[Piece],
    bounds: np.ndarray,
    receive: Callable[[Piece], None],
    limit: int,
    total_bytes: int | None = None,
) -> None:
    """Hand each row of every rank's `pieces` to `receive` on the rank that owns it.

    Rank r owns the rows `bounds[r]:bounds[r + 1]`, and receives them numbered from 0. In one round
    a rank sends and receives about `limit` bytes at most, however the pieces fall. Ranks may have
    different numbers of pieces. Neither `pieces` nor `receive` may hold a collective; both may
    raise InputError, and both may reuse a piece's memory for the next one.
    """
    limit = min(limit, MAX_MESSAGE_BYTES)
    reading = _Reading(team, iter(pieces), bounds, receive, limit)
    post = _Post(team, limit)
    arrived: list[Piece] = []
    with closing(reading):
        while True:
            with team.agreed():
                for piece in _joined(arrived):
                    receive(piece)
                reading.advance()
            unread, unsent, done = team.sum(
                [not reading.ended, bool(reading.queues), reading.nbytes]
            )
            team.progress.update(int(done), total_bytes)
            if not unread and not unsent:
                break
            arrived = post.exchange(reading.queues) if unsent else []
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
    """One round of sending. Receivers choose what they take, so none is flooded."""

    def __init__(self, team: Team, limit: int) -> None:
        self._team, self._limit = team, limit
        self._outgoing = self._incoming = np.empty(0, np.uint8)

    def exchange(self, queues: dict[int, deque[Piece]]) -> list[Piece]:
        team = self._team
        mine = [_Offer.of(queues[r][0]) if r in queues else None for r in range(team.size)]
        affordable = self._within_limit(mine)
        theirs = team.alltoall([o if n else None for o, n in zip(mine, affordable, strict=True)])
        received = self._within_limit(theirs)
        sent = team.alltoall(received)
        if len(self._outgoing) < sum(sent):
            self._outgoing = np.empty(sum(sent), np.uint8)
        if len(self._incoming) < sum(received):
            self._incoming = np.empty(sum(received), np.uint8)
        for rank, parcel in _laid_out(mine, sent, self._outgoing):
            parcel.values[...] = queues[rank].popleft().values
            if not queues[rank]:
                del queues[rank]
        team.exchange(self._outgoing, sent, self._incoming, received)
        return [piece for _, piece in _laid_out(theirs, received, self._incoming)]

    def _within_limit(self, offers: list[_Offer | None]) -> list[int]:
        """The bytes of the offers that fit one round, at least one of them; 0 for the others."""
        sizes, total = [0] * len(offers), 0
        # Each rank starts with its neighbour, so that they do not all choose the same partners.
        for step in range(1, len(offers)):
            rank = (self._team.rank + step) % len(offers)
            if (offer := offers[rank]) and (total == 0 or total + offer.nbytes <= self._limit):
                sizes[rank] = offer.nbytes
                total += offer.nbytes
        return sizes


def _laid_out(
    offers: list[_Offer | None], sizes: list[int], buffer: np.ndarray
) -> Iterator[tuple[int, Piece]]:
    """The accepted offers as views of a buffer, one after another."""
    offset = 0
    for rank, (offer, size) in enumerate(zip(offers, sizes, strict=True)):
        if offer and size:
            yield rank, offer.within(buffer, offset)
            offset += size


def _joined(pieces: list[Piece]) -> Iterator[Piece]:
    """Pieces of the same rows side by side: single steps are slow to place one by one."""
    for _, group in groupby(pieces, lambda p: p.rows if isinstance(p.rows, range) else id(p)):
        first, *others = same = list(group)
        if others:
            columns = np.concatenate([as_array(piece.columns) for piece in same])
            yield Piece(first.rows, columns, np.concatenate([p.values.T for p in same]).T)
        else:
            yield first
