"""`--base-period`: the samples on which everything is fitted."""

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.pieces import as_index


def base_of(options: Options, samples: Samples) -> slice | np.ndarray:
    """The columns that lie in the base period: all of them, if there is none."""
    if options.base_period is None:
        return slice(None)
    first, last = options.base_period
    years = clock.dates_of(*samples.time.dates("--base-period"))[0][samples.step]
    if len(columns := np.flatnonzero((years >= first) & (years <= last))) < 2:
        raise InputError(
            f"--base-period {first}:{last} holds {'one' if len(columns) else 'no'} step of the "
            f"data, which is of {samples.time.describe()}."
        )
    return as_index(columns)
