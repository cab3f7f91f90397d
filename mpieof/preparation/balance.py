"""`--balance`: equal shares of the variance. Variables in different units get them unasked."""

from dataclasses import replace

import numpy as np

from mpieof.climate.units import same
from mpieof.loading.field import Field
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.pieces import slices
from mpieof.preparation.scale import variance_of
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
        self.words = "each variable scaled to total variance 1"
        for field in loaded.fields:
            if 1e-280 < (variance := variance_of(loaded.team, field)) < np.inf:
                with loaded.team.agreed():
                    _divide(field, np.sqrt(variance))


def _divide(field: Field, divisor: float) -> None:
    scaled = field.store.successor(field.store.width)
    for _, panel in field.store.panels():
        for part in slices(len(panel), CACHED_VALUES // scaled.width):
            scaled.append(panel[part] / divisor)
    field.store = scaled
    field.maps["scale"] = replace(field.maps["scale"], layers=field["scale"] * divisor)
