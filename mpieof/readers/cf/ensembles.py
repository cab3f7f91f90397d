"""What gives samples beside time: members that are files, and dimensions of members and leads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.region import dims_of_axis
from mpieof.climate.samples import INPUT_LABEL, LEAD, NO_MEMBERS, Samples
from mpieof.climate.selection import chosen_steps
from mpieof.climate.time import clock
from mpieof.climate.time.axis import TimeAxis
from mpieof.climate.time.calendars import DAY
from mpieof.climate.time.joining import Joined, join
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.options.selectors import Selector
from mpieof.parallel.pieces import groups_of
from mpieof.readers.cf.source import Part
from mpieof.readers.cf.timedims import is_ensemble, is_lead
from mpieof.readers.dataset import Dataset, short_name

MEMBER = "member"
# A reader names in this attribute of a variable more dimensions that give samples by default.
ALSO_SAMPLES = "mpieof_samples"
_SHORTEST_DAYS = {"daily": 1, "monthly": 28, "annual": 360}


class FileMembers(NamedTuple):
    """Which member each of a variable's files is of."""

    members: Grid
    of_file: np.ndarray


def variant_of(dataset: Dataset, name: str) -> str:
    """The one member that a variable is of, by CMIP's `variant_label` or by its coordinate."""
    if label := dataset.attrs.get("variant_label"):
        return str(label)
    for path in dataset.linked(name):
        header = dataset.headers[path]
        single = header.is_plain and set(header.shape[: len(header.value_dims)]) <= {1}
        if single and is_ensemble(short_name(path), header.attrs):
            return str(dataset.array(path).values.item())
    return ""


def of_files(
    parts: Sequence[Part], variants: list[str], inputs: list[str], options: Options
) -> FileMembers:
    """The members among some files: each of `inputs` if asked, else variants at the same times."""
    if "none" in options.samples and len(options.samples) > 1:
        raise InputError("--samples none does not go with another --samples. Give one.")
    if "files" in options.samples:
        keys = list(dict.fromkeys(inputs))
        variant = dict(zip(inputs, variants, strict=True))
        choices = [variant[key] for key in keys], [PurePath(key).name for key in keys], keys
        labels = next(each for each in choices if all(each) and len(set(each)) == len(keys))
        owners, named_by_input = inputs, labels is not choices[0]
    elif "none" not in options.samples and all(variants) and _overlap(parts, variants):
        # By length first, so that r2i1p1f1 comes before r10i1p1f1.
        keys = labels = sorted(set(variants), key=lambda label: (len(label), label))
        owners, named_by_input = variants, False
    else:
        return FileMembers(NO_MEMBERS, np.zeros(len(parts), int))
    dim = "file" if MEMBER in parts[0].header.dims else MEMBER
    about = {"long_name": INPUT_LABEL if named_by_input else "ensemble member"}
    names = Array((dim,), np.array(labels), about)
    number = {key: i for i, key in enumerate(keys)}
    return FileMembers(
        Grid((dim,), (len(keys),), {dim: names}), np.array([*map(number.get, owners)])
    )


def _overlap(parts: Sequence[Part], variants: list[str]) -> bool:
    """Whether files of two variants cover the same time."""
    if len(set(variants)) == 1:
        return False
    spans = []
    for part, variant in zip(parts, variants, strict=True):
        when = part.time.years() if part.time.calendar else part.time.positions
        if when is not None and len(when):
            spans.append((when.min(), when.max(), variant))
    reach, whose = -np.inf, ""
    for start, end, variant in sorted(spans):
        if start <= reach and variant != whose:
            return True
        reach, whose = max((reach, whose), (end, variant))
    return False


