"""`--remove global-mean`: the whole grid is read, and the region is cut out afterwards."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.region import Region, dims_of_axis
from mpieof.climate.weights.weighting import Weighting
from mpieof.errors import InputError
from mpieof.loading.field import Field, Map
from mpieof.loading.gap_rule import normalize_weights
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.options import WEIGHTINGS, Options
from mpieof.options.selectors import Selector
from mpieof.parallel.exchange import deliver
from mpieof.parallel.pieces import Piece, as_array, as_index
from mpieof.preparation import next_grid
from mpieof.preparation.next_grid import NEXT_POINT
from mpieof.preparation.step import MatrixStep, Opener
from mpieof.readers.source import Input


def _is_horizontal(term: Selector) -> bool:
    return term.axis.lower() in ("lat", "latitude", "lon", "longitude")


class GlobalMean(MatrixStep):
    """Each level has its own mean, over the points that pass the gap rule and are valid."""

    words = "the area-weighted mean anomaly of the whole grid removed at each step"
    lost = "the global mean"
    copies_rows = True

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.removal("global-mean"))

    @staticmethod
    def opening(opener: Opener, options: Options) -> Input:
        region = opener(options)
        others = tuple(term for term in options.select if not _is_horizontal(term))
        try:
            whole = opener(replace(options, select=others, weights="auto"))
        except InputError as error:
            if options.weights in WEIGHTINGS:
                raise InputError(f"--remove global-mean needs the cells' areas. {error}") from None
            whole = opener(replace(options, select=others))  # whose weights are those areas
        for term in others:
            for grid in (source.grid for source in whole.sources):
                if set(dims_of_axis(grid, term.axis)) & set(grid.horizontal_dims):
                    raise InputError(
                        f"--remove global-mean needs the whole grid, which --select {term} cuts. "
                        "Choose the region by lat and lon."
                    )
        weightings = zip(region.sources, region.weightings, strict=True)
        later = {source.name: weighting for source, weighting in weightings}
        return replace(whole, notes=region.notes, region_weightings=later)

    def run(self, loaded: Loaded) -> None:
        data, is_new_data = loaded.input, loaded.fields[0].like is not None
        terms = [term for term in self.options.select if _is_horizontal(term)]
        weightings = [data.region_weightings[source.name] for source in data.sources]
        for i, (field, weighting) in enumerate(zip(loaded.fields, weightings, strict=True)):
            if stored := next_grid.stored_successor(field):
                new = next_grid.successor(loaded, field, stored.grid)
            else:
                region = Region.of(field.grid, terms)
                next_grid.set_next_points(field, region.places_of(as_array(field.points)))
                new = next_grid.successor(loaded, field, region.grid)
            for name, each, rows in next_grid.statistics_of(field):
                if name not in new.maps:
                    new.maps[name] = next_grid.as_map(each, _cut_out(loaded, field, new, rows))
            if not stored:
                _weigh(loaded, field, new, weighting)
            _move_rows(loaded, field, new)
            loaded.fields[i] = new
        if not is_new_data:
            loaded.input = replace(data, weightings=weightings)
            normalize_weights(loaded)


def _levels(grid: Grid, points: range) -> tuple[np.ndarray, int]:
    """The level of each point, and how many there are. A plain matrix has one."""
    dims = [dim for dim in grid.dims if dim not in (grid.horizontal_dims or grid.dims)]
    return grid.places_along(dims, as_array(points)), grid.along(dims).size


def _global_means(loaded: Loaded, field: Field, levels: np.ndarray, count: int) -> np.ndarray:
    """(levels, samples) means. Collective."""
    sums, areas = np.zeros((2, count, field.store.width)), field["weights"] ** 2
    with loaded.team.agreed():
        for points, values in next_grid.stored_rows(field, 4 * CACHED_VALUES):
            own = np.unique(levels[points])
            weights = (levels[points] == own[:, None]) * areas[points]
            if (missing := np.isnan(values)).any():
                sums[0, own] += weights @ np.where(missing, 0, values)
                sums[1, own] += weights @ ~missing
            else:
                sums[0, own] += weights @ values
                sums[1, own] += weights.sum(axis=1)[:, None]
    loaded.team.sum(sums)
    return sums[0] / np.where(sums[1] > 0, sums[1], 1)


def _pieces(field: Field, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> Iterator[Piece]:
    """Those of some (places, rows) that lie in the region, numbered as its points."""
    for points, values in batches:
        targets = field[NEXT_POINT][points]
        order = np.argsort(targets)[: np.count_nonzero(~np.isnan(targets))]
        yield Piece(targets[order].astype(np.int64), range(values.shape[1]), values[order])


def _cut_out(loaded: Loaded, field: Field, new: Field, rows: np.ndarray) -> np.ndarray:
    """The rows of a map at this rank's points of the region. Collective."""
    cut = np.full((len(new.points), rows.shape[1]), np.nan)

    def put(piece: Piece) -> None:
        cut[as_index(piece.rows)] = piece.values

    deliver(
        loaded.team, _pieces(field, [(np.arange(len(rows)), rows)]), new.owners, put, loaded.limit
    )
    return cut


def _weigh(loaded: Loaded, field: Field, new: Field, weighting: Weighting) -> None:
    """Give the region the weights that the options ask for. Collective."""
    sound = ~np.isnan(_cut_out(loaded, field, new, field["weights"][:, None])[:, 0])
    squares = weighting.squares_at(loaded.team, new.points, sound)
    used = sound & (squares > 0)
    if not loaded.team.sum(np.count_nonzero(used)):
        raise InputError(f"{field.name} has no usable point in the region. Choose another.")
    weights = np.sqrt(np.where(used, squares, np.nan), dtype=float)
    new.maps["weights"] = Map((), weights, field.maps["weights"].meaning)


def _move_rows(loaded: Loaded, field: Field, new: Field) -> None:
    """Send the region's rows, less the global mean, to their new owners. Collective."""
    levels, count = _levels(field.grid, field.points)
    means = _global_means(loaded, field, levels, count)
    points, gaps = [new.row_points], [new.row_gaps]

    def anomalies() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for places, values in next_grid.stored_rows(field, loaded.limit // 32):
            inside = np.flatnonzero(~np.isnan(field[NEXT_POINT][places]))
            rows = values[inside]
            rows -= means[levels[places[inside]]] if count > 1 else means
            yield places[inside], rows

    def append(piece: Piece) -> None:
        points.append(as_array(piece.rows) + new.points.start)
        gaps.append(np.count_nonzero(np.isnan(piece.values), axis=1))
        new.store.append(piece.values)

    deliver(loaded.team, _pieces(field, anomalies()), new.owners, append, loaded.limit)
    new.row_points, new.row_gaps = np.concatenate(points), np.concatenate(gaps)
    del field.store
