"""What each field of some GRIB files is. The ranks share the files, and then the messages."""

from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

import eccodes
import numpy as np

from mpieof.errors import InputError
from mpieof.parallel.team import Team
from mpieof.readers.grib.grids import Geometry
from mpieof.readers.grib.messages import (
    Heading,
    Place,
    find_messages,
    handle_of,
    headings,
    message_at,
    reading,
)

_EPOCH = datetime(1970, 1, 1)
_SHORTEST_MONTH = 28 * 86400
_MONTHS = 3
_STANDARD_PRESSURE = 101325
# The seconds in each of ecCodes's units of steps.
_STEP_SECONDS = {
    0: 60,
    1: 3600,
    2: 86400,
    _MONTHS: 30 * 86400,
    10: 10800,
    11: 21600,
    12: 43200,
    13: 1,
    14: 900,
    15: 1800,
}
_PARAMETER = {
    1: ("centre", "table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}
_TITLES = {"units": "units", "long_name": "name", "standard_name": "cfName"}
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
    layout: Geometry


class Fields(NamedTuple):
    """The fields of one variable, in the order of the files."""

    attrs: dict[str, str]
    table: np.ndarray  # of FIELD
    interfaces: np.ndarray  # of all hybrid levels, as pressures over a standard surface, or empty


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
        quantity: parts[0]._replace(table=np.concatenate([part.table for part in parts]))
        for quantity, parts in shares.items()
    }


def number_by_input(found: dict[Quantity, Fields], given: list[str]) -> None:
    """Make the fields of each input a member, or as many members as it has numbers."""
    places = {item: place for place, item in enumerate(dict.fromkeys(given))}
    inputs = np.array([places[item] for item in given])
    for table in (fields.table for fields in found.values()):
        pairs = np.column_stack([inputs[table["file"]], table["number"]])
        table["number"] = np.unique(pairs, axis=0, return_inverse=True)[1].reshape(-1)


def _describe(paths: list[str], messages: list[list[int]]) -> dict[Quantity, Fields]:
    catalogue, rows = _Catalogue(), dict[Quantity, list[tuple]]()
    for file, group in groupby(messages, lambda message: message[0]):
        with reading(paths[file]), open(paths[file], "rb", buffering=0) as opened:  # noqa: PTH123
            for _, offset, size in group:
                place = Place(paths[file], offset, size)
                for field, heading in enumerate(headings(opened.fileno(), place)):
                    with reading(place):
                        quantity, facts = catalogue.describe(heading, place._replace(field=field))
                    rows.setdefault(quantity, []).append((file, offset, size, field, *facts))
    return {
        q: Fields(catalogue.attrs[q], np.array(found, FIELD), catalogue.interfaces[q])
        for q, found in rows.items()
    }


class _Catalogue:
    """Asks ecCodes about each kind of heading once, since that takes as long as decoding."""

    def __init__(self) -> None:
        self.attrs: dict[Quantity, dict[str, str]] = {}
        self.interfaces: dict[Quantity, np.ndarray] = {}
        self._known: dict[tuple, Quantity] = {}
        self._undated: dict[bytes, tuple[Quantity, list[int], tuple[int, float, float]]] = {}

    def describe(self, heading: Heading, place: Place) -> tuple[Quantity, tuple]:
        """A field's variable, and its entries of FIELD from "start" on."""
        try:
            start = _seconds(datetime(*heading.date) - _EPOCH)  # type: ignore[arg-type]
            if not (known := self._undated.get(heading.undated)):
                with handle_of(heading.coded, heading_only=True) as handle:
                    quantity = self._quantity(handle, heading.grid, place)
                    known = quantity, _leads(handle), _position(handle)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{place} has no true date: {error}. Mend it with grib_set.") from None
        quantity, (begin, end), position = known
        if begin >= 0 and end < _SHORTEST_MONTH:  # longer leads may be counted in months
            self._undated[heading.undated] = known
        return quantity, (start, start + begin, start + end, *position)

    def _quantity(self, handle: int, grid: bytes, place: Place) -> Quantity:
        keys = _PARAMETER[eccodes.codes_get_long(handle, "edition")]
        code = "_".join(str(eccodes.codes_get_long(handle, key)) for key in keys)
        level_type = eccodes.codes_get_string(handle, "typeOfLevel")
        step_type = eccodes.codes_get_string(handle, "stepType")
        key = code, eccodes.codes_get_long(handle, "paramId"), level_type, step_type, grid
        if key not in self._known:
            with handle_of(message_at(place)) as whole:
                short = _text(whole, "shortName") or f"param{code}"
                name, layout = _text(whole, "cfVarName") or short, Geometry.of(whole, grid)
                attrs = {name: text for name in _TITLES if (text := _text(whole, _TITLES[name]))}
                interfaces = _interfaces(whole) if level_type == "hybrid" else np.empty(0)
            self._known[key] = Quantity(name, short, level_type, step_type, layout)
            self.attrs[self._known[key]] = attrs
            self.interfaces[self._known[key]] = interfaces
        return self._known[key]


def _text(handle: int, key: str) -> str:
    text = eccodes.codes_get_string(handle, key)
    return "" if text in ("unknown", "~") else text


def _optional(handle: int, key: str) -> int:
    return eccodes.codes_get_long(handle, key) if eccodes.codes_is_defined(handle, key) else 0


def _interfaces(handle: int) -> np.ndarray:
    """The pressures a + b·p₀ between hybrid levels, if the message lists all a and then all b."""
    if (count := _optional(handle, "NV")) < 4 or count % 2:
        return np.empty(0)
    a, b = eccodes.codes_get_double_array(handle, "pv").reshape(2, -1)
    pressures = a + b * _STANDARD_PRESSURE
    steps = np.diff(pressures)
    return pressures if (steps > 0).all() or (steps < 0).all() else np.empty(0)


def _position(handle: int) -> tuple[int, float, float]:
    """The member, or 0 if there is no ensemble, and the top and bottom of the level."""
    top, bottom = (eccodes.codes_get_double(handle, key) for key in ("topLevel", "bottomLevel"))
    return _optional(handle, "number"), top, bottom


def _leads(handle: int) -> list[int]:
    """The seconds from the analysis to the beginning and the end of what a field holds for."""

    def moment(prefix: str) -> datetime:
        date, time = (eccodes.codes_get_long(handle, prefix + key) for key in ("Date", "Time"))
        return datetime(date // 10000, date // 100 % 100, date % 100, *divmod(time, 100))

    start, end = moment("data"), moment("validity")
    first, last = (eccodes.codes_get_long(handle, key) for key in ("startStep", "endStep"))
    in_months = _optional(handle, "indicatorOfUnitOfTimeRange") == _MONTHS
    if in_months and (end - start).days % 30 == 0:  # ecCodes takes a month for 30 days
        end = _months_later(start, (end - start).days // 30)
    begin = end
    if verified := _optional(handle, "verifyingMonth"):  # ECMWF's monthly forecasts
        begin = datetime(*divmod(verified, 100), 1)
        end = _months_later(begin, 1)
    elif first == 0 < last:
        begin = start
    elif first < last:
        unit = _STEP_SECONDS.get(eccodes.codes_get_long(handle, "stepUnits"), 0)
        length = timedelta(seconds=(last - first) * unit)
        begin = _months_later(end, -round(length.days / 30)) if in_months else end - length
    return [_seconds(each - start) for each in (begin, end)]


def _months_later(moment: datetime, count: int) -> datetime:
    year, month = divmod(12 * moment.year + moment.month - 1 + count, 12)
    return moment.replace(year, month + 1, 1) + timedelta(moment.day - 1)


def _seconds(span: timedelta) -> int:
    return int(span.total_seconds())
