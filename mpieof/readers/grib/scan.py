"""What each field of some GRIB files is. The ranks share the files, and then the messages."""

from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

import eccodes
import numpy as np

from mpieof.errors import InputError
from mpieof.parallel.team import Team
from mpieof.readers.grib.grids import Layout
from mpieof.readers.grib.messages import Place, find_messages, handle_of, headings, reading

_EPOCH = datetime(1970, 1, 1)
# The seconds in each of ecCodes's units of steps.
_STEP_SECONDS = {0: 60, 1: 3600, 2: 86400, 10: 10800, 11: 21600, 12: 43200, 13: 1, 14: 900, 15: 1800}
_PLACE = ("file", "offset", "size", "field")
# Times are seconds since 1970. A forecast made at `start` holds from `begin` to `end`.
FIELD = np.dtype(
    [(name, "i8") for name in (*_PLACE, "start", "begin", "end", "number")]
    + [("level", "f8"), ("bottom", "f8")]
)


class Quantity(NamedTuple):
    """What the fields of one variable have in common."""

    name: str
    short_name: str  # ecCodes's: 2t for t2m
    level_type: str
    step_type: str
    layout: Layout


class Fields(NamedTuple):
    """The fields of one variable, in the order of the files."""

    attrs: dict[str, str]
    table: np.ndarray  # of FIELD


def scan(team: Team, paths: list[str]) -> dict[Quantity, Fields]:
    """The fields of each variable. Collective."""
    with team.agreed():
        mine = [find_messages(paths[i]) for i in team.share(len(paths))]
    found = [each for share in team.allgather(mine) for each in share]
    files = np.repeat(np.arange(len(paths)), list(map(len, found)))
    share = team.share(len(files))
    messages = np.column_stack([files, np.concatenate(found)])[share.start : share.stop]
    with team.agreed():
        described = _describe(paths, messages.tolist())
    shares: dict[Quantity, list[Fields]] = {}
    for each in team.allgather(described):
        for quantity, fields in each.items():
            shares.setdefault(quantity, []).append(fields)
    return {
        quantity: Fields(parts[0].attrs, np.concatenate([part.table for part in parts]))
        for quantity, parts in shares.items()
    }


def number_by_input(found: dict[Quantity, Fields], given: list[str]) -> None:
    """Make the fields of each input a member, or as many members as it has numbers."""
    places = {item: place for place, item in enumerate(dict.fromkeys(given))}
    inputs = np.array([places[item] for item in given])
    for _, table in found.values():
        pairs = np.column_stack([inputs[table["file"]], table["number"]])
        table["number"] = np.unique(pairs, axis=0, return_inverse=True)[1].reshape(-1)


def _describe(paths: list[str], messages: list[list[int]]) -> dict[Quantity, Fields]:
    catalogue, rows = _Catalogue(), dict[Quantity, list[tuple]]()
    for file, group in groupby(messages, lambda message: message[0]):
        with reading(paths[file]), open(paths[file], "rb", buffering=0) as opened:  # noqa: PTH123
            for _, offset, size in group:
                place = Place(paths[file], offset, size)
                for field, (heading, grid) in enumerate(headings(opened.fileno(), place)):
                    with reading(place), handle_of(heading, heading_only=True) as handle:
                        row = file, offset, size, field, *_times(handle, place), *_position(handle)
                        rows.setdefault(catalogue.quantity(handle, grid), []).append(row)
    return {q: Fields(catalogue.attrs[q], np.array(found, FIELD)) for q, found in rows.items()}


class _Catalogue:
    """Names and grids, each of which is asked of ecCodes once, since it is slow to find them."""

    def __init__(self) -> None:
        self.attrs: dict[Quantity, dict[str, str]] = {}
        self._known: dict[tuple, Quantity] = {}

    def quantity(self, handle: int, grid: bytes) -> Quantity:
        """The variable to which a field belongs."""
        keys = "discipline", "parameterCategory", "parameterNumber"
        if eccodes.codes_get_long(handle, "edition") == 1:
            keys = "centre", "table2Version", "indicatorOfParameter"  # type: ignore[assignment]
        code = "_".join(str(eccodes.codes_get_long(handle, key)) for key in keys)
        kinds = tuple(eccodes.codes_get_string(handle, key) for key in ("typeOfLevel", "stepType"))
        key = code, eccodes.codes_get_long(handle, "paramId"), kinds, grid
        if key not in self._known:
            short = _text(handle, "shortName") or f"param{code}"
            name = _text(handle, "cfVarName") or short
            level_type, step_type = kinds
            quantity = Quantity(name, short, level_type, step_type, Layout.of(handle, grid))
            titles = {"units": "units", "long_name": "name", "standard_name": "cfName"}
            self.attrs[quantity] = {a: text for a in titles if (text := _text(handle, titles[a]))}
            self._known[key] = quantity
        return self._known[key]


def _text(handle: int, key: str) -> str:
    text = eccodes.codes_get_string(handle, key)
    return "" if text in ("unknown", "~") else text


def _optional(handle: int, key: str, default: int) -> Any:
    return eccodes.codes_get_long(handle, key) if eccodes.codes_is_defined(handle, key) else default


def _position(handle: int) -> tuple[int, float, float]:
    """The member, or -1 if there is no ensemble, and the top and bottom of the level."""
    ends = (eccodes.codes_get_double(handle, key) for key in ("topLevel", "bottomLevel"))
    return _optional(handle, "number", -1), *ends  # type: ignore[return-value]


def _times(handle: int, place: Place) -> list[int]:
    def moment(prefix: str) -> datetime:
        date, time = (eccodes.codes_get_long(handle, prefix + key) for key in ("Date", "Time"))
        return datetime(date // 10000, date // 100 % 100, date % 100, *divmod(time, 100))

    try:
        start, end = moment("data"), moment("validity")
        first, last = (eccodes.codes_get_long(handle, key) for key in ("startStep", "endStep"))
        begin = end
        if verified := _optional(handle, "verifyingMonth", 0):  # ECMWF's monthly forecasts
            begin = datetime(*divmod(verified, 100), 1)
            end = (begin + timedelta(31)).replace(day=1)
        elif first == 0 < last:
            begin = start
        elif first < last:
            unit = _STEP_SECONDS.get(eccodes.codes_get_long(handle, "stepUnits"), 0)
            begin = end - timedelta(seconds=(last - first) * unit)
    except ValueError as error:
        raise InputError(f"{place} has no true date: {error}. Mend it with grib_set.") from None
    return [int((each - _EPOCH).total_seconds()) for each in (start, begin, end)]
