"""Figures that need no display, and in which users' text stays text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from mpieof.errors import InputError, blaming

RED, BLUE, GREY = "#c0392b", "#2c6fad", "#9aa0a6"
LETTER = 0.078  # the width of an average one, in inches
PLAIN: Any = {"parse_math": False, "usetex": False}  # for users' text on the caller's own axes

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 12,
    "font.size": 10,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}
_VECTORS = "pdf", "svg", "eps", "ps"  # in these, only the colours of maps are pixels


class Drawing(Figure):
    """A figure that shows itself in a notebook, whether or not pyplot is in use."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


@contextmanager
def new_figure(width: float, height: float, layout: Any = "constrained") -> Iterator[Figure]:
    """A figure of this size in inches, to draw on within the block."""
    with matplotlib.rc_context(_STYLE):
        yield Drawing(figsize=(width, height), layout=layout)


def inches(axes: Any) -> tuple[float, float]:
    """The width and height of a plot."""
    box, whole = axes.get_position(), axes.figure.bbox
    return box.width * whole.width / axes.figure.dpi, box.height * whole.height / axes.figure.dpi


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure in the format that the suffix names, or as PNG if there is none."""
    kind = path.suffix[1:].lower() or "png"
    if kind == "pgf":  # TeX would take users' text for commands, and maps would go to other files
        raise InputError(f"{path}: PGF needs TeX, and is not written. For LaTeX, use .pdf.")
    with blaming(path, ValueError, RuntimeError), matplotlib.rc_context(_STYLE):
        figure.savefig(path, format=kind, dpi=300 if kind in _VECTORS else 130)
