"""What one dataset holds of the variables that are wanted. Each is looked at by one rank."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mpieof.climate.encoding import ATTRIBUTES, FILL_NAME
from mpieof.climate.time.axis import TimeAxis
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.readers import cf
from mpieof.readers.cf import ensembles
from mpieof.readers.cf.expver import VERSION, MergedVersions, has_versions
from mpieof.readers.cf.source import Part
from mpieof.readers.dataset import Dataset, Header, Opener
from mpieof.runtime.sizes import format_size

# Every rank holds each dimension's coordinate, its chosen indices and the plan for reading them.
BYTES_AN_INDEX = 48
_NEEDED = {*ATTRIBUTES, "units", "long_name", "standard_name", ensembles.ALSO_SAMPLES}


class Survey(NamedTuple):
    """What one dataset holds."""

    dataset: str
    fields: list[str]
    parts: dict[str, Part]  # of the variables that are wanted
    variants: dict[str, str]  # for each of those, the one member that it is of, if it says
    merged: bool  # whether they are read through `MergedVersions`


def survey(opener: Opener, options: Options, compared: bool, longest: int) -> Survey:
    """Read a dataset's headers and times, and mark its grids if they are to be `compared`."""
    with opener() as whole:
        chosen = any(term.axis == VERSION for term in options.select)
        merged = not chosen and any(map(has_versions, whole.headers.values()))
        dataset = MergedVersions(lambda: whole) if merged else whole
        offered = cf.candidates(dataset, options.time_dim)
        words = options.var or (offered if len(offered) == 1 else ())
        names = {word: name for word in words if (name := cf.find_variable(dataset, word))}
        for name in names.values():
            _check_header(dataset, name, longest)
        parts = {word: _part(dataset, name, options, compared) for word, name in names.items()}
        variants = {word: ensembles.variant_of(dataset, name) for word, name in names.items()}
        return Survey(dataset.name, offered, parts, variants, merged)


def _check_header(dataset: Dataset, name: str, longest: int) -> None:
    """Refuse what cannot be read, before anything as long as a dimension is made."""
    header = dataset.headers[name]
    dataset.check_size(name)
    dataset.encoding(name)
    for dim, size in zip(header.dims, header.shape, strict=True):
        if size > longest:
            raise InputError(
                f"{dataset.name}: {name} has {size:,} entries along {dim}. Each rank would need "
                f"{format_size(size * BYTES_AN_INDEX)} of memory to index them. Take a part of it."
            )


def _part(dataset: Dataset, name: str, options: Options, compared: bool) -> Part:
    time, mark = cf.time_of(dataset, name, options.time_dim), hashlib.sha1(usedforsecurity=False)
    if compared:
        grid = ensembles.unlabelled(cf.grid_of(dataset, name, time.dim))
        mark.update(repr((grid.dims, grid.shape)).encode())
        for array in grid.coords.values():
            if array is grid.vertical or (array.dims and set(array.dims) <= set(grid.dims)):
                mark.update(array.values.tobytes())
    header = dataset.headers[name]
    attrs = {k: v for k, v in header.attrs.items() if k in _NEEDED or FILL_NAME.fullmatch(k)}
    return Part(dataset.name, name, header._replace(attrs=attrs), time, mark.digest())


def for_reading(parts: list[Part]) -> list[Part]:
    """The parts without their times, which are joined by now. Those alike share all but a name."""
    known: dict[bytes, Part] = {}

    def alike(part: Part) -> Part:
        bare = Part("", part.name, part.header, TimeAxis(part.time.dim, part.time.size, {}), b"")
        return known.setdefault(repr(bare).encode() + _exactly(part.header), bare)

    return [alike(part)._replace(dataset=part.dataset) for part in parts]


def _exactly(header: Header) -> bytes:
    """The attributes' bytes, since their `repr` rounds."""
    return b"".join(np.asarray(value).tobytes() for value in header.attrs.values())


def chosen_variables(surveys: list[Survey], name: str, options: Options) -> Sequence[str]:
    """The variables to analyse, of which each dataset must have one."""
    offered = list(dict.fromkeys(field for each in surveys for field in each.fields))
    choice = f"Choose with --var: {', '.join(offered)}." if offered else "It holds no field."
    if not options.var and len(offered) != 1:
        raise InputError(
            f"{name}: {'several variables' if offered else 'nothing'} to analyse. {choice}"
        )
    words = options.var or offered
    for word in words:
        if not any(word in each.parts for each in surveys):
            raise InputError(f"{name} has no variable {word}. {choice}")
    for dataset, _, found, *_ in surveys:
        if not found:
            raise InputError(
                f"{dataset} has no variable {' or '.join(words)}. Leave that file out."
            )
    return words
