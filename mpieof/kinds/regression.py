"""Another field against a result's standardized PCs: regression, correlation and significance."""

from dataclasses import replace
from typing import Any

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.pairing import paired_columns
from mpieof.climate.samples import SAMPLE, Samples
from mpieof.errors import InputError
from mpieof.kinds.kind import Kind
from mpieof.loading.field import Field
from mpieof.options import Options
from mpieof.parallel.pieces import as_index
from mpieof.parallel.team import Team
from mpieof.preparation import pipeline, steps
from mpieof.preparation.rows import Rows
from mpieof.preparation.step import Context, Found, RowStep, Statistic
from mpieof.results import summary
from mpieof.results.chart import Chart, Curves, Picture, Row, title_of
from mpieof.results.decomposition import MODE, Decomposition, by_mode
from mpieof.results.series import standardized
from mpieof.runtime.sizes import counted

FALSE_DISCOVERY_RATE = 0.1
FEWEST_PAIRS = 3


class Regression(Kind):
    name, title = "regression", "regression on principal components"

    def table(self, result: Decomposition) -> list[str]:
        columns = {
            "strongest r": (result["strongest_correlation"], ".3f"),
            "significant %": (100 * result["significant_fraction"], ".1f"),
            "p threshold": (result["p_threshold"], ".2g"),
        }
        rate = f"a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}"
        return [*summary.table_of_modes(columns), f"Significant points are those that pass {rate}."]

    def plot(self, result: Decomposition, modes: list[int]) -> Chart:
        rows = []
        for mode in modes:
            pictures = []
            for field in result.fields:
                values, p = (field.maps[name].layers[mode] for name in ("regression", "p_value"))
                title = f"On PC {mode + 1}" + f", {field.name}" * (len(result.fields) > 1)
                passed = p <= result["p_threshold"][mode]
                pictures.append(Picture(field, values, title, field.units, passed))
            rows.append(Row(pictures, Curves(f"PC {mode + 1}", {"": result["pcs"][:, mode]})))
        marks = f"dots pass a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}"
        title = f"{title_of(result.fields)}, regressed on the standardized PCs; {marks}"
        return Chart(title, result.samples, rows, None)


def regress(result: Decomposition, data: Any, options: Options, lag: int) -> Decomposition:
    """The maps of `data`, `lag` steps later, on a result's PCs. Collective."""
    team, pcs = result.team, standardized(result, "`regress`")
    if np.iscomplexobj(pcs):
        raise InputError("`regress` needs real PCs. Give it the result of a plain `pca`.")
    # To the memory model, three maps for each mode are this round of `randomized`.
    plans = [replace(options, k=result.modes, oversample=result.modes, method="randomized")]

    def paired(own: Samples) -> tuple[np.ndarray, np.ndarray]:
        months = result.options.months, options.months
        mine, theirs = paired_columns(result.samples, own, lag, "`regress`", months)
        if len(mine) < FEWEST_PAIRS:
            raise InputError(
                f"the field and the result share {counted(len(mine), 'date')}, and `regress` "
                f"needs {FEWEST_PAIRS}. Give a longer record."
            )
        return mine, theirs

    loaded = pipeline.load(team, data, options, plans, check=paired)
    held = [(f.store.count * f.store.row_bytes, f.store.spilled_bytes) for f in loaded.fields]
    size = summary.size_words(team.size, *team.sum(np.sum(held, axis=0)).tolist())
    with team.phase("regress"), team.blas_threads(1):
        preparing = steps.steps_for(options, loaded.samples)
        mine, theirs = paired(own := preparing[-1].samples)
        # The pairs are labelled by the result's samples, unless only the field has members.
        side, columns = (own, theirs) if len(set(mine)) < len(mine) else (result.samples, mine)
        order = np.argsort(columns)
        samples, pcs = side.take(columns[order]), pcs[mine[order]]
        context = Context(options, own, slice(None), own.time)
        steps.run(loaded, [*preparing, _Fit(context, pcs, theirs[order], samples)])
        fields = [_result_field(field) for field in loaded.fields]
        arrays = _significance(team, fields, result.modes)
    arrays["pcs"] = Array((SAMPLE, MODE), pcs, {"long_name": "standardized principal component"})

    later = f"; the field is {counted(abs(lag), 'step')} {'later' if lag > 0 else 'earlier'}"
    notes = [
        *summary.input_notes(loaded, own, options, gaps="left out"),
        ("Matrix", size),
        ("PCs", f"standardized, from {result.file.name if result.file else 'the result'}"),
        ("Pairs", f"{samples.size:,}: {samples.time.describe()}{later * bool(lag)}"),
        ("Test", "Student's, two-sided, with the effective number of pairs"),
    ]
    about = arrays, dict(loaded.counts), options.settings | {"lag": lag}, notes, result.history
    return Decomposition(team, Regression.name, fields, samples, *about)


