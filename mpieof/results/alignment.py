"""`--align-to`: how the patterns of an analysis overlap with those of a stored result."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mpieof.climate.matching import Mismatch, match
from mpieof.errors import InputError
from mpieof.loading.field import Field
from mpieof.loading.reading import Room, read_field
from mpieof.loading.regrid import Interpolated, Rearranged
from mpieof.parallel.pieces import Piece, slices
from mpieof.parallel.team import Team
from mpieof.readers.source import Source
from mpieof.results.files import opened_result
from mpieof.runtime.sizes import MIB

# A few maps are far smaller than the matrix, so they stay in memory.
_ROOM = Room(rows=2**60, piece=8 * MIB, scratch=None)


def overlaps(team: Team, fields: list[Field], maps: list[np.ndarray], path: Path) -> np.ndarray:
    """Each mode's inner product with the result's pattern of the same number, or 0. Collective."""
    total = np.zeros(len(maps[0]), maps[0].dtype)
    with opened_result(team, path) as reference:
        by_name = {field.name: field for field in reference.fields}
        named = len(by_name) == len(reference.fields) and all(f.name in by_name for f in fields)
        theirs = [by_name[field.name] for field in fields] if named else reference.fields
        count = min(len(total), reference.modes)
        for field, mine, other in zip(fields, maps, theirs, strict=False):
            with team.agreed():
                patterns = _patterns(other, count, path)
            try:
                moved = _on_grid_of(team, field, _Columns(other, patterns))
            except InputError as error:
                cause = str(error).removeprefix("--regrid").lstrip(": ")
                raise InputError(f"--align-to {path}: its grid does not suit: {cause}") from None
            points = moved.row_places
            for first, panel in moved.store.panels():
                values = panel[:, :count] + (1j * panel[:, count:] if panel.shape[1] > count else 0)
                products = np.nansum(
                    mine[:count, points[first:][: len(panel)]] * values.T.conj(), 1
                )
                total[:count] += products if np.iscomplexobj(total) else products.real
    if not team.sum(total).any():
        raise InputError(f"--align-to {path}: it has no point in common with this analysis.")
    return total


def _patterns(field: Field, count: int, path: Path) -> np.ndarray:
    """A stored field's first patterns, at the first lag, with any imaginary parts after them."""
    if not (stored := field.maps.get("eofs") or field.maps.get("patterns")):
        raise InputError(f"--align-to {path}: it holds no EOFs. Give a result of `pca`.")
    first = (0,) * (len(stored.dims) - 1)
    values = np.array([stored.layers[mode, *first] for mode in range(count)])
    return np.r_[values.real, values.imag] if np.iscomplexobj(values) else values


class _Columns(Source):
    """Some maps of a field as the columns of a matrix, so that they can change their grid."""

    def __init__(self, field: Field, maps: np.ndarray) -> None:
        self.name, self.attrs, self.grid = field.name, field.attrs, field.grid
        self.maps, self.dtype, self._points = maps.astype(float), np.dtype(float), field.points

    def pieces(self, team: Team, limit: int) -> Iterator[Piece]:
        for part in slices(len(self._points), limit // (8 * len(self.maps))):
            yield Piece(self._points[part], range(len(self.maps)), self.maps[:, part].T)

    def origin(self, point: int, column: int) -> str:
        return f"{self.name}, point {point}"


def _on_grid_of(team: Team, field: Field, given: _Columns) -> Field:
    """The maps as rows at this rank's points of `field`, interpolated if need be."""
    layout = given, field.grid, field.owners, len(given.maps)
    source: Source
    try:
        lookups = [match(field.grid, given.grid)] if field.grid.difference(given.grid) else []
        source = Rearranged(*layout, *lookups)
    except Mismatch:
        source = Interpolated(team, *layout, _ROOM)
    return read_field(team, source, _ROOM, np.zeros(len(given.maps), np.int64))
