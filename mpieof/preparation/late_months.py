"""`--months`, where a filter or a trailing mean has needed the other months first."""

from dataclasses import replace

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.preparation.step import Context, Opener, RowStep
from mpieof.readers.source import Input


class LateMonths(RowStep):
    heading = "Months"
    linear = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.words = f"{', '.join(map(str, self.options.months))}, chosen after filtering"

    @staticmethod
    def wanted(options: Options) -> bool:
        return bool(options.months and (options.filter or options.removal("trailing-mean")))

    @staticmethod
    def opening(opener: Opener, options: Options) -> Input:
        return opener(replace(options, months=()))

    @staticmethod
    def keeps(options: Options, samples: Samples) -> np.ndarray:
        months = clock.dates_of(*samples.valid_time.sure_dates("--months"))[1]
        if not len(kept := np.flatnonzero(np.isin(months, options.months))):
            raise InputError(f"--months leaves no step of {samples.time.describe()}.")
        return kept
