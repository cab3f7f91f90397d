"""The CSV file of `--latitudes`."""

import re
from pathlib import Path

import numpy as np

from mpieof.errors import InputError, blaming

_NUMBER = r'"?[-+]?[\d.][-+\d.eE]*"?'
# The table starts at the first line with two numbers, of which one comes first.
_FIRST_ROW = re.compile(rf"^ *{_NUMBER} *(?:([,;\t|]).*?| )(?<![\w.]){_NUMBER}(?![\w.])", re.M)


def _table(text: str) -> np.ndarray:
    """The indices and the latitudes."""
    if not (first := _FIRST_ROW.search(text)):
        raise ValueError("expected UTF-8 text with lines of index,latitude, such as 0,-89.5.")
    header, rows = text[: first.start()].rstrip().rpartition("\n")[2], text[first.start() :]
    separator = first[1]
    if separator != ",":
        rows = rows.replace(",", ".")  # where commas do not part the fields, they are decimal
    lines = [line for line in rows.split("\n") if line.replace(separator or " ", "").strip()]
    columns = _columns(header.split(separator))
    return np.loadtxt(lines, delimiter=separator, quotechar='"', usecols=columns, ndmin=2).T


def _columns(names: list[str]) -> tuple[int, int]:
    """Where a header puts the index and the latitude. Without one, they come first."""

    def place(pattern: str) -> int | None:
        found = (i for i, name in enumerate(names) if re.fullmatch(pattern, name, re.I))
        return next(found, None)

    index, latitude = place(r"\W*(index|idx|row)\W*"), place(r"\W*lat(itude)?s?([\W_].*)?")
    if index is not None and latitude is not None:
        return index, latitude
    return 0, latitude or 1


def read_latitudes(path: Path, index: np.ndarray | range) -> np.ndarray:
    """The latitude of each of the rows that have this `index`."""
    with blaming(f"--latitudes {path}", ValueError):
        numbers, degrees = _table(path.read_text("utf-8-sig", errors="replace"))
        order = np.argsort(numbers, kind="stable")
        numbers, degrees = numbers[order], degrees[order]
        for wrong, cause in (
            (numbers != np.abs(np.round(numbers)), "is not a whole number from 0"),
            (~(np.abs(degrees) <= 90), "has a latitude that is not between -90 and 90"),
            (np.r_[(np.diff(numbers) == 0) & (np.diff(degrees) != 0), False], "has two latitudes"),
        ):
            if wrong.any():
                raise ValueError(f"index {numbers[wrong][0]:.15g} {cause}.")
    wanted = np.arange(len(index)) if isinstance(index, range) else index
    places = np.searchsorted(numbers, wanted).clip(max=len(numbers) - 1)
    if (lacking := numbers[places] != wanted).any():
        raise InputError(
            f"--latitudes {path} gives no latitude for row {wanted[lacking][0]} "
            f"({lacking.sum():,} of {len(wanted):,} rows lack one). Rows are counted from 0."
        )
    if isinstance(index, range) and numbers[-1] >= len(index):
        raise InputError(
            f"--latitudes {path} has index {numbers[-1]:.0f}, but the matrix has {len(index):,} "
            "rows. Is it the file of this matrix?"
        )
    return degrees[places]
