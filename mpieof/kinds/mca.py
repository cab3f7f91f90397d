"""Maximum covariance analysis and canonical correlation (Bretherton, Smith and Wallace 1992)."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import SAMPLE
from mpieof.errors import InputError
from mpieof.kinds.eof import Columns
from mpieof.kinds.kind import Kind
from mpieof.kinds.side import SIDES, joined, pictures_of, standardized
from mpieof.loading.field import Field, Map, Scaled
from mpieof.options import Options
from mpieof.options.pair import PairOptions
from mpieof.parallel.runlog import history_line
from mpieof.preparation.pipeline import Prepared
from mpieof.results import summary
from mpieof.results.chart import Chart, Curves, Row, Spectrum, title_of
from mpieof.results.decomposition import MODE, Decomposition, by_mode
from mpieof.results.signs import flip, mode_signs
from mpieof.runtime.sizes import counted
from mpieof.svd.accuracy import NOISE
from mpieof.svd.crossed import ESTIMATED_TO, Crossed, crossed_triplets, squared_norm
from mpieof.svd.methods import settings_of, solve

Pair = tuple[Prepared, Prepared]


class Mca(Kind):
    """Each field has its own patterns and PCs, whose names end in its side."""

    name, title = "mca", "coupled modes"

    def table(self, result: Decomposition) -> list[str]:
        percent = 100 * result["squared_covariance_fraction"]
        columns: dict = {
            "squared covariance %": (percent, ".2f"),
            "covariance": (result["singular_values"], ".6g"),
            "correlation": (result["pc_correlation"], ".4f"),
        }
        if "residual" in result.arrays:
            columns["residual"] = result["residual"], ".1e"
        lines = summary.table_of_modes(columns)
        if result.attrs["total_is_estimate"]:
            lines.append(f"The total squared covariance is an estimate, to {ESTIMATED_TO:.0%}.")
        if result.modes < (asked := result.settings["k"]):
            lines.append(
                f"The fields share only {counted(result.modes, 'mode')}, not the {asked} asked for."
            )
        return lines

    def plot(self, result: Decomposition, modes: list[int]) -> Chart:
        percent, correlation = 100 * result["squared_covariance_fraction"], result["pc_correlation"]
        rows = []
        for mode in modes:
            pictures = pictures_of(result.fields, mode, f"Mode {mode + 1} ({percent[mode]:.1f}%)")
            series = {side: standardized(result[f"pcs_{side}"][:, mode]) for side in SIDES}
            title = f"PCs {mode + 1}, r = {correlation[mode]:.2f}"
            rows.append(Row(pictures, Curves(title, series)))
        spectrum = Spectrum("Squared covariance", "% of total", percent, modes)
        if result.settings["cca"]:
            spectrum = Spectrum("Canonical correlation", "r", correlation, modes)
        title = f"{title_of(result.fields)}, each regressed on its own standardized PCs"
        return Chart(title, result.samples, rows, spectrum)

    def refuse(self, command: str) -> NoReturn:
        raise InputError(
            f"`{command}` has no meaning for both fields of {self.title} at once. Choose one with "
            '--side left or --side right, or in Python with result.side("left").'
        )


class _Found(NamedTuple):
    """Pairs of patterns, and how they were found."""

    vectors: list[np.ndarray]  # (this rank's rows, modes) for each side, of unit norm
    residual: np.ndarray | None
    total: float  # ‖A·Bᵀ‖²_F
    estimated: bool
    method: str


def coupled_modes(pair: Pair, chosen: PairOptions) -> Decomposition:
    """The modes of two prepared matrices whose columns pair."""
    team, base, (options, _, lag, cca) = pair[0].matrix.team, pair[0].base, chosen
    first_phase, freedom = len(team.phases), len(base) - 1
    found = _canonical(pair, options, cca) if cca else _covarying(pair, options)
    with team.phase("maps"):
        pcs, by_side = _pcs_and_maps(pair, found.vectors, options)
    covariance = np.sum(pcs[0][base] * pcs[1][base], axis=0) / freedom
    deviations = [np.linalg.norm(each[base], axis=0) / np.sqrt(freedom) for each in pcs]
    total = found.total / freedom**2
    share = "fraction of the total squared covariance" + ", an estimate" * found.estimated
    arrays = {
        "singular_values": by_mode(covariance, "covariance of the two PCs"),
        "squared_covariance_fraction": by_mode(covariance**2 / total, share),
        "pc_correlation": by_mode(
            covariance / np.prod(deviations, 0), "correlation of the two PCs"
        ),
    }
    if found.residual is not None:
        meaning = "residual of the singular triplet, relative to the first singular value"
        arrays["residual"] = by_mode(found.residual, meaning)
    notes = []
    for side, prepared, own in zip(SIDES, pair, pcs, strict=True):
        about = {"long_name": f"projection of the {side} field on its pattern"}
        arrays[f"pcs_{side}"] = Array((SAMPLE, MODE), own, about)
        (_, name), *others = summary.preparation_notes(prepared, options)
        notes += [(side.title(), name), *others]

    words = f"canonical correlation of {cca} PCs of each" if cca else "maximum covariance"
    words += f", at {counted(len(pcs[0]), 'shared sample')}"
    if lag:
        words += f"; the right is {counted(abs(lag), 'step')} {'later' if lag > 0 else 'earlier'}"
    passes = sum(phase["passes"] for phase in team.phases[first_phase:])
    notes += [("Coupling", words)]
    notes += [("Method", f"{found.method}, {counted(passes, 'pass')} over one field or the other")]
    notes += summary.method_notes(pair[0], found.method, options)[1:]
    fields, statistics = joined([each.loaded for each in pair], by_side)
    attrs = {"total_squared_covariance": total, "total_is_estimate": int(found.estimated)}
    attrs |= pair[0].loaded.counts + pair[1].loaded.counts
    about_all = arrays | statistics, attrs, chosen.settings, notes, [history_line()]
    return Decomposition(team, Mca.name, fields, pair[0].loaded.samples, *about_all)


def _crossed(pair: Pair) -> tuple[Crossed, int]:
    """The operator with the smaller field second, and 1, or -1 if that has swapped the fields."""
    order = 1 if pair[0].matrix.shape[0] >= pair[1].matrix.shape[0] else -1
    larger, smaller = pair[::order]
    return Crossed(larger.matrix, smaller.matrix, larger.base), order


def _covarying(pair: Pair, options: Options) -> _Found:
    """The singular vectors of A·Bᵀ."""
    (operator, order), settings = _crossed(pair), settings_of(options)
    found, total = crossed_triplets(operator, settings)
    estimated = False
    if total is None:
        with operator.team.phase("total"):
            along = float(np.sum(found.values**2))
            total, estimated = squared_norm(operator, settings, found.right, along)
    vectors = [found.left, found.right.T][::order]
    return _Found(vectors, found.residual, total, estimated, found.method)


def _canonical(pair: Pair, options: Options, count: int) -> _Found:
    """The combinations of each field's leading EOFs whose PCs correlate best."""
    (operator, order), settings = _crossed(pair), settings_of(options)._replace(k=count)
    team, base = operator.team, pair[0].base
    a, b = (solve(Columns(each.matrix, base), settings) for each in pair)
    u, _, vt = team.on_root(lambda: np.linalg.svd(a.right @ b.right.T, full_matrices=False))
    vectors = []
    for eofs, turn in (a, u), (b, vt.T):
        mixing = turn[:, : options.k] / eofs.values[:, None]
        vectors.append(eofs.left @ (mixing / np.linalg.norm(mixing, axis=0)))
    with team.phase("total"):
        known = [a, b][::order][1].left.T
        total, estimated = squared_norm(operator, settings, known)
    if not total > NOISE * operator.squared_norm:
        raise InputError("there are no modes: the two fields do not vary together at all.")
    return _Found(vectors, None, total, estimated, a.method)


