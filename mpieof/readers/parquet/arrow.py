"""Parquet from any writer, read with pyarrow. Its rows may lie in any order, in any file."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mpieof.climate.grid import Grid
from mpieof.errors import InputError, blaming
from mpieof.parallel.pieces import Piece
from mpieof.parallel.team import Team
from mpieof.readers.source import Source, held_as
from mpieof.runtime.sizes import MIB, counted

_DENSE = 1  # the `type` of a Spark vector that lists all of its values


class _Group(NamedTuple):
    """A row group, which is the unit of sharing."""

    path: Path
    number: int
    rows: int
    keys: str  # the names of its two columns
    arrays: str
    dtype: np.dtype


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    damaged = f"{path} cannot be read as Parquet"
    with blaming(damaged, pa.ArrowException, UnicodeError), pa.OSFile(bytes(path)) as file:
        yield pq.ParquetFile(
            file, buffer_size=MIB, pre_buffer=False, page_checksum_verification=True
        )


def _holds_numbers(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def _is_spark_vector(kind: Any) -> bool:
    """Whether a type is how Spark's MLlib stores a vector, dense or sparse."""
    names = [field.name for field in kind] if pa.types.is_struct(kind) else []
    return names == ["type", "size", "indices", "values"] and _holds_numbers(kind["values"].type)


def _numbers_in(kind: Any) -> Any:
    """The type of the numbers in a column of arrays or vectors; None for any other column."""
    if _is_spark_vector(kind):
        return kind["values"].type.value_type
    return kind.value_type if _holds_numbers(kind) else None


def _lengths(arrays: Any) -> np.ndarray:
    """The length of each array or vector, which is 0 for a null."""
    if not _is_spark_vector(arrays.type):
        return pc.list_value_length(arrays).fill_null(0).to_numpy()
    kinds, sizes, _, values = arrays.flatten()
    is_sparse = kinds.fill_null(_DENSE).to_numpy() != _DENSE
    return np.where(is_sparse, sizes.fill_null(0).to_numpy().clip(0), _lengths(values))


def _as_rows(path: Path, arrays: Any, length: int, dtype: np.dtype) -> np.ndarray:
    """Arrays or vectors of one length, as the rows of a matrix."""

    def flat(lists: Any, dtype: np.dtype) -> np.ndarray:
        items = lists.flatten().cast(pa.from_numpy_dtype(dtype), safe=False)
        return items.to_numpy(zero_copy_only=False)

    if not _is_spark_vector(arrays.type):
        return flat(arrays, dtype).reshape(-1, length)
    kinds, _, indices, values = arrays.flatten()
    is_sparse = kinds.fill_null(_DENSE).to_numpy() != _DENSE
    if not is_sparse.any():
        return flat(values, dtype).reshape(-1, length)
    matrix = np.zeros((len(arrays), length), dtype)
    matrix[~is_sparse] = flat(values.filter(~is_sparse), dtype).reshape(-1, length)
    indices, values = indices.filter(is_sparse), values.filter(is_sparse)
    columns = flat(indices, np.dtype(np.int64))
    fits = ((columns >= 0) & (columns < length)).all()
    if not fits or (_lengths(indices) != _lengths(values)).any():
        raise InputError(f"{path}: a sparse vector's indices do not fit its values and its size.")
    matrix[np.flatnonzero(is_sparse).repeat(_lengths(values)), columns] = flat(values, dtype)
    return matrix


def _groups_of(path: Path) -> list[_Group]:
    with _opened(path) as file:
        schema, metadata = file.schema_arrow, file.metadata
        keys = [field.name for field in schema if pa.types.is_integer(field.type)]
        keys = [name for name in keys if not name.startswith("__index_level_")] or keys  # pandas
        keys = ["rowidx"] if "rowidx" in keys else keys
        arrays = [field.name for field in schema if _numbers_in(field.type) is not None]
        arrays = ["values"] if "values" in arrays else arrays
        if len(keys) != 1 or len(arrays) != 1 or len(set(schema.names)) < len(schema):
            found = ", ".join(f"{field.name} ({field.type})" for field in schema)
            raise InputError(
                f"{path} must have one column of integers (the row index) and one of arrays of "
                f"numbers, but has {found}. Among several, name them rowidx and values."
            )
        dtype = held_as(_numbers_in(schema.field(arrays[0]).type).to_pandas_dtype())
        sizes = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
    return [_Group(path, i, n, keys[0], arrays[0], dtype) for i, n in enumerate(sizes) if n > 0]


