"""Principal oscillation patterns (Hasselmann 1988; von Storch et al. 1995).

They are the eigenvectors of the matrix that best carries the PCs from one step to the next.
"""

from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import SAMPLE
from mpieof.climate.spacing import even_spacing
from mpieof.errors import InputError
from mpieof.kinds.eof import patterns
from mpieof.kinds.kind import Kind
from mpieof.loading.loaded import Loaded
from mpieof.preparation.base_period import base_of
from mpieof.results import summary
from mpieof.results.chart import Chart, Curves, Picture, Row, Spectrum, title_of
from mpieof.results.decomposition import MODE, Decomposition, by_mode
from mpieof.results.project import coefficients
from mpieof.results.reconstruct import Approximation, real_part
from mpieof.results.signs import mode_signs

# Patterns are not told apart if their matrix stretches one direction this much more than another.
MOST_OBLIQUE = 1e8


class Pop(Kind):
    """A mode's part of the anomaly is the real part of its PC times its pattern."""

    name, title = "pop", "principal oscillation patterns"

    def table(self, result: Decomposition) -> list[str]:
        unit = _unit(result)
        lines = summary.table_of_modes(
            {
                f"period, {unit}": (result["period"], ".5g"),
                f"decay time, {unit}": (result["decay_time"], ".5g"),
                "variance %": (100 * result["explained_variance_ratio"], ".2f"),
            }
        )
        if np.isinf(result["period"]).any():
            lines.append("A mode of infinite period stands still.")
        if (result["decay_time"] < 0).any():
            lines.append("A mode of negative decay time grows, as a trend does. Try --detrend.")
        return [*lines, "The modes are not orthogonal, so their variances do not add up."]

    def plot(self, result: Decomposition, modes: list[int]) -> Chart:
        title = f"{title_of(result.fields)}: {self.title}"
        spectrum = Spectrum("Decay time", _unit(result), result["decay_time"], modes)
        return Chart(title, result.samples, [self._row(result, mode) for mode in modes], spectrum)

    def _row(self, result: Decomposition, mode: int) -> Row:
        period, travels = result["period"][mode], _travels(result)[mode]
        motion = "standing" if np.isinf(period) else f"{period:.4g} {_unit(result)}"
        pictures = []
        for field in result.fields:
            title = f"POP {mode + 1} ({motion})" + f", {field.name}" * (len(result.fields) > 1)
            values = field.maps["regression"].layers[mode]
            pictures.append(Picture(field, values if travels else values.real, title, field.units))
        pc = result["pcs"][:, mode] / np.sqrt(np.mean(np.abs(result["pcs"][:, mode]) ** 2))
        series = {"real": pc.real, "imaginary": pc.imag} if travels else {"": pc.real}
        return Row(pictures, Curves(f"PC {mode + 1}", series))

    def project(self, result: Decomposition, new: Loaded) -> np.ndarray:
        travels, maps = _travels(result), [field["patterns"] for field in result.fields]
        parts = coefficients(result, new, [np.vstack([m.real, -m.imag[travels]]) for m in maps])
        pcs = parts[:, : result.modes].astype(complex)
        pcs[:, travels] += 1j * parts[:, result.modes :]
        return pcs

    def reconstruct(self, result: Decomposition, modes: np.ndarray) -> Approximation:
        return real_part(result, "patterns", modes)


def pop(result: Decomposition, k: int) -> Decomposition:
    """The patterns of the first k PCs, slowest decay first, and one of each conjugate pair."""
    team, samples, eof_pcs = result.team, result.samples, result["pcs"][:, :k]
    days = even_spacing(samples, "`pop`").days
    base = np.arange(samples.size)[base_of(result.options, samples)]
    now = base[:-1][np.diff(samples.member[base]) == 0]
    if len(now) <= k:
        raise InputError(
            f"`pop` cannot fit {k} PCs to {len(now)} pairs of steps. Give a smaller -k."
        )
    with team.phase("pop"), team.blas_threads(team.threads):
        values, mixing, pcs = team.on_root(lambda: _modes(eof_pcs, now))
        maps = [mixing.T @ field["eofs"][:k] for field in result.fields]
        phases = mode_signs(team, result.fields, maps, replace(result.options, align_to=None))
        for each in maps:
            each *= phases[:, None]
        pcs = pcs / phases

    # The real part of z·p has the squared norm (|z|² + Re(z²·pᵀp)) / 2, where p has unit norm.
    squares = np.sum(np.abs(pcs[base]) ** 2, axis=0) / (len(base) - 1)
    cross = np.sum(pcs[base] ** 2, axis=0) * np.sum((mixing * phases) ** 2, axis=0)
    variance = (squares + cross.real / (len(base) - 1)) / 2
    step, unit = (days, "days") if days else (1, "")
    with np.errstate(divide="ignore"):
        period, decay = 2 * np.pi * step / abs(np.angle(values)), step / np.log(1 / abs(values))
    share = "fraction of the total variance that the mode has by itself"
    arrays = {
        "pcs": Array((SAMPLE, MODE), pcs, {"long_name": "coefficient of the pattern"}),
        "eigenvalues": by_mode(values, "factor by which the PC changes in a step"),
        "period": by_mode(period, "period", unit),
        "decay_time": by_mode(decay, "time in which the amplitude falls by a factor e", unit),
        "explained_variance": by_mode(variance, "variance that the mode has by itself"),
        "explained_variance_ratio": by_mode(variance / result.attrs["total_variance"], share),
    }
    arrays |= {name: array for name, array in result.arrays.items() if MODE not in array.dims}
    fields = []
    for field, own in zip(result.fields, maps, strict=True):
        usual = patterns(field, own, squares)
        meaning = "principal oscillation pattern, of unit norm in weighted space"
        kept = {name: each for name, each in field.maps.items() if MODE not in each.dims}
        kept["patterns"] = replace(usual["eofs"], meaning=meaning)
        fields.append(replace(field, maps=kept | {"regression": usual["regression"]}))
    attrs = {name: value for name, value in result.attrs.items() if name != "next_singular_value"}
    notes = [*result.notes, ("POPs", f"of {k} PCs, from {len(now):,} pairs of consecutive steps")]
    return replace(result, kind=Pop.name, fields=fields, arrays=arrays, attrs=attrs, notes=notes)


def _modes(series: np.ndarray, now: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eigenvalues, eigenvectors as columns, and coefficients, from the steps after `now`."""
    sizes = np.linalg.norm(series, axis=0)
    scaled = series / sizes
    values, vectors = np.linalg.eig(np.linalg.lstsq(scaled[now], scaled[now + 1])[0].T)
    if not np.linalg.cond(vectors) < MOST_OBLIQUE:
        raise InputError("`pop` cannot tell the patterns of these PCs apart. Give another -k.")
    pcs, vectors = np.linalg.solve(vectors, scaled.T).T, vectors * sizes[:, None]
    norms = np.linalg.norm(vectors, axis=0)
    pcs = np.where(values.imag == 0, pcs.real, 2 * pcs) * norms  # a mode stands for its pair
    order = np.argsort(-np.abs(values), kind="stable")
    order = order[values.imag[order] >= 0]
    found = values[order], (vectors / norms)[:, order], pcs[:, order]
    return found[0].astype(complex), found[1].astype(complex), found[2].astype(complex)


def _travels(result: Decomposition) -> np.ndarray:
    """Which modes are truly complex. A file's phase of π comes back with a rounding error."""
    return np.abs(np.sin(np.angle(result["eigenvalues"]))) > 1e-12


def _unit(result: Decomposition) -> str:
    return str(result.arrays["period"].attrs.get("units", "steps"))
