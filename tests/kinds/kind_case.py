"""What the kinds' contract test needs to know of an analysis. See `test_contract.py`."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    id: str
    kind: str  # its name in KINDS
    run: Callable  # (team, directory, **resources) -> Result
    expected: Callable  # () -> {attribute: values}, with whole maps that are NaN at unused points
    lacks: tuple[str, ...] = ()  # the commands that it must refuse
    # The file in the directory that gives `pcs` again when it is projected, if there is one.
    projects: str | None = None
    tolerance: float = 1e-4  # relative to an attribute's largest value
