"""The table of kinds, and what is done with a result by way of its kind."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from mpieof.errors import InputError
from mpieof.kinds.kind import Kind
from mpieof.options import Options
from mpieof.preparation.memory import Demand
from mpieof.results.decomposition import Decomposition
from mpieof.results.documents import result_document
from mpieof.results.summary import note_lines
from mpieof.runtime.events import phase_line


class Listing(NamedTuple):
    """Where a kind is defined. Its module is imported only when it is wanted."""

    module: str
    kind: str  # the class
    option: str | None = None  # of `pca`, that asks for it in place of ordinary EOFs


# By the names that result files hold.
KINDS = {
    "eof": Listing("eof", "Eof"),
    "hilbert": Listing("hilbert", "Hilbert", option="hilbert"),
    "extended": Listing("extended", "Extended", option="lags"),
    "bootstrap": Listing("bootstrap", "Bootstrap", option="bootstrap"),
    "rotation": Listing("rotation", "Rotation"),
    "pop": Listing("pop", "Pop"),
    "regression": Listing("regression", "Regression"),
    "mca": Listing("mca", "Mca"),
    "mca-side": Listing("side", "Side"),
}


def kind_for(options: Options) -> Kind:
    """The kind that `pca` gives for these options."""
    asked = (name for name, row in KINDS.items() if row.option and getattr(options, row.option))
    return _kind_named(next(asked, "eof"))


def demand_of(options: Options) -> Demand:
    """What that kind needs, for the memory model."""
    return kind_for(options).demand(options)


def kind_of(result: Decomposition) -> Kind:
    """The kind that a result names."""
    return _kind_named(result.kind)


def _kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(f"this mpieof knows no result of the kind {name}. Upgrade mpieof.")
    return getattr(import_module(f"mpieof.kinds.{KINDS[name].module}"), KINDS[name].kind)()


def summarize(result: Decomposition, timed: bool = False) -> str:
    """The notes, the table of modes, and perhaps the time by phase."""
    lines = [*note_lines(result.notes), "", *kind_of(result).table(result)]
    return "\n".join([*lines, "", phase_line(result.team.phases)] if timed else lines)


def write_result(result: Decomposition, draft: Path) -> None:
    """Write a result file. No rank gathers the maps."""
    with result.team.phase("write"):
        result_document(result, kind_of(result).title).write(draft)
