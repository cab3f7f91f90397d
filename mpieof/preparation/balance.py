"""`--balance`: equal shares of the variance. Variables in different units get them unasked."""

from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Grid
from mpieof.climate.units import same
from mpieof.loading.field import Field
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.options.recipes import BALANCED_BY_LEVEL
from mpieof.parallel.pieces import slices
from mpieof.preparation.scale import NO_VARIANCE, point_variances
from mpieof.preparation.step import MatrixStep


class Balance(MatrixStep):
    """Scales each variable to a total variance of 1. The factor goes into its `scale`."""

    heading = "Balance"

    def run(self, loaded: Loaded) -> None:
        first, *others = (field.units for field in loaded.fields)
        unlike = not all(same(first, units) for units in others)
        needed = self.options.balance or (unlike and not self.options.standardize)
        if self.context.stored is not None or not needed:
            return
        by_level = self.options.recipe in BALANCED_BY_LEVEL
        levels = [_levels(field.grid, by_level) for field in loaded.fields]
        each = "variable and level" if any(own.size > 1 for own in levels) else "variable"
        self.words = f"each {each} scaled to total variance 1"
        for field, own in zip(loaded.fields, levels, strict=True):
            points = np.arange(field.points.start, field.points.stop)
            level = field.grid.places_along(own.dims, points)
            variances = loaded.team.sum(np.bincount(level, point_variances(field), own.size))
            usable = (variances > NO_VARIANCE) & (variances < np.inf)
            with loaded.team.agreed():
                _divide(field, np.sqrt(np.where(usable, variances, 1))[level])


def _levels(grid: Grid, apart: bool) -> Grid:
    """The grid of the parts of a variable that are balanced each for itself."""
    return grid.along(grid.vertical.dims if apart and grid.vertical else ())


def _divide(field: Field, divisors: np.ndarray) -> None:
    """Divide each row by its point's divisor."""
    scaled = field.store.successor(field.store.width)
    by_row = divisors[field.row_points - field.points.start, None]
    for first, panel in field.store.panels():
        for part in slices(len(panel), CACHED_VALUES // scaled.width):
            scaled.append(panel[part] / by_row[first:][part])
    field.store = scaled
    field.maps["scale"] = replace(field.maps["scale"], layers=field["scale"] * divisors)
