"""The step that fills gaps. Rank 0 learns a model from training rows, and all ranks apply it."""

from typing import NamedTuple

import numpy as np

from mpieof.climate.grid import Array
from mpieof.loading.field import Map
from mpieof.loading.loaded import Loaded
from mpieof.matrix.kernels.choice import kernels_for
from mpieof.matrix.kernels.gappy import Gaps, standardized
from mpieof.options import Options
from mpieof.preparation.gaps import passes
from mpieof.preparation.gaps.learning import learn
from mpieof.preparation.gaps.model import Model, known_series
from mpieof.preparation.step import MatrixStep
from mpieof.runtime.sizes import counted

# Training takes a value for every few gaps, within bounds: few gaps cannot move the modes by much.
GAPS_A_VALUE, LEAST_VALUES, MOST_VALUES, LEAST_ROWS = 8, 2**19, 2**21, 128
# What learning holds for each. The memory model's grace covers MOST_VALUES of them.
BYTES_A_VALUE = 60
# A pass costs more with more modes, so few gaps in large data get at most a few.
FEW_MODES, MODES_A_SHARE = 20, 1000
# The modes are refined on all rows, unless the learned ones add less than this share to the noise.
NEGLIGIBLE, REFINEMENTS = 2e-3, 2

_LACKING = "variance that the filled values lack, as a share of the filled anomaly's"
_ERROR = "cross-validated root-mean-square error of the filled values, in the variable's units"


class _Lesson(NamedTuple):
    """A model, and how well it fills each field."""

    model: Model
    errors: np.ndarray  # root-mean-square, in the field's units
    inflations: np.ndarray  # the mean squared error in gaps, over that at the fitted values
    unsettled: bool


class Fill(MatrixStep):
    """It leaves the rows complete, so the later steps fit their statistics to filled values too."""

    heading = "Gaps"

    @staticmethod
    def wanted(options: Options) -> bool:
        return options.gaps == "fill"

    @staticmethod
    def values_held(options: Options, columns: int) -> int:
        return 1

    def run(self, loaded: Loaded) -> None:
        if self.context.stored is None and loaded.counts["gaps_filled"]:
            self.fill(loaded)

    def fill(self, loaded: Loaded, thorough: bool = False) -> None:
        """Fill the rows that pass the gap rule. Be `thorough` if the values are the aim."""
        team, samples, options = loaded.team, loaded.samples.size, self.options
        used = [passes.rows_in_use(field) for field in loaded.fields]
        counts = [field.row_gaps * rows for field, rows in zip(loaded.fields, used, strict=True)]
        wanted = [each * (each / samples <= options.max_missing) for each in counts]
        mine = [[each.sum() for each in field] for field in zip(used, wanted, counts, strict=True)]
        rows, gaps, all_gaps = team.sum(np.sum(mine, axis=0)).tolist()
        loaded.counts["gaps_filled"] = gaps
        left = f"; {counted(all_gaps - gaps, 'gap')} left at points beyond --max-missing"
        self.words = "no gaps filled"
        if gaps:
            # The choice of kernels, which moves the rounding, is the same for any number of ranks.
            with kernels_for(rows * samples, team.threads):
                lesson = self._model(loaded, rows, gaps, thorough)
                self._apply(loaded, lesson, wanted, valid=1 - gaps / (rows * samples))
            loaded.counts["fill_modes"] = lesson.model.modes
            self.arrays = {"fill_error": Array(("variable",), lesson.errors, {"long_name": _ERROR})}
            self.words = _words(loaded, lesson.errors, lesson.unsettled)
        self.words += left * (gaps < all_gaps)

    def _model(self, loaded: Loaded, rows: int, gaps: int, thorough: bool) -> _Lesson:
        """Learn with an effort that suits the number of gaps."""
        samples, known = loaded.samples.size, known_series(self.options, loaded.samples)
        values = np.clip(np.inf if thorough else gaps / GAPS_A_VALUE, LEAST_VALUES, MOST_VALUES)
        stores = [field.store for field in loaded.fields]
        free = loaded.team.on_root(
            lambda: sum(store.memory - store.count * store.row_bytes for store in stores)
        )
        # Only a very long record needs more than MOST_VALUES, and it must find room for them.
        training = max(values, min(LEAST_ROWS * samples, max(MOST_VALUES, free / BYTES_A_VALUE)))
        training /= samples
        parts = passes.training_rows(loaded, training / rows)
        share = 1 if thorough else gaps / (rows * samples)
        most = max(FEW_MODES, MODES_A_SHARE * share) if training < rows else np.inf
        lesson = loaded.team.on_root(lambda: _learn(parts, known, most))
        # Learning from so few rows adds about modes/rows to the squared error of a filled value.
        excess = lesson.model.modes / training * share
        for _ in range(REFINEMENTS * bool(training < rows and excess > NEGLIGIBLE)):
            lesson = lesson._replace(model=passes.refined(loaded, lesson.model))
        return lesson

    def _apply(
        self, loaded: Loaded, lesson: _Lesson, wanted: list[np.ndarray], valid: float
    ) -> None:
        model, base = lesson.model, self.context.base
        centred = self.options.anomaly != "none" or self.options.detrend
        # A filled value lacks as much variance as its squared error. What lies along the modes is
        # missing from their variances too, and what looks like climatology would be removed.
        inflations = lesson.inflations * model.noise_share(valid)
        inflations *= 1 - centred * model.known / loaded.samples.size
        with loaded.team.agreed():
            for field, gaps, inflation in zip(loaded.fields, wanted, inflations, strict=True):
                shares = passes.fill_field(loaded, field, model, gaps > 0, base, centred)
                lacking = np.full(len(field.points), np.nan)
                lacking[field.row_places] = inflation * shares
                field.maps["lacking_variance"] = Map((), lacking, _LACKING, precise=False)


def _learn(parts: list[np.ndarray], known: np.ndarray, most: float) -> _Lesson:
    """What the fields' training rows teach together, and the error for each field.

    The rows are standardized, so that no variable counts for more through its units.
    """
    values, missing, _, scales = map(np.concatenate, zip(*map(standardized, parts), strict=True))
    learned = learn(values, Gaps(missing), known, most)
    field = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    largest = np.array([scales[field == i].max(initial=0) for i in range(len(parts))])
    # The noisiest rows are overfitted most, so each row counts as it does in the total variance.
    sizes = (scales / np.where(largest > 0, largest, 1)[field]) ** 2
    squares, fitted, counts = (
        np.bincount(field, each, len(parts))
        for each in (sizes * learned.squared_errors, sizes * learned.fitted_errors, learned.hidden)
    )
    errors = largest * np.sqrt(squares / np.where(counts, counts, np.nan))
    inflations = np.divide(squares, fitted, out=np.ones(len(parts)), where=fitted > 0)
    return _Lesson(learned.model, errors, inflations, learned.unsettled)


def _words(loaded: Loaded, errors: np.ndarray, unsettled: bool) -> str:
    modes, several = loaded.counts["fill_modes"], len(loaded.fields) > 1
    source = f"from {counted(modes, 'mode')}" if modes else "from the means alone"
    if unsettled:
        source += " (with more modes, the iteration did not settle)"
    elif not modes:
        source += " (modes did no better)"
    words = f"{counted(loaded.counts['gaps_filled'], 'gap')} filled {source}"
    sizes = [
        f"{error:.3g} {field.units}".strip() + f" in {field.name}" * several
        for field, error in zip(loaded.fields, errors, strict=True)
        if not np.isnan(error)
    ]
    return words + f", with a cross-validated error of {' and '.join(sizes)}" * bool(sizes)
