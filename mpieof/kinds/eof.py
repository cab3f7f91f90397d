"""Ordinary EOFs: A ≈ U·S·Vᵀ, where the EOFs are U and the PCs are V·S."""

from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import SAMPLE, Samples
from mpieof.kinds.kind import Kind
from mpieof.loading.field import Field, Map, Scaled
from mpieof.loading.loaded import Loaded
from mpieof.matrix.rows import RowMatrix
from mpieof.options import Options
from mpieof.parallel.runlog import history_line
from mpieof.preparation.anomaly import calendar_labels
from mpieof.preparation.pipeline import Prepared
from mpieof.preparation.rows import Term
from mpieof.results import summary
from mpieof.results.chart import Chart, Curves, Picture, Row, Spectrum, title_of
from mpieof.results.decomposition import MODE, Decomposition, by_mode
from mpieof.results.project import coefficients
from mpieof.results.reconstruct import Approximation
from mpieof.results.signs import flip, mode_order, mode_signs
from mpieof.runtime.sizes import counted
from mpieof.svd.finish import Triplets
from mpieof.svd.methods import settings_of, singular_triplets, solve
from mpieof.svd.operators import Stack

# A PC is the seasonal cycle if calendar months account for this much of its variance.
SEASONAL_SHARE = 0.75


class Columns(Stack):
    """Some columns of A, with no copy of them."""

    def __init__(self, matrix: RowMatrix, columns: np.ndarray) -> None:
        super().__init__(matrix, len(columns))
        self._columns, self._width = columns, matrix.shape[1]

    def transform(self, vectors: np.ndarray, part: int) -> np.ndarray:
        padded = np.zeros((len(vectors), self._width))
        padded[:, self._columns] = vectors
        return padded

    def transform_back(self, vectors: np.ndarray, part: int) -> np.ndarray:
        return vectors[:, self._columns]


class Eof(Kind):
    name, title, ordinary = "eof", "EOFs", True
    pattern = "EOF"  # what a figure calls one

    def solve(self, prepared: Prepared, options: Options) -> Decomposition:
        matrix = prepared.matrix
        if len(prepared.base) == matrix.shape[1]:
            found = singular_triplets(matrix, options)
            pcs = found.right.T * found.values
        else:
            found = solve(Columns(matrix, prepared.base), settings_of(options))
            pcs = matrix.transposed_times(found.left).T
            pcs[prepared.base] = found.right.T * found.values
        eofs = prepared.on_grids(found.left, spent=True)
        order = mode_order(matrix.team, prepared.loaded.fields, eofs, options)
        if order != sorted(order):
            moved = {name: getattr(found, name)[order] for name in ("values", "right", "residual")}
            found = replace(found, left=found.left[:, order], **moved)
            eofs, pcs = [each[order] for each in eofs], pcs[:, order]
        flip(mode_signs(matrix.team, prepared.loaded.fields, eofs, options), pcs.T, *eofs)
        return self.result(prepared, options, found, eofs, pcs, matrix.squared_norm)

    def result(
        self,
        prepared: Prepared,
        options: Options,
        found: Triplets,
        eofs: list[np.ndarray],
        pcs: np.ndarray,
        squared_norm: float,
    ) -> Decomposition:
        """A result with all that is usual for the triplets of a matrix of this squared norm."""
        loaded, freedom = prepared.loaded, found.right.shape[1] - 1
        variance, total = found.values**2 / freedom, squared_norm / freedom
        independent = effective_samples(pcs, loaded.samples) * (freedom + 1) / len(pcs)
        independent = independent.clip(2)
        arrays = variances(found.values, freedom, total, pcs) | {
            "explained_variance_error": by_mode(
                variance * np.sqrt(2 / independent),
                "sampling error of the variance, by North's rule of thumb",
            ),
            "effective_samples": by_mode(independent, "effective number of independent steps"),
            "residual": by_mode(
                found.residual,
                "residual of the singular triplet, relative to the first singular value",
            ),
        }
        attrs = {"total_variance": total, **loaded.counts}
        if found.next_value is not None:
            attrs["next_singular_value"] = float(found.next_value)
        pairs = zip(loaded.fields, eofs, strict=True)
        fields = [field.with_maps(patterns(field, own, variance)) for field, own in pairs]
        notes = summary.preparation_notes(prepared, options)
        notes += summary.sign_notes(options)
        notes += summary.method_notes(prepared, found.method, options)
        log_result(prepared, options, found)
        about = arrays | loaded.arrays, attrs, options.settings, notes, [history_line()]
        return Decomposition(loaded.team, self.name, fields, loaded.samples, *about)

    def columns(self, result: Decomposition) -> summary.Columns:
        """The columns of the summary's table."""
        percent = 100 * result["explained_variance_ratio"]
        columns: dict = {
            "explained %": (percent, ".2f"),
            "cumulative %": (np.cumsum(percent), ".2f"),
            "variance": (result["explained_variance"], ".6g"),
        }
        if "residual" in result.arrays:
            # The error is rounded so as to be spelt like the variance.
            rounded = [float(f"{value:.3g}") for value in result["explained_variance_error"]]
            columns |= {"± error": (rounded, ".6g"), "residual": (result["residual"], ".1e")}
        return columns

    def table(self, result: Decomposition) -> list[str]:
        sigma, variance = result["singular_values"], result["explained_variance"]
        following = result.attrs.get("next_singular_value", np.nan) ** 2 / sigma[0] ** 2
        gaps = np.abs(np.diff(variance, append=following * variance[0]))
        blurred = gaps < result["explained_variance_error"]
        lines = summary.table_of_modes(self.columns(result), blurred.tolist())
        if blurred.any():
            lines.append("* Not distinct from the next mode, by North's rule of thumb.")
        if result.modes < (asked := result.settings["k"]):
            lines.append(
                f"The data has only {counted(result.modes, 'mode')}, not the {asked} asked for."
            )
        if _leads_with_the_seasons(result):
            lines.append("Mode 1 is the seasonal cycle. To take that out, give --anomaly monthly.")
        return lines

    def plot(self, result: Decomposition, modes: list[int]) -> Chart:
        title = f"{title_of(result.fields)}, regressed on the standardized PCs"
        rows = [self.row(result, mode) for mode in modes]
        return Chart(title, result.samples, rows, self.spectrum(result, modes))

    def row(self, result: Decomposition, mode: int) -> Row:
        """What a figure shows of one mode."""
        title = f"{self.pattern} {mode + 1} ({100 * result['explained_variance_ratio'][mode]:.1f}%)"
        pictures = []
        for field in result.fields:
            whose = f", {field.name}" * (len(result.fields) > 1)
            values = field.maps["regression"].layers[mode]
            pictures.append(Picture(field, values, title + whose, field.units))
        pc = result["pcs"][:, mode] / np.sqrt(result["explained_variance"][mode])
        return Row(pictures, Curves(f"PC {mode + 1}", {"": pc}))

    def spectrum(self, result: Decomposition, modes: list[int]) -> Spectrum:
        """The shares of the variance, for a figure."""
        percent = 100 * result["explained_variance_ratio"]
        if "explained_variance_error" not in result.arrays:
            return Spectrum("Explained variance", "% of total", percent, modes)
        error = 100 * result["explained_variance_error"] / result.attrs["total_variance"]
        title = "Explained variance, with North's sampling errors"
        return Spectrum(title, "% of total", percent, modes, (percent - error, percent + error))

    def project(self, result: Decomposition, new: Loaded) -> np.ndarray:
        return coefficients(result, new, [field["eofs"] for field in result.fields])

    def reconstruct(self, result: Decomposition, modes: np.ndarray) -> Approximation:
        pcs = result["pcs"][:, modes]
        return lambda field, points: Term(pcs, field["eofs"][modes, points])


