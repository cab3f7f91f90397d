"""The reading of a source, with what it has declared held against what it holds."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from mpieof.climate.screening import FillCheck, RangeCheck
from mpieof.errors import InputError
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import Piece
from mpieof.parallel.team import Team
from mpieof.readers.source import Source


def read_checked(
    team: Team,
    source: Source,
    owners: np.ndarray,
    receive: Callable[[Piece], None],
    limit: int,
    total_bytes: int,
) -> None:
    """`deliver` a source's pieces, and then refuse it if they cannot be trusted."""

    def read() -> None:
        with closing(source.read(team, limit)) as pieces:
            deliver(team, pieces, owners, receive, limit, total_bytes)
        if source.regroup(team, limit):
            read()

    if (checks := (raw := source.raw).checks) is None:
        read()
        return
    raw.range_check, fills = RangeCheck(checks.valid_range), FillCheck(bool(raw.packing))
    raw.rejected, markers = 0, _markers(checks.missing_value, raw.dtype)

    def screen(piece: Piece) -> Piece:
        if markers.size and (missing := np.isin(piece.values, markers)).any():
            piece = piece._replace(values=np.where(missing, np.nan, piece.values))
        if "none" not in checks.missing_value:
            fills.note(piece.values)
        return piece

    raw.screen = screen
    try:
        read()
    except InputError:
        checks.confirm_unchanged()  # a file that has changed may fail in any way
        raise
    checks.confirm_unchanged()
    source.rejected = raw.rejected
    found = team.gather((raw.range_check, fills))

    def judge() -> None:
        RangeCheck.judge([ranges for ranges, _ in found], source.name)
        FillCheck.judge([extremes for _, extremes in found], source.name)

    team.on_root(judge)


def _markers(words: tuple[str, ...], dtype: np.dtype) -> np.ndarray:
    """The numbers that the user calls missing, also as they are if the data was once float32."""
    given = np.array([float(word) for word in words if word != "none"])
    with np.errstate(over="ignore"):
        return np.r_[given, given.astype(np.float32)].astype(dtype)
