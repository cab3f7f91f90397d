"""Plain matrices as Inputs. They have rows and columns, and no axes to select from."""

from collections.abc import Iterator
from hashlib import sha1
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.selection import is_time_term
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.time.joining import join
from mpieof.errors import InputError
from mpieof.options import Options, flag_of
from mpieof.parallel.pieces import Piece
from mpieof.parallel.team import Team
from mpieof.readers.plain.array import ArraySource
from mpieof.readers.source import Input, Source
from mpieof.readers.weights import matrix_weighting


def open_hdf5_matrix(team: Team, locations: list[str], name: str, options: Options) -> Input:
    """HDF5 files without NetCDF's dimensions, and MATLAB 7.3 files."""
    from mpieof.readers.hdf5.matrix import Hdf5Source

    word, time_first = options.var[0] if options.var else None, _has_time_first(name, options)
    source = Hdf5Source(team, list(map(Path, locations)), word, time_first)
    return _undated(team, source, TimeAxis.plain(source.steps), name, options)


def open_parquet_matrix(team: Team, locations: list[str], name: str, options: Options) -> Input:
    """Parquet files, or Spark directories of them."""
    from mpieof.readers.parquet import open_parquet

    time_first = _has_time_first(name, options)
    stored = open_parquet(team, list(map(Path, locations)))
    source = _Transposed(stored, stored.steps) if time_first else stored
    steps = stored.grid.size if time_first else stored.steps
    return _undated(team, source, TimeAxis.plain(steps), name, options)


def open_avro_matrix(team: Team, locations: list[str], name: str, options: Options) -> Input:
    """Avro files, or Spark directories of them. Their records are the steps."""
    from mpieof.readers.avro import SortedSource, open_avro

    if not _has_time_first(name, options, default=True):
        raise InputError(f"{name}: the records of Avro are always the steps. Leave --time-dim out.")
    source = SortedSource(team, open_avro(team, list(map(Path, locations))))
    return _undated(team, source, TimeAxis.plain(source.steps, source.labels), name, options)


def open_array(team: Team, block: Any, options: Options, name: str = "the array") -> Input:
    """This rank's points, as anything that NumPy takes for an array."""
    source = ArraySource(team, block, _has_time_first(name, options))
    return _undated(team, source, TimeAxis.plain(source.steps), name, options)


def open_table(team: Team, table: Any, options: Options) -> Input:
    """A pandas table of this rank's points. If it has dates, it may instead hold all points."""
    from mpieof.readers.plain.tables import time_of, values_of

    name = "the table"
    with team.agreed():
        values, down = values_of(table), time_of(table.index)
        time_first = _has_time_first(name, options, default=down is not None)
        time = down if time_first else time_of(table.columns)
    if not _same_on_all(team, time and (time_first, time.coords["time"].values.tobytes())):
        raise InputError("the ranks' tables have different dates. Give each rank all the steps.")
    if time is None:
        return open_array(team, values, options, name)
    if team.size > 1 and _same_on_all(
        team, sha1(values.ravel("K").data, usedforsecurity=False).digest()
    ):
        # Every rank has read the whole table, as it would an xarray object.
        mine = team.share(values.shape[time_first])
        values = values[:, mine.start : mine.stop] if time_first else values[mine.start : mine.stop]
    for term in options.select:
        if not is_time_term(term, time):
            raise InputError(f"--select {term}: a table has no axis but time.")
    joined = join([time], [name], options, list(options.select))
    all_steps = np.array_equal(joined.steps, np.arange(time.size))
    source = ArraySource(team, values, time_first, None if all_steps else joined.steps)
    opened = _input(team, source, joined.time, name, options)
    notes = ("Months", ", ".join(map(str, options.months))), ("Steps", joined.note)
    opened.notes += [note for note in notes if note[1]]
    return opened


def _same_on_all(team: Team, value: Any) -> bool:
    return not team.sum(int(value != team.broadcast(value)))


def _has_time_first(name: str, options: Options, default: bool = False) -> bool:
    if options.time_dim not in (None, "0", "1", "-1"):
        raise InputError(
            f"{name} is a plain matrix: it has no axis {options.time_dim}. Give --time-dim 0 if "
            "its rows are the steps, or 1 if its columns are."
        )
    return default if options.time_dim is None else options.time_dim == "0"


def _undated(team: Team, source: Source, time: TimeAxis, name: str, options: Options) -> Input:
    for option in ("select", "months", "overlap"):
        if getattr(options, option):
            raise InputError(f"{name} is a plain matrix: it has no axes for {flag_of(option)}.")
    return _input(team, source, time, name, options)


def _input(team: Team, source: Source, time: TimeAxis, name: str, options: Options) -> Input:
    if set(options.samples) - {"none"}:
        raise InputError(
            f"{name} is a plain matrix: its columns are its samples. Leave out --samples."
        )
    if len(options.var) > 1:
        raise InputError(f"{name} is a plain matrix: give --var once, or stack files by rows.")
    if options.var and not f"/{source.name}".endswith(f"/{options.var[0].strip('/')}"):
        raise InputError(f"{name} has no variable {options.var[0]}, only {source.name}.")
    return Input([source], [matrix_weighting(team, source, options)], time, name)


class _Transposed(Source):
    """A source whose rows are steps. Its pieces must hold runs of columns, and be unpacked."""

    def __init__(self, stored: Source, points: int) -> None:
        self._stored, self.grid = stored, Grid.plain(points)
        self.name, self.attrs, self.dtype = stored.name, stored.attrs, stored.dtype

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        for steps, points, values in self._stored.pieces(team, limit):
            yield Piece(points, steps, values.T)

    def origin(self, point: int, column: int) -> str:
        return self._stored.origin(column, point)