def joined(
    parts: Sequence[Part], files: FileMembers, options: Options, terms: list[Selector]
) -> tuple[Joined, Samples]:
    """The chosen steps of each member's files, member after member, and which samples they are."""
    groups = groups_of(files.of_file)
    records = [
        join([parts[i].time for i in own], [parts[i].dataset for i in own], options, terms)
        for own in groups
    ]
    if len(records) == 1:
        return records[0], Samples(records[0].time, files.members)
    names = [parts[own[0]].dataset for own in groups]
    time, steps = _common_time([record.time for record in records], names)
    places = np.concatenate([member * time.size + own for member, own in enumerate(steps)])
    order = np.argsort(places)
    whole = len(places) == len(groups) * time.size
    samples = Samples(time, files.members, None if whole else places[order])
    file = np.concatenate([own[r.files] for own, r in zip(groups, records, strict=True)])
    step = np.concatenate([record.steps for record in records])
    note = "; ".join(dict.fromkeys(record.note for record in records if record.note))
    return Joined(time.take(samples.step), file[order], step[order], note), samples


def _common_time(times: list[TimeAxis], names: list[str]) -> tuple[TimeAxis, list[np.ndarray]]:
    """The steps that any member has, and where among them each member's own are."""
    cadences = {time.cadence for time in times if time.size > 1}
    cadence = cadences.pop() if len(cadences) == 1 else None
    known, parts = np.empty(0), list[tuple[TimeAxis, str]]()
    for time, name in zip(times, names, strict=True):
        both = f"{names[0]} and {name}"
        if cadence == "monthly" and time.calendar:
            time.check_months_match(times[0], "pairing the members")
        elif mismatch := times[0].mismatch(time):
            raise InputError(f"{both} cannot be members of one ensemble: {mismatch}.")
        keys = _keys(time, cadence)
        if len(np.unique(keys)) < len(keys):
            raise InputError(f"{name} holds a time twice. Keep one with --overlap first or last.")
        if len(new := np.flatnonzero(~np.isin(keys, known))):
            known, parts = np.r_[known, keys[new]], [*parts, (time.take(new), name)]
    if times[0].positions is None:
        common = max(times, key=lambda time: time.size)
    else:
        axes, owners = zip(*parts, strict=True)
        common = axes[0] if len(axes) == 1 else join(axes, owners, Options(), []).time
    keys = _keys(common, cadence)
    order = np.argsort(keys)
    return common, [order[np.searchsorted(keys[order], _keys(time, cadence))] for time in times]


def _keys(time: TimeAxis, cadence: str | None) -> np.ndarray:
    """Numbers that are equal for the same step, however each member stamps it."""
    if not time.calendar:
        return np.arange(time.size) if time.positions is None else time.positions
    moments, calendar = time.dates()
    if cadence in ("monthly", "annual"):
        return clock.months_of(moments, calendar) // (1 if cadence == "monthly" else 12)
    return (moments + clock.SLACK) // DAY if cadence == "daily" else np.round(moments)


def _labels(grid: Grid, dim: str) -> dict[str, Array]:
    return {name: array for name, array in grid.coords.items() if array.dims == (dim,)}


def is_lead_of(grid: Grid, dim: str) -> bool:
    """Whether a dimension of a grid runs through lead times."""
    return is_lead(dim, {}) or any(is_lead(n, a.attrs) for n, a in _labels(grid, dim).items())


def is_ensemble_of(grid: Grid, dim: str) -> bool:
    """Whether a dimension of a grid plainly runs through an ensemble's members."""
    labels = _labels(grid, dim).values()
    return is_ensemble(dim, {}) or any(is_ensemble("", array.attrs) for array in labels)


def unlabelled(grid: Grid) -> Grid:
    """A file's grid without the label of its only member, in which files are free to differ."""
    sizes = zip(grid.dims, grid.shape, strict=True)
    single = {dim for dim, size in sizes if size == 1 and is_ensemble_of(grid, dim)}
    coords = {
        name: array
        for name, array in grid.coords.items()
        if single.isdisjoint(array.dims) and (array.dims or not is_ensemble(name, array.attrs))
    }
    return replace(grid, coords=coords).part_along(grid.dims)


def members_in(grid: Grid) -> Grid:
    """The part of a file's grid that plainly counts members."""
    return grid.part_along([dim for dim in grid.dims if is_ensemble_of(grid, dim)])


