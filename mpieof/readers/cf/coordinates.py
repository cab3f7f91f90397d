"""Single coordinates: what they measure, and their values with their bounds."""

import re
from dataclasses import replace

import numpy as np

from mpieof.climate.grid import DEGREES, Array, is_latitude, is_longitude
from mpieof.climate.time import clock
from mpieof.climate.weights.edges import fitting, intervals_holding
from mpieof.readers.dataset import Dataset, Header, short_name

# How each angle is known by its attributes, its units, and the stem of its usual names.
ANGLES = {
    "latitude": (is_latitude, "degrees_north", "lat"),
    "longitude": (is_longitude, "degrees_east", "long?"),
}
_REVERSED = DEGREES + "(w(est)?|s(outh)?)"
_MPAS_PLACES = "cell", "edge", "vertex"  # latCell is in radians, and often does not say so


def is_time(header: Header) -> bool:
    attrs = header.attrs
    named = str(attrs.get("axis")).upper() == "T" or str(attrs.get("standard_name")) == "time"
    return header.is_numeric and (named or clock.counts_time(attrs.get("units", "")))


def angle_of(path: str, header: Header) -> str | None:
    """Which of the `ANGLES` a variable is, by its attributes or else by its name."""
    units = str(header.attrs.get("units", "")).lower()
    unclaimed = "standard_name" not in header.attrs and units[:3] in ("", "deg", "rad")
    title = str(header.attrs.get("long_name")).lower()
    for kind, (stated, _, stem) in ANGLES.items() if header.is_numeric else ():
        names = rf"(nav_|geo|[xtc])?{stem}(itude)?s?(_\w+|\d|{'|'.join(_MPAS_PLACES)})?"
        named = title == kind or re.fullmatch(names, short_name(path), re.I)
        if stated(header.attrs) or (unclaimed and named):
            return kind
    return None


def in_degrees(coords: dict[str, Array], name: str, kind: str) -> None:
    """Put a coordinate that is known to be an angle in degrees north or east, and say so."""
    array, (stated, degrees, _) = coords[name], ANGLES[kind]
    limit, sizes = 90.001 if kind == "latitude" else 720, np.abs(array.values)
    beyond = sizes[sizes > max(limit, 98)]
    # One impossible number, such as 1e30 or -999 over land, is a fill value that was not declared.
    if 0 < beyond.size < sizes.size and beyond.min() == beyond.max():
        coords[name] = replace(array, values=np.where(sizes == beyond[0], np.nan, array.values))
    largest = np.fmax.reduce(np.abs(coords[name].values), axis=None, initial=0)
    usual = "radians" if name.lower().endswith(_MPAS_PLACES) and largest < 6.3 else ""
    units = (str(array.attrs.get("units", "")) or usual).strip().lower()
    radians, reversed_ = units.startswith("rad"), re.fullmatch(_REVERSED, units)
    for each in {name, array.attrs.get("bounds", name)} if radians or reversed_ else ():
        values = coords[each].values.astype(np.float64)
        coords[each] = replace(coords[each], values=np.degrees(values) if radians else 0 - values)
    if radians or reversed_ or (largest <= limit and not stated(array.attrs)):
        array.attrs["units"] = degrees


def with_bounds(dataset: Dataset, path: str, step_of: str | None = None) -> dict[str, Array]:
    """A coordinate and its bounds by name, at the first step if they repeat along `step_of`."""
    name, array = short_name(path), _at_first_step(dataset, path, step_of)
    coords = {name: array}
    if array.is_numeric and array.values.size and (found := _bounds(dataset, path, array, step_of)):
        array.attrs["bounds"], coords[found[0]] = found
    if kind := angle_of(path, dataset.headers[path]):
        in_degrees(coords, name, kind)
    bounds = coords.get(array.attrs.get("bounds", ""))
    if bounds and bounds.values.shape[1:] == (2,) and not _mostly_fit(coords[name], bounds, kind):
        del coords[array.attrs.pop("bounds")]
    return coords


def _bounds(
    dataset: Dataset, path: str, array: Array, step_of: str | None
) -> tuple[str, Array] | None:
    """The name and values of CF's bounds, or of those that MOM's and Ferret's `edges` give."""
    header, seen = dataset.headers[path], dataset.seen_from(path)
    for word in (*header.words("bounds"), *header.words("edges")):
        if word not in seen or not dataset.headers[seen[word]].is_numeric:
            continue
        found = _at_first_step(dataset, seen[word], step_of)
        dims = (*array.dims, *(dim for dim in found.dims if dim not in array.dims))
        if len(dims) == len(found.dims) == len(array.dims) + 1:
            return short_name(word), Array(dims, found.spread_over(dims))
        if len(found.dims) == len(array.dims) == 1 and found.values.size > 1:
            sides = intervals_holding(array.values, found.values)
            if sides is not None:
                return f"{short_name(path)}_bounds", Array((dims[0], "ends"), found.values[sides])
    return None


def _mostly_fit(array: Array, bounds: Array, kind: str | None) -> bool:
    return bool(fitting(array.values, bounds.values, kind or "other").mean() > 0.5)


def _at_first_step(dataset: Dataset, path: str, step_of: str | None) -> Array:
    sizes = zip(*dataset.headers[path][:2], strict=True)
    array = dataset.array(path, tuple(slice(0, 1 if dim == step_of else n) for dim, n in sizes))
    if step_of not in array.dims:
        return array
    others = tuple(dim for dim in array.dims if dim != step_of)
    return replace(array, dims=others, values=array.values.squeeze(array.dims.index(step_of)))