def _columns(groups: list[_Group], role: str, size: int) -> Iterator[tuple[Path, Any]]:
    """The column of a `role` in these groups, in batches of up to `size` rows."""
    for path, same in groupby(groups, lambda group: group.path):
        with _opened(path) as file:
            for group in same:
                name, count = getattr(group, role), 0
                for batch in file.iter_batches(size, [group.number], [name], use_threads=False):
                    if (count := count + len(batch)) <= group.rows:
                        yield path, batch[name]
                if count != group.rows:
                    raise InputError(f"{path} is damaged: it miscounts its rows. Restore it.")


def _read_keys(groups: list[_Group]) -> np.ndarray:
    parts = [np.empty(0, np.int64)]
    for path, keys in _columns(groups, "keys", 2**20):
        if keys.null_count:
            raise InputError(f"{path}: a row's index is null. Give every row an index.")
        with blaming(f"{path}: a row's index is too large", pa.ArrowInvalid):
            parts.append(keys.cast(pa.int64()).to_numpy())
    return np.concatenate(parts)


class ArrowSource(Source):
    """Rows are placed by their index, in ascending order."""

    def __init__(self, team: Team, files: list[Path], subject: str) -> None:
        with team.agreed():
            found = [group for i in team.share(len(files)) for group in _groups_of(files[i])]
        groups = [group for share in team.allgather(found) for group in share]
        if not groups:
            raise InputError(f"{subject} holds no rows. Check its name.")
        self._subject, self.name, self.attrs = subject, groups[0].arrays, {}
        self.dtype = np.result_type(*{group.dtype for group in groups})
        count = sum(group.rows for group in groups)
        mine, end, self._groups = team.share(count), 0, []
        for group in groups:
            if end + group.rows // 2 in mine:
                self._groups.append(group)
            end += group.rows
        with team.agreed():
            self._keys = _read_keys(self._groups)
        self._index = self._check_keys(team, count)
        self.grid = Grid.plain(count, self._index)
        self.steps, self._model = team.on_root(lambda: _first_row(groups[0]))

    def _check_keys(self, team: Team, count: int) -> np.ndarray | None:
        """Refuse a repeated index. Returns all the indices, unless they are 0 … `count` − 1."""
        keys = np.sort(self._keys)
        dense = not team.sum(int(len(keys) > 0 and (keys[0] < 0 or keys[-1] >= count)))
        if dense:  # each rank checks the rows that it will own
            parts = team.alltoall(np.split(keys, np.searchsorted(keys, team.split(count)[1:-1])))
        else:  # rank 0 sorts them all, so that the others hold only the one sorted copy
            parts = team.gather(keys) or [keys[:0]]
        keys = np.sort(np.concatenate(parts))
        repeats = team.allgather(keys[1:][keys[1:] == keys[:-1]][:1].tolist())
        if any(repeats):
            [key] = next(filter(None, repeats))
            ends = np.cumsum([group.rows for group in self._groups])
            holders = np.searchsorted(ends, np.flatnonzero(self._keys == key)[:2], "right")
            shares = team.allgather([self._groups[i].path for i in holders])
            first, second, *_ = (path for share in shares for path in share)
            places = f"twice in {first}" if first == second else f"in {first} and in {second}"
            raise InputError(f"the row index {key} is {places}. Give each row its own index.")
        return None if dense else team.broadcast(keys)

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        # pyarrow holds two levels beside each value, and grows its buffers by doubling.
        size, done = max(1, limit // (4 * self.steps * self.dtype.itemsize)), 0
        for path, arrays in _columns(self._groups, "arrays", size):
            keys, done = self._keys[done : done + len(arrays)], done + len(arrays)
            lengths = _lengths(arrays)
            if (wrong := lengths != self.steps).any():
                i = wrong.argmax()
                raise InputError(
                    f"{path}: row {keys[i]} has {counted(lengths[i], 'value')}, but {self._model} "
                    f"has {self.steps:,}. All arrays must have the same length."
                )
            values = _as_rows(path, arrays, self.steps, self.dtype)
            rows = keys if self._index is None else np.searchsorted(self._index, keys)
            if (np.diff(rows) < 0).any():
                order = np.argsort(rows)
                rows, values = rows[order], values[order]
            yield Piece(rows, range(self.steps), values)

    def origin(self, point: int, column: int) -> str:
        key = point if self._index is None else self._index[point]
        return f"{self._subject}, row {key}, item {column}"


def _first_row(group: _Group) -> tuple[int, str]:
    """The length of a group's first row, and how to name it."""
    (_, key), (_, array) = (next(_columns([group], role, 1)) for role in ("keys", "arrays"))
    if not (length := int(_lengths(array)[0])):
        raise InputError(
            f"{group.path}: row {key[0]} has no values. Leave it out, or fill its array with NaN."
        )
    return length, f"row {key[0]} in {group.path}"
