"""What a kind of result can do. What a kind does not override is refused."""

from typing import NoReturn

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.errors import InputError
from mpieof.loading.loaded import Loaded
from mpieof.options import Options
from mpieof.preparation.memory import Demand
from mpieof.preparation.pipeline import Prepared
from mpieof.results.chart import Chart
from mpieof.results.decomposition import Decomposition
from mpieof.results.reconstruct import Approximation


class Kind:
    """Its methods are collective. Modes are counted from 0."""

    name: str  # in result files, and in `KINDS`
    title: str
    ordinary = False  # whether it holds ordinary EOFs and PCs, from which others can be made

    def demand(self, options: Options) -> Demand:
        """What it needs beyond ordinary EOFs, for the memory model."""
        return Demand()

    def check(self, samples: Samples, options: Options) -> None:
        """Refuse samples or options that do not suit this kind. It is asked before reading."""

    def solve(self, prepared: Prepared, options: Options) -> Decomposition:
        """The modes of a prepared matrix, for a kind that `pca` gives."""
        self.refuse("pca")

    def table(self, result: Decomposition) -> list[str]:
        """The lines of the summary that follow its notes."""
        raise NotImplementedError

    def plot(self, result: Decomposition, modes: list[int]) -> Chart:
        """What a figure of these modes shows."""
        self.refuse("plot")

    def project(self, result: Decomposition, new: Loaded) -> np.ndarray:
        """The (sample, mode) PCs of new rows, prepared as the result's were, with NaN in gaps."""
        self.refuse("project")

    def reconstruct(self, result: Decomposition, modes: np.ndarray) -> Approximation:
        """The prepared rows as some modes describe them, for `reconstruct`."""
        self.refuse("reconstruct")

    def require(self, command: str) -> None:
        """Refuse a command that this kind lacks, before any work is done for it."""
        if getattr(type(self), command) is getattr(Kind, command):
            self.refuse(command)

    def refuse(self, command: str) -> NoReturn:
        raise InputError(f"`{command}` has no meaning for a result of this kind: {self.title}.")
