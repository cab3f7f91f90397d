"""The steps in their order, and the one way to run them: for `pca`, `project` and `reconstruct`."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from mpieof.climate.grid import Array
from mpieof.climate.samples import Samples
from mpieof.climate.time.axis import TimeAxis
from mpieof.loading.loaded import Loaded
from mpieof.options import Options
from mpieof.preparation.anomaly import Climatology, Mean
from mpieof.preparation.average import Average, Rounding
from mpieof.preparation.balance import Balance
from mpieof.preparation.base_period import base_of
from mpieof.preparation.centre import Centre
from mpieof.preparation.ensemble_mean import EnsembleMean
from mpieof.preparation.filter import Filter
from mpieof.preparation.gaps.step import Fill
from mpieof.preparation.global_mean import GlobalMean
from mpieof.preparation.harmonics import Harmonics
from mpieof.preparation.late_months import LateMonths
from mpieof.preparation.member_climatology import MemberClimatology
from mpieof.preparation.member_spread import MemberSpread
from mpieof.preparation.scale import Scale
from mpieof.preparation.step import Context, MatrixStep, RowStep, Step
from mpieof.preparation.sweep import sweep
from mpieof.preparation.time_means import TimeMeans
from mpieof.preparation.trailing_mean import TrailingMean
from mpieof.preparation.trend import Trend

STEPS: list[type[Step]] = [
    TimeMeans,
    Fill,
    Mean,
    Climatology,
    Harmonics,
    GlobalMean,
    EnsembleMean,
    MemberClimatology,
    TrailingMean,
    Trend,
    Filter,
    LateMonths,
    Rounding,
    Average,
    Centre,
    Scale,
    Balance,
    MemberSpread,
]


def wanted(options: Options) -> list[type[Step]]:
    """The steps that some options ask for."""
    return [step for step in STEPS if step.wanted(options)]


def values_held(options: Options, columns: int) -> int:
    """The most float64 values that the steps keep for each point."""
    return sum(step.values_held(options, columns) for step in wanted(options))


def steps_for(
    options: Options,
    samples: Samples,
    result_time: TimeAxis | None = None,
    stored: Mapping[str, Array] | None = None,
    climatology: str = "stored",
) -> list[Step]:
    """The steps for these samples. With a result's time and `stored` arrays, they repeat its own.

    Then `climatology` says whether means and trends are the "stored" ones, the data's "own", or
    "none".
    """
    types = [step for step in wanted(options) if climatology != "none" or not step.climatological]
    given = [samples]
    for step in types:
        given.append(given[-1].take(step.keeps(options, given[-1])))
    steps = []
    for step, own in zip(types, given, strict=False):
        refitted = step.climatological and climatology == "own"
        time = given[-1].time if refitted or result_time is None else result_time
        base = base_of(options, own) if stored is None else slice(None)
        steps.append(step(Context(options, own, base, time, None if refitted else stored)))
    return steps


def steps_behind(options: Options, samples: Samples, stored: Mapping[str, Array]) -> list[Step]:
    """The steps that made a result, each at the result's own samples, so as to undo them."""
    context = Context(options, samples, slice(None), samples.time, stored)
    return [step(context) for step in wanted(options)]


def run(loaded: Loaded, steps: Sequence[Step], keep_gaps: bool = False) -> None:
    """Prepare the rows in place. In the end gaps are zero or, with `keep_gaps`, NaN. Collective."""
    in_order, steps = steps, _merging_first(loaded, list(steps))
    last = max(i for i, step in enumerate(steps) if isinstance(step, RowStep))
    for by_row, group in groupby(steps, lambda step: isinstance(step, RowStep)):
        together = list(group)
        if by_row:
            row_steps = [step for step in together if isinstance(step, RowStep)]
            sweep(loaded, row_steps, keep_gaps or steps[last] not in together)
        for step in together:
            if isinstance(step, MatrixStep):
                step.run(loaded)
            loaded.arrays |= step.arrays
    loaded.notes += [(step.heading, step.words) for step in in_order if step.words]


def _merging_first(loaded: Loaded, steps: list[Step]) -> list[Step]:
    """Without gaps, rows may be merged before linear steps, which then have far fewer of them."""
    merges = [isinstance(step, MatrixStep) and step.merges_rows for step in steps]
    place = merges.index(True) if any(merges) else 0
    if place and not loaded.team.sum(sum(int(field.row_gaps.any()) for field in loaded.fields)):
        while place and isinstance(before := steps[place - 1], RowStep) and before.linear:
            steps[place - 1], steps[place], place = steps[place], before, place - 1
    return steps
