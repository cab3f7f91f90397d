"""Lending rows, so that ranks whose points were mostly land are not short of work."""

from collections.abc import Iterator

import numpy as np

from mpieof.matrix.store import RowStore
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import Piece, as_array, as_index, slices
from mpieof.parallel.team import Team

# Rows move only if the fullest rank has this much more than its share.
UNEVEN = 1.03


class Loan:
    """Evens out a store: ranks with too many rows lend their last ones to ranks with too few.

    The lent rows of all ranks are numbered in rank order, and so are the places that take them.
    """

    def __init__(self, team: Team, store: RowStore, limit: int) -> None:
        self._team, self._limit = team, limit
        counts = np.array(team.allgather(store.count))
        fair = np.diff(team.split(counts.sum()))
        excess = counts - fair if counts.max() > UNEVEN * fair.max() else 0 * counts
        self._lenders = np.r_[0, np.cumsum(excess.clip(0))]
        borrowers = np.r_[0, np.cumsum((-excess).clip(0))]
        self._kept = store.count - max(0, int(excess[team.rank]))
        borrowed = [np.empty(0, np.int64)]

        def lent() -> Iterator[Piece]:
            if excess[team.rank] > 0:
                for first, panel in store.panels(self._kept):
                    number = int(self._lenders[team.rank]) + first - self._kept
                    yield Piece(range(number, number + len(panel)), range(store.width), panel)

        def borrow(piece: Piece) -> None:
            borrowed.append(as_array(piece.rows) + borrowers[team.rank])
            store.append(piece.values)

        if excess.any():
            deliver(team, lent(), borrowers, borrow, limit)
        self._borrowed = np.concatenate(borrowed)
        store.truncate(self._kept + len(self._borrowed))

    def bring_home(self, left: np.ndarray, points: np.ndarray, maps: np.ndarray) -> None:
        """Put `left`, which has a row for each stored row, into `maps[:, points]` of its owners."""

        def put(first: int, rows: np.ndarray) -> None:
            for part in slices(len(rows), 2**14 // len(maps)):  # a transpose must fit the cache
                maps[:, as_index(points[first + part.start : first + part.stop])] = rows[part].T

        put(0, left[: self._kept])
        if self._lenders[-1]:
            order = np.argsort(self._borrowed)
            piece = Piece(self._borrowed[order], range(len(maps)), left[self._kept :][order])

            def receive(piece: Piece) -> None:
                put(self._kept + int(piece.rows[0]), piece.values)

            deliver(self._team, [piece], self._lenders, receive, self._limit)