class _Fit(RowStep):
    """The least-squares line of each row on each PC, over the pairs at which the row is valid.

    It is the last step of preparation, so the rows need no pass of their own.
    """

    def __init__(self, context: Context, pcs: np.ndarray, columns: np.ndarray, pairs: Samples):
        super().__init__(context)
        self._columns, self._pcs = as_index(columns), pcs - pcs.mean(axis=0)
        self._neighbours = pairs.neighbours.astype(float)
        self._persistence = self._autocorrelation(self._pcs.T, None)
        sizes = {MODE: pcs.shape[1]}
        self.statistics = {
            "regression": Statistic("anomaly per standard deviation of the PC", sizes),
            "correlation": Statistic("correlation with the PC", sizes, has_units=False),
            "p_value": Statistic("two-sided p-value of the correlation", sizes, has_units=False),
        }

    @staticmethod
    def keeps(options: Options, samples: Samples) -> np.ndarray:
        """One column, so that rows that are no longer needed are not written back."""
        return np.arange(1)

    def fit(self, rows: Rows, found: Found) -> Found:
        pairs, pcs = rows.at(self._columns), self._pcs
        values, valid, counts = pairs.values, pairs.valid, pairs.counts[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            means, spread = values.sum(axis=1, keepdims=True) / counts, np.sum(pcs**2, axis=0)
            values = values - means
            if valid is not None:
                values *= valid
                spread = valid @ pcs**2 - (valid @ pcs) ** 2 / counts
            squares = np.vecdot(values, values)[:, None]
            # A row that is constant at the shared dates is left with rounding errors alone.
            varies = squares > counts * (rows.noise * means) ** 2
            products = np.where(counts >= FEWEST_PAIRS, (values @ pcs) * varies, np.nan)
            r = np.clip(products / np.sqrt(squares * varies * spread), -1, 1)
            p = _p_values(
                r, counts, self._autocorrelation(values, valid)[:, None] * self._persistence
            )
            slopes = products / spread / found["weights"][:, None]
        return {"regression": slopes.T, "correlation": r.T, "p_value": p.T}

    def _autocorrelation(self, values: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        """Centred rows' lag-1 autocorrelations within the members, allowing for their gaps."""
        neighbours = self._neighbours
        r = (values[:, 1:] * values[:, :-1]) @ neighbours / np.vecdot(values, values)
        if valid is not None:
            seen = (valid[:, 1:] * valid[:, :-1]) @ neighbours / max(1, neighbours.sum())
            r *= np.where(seen > 0, valid.mean(axis=1) / seen, 0)
        return r.clip(-1, 1)


def _p_values(r: np.ndarray, counts: np.ndarray, persistence: np.ndarray) -> np.ndarray:
    """Student's test with the effective number of pairs of Bretherton et al. (1999, J. Climate)."""
    from scipy.special import stdtr

    freedom = np.minimum(counts, counts * (1 - persistence) / (1 + persistence)) - 2
    p = 2 * stdtr(freedom, -np.abs(r) * np.sqrt(freedom / (1 - r**2)))
    return np.where(freedom <= 0, 1 + 0 * r, p)


def _result_field(field: Field) -> Field:
    """A field without the steps' statistics, but for those by which a figure chooses a level."""
    names = "regression", "correlation", "p_value", "weights", "scale"
    maps = {name: field.maps[name] for name in names}
    maps["regression"] = replace(maps["regression"], precise=False)
    maps["correlation"] = replace(maps["correlation"], units="1", precise=False)
    return replace(field, maps=maps, earlier=None)


def _significance(team: Team, fields: list[Field], modes: int) -> dict[str, Array]:
    """What the summary and the figure say of each mode's maps."""
    found = []
    for mode in range(modes):
        r, p = (
            np.concatenate([f[name][mode] for f in fields]) for name in ("correlation", "p_value")
        )
        extremes = np.ravel(team.allgather([f.reduce(r, initial=0) for f in (np.fmin, np.fmax)]))
        found.append((max(extremes, key=abs), *false_discoveries(team, p[~np.isnan(p)])))
    strongest, fraction, threshold = np.array(found).T
    return {
        "strongest_correlation": by_mode(strongest, "correlation of the largest magnitude"),
        "significant_fraction": by_mode(fraction, "fraction of the points that is significant"),
        "p_threshold": by_mode(threshold, "p-value up to which points are significant"),
    }


def false_discoveries(team: Team, p: np.ndarray) -> tuple[float, float]:
    """The fraction of all ranks' p-values that passes, and the threshold (Wilks 2016, BAMS 97).

    Of N values, the i smallest pass for the largest i with p(i) ≤ rate · i/N. Counting the values
    below that bound, from i = N on, descends to this i, so that no p-value need leave its rank.
    """
    count = total = int(team.sum(len(p)))
    while True:
        threshold = FALSE_DISCOVERY_RATE * count / max(1, total)
        p = p[p <= threshold]
        before, count = count, int(team.sum(len(p)))
        if count == before:
            return count / max(1, total), threshold
