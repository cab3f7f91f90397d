"""Which of a variable's dimensions is time, and which variables hold its times."""

import re
from collections.abc import Mapping
from typing import Any

from mpieof.climate.grid import is_vertical
from mpieof.climate.time import clock
from mpieof.climate.time.axis import COLUMN
from mpieof.errors import InputError
from mpieof.readers.cf.coordinates import angle_of, is_time
from mpieof.readers.dataset import Dataset, Header, short_name

_TIME_NAME = re.compile(rf"(valid_)?times?(_?counter|_?\d+)?|t|dates?|{COLUMN}", re.I)
_PERIOD_NAME = re.compile(r"(year|month|day)s?|record", re.I)
_LEAD_NAME = re.compile(r"step|lead(_?time)?|frtime|forecast_?(period|hour|time)\d*", re.I)
_REFERENCE_NAME = re.compile(r"(forecast_)?ref(erence)?_?time\d*|init(ial)?_?time\d*", re.I)
_HORIZONTAL_NAME = re.compile(
    r"[nrg]?(lat(itude)?|long?(itude)?)s?(_\w+|\d)?|n?[xyij]([cthq]|_\w+|\d)?|(eta|xi)_\w+"
    r"|(south_north|west_east)\w*|n?(cells?|col|stations?|nodes?|points?)",
    re.I,
)
_LEVEL_NAME = re.compile(
    r".*(lev(el)?s?|layers?|depth|height)\w?\d*|n?[zk]([li]|_\w+)?|s_(rho|w)|sigma|alt(itude)?"
    r"|pres(sure)?|bottom_top\w*",
    re.I,
)
_ENSEMBLE_NAME = re.compile(
    r"members?|member_id|number|ens|ensemble(_member)?|reali[sz]ation", re.I
)
_MEMBER_NAME = re.compile(r".*(member|reali[sz]ation|ensemble).*|ens\d*|number|run|model", re.I)


def is_named_for_time(word: str) -> bool:
    """Whether a name is one that times or periods usually have."""
    return bool(_TIME_NAME.fullmatch(word) or _PERIOD_NAME.fullmatch(word))


def is_ensemble(name: str, attrs: Mapping[str, Any]) -> bool:
    """Whether a dimension or its coordinate plainly counts the members of an ensemble."""
    return attrs.get("standard_name") == "realization" or bool(_ENSEMBLE_NAME.fullmatch(name))


def is_lead(name: str, attrs: Mapping[str, Any]) -> bool:
    """Whether a dimension or its coordinate is named as a forecast's lead times are."""
    return any(map(_LEAD_NAME.fullmatch, (name, str(attrs.get("standard_name")))))


def time_coordinates(dataset: Dataset, name: str, dims: tuple[str, ...]) -> list[str]:
    """A variable's times along `dims`, the likeliest first: when data holds, not when it began.

    Without `dims`: the single times of the dataset.
    """
    headers, linked = dataset.headers, dataset.linked(name)

    def doubt(path: str) -> tuple[bool, bool, bool, bool]:
        attrs = headers[path].attrs
        dated = clock.counts_time(attrs.get("units", ""))
        other = str(attrs.get("standard_name", "time")) != "time"
        return not dated, path not in linked, other, is_reference_time(dataset, path)

    return sorted((p for p in _along(dataset, name, dims) if is_time(headers[p])), key=doubt)


def is_reference_time(dataset: Dataset, path: str) -> bool:
    """Whether a variable holds the times at which forecasts began."""
    title = dataset.headers[path].attrs.get("standard_name", short_name(path))
    return bool(_REFERENCE_NAME.fullmatch(str(title)))


def lead_times(dataset: Dataset, name: str, dims: tuple[str, ...]) -> list[str]:
    """The variables along `dims` that say how long after its start a forecast holds."""
    headers = {path: dataset.headers[path] for path in _along(dataset, name, dims)}
    return [
        path
        for path, h in headers.items()
        if h.is_numeric
        and clock.is_span(h.attrs.get("units", ""))
        and is_lead(short_name(path), h.attrs)
    ]


def _along(dataset: Dataset, name: str, dims: tuple[str, ...]) -> list[str]:
    """The other variables along `dims`, a variable's own coordinates first."""
    own = dataset.headers[name]

    def fits(header: Header) -> bool:
        single = not dims and header.shape == (1,) and header.dims[0] not in own.dims
        return (single or header.dims == dims) and header.matches(own)

    paths = dict.fromkeys([*dataset.linked(name), *dataset.seen_from(name).values()])
    return [path for path in paths if path != name and fits(dataset.headers[path])]


