"""The all-to-all and the store that receives it."""

from threading import Semaphore

import numpy as np
import pytest

from mpieof import InputError
from mpieof.matrix.store import RowStore
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import Piece, slices


def tiles(matrix, rng):
    """The matrix in pieces of one of the layouts that readers produce."""
    m, n = matrix.shape
    rows = rng.permutation(m) if rng.random() < 0.3 else range(m)
    columns = rng.permutation(n) if rng.random() < 0.3 else range(n)
    order, height, width = rng.choice(["C", "F"]), rng.integers(1, m + 1), rng.integers(1, n + 1)
    for down in slices(m, height):
        for across in slices(n, width):
            these = rows[down] if isinstance(rows, range) else np.sort(rows[down])
            values = matrix[np.ix_(these, columns[across])]
            yield Piece(these, columns[across], np.asarray(values, order=order))


@pytest.mark.parametrize("seed", range(30))
def test_every_row_reaches_its_owner_bit_for_bit(team, tmp_path, seed):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, 40, 2)
    matrix = rng.standard_normal((m, n)).astype(rng.choice(["f4", "f8"]))
    mine = [piece for piece in tiles(matrix, rng) if rng.integers(team.size) == team.rank]
    rng = np.random.default_rng(seed)
    share = team.share(m)
    store = RowStore(len(share), n, matrix.dtype, rng.choice([1, 900, 10**6]), tmp_path)
    store.grow(len(share))
    deliver(team, mine, team.split(m), store.put, limit=rng.choice([100, 10**6]))
    rows = np.vstack([np.empty((0, n)), *(panel.copy() for _, panel in store.panels())])
    np.testing.assert_array_equal(rows, matrix[share.start : share.stop])
    assert not list(tmp_path.iterdir())


def test_a_rank_that_all_send_to_is_not_flooded(team, monkeypatch):
    rounds, exchange = [0], team.exchange

    def counting(outgoing, sent, incoming, received):
        rounds.append(max(sum(sent), sum(received)))
        exchange(outgoing, sent, incoming, received)

    monkeypatch.setattr(team, "exchange", counting)
    piece = Piece(range(1000), range(team.rank, team.rank + 1), np.ones((1000, 1)))
    sizes = []
    bounds = np.r_[0, [1000] * team.size]
    deliver(team, [piece], bounds, lambda got: sizes.append(got.values.size), limit=800)
    assert max(rounds) <= 800 + 40  # a parcel's header travels with its values
    assert sum(sizes) == (1000 * team.size if team.is_root else 0)


def test_an_even_round_makes_two_calls_and_pickles_nothing(team, monkeypatch):
    for pickling in ("alltoall", "allgather", "gather", "broadcast"):
        monkeypatch.setattr(team, pickling, None)
    rows = 100 * team.size
    pieces = [Piece(range(rows), range(i, i + 1), np.ones((rows, 1))) for i in range(10)]
    before = team.tally.collectives
    deliver(team, pieces, team.split(rows), lambda piece: None, limit=8 * rows)
    monkeypatch.undo()
    assert team.tally.collectives - before == (2 * 10 + 1 if team.size > 1 else 0)


def test_the_next_piece_is_read_while_the_last_travels(team, monkeypatch):
    read, exchange, overlapped = Semaphore(0), team.exchange, []

    def pieces():
        for column in range(3):
            yield Piece(range(team.size), range(column, column + 1), np.ones((team.size, 1)))
            read.release()

    def waiting(*buffers):
        overlapped.append(read.acquire(timeout=10))
        exchange(*buffers)

    monkeypatch.setattr(team, "exchange", waiting)
    deliver(team, pieces(), team.split(team.size), lambda piece: None, 10**6, overlap=True)
    assert overlapped == ([True] * 3 if team.size > 1 else [])


@pytest.mark.parametrize("overlap", [False, True])
def test_one_reader_s_error_reaches_every_rank(team, overlap):
    def pieces():
        yield Piece(range(8), range(team.rank, team.rank + 1), np.ones((8, 1)))
        if team.rank == team.size - 1:
            raise InputError("cut short")

    with pytest.raises(InputError, match="cut short"):
        deliver(team, pieces(), team.split(8), lambda piece: None, limit=1000, overlap=overlap)
