"""The PCs of new data on stored modes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.spacing import JITTER, spacing_of
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.time.calendars import DAY
from mpieof.climate.time.clock import dates_of
from mpieof.errors import InputError
from mpieof.loading.gap_rule import drop_unused_samples
from mpieof.loading.loaded import Loaded
from mpieof.loading.reading import read_input
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.options import Options
from mpieof.parallel.pieces import as_index, slices
from mpieof.preparation import memory, steps
from mpieof.preparation.ensemble_mean import has_members
from mpieof.readers.cf.ensembles import is_lead_of
from mpieof.readers.source import Input
from mpieof.results.decomposition import Decomposition
from mpieof.results.new_data import on_grids_of, open_like, without_removals
from mpieof.runtime.sizes import counted

CLIMATOLOGIES = ("stored", "own", "none")
# A PC whose mean is this many standard deviations from zero is of data with another climatology.
FARTHEST_MEAN = 15
# A mean over more days than this is not of the one month in which it is dated.
LONGEST_STEP_DAYS = 45
# Valid points tell the modes apart if they hold this share of every combination's squared norm.
LEAST_SEEN = 1e-10
# The normal matrices of the samples with gaps are summed over the ranks in batches of this size.
BATCH_VALUES = 2**21


def prepare_like(
    result: Decomposition,
    data: Any,
    choices: Options,
    climatology: str | None,
    regrid: bool,
    demand: memory.Demands,
) -> Loaded:
    """New data at the result's points, after the result's steps, with NaN in its gaps."""
    team = result.team
    if climatology is None:
        _check_months(choices.months, result.options.months)
    with team.phase("open"):
        new, options = open_like(result, data, choices, regrid)
    if options.removal("ensemble-mean") and not has_members(new, "ensemble-mean"):
        if climatology is None:
            raise InputError(
                f"the result is of departures from an ensemble mean, and {new.name} has no "
                "members. Give --samples if it has, or else say what to subtract in that mean's "
                "place: --climatology own, none or stored."
            )
        options = without_removals(options, "ensemble-mean")
    if climatology is None and options.anomaly in ("monthly", "daily"):
        _check_long_means(new, options.months, result.time)
    if options.lags:
        _check_step_length(new.name, new.samples, result.samples)
    with team.phase("read"):
        room = memory.room_for(team, new, [options], demand)
        if regrid:  # the four neighbours of each point are held as well
            room = room._replace(rows=room.rows // (1 + len(new.sources)))
        loaded = read_input(team, on_grids_of(result, new, regrid, room), room)
    with team.phase("prepare"), team.blas_threads(1):
        for field, stored in zip(loaded.fields, result.fields, strict=True):
            field.maps, field.like = dict(stored.first.maps), stored
        drop_unused_samples(loaded)
        if climatology == "own":
            _check_own(options, loaded.samples.size)
        how = result.time, result.arrays, climatology or "stored"
        steps.run(loaded, steps.steps_for(options, loaded.samples, *how), keep_gaps=True)
    return loaded


def coefficients(result: Decomposition, new: Loaded, maps: list[np.ndarray]) -> np.ndarray:
    """The (sample, mode) combinations of each field's (mode, points) `maps` nearest to new rows.

    A sample with gaps is fitted on its valid points, and gets NaN if they cannot tell the maps
    apart. For a result that took gaps for zero anomaly, they are zero here too.
    """
    team, modes, dtype = new.team, len(maps[0]), np.result_type(float, *maps)
    products, gaps = np.zeros((modes, new.samples.size), dtype), np.zeros(new.samples.size, int)
    overlaps, with_rows = np.zeros((2, modes, modes), dtype)
    with team.agreed():
        for patterns, rows, gappy in _tiles(new, maps):
            if gappy:
                gaps += (missing := np.isnan(rows)).sum(axis=0)
                rows = np.where(missing, 0, rows)
            products += patterns.conj() @ rows.astype(float)
            with_rows += patterns.conj() @ patterns.T
        for each in maps:
            for part in slices(each.shape[1], CACHED_VALUES):
                known = np.nan_to_num(each[:, part].astype(dtype))
                overlaps += known.conj() @ known.T
    products, overlaps = team.sum(products), team.sum(overlaps)
    if result.options.gaps == "zero":
        return np.linalg.solve(overlaps, products).T

    with_rows, gappy_samples = team.sum(with_rows), np.flatnonzero(team.sum(gaps))
    pcs = _least_squares(with_rows[None], products[None], overlaps)[0].T
    for batch in slices(len(gappy_samples), max(1, BATCH_VALUES // modes**2)):
        samples = gappy_samples[batch]
        normal = with_rows - _overlaps_in_gaps(new, maps, samples)
        pcs[samples] = _least_squares(normal, products.T[samples, :, None], overlaps)[..., 0]
    return pcs


def _tiles(new: Loaded, maps: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """A few rows at a time: the maps at their points, the rows, and whether they may have gaps."""
    for field, patterns in zip(new.fields, maps, strict=True):
        points, dtype = field.row_places, np.result_type(float, patterns)
        for first, panel in field.store.panels():
            height = min(2 * CACHED_VALUES // panel.shape[1], BATCH_VALUES // len(patterns) ** 2)
            for part in slices(len(panel), max(32, height)):
                here = slice(first + part.start, first + part.stop)
                there = patterns[:, as_index(points[here])].astype(dtype, copy=False)
                yield there, panel[part], bool(field.row_gaps[here].any())


def _overlaps_in_gaps(new: Loaded, maps: list[np.ndarray], samples: np.ndarray) -> np.ndarray:
    """The (sample, mode, mode) products of the maps, summed over each sample's gaps. Collective."""
    modes, dtype = len(maps[0]), np.result_type(float, *maps)
    left, right = np.tril_indices(modes)
    sums = np.zeros((len(samples), len(left)), dtype)
    with new.team.agreed():
        for patterns, rows, gappy in _tiles(new, maps):
            if gappy:
                missing = np.isnan(rows[:, as_index(samples)])
                hit = as_index(np.flatnonzero(missing.any(axis=0)))
                pairs = patterns[left].conj() * patterns[right]
                sums[hit] += missing[:, hit].T.astype(float) @ pairs.T
    sums, overlaps = new.team.sum(sums), np.empty((len(samples), modes, modes), dtype)
    overlaps[:, right, left], overlaps[:, left, right] = sums.conj(), sums
    return overlaps


