"""pandas tables, whose index or column labels may be dates."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from mpieof.climate.grid import Array
from mpieof.climate.time.axis import TimeAxis
from mpieof.errors import InputError, blaming

_UNITS = "seconds since 1970-01-01"


def values_of(table: pd.DataFrame) -> np.ndarray:
    """A table's numbers, with NaN for the missing. They are not copied if they lie in one array."""
    kinds = set(table.dtypes)
    if wrong := [kind for kind in kinds if kind.kind not in "fiub"]:
        name = table.columns[list(table.dtypes).index(wrong[0])]
        raise InputError(
            f"the table's column {name!r} holds {wrong[0]}, not real numbers. Leave it out, or "
            "make it the index if it holds the dates."
        )
    if len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
        return table.to_numpy()
    return table.to_numpy(np.float64, na_value=np.nan)


def time_of(labels: pd.Index) -> TimeAxis | None:
    """The time axis of an index that holds dates, or None for any other."""
    if isinstance(labels, pd.MultiIndex):
        if any(time_of(level) for level in labels.levels):
            raise InputError(
                "the table has dates among several levels of labels. Unstack the other levels, so "
                "that each date is there once."
            )
        return None
    if not len(labels):
        return None
    attrs = {"standard_name": "time", "units": _UNITS, "calendar": "proleptic_gregorian"}
    bounds = {}
    with blaming("the table's dates cannot be read", ValueError, TypeError, OverflowError):
        if isinstance(labels, pd.PeriodIndex):
            ends = np.column_stack([_seconds(each.start_time) for each in (labels, labels + 1)])
            values, attrs["bounds"] = ends[:, 0], "time_bnds"
            bounds["time_bnds"] = Array(("time", "bnds"), ends)
        elif hasattr(labels[0], "calendar"):
            import cftime

            attrs["calendar"] = labels[0].calendar
            values = cftime.date2num(list(labels), _UNITS, attrs["calendar"]).astype(np.float64)
        elif isinstance(labels, pd.DatetimeIndex) or _is_date(labels[0]):
            values = _seconds(pd.DatetimeIndex(labels))
        else:
            return None
    return TimeAxis("time", len(labels), {"time": Array(("time",), values, attrs), **bounds})


def _is_date(label: Any) -> bool:
    """Text counts if it begins like 1979-01, as `read_csv` leaves dates that it has not parsed."""
    if isinstance(label, str):
        return bool(re.match(r"\d{4}-(0[1-9]|1[0-2])($|-\d\d($|[T ]))", label))
    return isinstance(label, datetime.date)


def _seconds(dates: pd.DatetimeIndex) -> np.ndarray:
    """Local times keep their day and month. UTC is used where a clock change repeats an hour."""
    if dates.tz is not None:
        local = dates.tz_localize(None)
        dates = local if local.nunique() == dates.nunique() else dates.tz_convert(None)
    return (dates.to_numpy("M8[us]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