def sample_dims(grid: Grid, part: Part, options: Options) -> list[str]:
    """The dimensions of a variable's grid that give samples."""
    if "none" in options.samples:
        return []
    named = set()
    for word in options.samples:
        if word in ("files", part.time.dim):
            continue
        along = dims_of_axis(grid, word)
        if len(along) != 1 or along[0] not in grid.dims:
            raise InputError(
                f"--samples {word}: {part.name} of {part.dataset} has no such dimension. "
                f"Choose from: {', '.join([*grid.dims, 'files', 'none'])}."
            )
        named.add(along[0])
    usual = {*members_in(grid).dims, *part.header.words(ALSO_SAMPLES)}
    if not set(grid.dims) <= usual | named:  # an ensemble of series has its members for points
        named |= usual
    return [dim for dim in grid.dims if dim in named]


def crossed(
    steps: Samples, grid: Grid, dims: list[str], options: Options
) -> tuple[Samples, np.ndarray]:
    """The samples that some dimensions of a grid give at `steps`, and `FoldedSource`'s columns."""
    files, own = steps.members, _members(grid, dims)
    # Files that are members have been labelled, so the one member inside each needs no dimension.
    inner = own.part_along([d for d in dims if own.along([d]).size > 1]) if files.dims else own
    shape, coords = files.shape + inner.shape, files.coords | inner.coords
    members = Grid(files.dims + inner.dims, shape, coords, inner.links)
    places = (steps.member * own.size + np.arange(own.size)[:, None]) * steps.time.size + steps.step
    used = np.sort(places, axis=None)
    samples = Samples(steps.time, members, None if steps.used is None else used)
    _check_leads(samples, options)
    if samples.lead and (name := steps.time.name) and steps.time.calendar:
        # A result says that its times are starts, so that it dates its samples in the same way.
        starts = steps.time.coords[name]
        starts = replace(starts, attrs=starts.attrs | {"standard_name": "forecast_reference_time"})
        samples = replace(
            samples, time=replace(steps.time, coords=steps.time.coords | {name: starts})
        )
    if options.months and any(is_lead_of(grid, dim) for dim in dims):
        kept = chosen_steps(samples.valid_time, [], options.months)
        samples, used = samples.take(kept), used[kept]
    return samples, np.where(np.isin(places, used), np.searchsorted(used, places), -1)


def _members(grid: Grid, dims: list[str]) -> Grid:
    """Some dimensions of a grid with their labels. Lead times get CF's name, which marks them."""
    coords = {}
    for name, array in grid.part_along(dims).coords.items():
        if set(array.dims) & set(dims):
            lead = array.is_numeric and is_lead(name, array.attrs)
            attrs = array.attrs | ({"standard_name": LEAD} if lead else {})
            coords[name] = replace(array, attrs=attrs)
    names = [name for name in grid.links.get("coordinates", "").split() if name in coords]
    links = {"coordinates": " ".join(names)} if names else {}
    return replace(grid.along(dims), coords=coords, links=links)


def _check_leads(samples: Samples, options: Options) -> None:
    """Refuse what needs the dates of forecasts that have none, or means along their leads."""
    if not (lead := samples.lead) or not samples.time.calendar:
        return
    name, units = lead.dims[0], lead.attrs.get("units", "")
    if not clock.is_span(units):
        if options.months or options.season or options.anomaly in ("monthly", "daily"):
            raise InputError(
                f"{name} has no units of time, so it is not known for which month a forecast "
                'holds. Give it units such as "days" or "months", counted from the start.'
            )
        return
    start, calendar = samples.time.dates()
    days = np.diff(clock.later(start[:1], np.unique(lead.values), units, calendar)) / DAY
    finer = options.resample and days.min(initial=np.inf) < _SHORTEST_DAYS[options.resample]
    if options.season or finer:
        raise InputError(
            f"time means are not taken along {name}, which gives samples. Average the forecasts "
            "first, or choose by the month for which they hold with --months."
        )
