"""The PCs as indices: standardized, and as a CSV file."""

import csv
import re
from pathlib import Path

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.climate.time import clock
from mpieof.climate.time.axis import COLUMN
from mpieof.climate.time.calendars import DAY
from mpieof.errors import InputError, blaming
from mpieof.readers.cf.ensembles import is_ensemble_of
from mpieof.results.decomposition import Decomposition
from mpieof.results.documents import POLAR

# Spreadsheets would run such a label as a formula, unless an apostrophe precedes it.
_FORMULA = re.compile(r"(?![+-][\d.]+$)[=+\-@\t\r]")


def standardized(result: Decomposition, purpose: str, pcs: np.ndarray | None = None) -> np.ndarray:
    """A result's (sample, mode) PCs, or others on its modes, in standard deviations."""
    if "pcs" not in result.arrays:
        raise InputError(
            f"{purpose} needs one set of PCs. Choose a field of `mca` with --side, "
            'or in Python with result.side("left").'
        )
    stored, variance = result["pcs"], result.arrays.get("explained_variance")
    deviations = np.sqrt(variance.values) if variance else stored.std(axis=0, ddof=1)
    return (stored if pcs is None else pcs) / deviations


def write_csv(path: Path, samples: Samples, pcs: np.ndarray) -> None:
    """Write a header, and a row for each sample. Not collective."""
    columns, members = {}, samples.members
    places = np.unravel_index(samples.member, members.shape) if members.dims else ()
    for dim, place in zip(members.dims, places, strict=True):
        labels = members.coords.get(dim)
        is_member = "member" not in columns and is_ensemble_of(members, dim)
        columns["member" if is_member else dim] = labels.values[place] if labels else place
    columns["date"] = np.array(_dates(samples), object)
    parts = POLAR if np.iscomplexobj(pcs) else {"": np.asarray}
    for mode, series in enumerate(pcs.T, start=1):
        columns |= {f"pc{mode}{ending}": part(series) for ending, part in parts.items()}
    with blaming(f"cannot write {path}"), path.open("w", encoding="utf-8", newline="") as file:
        rows = [columns.keys(), *zip(*(each.tolist() for each in columns.values()), strict=True)]
        csv.writer(file, lineterminator="\n").writerows(map(_as_text, row) for row in rows)


def _dates(samples: Samples) -> list[object]:
    """Each sample's date, or else its label, its undated time or its number."""
    if not (time := samples.time).calendar:
        name = next((name for name in ("label", COLUMN, time.name) if name in time.coords), None)
        return (time.coords[name].values[samples.step] if name else samples.step).tolist()
    moments, calendar = samples.valid_time.dates()
    distinct, places = np.unique(moments, return_inverse=True)
    with_hour = not np.diff((distinct + clock.SLACK) // DAY).all()
    dates = [clock.spelt(moment, calendar, with_hour) for moment in distinct]
    return [dates[place] for place in places]


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
