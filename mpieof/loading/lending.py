"""Lending rows, so that ranks whose points were mostly land are not short of work."""

from collections.abc import Iterator

import numpy as np

from mpieof.loading.field import Field
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import Piece, as_array, as_index, slices
from mpieof.parallel.team import Team

# Rows move only if the fullest rank has this much more than its share.
UNEVEN = 1.03


def even_out(team: Team, field: Field, limit: int) -> None:
    """Have ranks with too many rows lend their last ones to ranks with too few."""
    store = field.store
    counts = np.array(team.allgather(store.count))
    fair = np.diff(team.split(counts.sum()))
    if counts.max() <= UNEVEN * fair.max():
        return

    # The lent rows of all ranks are numbered in rank order, and so are the places that take them.
    excess = counts - fair
    first_lent = int(excess[: team.rank].clip(0).sum())
    places = np.r_[0, np.cumsum((-excess).clip(0))]
    kept = min(store.count, int(fair[team.rank]))
    lent = range(first_lent, first_lent + store.count - kept)
    points, arrivals = np.empty((fair[team.rank] - kept, 1), np.int64), [np.empty(0, np.int64)]

    def lent_rows() -> Iterator[Piece]:
        for first, panel in store.panels(kept) if lent else ():
            yield Piece(lent[first - kept :][: len(panel)], range(store.width), panel)

    def borrow(piece: Piece) -> None:
        arrivals.append(as_array(piece.rows))
        store.append(piece.values)

    def label(piece: Piece) -> None:
        points[as_index(piece.rows)] = piece.values

    deliver(team, lent_rows(), places, borrow, limit)
    deliver(team, [Piece(lent, range(1), field.row_points[kept:, None])], places, label, limit)
    field.row_points = np.r_[field.row_points[:kept], points[np.concatenate(arrivals), 0]]
    store.truncate(len(field.row_points))


def on_grid(team: Team, field: Field, by_row: np.ndarray, limit: int, spent: bool) -> np.ndarray:
    """(vectors, this rank's points) maps, from (stored rows, vectors) values. Collective.

    If the caller has no more use for those, they are `spent`, and the maps may take their memory.
    """
    count, mine, points = by_row.shape[1], field.points, field.row_points
    if spent and not team.sum(int(not np.array_equal(points, as_array(mine)))):
        return by_row.T  # every rank has a row for each of its points, in their order
    maps = np.empty((count, len(mine)), np.promote_types(by_row.dtype, np.float64))
    maps[:, np.isnan(field["weights"])] = np.nan

    def put(piece: Piece) -> None:
        for part in slices(len(piece.rows), 2**14 // count):  # a transpose must fit the cache
            maps[:, as_index(piece.rows[part])] = piece.values[part].T

    own = int(np.count_nonzero((points >= mine.start) & (points < mine.stop)))
    put(Piece(points[:own] - mine.start, range(count), by_row[:own]))
    borrowed = own + np.argsort(points[own:])
    deliver(
        team, [Piece(points[borrowed], range(count), by_row[borrowed])], field.owners, put, limit
    )
    return maps
