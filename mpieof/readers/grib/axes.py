"""A variable's fields laid out along time, lead time, member and level."""

from typing import Any, NamedTuple

import numpy as np

from mpieof.climate.grid import Array

LEAD = "step"
ABSENT = -1
_NOMINAL = "nominal_pressure"
_HOURS = {"units": "hours since 1970-01-01", "calendar": "proleptic_gregorian"}
_UP, _DOWN = {"units": "m", "positive": "up"}, {"units": "m", "positive": "down"}
_NUMBERED = "hybrid", "hybridLayer", "generalVertical", "generalVerticalLayer", "soilLevel"
_LEVELS = {
    "isobaricInhPa": {"standard_name": "air_pressure", "units": "hPa", "positive": "down"},
    "isobaricInPa": {"standard_name": "air_pressure", "units": "Pa", "positive": "down"},
    "heightAboveGround": _UP,
    "heightAboveSea": _UP,
    "depthBelowSea": _DOWN,
} | {kind: {"long_name": "level number"} for kind in _NUMBERED}


class Dimension(NamedTuple):
    """A dimension, with each field's value along it."""

    dim: str
    values: np.ndarray
    attrs: dict[str, Any]


def laid_out(
    table: np.ndarray, level_type: str, by_lead: bool
) -> tuple[tuple[str, ...], np.ndarray, dict[str, Array]]:
    """The dimensions, the row of `table` or ABSENT at each place along them, and the coordinates.

    No two rows may be of the same start, end, member and level.
    """
    axes = _time_axes(table, by_lead)
    if np.ptp(table["number"]):
        axes.append(Dimension("number", table["number"], {"standard_name": "realization"}))
    # Layers are known by their tops, unless they share them.
    side = (
        "level" if _count(table["level"]) == _count(table["level"], table["bottom"]) else "bottom"
    )
    level = Dimension(level_type, table[side], _LEVELS.get(level_type, {}) | {"axis": "Z"})
    coords = {}
    if np.ptp(level.values):
        axes.append(level)
    else:
        coords[level_type] = Array((), np.array(level.values[0]), level.attrs)
    places = []
    for dim, values, attrs in axes:
        distinct, place = np.unique(values, return_inverse=True)
        coords[dim] = Array((dim,), distinct, dict(attrs))
        places.append(place)
    dims = tuple(axis.dim for axis in axes)
    rows = np.full([coords[dim].values.size for dim in dims], ABSENT)
    rows[tuple(places)] = np.arange(len(table))
    if LEAD not in dims and (bounds := _periods(table)) is not None:
        coords["time"].attrs["bounds"] = "time_bounds"
        coords["time_bounds"] = Array(("time", "ends"), bounds)
    layers = np.unique(np.column_stack([table["level"], table["bottom"]]), axis=0)
    if level_type in dims and side == "level" and (layers[1:, 0] == layers[:-1, 1]).all():
        coords[level_type].attrs["bounds"] = f"{level_type}_bounds"
        coords[f"{level_type}_bounds"] = Array((level_type, "ends"), layers)
    return dims, rows, coords


def nominal_pressures(levels: Array, interfaces: np.ndarray) -> dict[str, Array]:
    """Hybrid levels, which count from 1, with their pressures, if `interfaces` has them all."""
    if not (levels.dims and np.isin(levels.values, np.arange(1, len(interfaces))).all()):
        return {}
    [dim], ends = levels.dims, interfaces[np.add.outer(levels.values.astype(int), [-1, 0])]
    attrs = {"long_name": "pressure over a surface at 1013.25 hPa", "units": "Pa"}
    return {
        dim: Array(
            (dim,), levels.values, levels.attrs | {"standard_name": "hybrid_sigma_pressure"}
        ),
        _NOMINAL: Array((dim,), ends.mean(axis=1), attrs | {"bounds": f"{_NOMINAL}_bounds"}),
        f"{_NOMINAL}_bounds": Array((dim, "ends"), ends),
    }


def _count(*columns: np.ndarray) -> int:
    """How many different rows some columns have."""
    rows = np.stack(columns)[:, np.lexsort(columns)]
    return 1 + int(np.count_nonzero(np.diff(rows).any(axis=0)))


def _months(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("M8[s]").astype("M8[M]")


def _seconds(months: np.ndarray) -> np.ndarray:
    return months.astype("M8[s]").astype(np.int64)


def _time_axes(table: np.ndarray, by_lead: bool) -> list[Dimension]:
    """The time at which fields hold, if that tells a member's apart, or else start and lead."""
    start, begin, end, number = (table[name] for name in ("start", "begin", "end", "number"))
    month = _months(begin)
    monthly = ((begin == _seconds(month)) & (end == _seconds(month + 1))).all()
    valid, samples = begin if monthly else end, _count(start, end, number)
    if _count(valid, number) == samples and not by_lead:
        return [Dimension("time", valid / 3600, _HOURS | {"standard_name": "time"})]
    lead, units = (end - start) / 3600, "hours"
    # The members of a seasonal forecast may start over the weeks before its first whole month.
    first = _months(start - 86400) + 1
    if monthly and _count(_seconds(first), end, number) == samples:
        start, lead, units = _seconds(first), (month - first).astype(float), "months"
    return [
        Dimension("time", start / 3600, _HOURS | {"standard_name": "forecast_reference_time"}),
        Dimension(LEAD, lead, {"standard_name": "forecast_period", "units": units}),
    ]


def _periods(table: np.ndarray) -> np.ndarray | None:
    """(steps, 2) in hours, if the fields are of periods that do not overlap."""
    bounds = np.unique(np.column_stack([table["begin"], table["end"]]), axis=0) / 3600
    apart = (bounds[:, 0] < bounds[:, 1]).all() and (bounds[1:, 0] >= bounds[:-1, 1]).all()
    return bounds if apart else None
