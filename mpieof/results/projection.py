"""New data's PCs, with what tells how well the stored modes suit it."""

from dataclasses import dataclass

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import SAMPLE, Samples
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.portable import CACHED_VALUES
from mpieof.parallel.pieces import slices
from mpieof.preparation.rows import Rows
from mpieof.results import documents, summary
from mpieof.results.decomposition import MODE, Decomposition
from mpieof.runtime.sizes import counted
from mpieof.writers.document import Document


@dataclass(frozen=True)
class Projection:
    """The same on every rank."""

    result: Decomposition
    samples: Samples
    pcs: np.ndarray  # (sample, mode), NaN where a sample's valid points do not determine them
    notes: summary.Notes
    statistics: dict[str, np.ndarray]  # each has a value for each mode

    @classmethod
    def of(cls, result: Decomposition, new: Loaded, pcs: np.ndarray) -> "Projection":
        """The projection that has given these PCs of prepared rows. Collective."""
        samples, known = new.samples, pcs[~np.isnan(pcs).any(axis=1)]
        notes = [("Input", new.input.name), ("Period", samples.time.describe())]
        notes += [("Samples", samples.describe())] * bool(samples.members.dims)
        if unknown := len(pcs) - len(known):
            notes.append(("Gaps", f"{counted(unknown, 'step')} too incomplete to have PCs"))
        statistics = {}
        # A PC's variance is part of the rows' own only if it is real and has a single pattern.
        patterns = result.fields[0].maps.get("eofs")
        if len(known) and np.isrealobj(pcs) and patterns and patterns.dims == (MODE,):
            statistics["standardized_mean"] = known.mean(0) / np.sqrt(result["explained_variance"])
            if len(known) > 1 and (total := _total_variance(new)) > 0:
                statistics["explained_variance_ratio"] = known.var(axis=0, ddof=1) / total
        return cls(result, samples, pcs, notes, statistics)

    def document(self) -> Document:
        """The PCs as a file holds them. Their statistics are attributes."""
        document = documents.new_document(self.result, "Projected principal components")
        documents.add_modes(document, self.pcs.shape[1])
        array = Array(
            (SAMPLE, MODE), self.pcs, {"long_name": "principal component"} | self.statistics
        )
        documents.add_arrays(document, self.samples, {"pcs": array})
        return document

    def __str__(self) -> str:
        columns = {}
        if (means := self.statistics.get("standardized_mean")) is not None:
            columns["mean, standardized"] = means.round(3) + 0.0, ".3f"
        if (shares := self.statistics.get("explained_variance_ratio")) is not None:
            columns["explained %"] = 100 * shares, ".2f"
            columns["in the result %"] = 100 * self.result["explained_variance_ratio"], ".2f"
        table = ["", *summary.table_of_modes(columns)] if columns else []
        return "\n".join([*summary.note_lines(self.notes), *table])


def _total_variance(new: Loaded) -> float:
    """The sum of the prepared rows' variances, each about the mean of its valid values."""
    total = 0.0
    with new.team.agreed():
        for field in new.fields:
            for first, panel in field.store.panels():
                for part in slices(len(panel), max(1, CACHED_VALUES // panel.shape[1])):
                    gappy = bool(field.row_gaps[first:][part].any())
                    rows = Rows(panel[part], None, gappy, 0)
                    squares = rows.squares() - rows.sums() ** 2 / rows.counts.clip(1)
                    total += np.sum(squares / (rows.counts - 1).clip(1))
    return float(new.team.sum(total))