def _least_squares(normal: np.ndarray, products: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Solve a stack of normal equations. NaN where they see too little of the `whole` maps."""
    whiten = np.linalg.inv(np.linalg.cholesky(whole))
    blind = np.linalg.eigvalsh(whiten @ normal @ whiten.conj().T)[:, :1, None] < LEAST_SEEN
    return np.where(blind, np.nan, np.linalg.solve(np.where(blind, whole, normal), products))


def check_means(name: str, pcs: np.ndarray, stored: np.ndarray) -> None:
    """Refuse PCs that lie so far from the `stored` ones that the climatology cannot be theirs."""
    deviations = np.sqrt(np.sum(np.abs(stored) ** 2, axis=0) / (len(stored) - 1))
    distances = np.abs(np.nansum(pcs, axis=0)) / len(pcs) / deviations
    if distances.max() > FARTHEST_MEAN:
        raise InputError(
            f"{name} does not suit the result's climatology: the mean of PC "
            f"{distances.argmax() + 1} is {distances.max():,.0f} standard deviations from zero. "
            "Give --climatology none if it holds anomalies, own if it has another mean state, as "
            "a model has, or stored if the difference is what you want."
        )


def _check_months(asked: tuple[int, ...], analysed: tuple[int, ...]) -> None:
    if analysed and (others := sorted(set(asked) - set(analysed))):
        raise InputError(
            f"the result is of --months {','.join(map(str, analysed))}, so its means need not "
            f"suit month {others[0]}. Say what to subtract: --climatology own, none or stored."
        )


def _check_long_means(new: Input, months: tuple[int, ...], analysed: TimeAxis) -> None:
    if analysed.cadence not in ("daily", "monthly"):
        return
    unsuited = f"which the result's {analysed.cadence} climatology does not suit"
    if (ends := new.time.ends) is not None:
        if (days := np.median(np.ptp(ends, axis=1)) / DAY) > LONGEST_STEP_DAYS:
            raise InputError(
                f"{new.name} holds means of {days:.0f} days, {unsuited}. "
                "Give finer data, or --climatology own or none."
            )
    elif (days := _days_apart(new, months)) > LONGEST_STEP_DAYS:
        raise InputError(
            f"{new.name} has steps {days:.0f} days apart and no time bounds, so it may hold "
            f"seasonal or annual means, {unsuited}. If so, give --climatology own or none. "
            "If its steps are single months or days, give --climatology stored."
        )


def _days_apart(new: Input, months: tuple[int, ...]) -> float:
    """The shortest step, or 0 if it tells nothing: that of forecasts, or of the `months` chosen."""
    time, members = new.time, new.samples.members
    if time.size < 2 or not time.calendar or any(is_lead_of(members, d) for d in members.dims):
        return 0
    if {*months} == {*dates_of(*time.dates())[1].tolist()}:
        return 0
    return float(np.diff(np.sort(time.dates().moments)).min() / DAY)


def _check_step_length(name: str, new: Samples, analysed: Samples) -> None:
    theirs, own = (spacing_of(samples, "--lags").days for samples in (new, analysed))
    if theirs and own and abs(theirs / own - 1) > JITTER:
        raise InputError(
            f"the result's lags count steps of {own:.4g} days, and those of {name} are of "
            f"{theirs:.4g}. Give data with the same steps, or analyse with --resample."
        )


def _check_own(options: Options, samples: int) -> None:
    if samples <= max(options.anomaly != "none", 2 * options.detrend):
        raise InputError(
            f"nothing is left of {counted(samples, 'step')} after --climatology own. "
            "Give a longer record, or --climatology stored."
        )
