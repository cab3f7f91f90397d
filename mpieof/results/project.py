"""The PCs of new data on stored modes."""

from typing import Any

import numpy as np

from mpieof.errors import InputError
from mpieof.loading.gap_rule import drop_unused_samples
from mpieof.loading.loaded import Loaded
from mpieof.loading.reading import read_input
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.options import Options
from mpieof.parallel.pieces import as_index, slices
from mpieof.preparation import memory, steps
from mpieof.results.decomposition import Decomposition
from mpieof.results.new_data import on_grids_of, open_like
from mpieof.runtime.sizes import counted

CLIMATOLOGIES = ("stored", "own", "none")
# A PC whose mean is this many standard deviations from zero is of data with another climatology.
FARTHEST_MEAN = 15


def prepare_like(
    result: Decomposition, data: Any, choices: Options, climatology: str | None, regrid: bool
) -> Loaded:
    """New data at the result's points, after the result's steps, with NaN in its gaps."""
    team = result.team
    if climatology is None:
        _check_months(choices.months, result.options.months)
    with team.phase("open"):
        new, options = open_like(result, data, choices, regrid)
    with team.phase("read"):
        room = memory.room_for(team, new, [options])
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
    """The (sample, mode) combinations of each field's (mode, points) `maps` nearest to new rows."""
    modes = len(maps[0])
    products, overlaps = np.zeros((modes, new.samples.size)), np.zeros((modes, modes))
    with new.team.agreed():
        for field, patterns in zip(new.fields, maps, strict=True):
            points = field.row_points - field.points.start
            for first, panel in field.store.panels():
                for part in slices(len(panel), max(32, 2 * CACHED_VALUES // panel.shape[1])):
                    here, rows = slice(first + part.start, first + part.stop), panel[part]
                    rows = np.nan_to_num(rows) if field.row_gaps[here].any() else rows
                    products += patterns[:, as_index(points[here])] @ rows.astype(float)
            for part in slices(len(field.points), CACHED_VALUES):
                known = np.nan_to_num(patterns[:, part].astype(float))
                overlaps += known @ known.T
    return np.linalg.solve(new.team.sum(overlaps), new.team.sum(products)).T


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


def _check_own(options: Options, samples: int) -> None:
    if samples <= max(options.anomaly != "none", 2 * options.detrend):
        raise InputError(
            f"nothing is left of {counted(samples, 'step')} after --climatology own. "
            "Give a longer record, or --climatology stored."
        )
