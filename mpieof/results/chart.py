"""What a figure shows. Each kind of result says that here, and `plotting` draws it."""

from typing import NamedTuple

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.loading.field import Field


class Picture(NamedTuple):
    """Values at this rank's points of a field. Complex ones show as amplitude and phase."""

    field: Field
    values: np.ndarray
    title: str
    units: str
    stippled: np.ndarray | None = None  # the points to mark, such as significant ones


class Curves(NamedTuple):
    """Standardized series, by name, with a value for each sample."""

    title: str
    series: dict[str, np.ndarray]


class Row(NamedTuple):
    """What is shown of one mode."""

    pictures: list[Picture]
    curves: Curves | None


class Spectrum(NamedTuple):
    """A bar for each mode of the result."""

    title: str
    label: str
    values: np.ndarray
    chosen: list[int]  # the modes that the rows show, counted from 0
    interval: tuple[np.ndarray, np.ndarray] | None = None


class Chart(NamedTuple):
    title: str
    samples: Samples
    rows: list[Row]
    spectrum: Spectrum | None


def title_of(fields: list[Field]) -> str:
    """The variables, in words."""

    def words(field: Field) -> str:
        standard = str(field.attrs.get("standard_name", "")).replace("_", " ").capitalize()
        return str(field.attrs.get("long_name") or standard or field.name)

    *others, last = map(words, fields)
    return f"{', '.join(others)} and {last}" if others else last
