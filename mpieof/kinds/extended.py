"""Extended EOFs: lagged windows stacked by rows (Weare and Nasstrom 1982, Mon. Wea. Rev. 110)."""

from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.samples import SAMPLE, Samples
from mpieof.climate.spacing import even_spacing
from mpieof.errors import InputError
from mpieof.kinds.eof import Eof, patterns
from mpieof.kinds.transformed import correlations, inner_products
from mpieof.loading.field import Field, Map
from mpieof.loading.loaded import Loaded
from mpieof.matrix.rows import RowMatrix
from mpieof.options import Options
from mpieof.preparation.base_period import base_of
from mpieof.preparation.memory import Demand
from mpieof.preparation.pipeline import Prepared
from mpieof.preparation.rows import Term
from mpieof.results.chart import Curves, Picture, Row
from mpieof.results.decomposition import MODE, Decomposition
from mpieof.results.reconstruct import Approximation
from mpieof.results.signs import flip, largest_positive, mode_signs
from mpieof.runtime.sizes import counted
from mpieof.svd.methods import settings_of, solve
from mpieof.svd.operators import Stack

LAG = "lag"
MOST_LAGS_DRAWN = 6


class Lagged(Stack):
    """For each lag, the columns of A that lie so far after some `starts`, perhaps centred."""

    def __init__(
        self, matrix: RowMatrix, starts: np.ndarray, lags: np.ndarray, centred: bool
    ) -> None:
        super().__init__(matrix, len(starts), len(lags))
        self._windows, self._centred = lags[:, None] + starts, centred

    def transform(self, vectors: np.ndarray, part: int) -> np.ndarray:
        padded = np.zeros((len(vectors), self.matrices[0].shape[1]))
        padded[:, self._windows[part]] = self._less_mean(vectors)
        return padded

    def transform_back(self, vectors: np.ndarray, part: int) -> np.ndarray:
        return self._less_mean(vectors[:, self._windows[part]])

    def gram(self) -> np.ndarray:
        """Each lag adds a shifted part of AᵀA, and the centring is the same for all."""
        square, total = self.matrices[0].gram(), np.zeros((self.shape[1],) * 2)
        for window in self._windows:
            for row, column in zip(total, window, strict=True):
                row += square[column].take(window)
        if self._centred:
            total -= total.mean(axis=0)
            total -= total.mean(axis=1, keepdims=True)
        return total

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """By (row of A, lag): the mean that is taken from a window, and the squares that remain."""
        matrix, steps = self.matrices[0], self.shape[1]
        inside = np.zeros((self.parts, matrix.shape[1]))
        np.put_along_axis(inside, self._windows, 1, axis=1)
        squares = matrix.squares_times(inside)
        means = matrix.times(inside) / steps if self._centred else np.zeros_like(squares)
        return means, squares - steps * means**2

    def _less_mean(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - vectors.mean(axis=1, keepdims=True) if self._centred else vectors


class Extended(Eof):
    """A result's samples are the steps at which a whole set of windows starts."""

    name, title, ordinary = "extended", "extended EOFs", False
    pattern = "Extended EOF"

    def demand(self, options: Options) -> Demand:
        return Demand(cost=len(_lags(options)))

    def check(self, samples: Samples, options: Options) -> None:
        _fitted(samples, options)

    def solve(self, prepared: Prepared, options: Options) -> Decomposition:
        loaded, matrix, lags = prepared.loaded, prepared.matrix, _lags(options)
        starts, fitted = _fitted(loaded.samples, options)
        team, operator = (
            matrix.team,
            Lagged(matrix, starts[fitted], lags, options.anomaly != "none"),
        )
        with team.phase("norms"), operator.solving(1):
            means, squares = operator.moments()
        found = solve(operator, settings_of(options))
        left = found.left.reshape(-1, len(lags), len(found.values))
        pcs = np.zeros((loaded.samples.size, len(found.values)))
        if not fitted.all():
            for part, lag in enumerate(lags):
                pcs[starts] += matrix.transposed_times(left[:, part])[:, starts + lag].T
            pcs[starts] -= team.sum(np.einsum("rl,rlm->m", means, left))
        pcs[starts[fitted]] = found.right.T * found.values

        eofs = _on_grids(prepared, left)
        flip(_signs(loaded, eofs, options), pcs.T, *eofs)
        sums = prepared.on_grids(squares)
        for field, own in zip(loaded.fields, sums, strict=True):
            if "lacking_variance" in field.maps:  # filled gaps vary less than data does
                own *= 1 + field["lacking_variance"]
        first_lag, norm = [own[:, 0] for own in eofs], float(team.sum(sum(map(np.nansum, sums))))
        result = self.result(prepared, options, found, first_lag, pcs, norm)
        _keep(result, starts)

        by_field = result.fields, eofs, prepared.on_grids(means), sums
        for field, own, own_means, own_squares in zip(*by_field, strict=True):
            maps = patterns(field, own, result["explained_variance"], (MODE, LAG))
            layers = correlations(own, found.values, own_squares)
            maps["correlation"] = replace(maps["correlation"], layers=layers)
            meaning = "mean that was taken from the window, in weighted space"
            field.maps |= maps | {"window_mean": Map((LAG,), own_means, meaning)}
        about = {"long_name": "steps after the date of the PC", "units": "1"}
        result.arrays[LAG] = Array((LAG,), lags.astype(np.int32), about)
        windows = f"{len(lags)} windows of {counted(int(fitted.sum()), 'sample')}"
        result.notes.append(("Lags", f"{windows}, {counted(options.lag_step, 'step')} apart"))
        return result

    def row(self, result: Decomposition, mode: int) -> Row:
        lags, percent = result[LAG], 100 * result["explained_variance_ratio"][mode]
        shown = np.linspace(0, len(lags) - 1, min(len(lags), MOST_LAGS_DRAWN)).round().astype(int)
        pictures = []
        for field in result.fields:
            whose = f", {field.name}" * (len(result.fields) > 1)
            for part in shown.tolist():
                title = f"{self.pattern} {mode + 1} ({percent:.1f}%){whose}, lag {lags[part]}"
                values = field.maps["regression"].layers[mode, part]
                pictures.append(Picture(field, values, title, field.units))
        pc = result["pcs"][:, mode] / np.sqrt(result["explained_variance"][mode])
        return Row(pictures, Curves(f"PC {mode + 1}", {"": pc}))

    def project(self, result: Decomposition, new: Loaded) -> np.ndarray:
        """The new samples are cut to those at which a whole set of windows starts."""
        lags = result[LAG]
        starts = _starts(new.samples, lags)
        eofs = [field["eofs"] for field in result.fields]
        flat = [own.reshape(result.modes * len(lags), -1) for own in eofs]
        products = inner_products(result, new, flat).reshape(result.modes, len(lags), -1)
        pcs = sum(products[:, part, starts + lag].T for part, lag in enumerate(lags))
        pairs = zip(eofs, result.fields, strict=True)
        offsets = sum(np.nansum(own * field["window_mean"], axis=(1, 2)) for own, field in pairs)
        new.keep(starts)
        return pcs - result.team.sum(offsets)

    def reconstruct(self, result: Decomposition, modes: np.ndarray) -> Approximation:
        """A step is the mean of the windows that hold it (Ghil et al. 2002, Rev. Geophys. 40)."""
        samples, lags = result.samples, result[LAG]
        pcs = np.c_[result["pcs"][:, modes], np.ones(samples.size)]  # the last is for the means
        series = np.zeros((samples.size, len(modes) + 1, len(lags)))
        for run in samples.runs:
            for part, lag in enumerate(lags[lags < run.stop - run.start]):
                series[run.start + lag : run.stop, :, part] = pcs[run.start : run.stop - lag]
        series = series.reshape(samples.size, -1) / series[:, -1].sum(axis=1, keepdims=True)

        def averaged(field: Field, points: slice) -> Term:
            maps = [*field["eofs"][modes, :, points], field["window_mean"][:, points]]
            return Term(series, np.vstack(maps))

        return averaged


def _lags(options: Options) -> np.ndarray:
    return np.arange(options.lags or 1) * options.lag_step


def _starts(samples: Samples, lags: np.ndarray) -> np.ndarray:
    """The columns from which all lags stay within the member."""
    even_spacing(samples, "--lags")
    if (steps := min(run.stop - run.start for run in samples.runs)) <= lags[-1]:
        raise InputError(
            f"--lags {len(lags)} spans {lags[-1] + 1} steps, but there are only {steps} in a row. "
            "Give a longer record, or analyse with fewer --lags or a smaller --lag-step."
        )
    return np.concatenate([np.arange(run.start, run.stop - lags[-1]) for run in samples.runs])


def _fitted(samples: Samples, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """The starts, and which of them have all their lags in the base period."""
    lags, in_base = _lags(options), np.zeros(samples.size, bool)
    starts = _starts(samples, lags)
    in_base[base_of(options, samples)] = True
    fitted = in_base[starts] & in_base[starts + lags[-1]]
    if fitted.sum() < 2:
        where = "the base period" if options.base_period else "the record"
        raise InputError(
            f"--lags {len(lags)} spans {lags[-1] + 1} steps, and {where} must be longer than that. "
            "Give fewer --lags or a smaller --lag-step."
        )
    return starts, fitted


def _keep(result: Decomposition, columns: np.ndarray) -> None:
    """Cut a result to some of its samples."""
    result.samples = result.samples.take(columns)
    for name, array in result.arrays.items():
        if array.dims[:1] == (SAMPLE,):
            result.arrays[name] = Array(array.dims, array.values[columns], array.attrs)


def _on_grids(prepared: Prepared, left: np.ndarray) -> list[np.ndarray]:
    """Each field's (mode, lag, points) maps, from (rows, lag, mode)."""
    _, lags, modes = left.shape
    eofs = [np.empty((modes, lags, len(field.points))) for field in prepared.loaded.fields]
    for part in range(lags):
        for own, maps in zip(eofs, prepared.on_grids(left[:, part]), strict=True):
            own[:, part] = maps
    return eofs


def _signs(loaded: Loaded, eofs: list[np.ndarray], options: Options) -> np.ndarray:
    """The options speak of the first lag. Without them the largest entry of any lag is positive."""
    if options.positive_at or options.align_to or options.recipe:
        return mode_signs(loaded.team, loaded.fields, [own[:, 0] for own in eofs], options)
    return largest_positive(loaded.team, [maps for own in eofs for maps in own.swapaxes(0, 1)])
