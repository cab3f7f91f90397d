"""How what is made from a result reaches its caller: as files, or as xarray objects."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.api.arguments import PathLike
from mpieof.climate.grid import Array
from mpieof.parallel.runlog import history_line
from mpieof.parallel.team import Team
from mpieof.results.decomposition import Decomposition
from mpieof.results.documents import POLAR
from mpieof.writers.document import Document
from mpieof.writers.output import outputs


@contextmanager
def drafts(
    team: Team, paths: Sequence[PathLike | None], overwrite: bool, inputs: Iterable[Path]
) -> Iterator[list[Any]]:
    """Guard a block, and yield where it is to write each of `paths`, or None for None."""
    with team.guarded():
        team.require_same(output=list(map(str, paths)))
        wanted = [Path(path) for path in paths if path is not None]
        with outputs(team, wanted, overwrite, list(inputs)) as places:
            remaining = iter(places)
            yield [None if path is None else next(remaining) for path in paths]


def sources(result: Decomposition) -> list[Path]:
    """The files that no product of a result may replace: its inputs, and its own."""
    return [*result.inputs, *filter(None, [result.file])]


def with_history(result: Decomposition) -> Decomposition:
    """The result, with the present command in its history."""
    return replace(result, history=[*result.history, history_line()])


def write(document: Document, draft: Path | None) -> None:
    """Write a document, if there is a place for it."""
    if draft:
        with document.team.phase("write"):
            document.write(draft)


def as_data_array(document: Document, name: str) -> Any:
    """One variable of a document. It is complex if the file has its amplitude and phase."""
    whole = as_dataset(document)
    if name in whole:
        return whole[name]
    amplitude, phase = (whole[name + ending] for ending in POLAR)
    return (amplitude * np.exp(1j * phase)).drop_attrs(deep=False).rename(name)


def as_dataset(document: Document) -> Any:
    """An xarray.Dataset that shares no memory with the result that it is made from."""
    small = {name: each for name, each in document.variables.items() if isinstance(each, Array)}
    return replace(document, variables=document.variables | deepcopy(small)).to_xarray()
