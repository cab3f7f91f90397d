"""Which of a dataset's variables are data, and which of those could be meant."""

import re

from mpieof.climate.time import clock
from mpieof.errors import InputError
from mpieof.readers.cf.coordinates import angle_of
from mpieof.readers.cf.timedims import time_dims
from mpieof.readers.cf.times import has_single_time
from mpieof.readers.dataset import REFERENCES, Dataset, short_name

_BOUNDS_NAME = re.compile(r".*(bnds?|bounds?|vertices).*", re.I)
_RAGGED_INDEX = {"sample_dimension", "instance_dimension"}  # they say whose each observation is


def data_variables(dataset: Dataset) -> list[str]:
    """The numeric variables that are not there to describe others."""
    helpers = {
        dataset.seen_from(name).get(word)
        for name, header in dataset.headers.items()
        for key in header.attrs
        if key in REFERENCES or key.endswith(("_coordinates", "_connectivity"))
        for word in header.words(key)
        if dataset.seen_from(name).get(word) != name
    }
    return [
        name
        for name, header in dataset.headers.items()
        if header.is_numeric
        and header.dims
        and name not in helpers
        and short_name(name) not in header.dims
        and not header.attrs.keys() & _RAGGED_INDEX
        and not _BOUNDS_NAME.fullmatch(name if header.shape[-1] <= 8 else "")
        and not clock.counts_time(header.attrs.get("units", ""))
        and not angle_of(name, header)
    ]


def candidates(dataset: Dataset, time_dim: str | None) -> list[str]:
    """The variables that could be meant: those with time and space, if there are any."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        header, dims = dataset.headers[name], time_dims(dataset, name, time_dim)
        timed = bool(dims or (not time_dim and has_single_time(dataset, name)))
        spatial = len(header.dims) > bool(dims)
        return timed and spatial, bool(dims) and spatial, spatial

    ranks = {name: rank(name) for name in data_variables(dataset)}
    return [name for name in ranks if ranks[name] == max(ranks.values())]


def find_variable(dataset: Dataset, word: str) -> str | None:
    """The path of the variable that a user names, with or without its groups."""
    name = word.strip("/")
    paths = (
        [name] if name in dataset.headers else [p for p in dataset.headers if short_name(p) == name]
    )
    if len(paths) > 1:
        raise InputError(
            f"{dataset.name} has several {word}. Choose with --var: {', '.join(paths)}."
        )
    if paths and not dataset.headers[paths[0]].is_numeric:
        raise InputError(
            f"{dataset.name}: {word} does not hold real numbers. Choose another --var."
        )
    return paths[0] if paths else None