def variances(sigma: np.ndarray, freedom: float, total: float, pcs: np.ndarray) -> dict[str, Array]:
    """The PCs, and the sizes of their modes."""
    variance = sigma**2 / freedom
    return {
        "pcs": Array((SAMPLE, MODE), pcs, {"long_name": "principal component"}),
        "singular_values": by_mode(sigma, "singular value"),
        "explained_variance": by_mode(variance, "variance that the mode explains"),
        "explained_variance_ratio": by_mode(
            variance / total, "fraction of the total variance that the mode explains"
        ),
    }


def patterns(
    field: Field, eofs: np.ndarray, variance: np.ndarray, dims: tuple[str, ...] = (MODE,)
) -> dict[str, Map]:
    """The EOFs, and the maps that follow from them."""
    regression = Scaled(eofs, np.sqrt(variance), field["scale"] / field["weights"])
    unit = "empirical orthogonal function, of unit norm in weighted space"
    per_pc = "anomaly per standard deviation of the principal component"
    maps = {
        "eofs": Map(dims, eofs, unit, precise=False),
        "regression": Map(dims, regression, per_pc, field.units, precise=False),
    }
    if "standard_deviation" in field.maps:  # results of format 1 lack it
        deviation = field["standard_deviation"]
        factors = regression.by_point / np.where(deviation > 0, deviation, np.nan)
        meaning = "correlation of the anomaly with the principal component"
        maps["correlation"] = Map(
            dims, replace(regression, by_point=factors), meaning, "1", precise=False
        )
    return maps


def lag_1_sums(series: np.ndarray, samples: Samples) -> np.ndarray:
    """Each column's sum of a sample times the conjugate of the one before, within the members."""
    return (series[1:] * series[:-1].conj())[samples.neighbours].sum(axis=0)


def effective_samples(series: np.ndarray, samples: Samples) -> np.ndarray:
    """n′ = n·(1 − r²)/(1 + r²), from each series' lag-1 autocorrelation r within the members."""
    r = np.abs(lag_1_sums(series, samples)) / (np.abs(series) ** 2).sum(axis=0)
    return len(series) * (1 - r**2) / (1 + r**2)


def log_result(prepared: Prepared, options: Options, found: Triplets) -> None:
    """Add the triplets to the event log."""
    matrix = prepared.matrix
    matrix.team.log(
        "result",
        method=found.method,
        k=options.k,
        shape=matrix.shape,
        dtype=matrix.dtype.name,
        singular_values=found.values.tolist(),
        residual=found.residual.tolist(),
        streamed=matrix.streamed_bytes > 0,
        gaps=int(prepared.loaded.counts["gaps_filled"]),
    )


def _leads_with_the_seasons(result: Decomposition) -> bool:
    """Whether the data is monthly, and the first PC is mostly a function of the calendar month."""
    if result.settings["anomaly"] != "mean" or result.time.cadence != "monthly":
        return False
    pc, labels = result["pcs"][:, 0].real, calendar_labels(result.samples, "monthly")
    _, months, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(pc) - len(sizes) < 12:  # so few steps could repeat themselves by chance
        return False
    rest = pc - (np.bincount(months, pc) / sizes)[months]
    return bool(rest @ rest / (len(pc) - len(sizes)) < (1 - SEASONAL_SHARE) * pc.var(ddof=1))