def time_dims(dataset: Dataset, name: str, given: str | None) -> list[str]:
    """The dimensions that could be time: by CF's attributes, else by name, else by elimination."""
    header, seen = dataset.headers[name], dataset.seen_from(name)
    dims = header.dims
    if given:
        along = dataset.headers[seen[given]].dims if given in seen else ()
        return [dim for dim in dims if dim == given or (given not in dims and along == (dim,))]
    linked = {path: dataset.headers[path] for path in dataset.linked(name)}
    times = {path: h.dims for path, h in linked.items() if is_time(h)}
    found = (
        [dim for dim in dims if times.get(seen.get(dim, "")) == (dim,)]
        or [dim for dim in dims if _TIME_NAME.fullmatch(dim)]
        or [dim for dim in dims if (dim,) in times.values()]
        or [dim for dim in dims if _PERIOD_NAME.fullmatch(dim)]
    )
    long = [dim for dim, size in zip(dims, header.shape, strict=True) if size > 1]
    if not set(found) & set(long):  # one forecast runs along its lead times
        found = [dim for dim in long if lead_times(dataset, name, (dim,))] or found
    found = found or _left_over(dataset, name, has_single_time=() in times.values())
    return [dim for dim in found if dim in long] or found[:1]


def _left_over(dataset: Dataset, name: str, has_single_time: bool) -> list[str]:
    """The dimensions that nothing but time explains: an open one, or the only one that is left."""
    dims, placed = dataset.headers[name].dims, _horizontal_dims(dataset, name)
    spare = [d for d in dims if d not in placed and not _is_level_or_member(dataset, name, d)]
    if not has_single_time and (opened := [dim for dim in spare if dim in dataset.unlimited]):
        return opened
    if not placed or any(
        is_time(h) or any(map(_TIME_NAME.fullmatch, h.dims)) for h in dataset.headers.values()
    ):
        return []
    if "time_coverage_start" in dataset.attrs:
        return [dim for dim in spare if re.search("time|step", dim, re.I)]
    return [dim for dim in spare if not is_lead(dim, {})] or spare


def _horizontal_dims(dataset: Dataset, name: str) -> set[str]:
    own = dataset.headers[name]
    placed = set(filter(_HORIZONTAL_NAME.fullmatch, own.dims))
    for path in dataset.seen_from(name).values():
        header = dataset.headers[path]
        by_axis = str(header.attrs.get("axis")).upper() in ("X", "Y") or "compress" in header.attrs
        if by_axis or angle_of(path, header):
            # Some models write their two-dimensional latitudes at every step.
            placed |= set(header.dims) - (dataset.unlimited if len(header.dims) > 2 else set())
    return placed & set(own.dims)


def _is_level_or_member(dataset: Dataset, name: str, dim: str) -> bool:
    along = [dataset.headers[path] for path in dataset.linked(name)]
    attrs = [header.attrs for header in along if header.dims == (dim,)]
    titles = [dim, *(str(each.get("standard_name", "")) for each in attrs)]
    named = any(_LEVEL_NAME.fullmatch(title) or _MEMBER_NAME.fullmatch(title) for title in titles)
    return named or any(map(is_vertical, attrs))


def time_dim(dataset: Dataset, name: str, given: str | None, single: bool) -> str | None:
    """The time dimension, or None for a variable that is one step at the file's `single` time."""
    found = time_dims(dataset, name, given)
    _check_shared_times(dataset, name, found, single)
    if len(found) == 1 or (single and not found and not given):
        return next(iter(found), None)
    which = f"no dimension {given}" if given else "no dimension that is clearly time"
    placed = _horizontal_dims(dataset, name)
    offered = ", ".join(dim for dim in dataset.headers[name].dims if dim not in placed)
    advice = [f"Choose with --time-dim: {offered}."] if offered else []
    if not (found and offered):
        advice.append("If it is a single step, give it a time coordinate.")
    raise InputError(f"{dataset.name}: {name} has {which}. {' '.join(advice)}")


def _check_shared_times(dataset: Dataset, name: str, found: list[str], single: bool) -> None:
    """Refuse CF's discrete sampling geometries in which the points have no steps in common."""
    dims = set(dataset.headers[name].dims)
    others = [dataset.headers[path] for path in dataset.seen_from(name).values()]
    ragged = any(
        dims.intersection(h.words("sample_dimension"))
        or ("instance_dimension" in h.attrs and dims.intersection(h.dims))
        for h in others
    )
    scattered = len(dims) == 1 and found and dims == _horizontal_dims(dataset, name)
    timed = time_coordinates(dataset, name, tuple(found[:1])) if found else single
    own_times = any(
        is_time(h) and sum(size > 1 for size in h.shape) > 1 and dims.issuperset(h.dims)
        for h in others
    )
    if ragged or scattered or (own_times and not timed):
        layout = "is a ragged array" if ragged else "has a time of its own at each place"
        raise InputError(
            f"{dataset.name}: {name} {layout}, and this layout is not read. "
            "Put all places on one time axis first."
        )