def _pcs_and_maps(
    pair: Pair, vectors: list[np.ndarray], options: Options
) -> tuple[list[np.ndarray], list[list[dict[str, Map]]]]:
    """Each side's PCs, and the maps of each of its variables. The left patterns set the signs."""
    team, base = pair[0].matrix.team, pair[0].base
    patterns = [each.on_grids(own) for each, own in zip(pair, vectors, strict=True)]
    signs = mode_signs(team, pair[0].loaded.fields, patterns[0], options)
    flip(signs, *patterns[0], *patterns[1])
    with _crossed(pair)[0].solving(4):
        pcs = [
            p.matrix.transposed_times(own).T * signs for p, own in zip(pair, vectors, strict=True)
        ]
        vectors.clear()
        # A row times one of these is its covariance with a standardized PC.
        series = np.zeros((2, *pcs[0].T.shape))
        for own, target in zip(pcs, series, strict=True):
            target[:, base] = (own[base] / np.linalg.norm(own[base], axis=0)).T
        series /= np.sqrt(len(base) - 1)
        maps = []
        for prepared, own, order in zip(pair, patterns, (1, -1), strict=True):
            covariances = prepared.on_grids(prepared.matrix.times(np.vstack([*series[::order]])))
            maps.append(list(map(_maps, prepared.loaded.fields, own, covariances)))
    return pcs, maps


def _maps(field: Field, patterns: np.ndarray, covariances: np.ndarray) -> dict[str, Map]:
    """From the prepared rows' covariances with their own standardized PCs, then the other's."""
    own, other = np.split(covariances, 2)
    deviation, units = field["standard_deviation"], field["scale"] / field["weights"]
    relative, ones = units / np.where(deviation > 0, deviation, np.nan), np.ones(len(own))

    def described(layers: Any, meaning: str, units: str = "") -> Map:
        return Map((MODE,), layers, meaning, units, precise=False)

    per_pc = "anomaly per standard deviation of its own PC"
    return {
        "patterns": described(patterns, "coupled pattern, of unit norm in weighted space"),
        "regression": described(Scaled(own, ones, units), per_pc, field.units),
        "homogeneous": described(Scaled(own, ones, relative), "correlation with its own PC", "1"),
        "heterogeneous": described(
            Scaled(other, ones, relative), "correlation with the other field's PC", "1"
        ),
    }
