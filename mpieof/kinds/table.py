"""The table of kinds, and what is done with a result by way of its kind."""

from pathlib import Path

from mpieof.errors import InputError
from mpieof.kinds.bootstrap import Bootstrap
from mpieof.kinds.eof import Eof
from mpieof.kinds.extended import Extended
from mpieof.kinds.hilbert import Hilbert
from mpieof.kinds.kind import Kind
from mpieof.kinds.mca import Mca
from mpieof.kinds.pop import Pop
from mpieof.kinds.regression import Regression
from mpieof.kinds.rotation import Rotation
from mpieof.kinds.side import Side
from mpieof.options import Options
from mpieof.results.decomposition import Decomposition
from mpieof.results.documents import result_document
from mpieof.results.summary import note_lines
from mpieof.runtime.events import phase_line

# `pca` gives the first kind that is wanted.
KINDS: list[Kind] = [
    Mca(),
    Side(),
    Pop(),
    Regression(),
    Rotation(),
    Hilbert(),
    Extended(),
    Bootstrap(),
    Eof(),
]


def kind_for(options: Options) -> Kind:
    """The kind that `pca` gives for these options."""
    return next(kind for kind in KINDS if kind.wanted(options))


def kind_of(result: Decomposition) -> Kind:
    """The kind that a result names."""
    for kind in KINDS:
        if kind.name == result.kind:
            return kind
    raise InputError(f"this mpieof knows no result of the kind {result.kind}. Upgrade mpieof.")


def summarize(result: Decomposition, timed: bool = False) -> str:
    """The notes, the table of modes, and perhaps the time by phase."""
    lines = [*note_lines(result.notes), "", *kind_of(result).table(result)]
    return "\n".join([*lines, "", phase_line(result.team.phases)] if timed else lines)


def write_result(result: Decomposition, draft: Path) -> None:
    """Write a result file. No rank gathers the maps."""
    with result.team.phase("write"):
        result_document(result, kind_of(result).title).write(draft)
