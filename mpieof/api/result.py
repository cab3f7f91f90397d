"""A result as Python's users meet it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpieof.api.arguments import PathLike
from mpieof.api.outputs import as_data_array, as_dataset, drafts, sources, with_history, write
from mpieof.api.wording import naming_keywords
from mpieof.errors import InputError, blaming, suggestion
from mpieof.kinds.table import kind_of, summarize, write_result
from mpieof.options import Options, parse_modes, whole_number
from mpieof.parallel.team import Team
from mpieof.results import documents, reconstruct, summary
from mpieof.results.decomposition import Decomposition
from mpieof.results.series import standardized, write_csv

Modes = Iterable[int] | int | str | None

MOST_MODES_DRAWN = 20
# These are None, and not an error, in a result that lacks them.
_OPTIONAL = "explained_variance_error", "effective_samples", "residual"


def _read_only(values: np.ndarray) -> np.ndarray:
    view = values.astype(np.promote_types(values.dtype, np.float64), copy=False).view()
    view.flags.writeable = False
    return view


@dataclass(repr=False, eq=False)
class Result(Decomposition):
    """The modes of an analysis. Modes are numbered from 1.

    Each variable of the result file is a read-only attribute. Of ordinary EOFs, these are the
    same on every rank: `singular_values`, `explained_variance`, `explained_variance_ratio`,
    `explained_variance_error`, `effective_samples` and `residual`, each (mode,), and `pcs`,
    (sample, mode), scaled so that a PC's variance is its explained variance.

    These are at this rank's points, NaN at those not used: `eofs`, (mode, points), of unit norm in
    weighted space; `regression`, (mode, points), in the data's units; `correlation`; `mean`
    and `weights`.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in Decomposition.__dataclass_fields__:
            raise AttributeError(name)  # as while it is being unpickled
        if name in self.arrays:
            return _read_only(self[name])
        if parts := [each.values for each in self._maps().get(name, [])]:
            return _read_only(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1))
        if name in self.attrs or name in _OPTIONAL:
            return self.attrs.get(name)
        advice = suggestion(name, [*self.arrays, *self._maps()])
        raise AttributeError(f"this result has no {name}. {advice}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.arrays, *self._maps(), *self.attrs]

    def _maps(self) -> dict[str, list[Any]]:
        """The maps by name, with one for each variable."""
        named: dict[str, list[Any]] = {}
        for field in self.fields:
            for name, each in field.maps.items():
                named.setdefault(f"{name}_{field.label}" if field.label else name, []).append(each)
        return named

    def __repr__(self) -> str:
        return summarize(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self.notes, kind_of(self).table(self))

    def __getstate__(self) -> dict[str, Any]:
        # A result of one process is whole, so whoever unpickles it needs no communicator.
        return vars(self) | ({"team": Team()} if self.team.size == 1 else {})

    @naming_keywords
    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the result file, whole or not at all."""
        with drafts(self.team, [path], overwrite, self.inputs) as (draft,):
            write_result(self, draft)

    @naming_keywords
    def to_csv(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the standardized PCs as a table, with a row for each sample."""
        pcs = standardized(self, "a CSV file")
        with drafts(self.team, [path], overwrite, sources(self)) as (draft,):
            self.team.on_root(lambda: write_csv(draft, self.samples, pcs))

    def to_xarray(self) -> Any:
        """The result file's content as an xarray.Dataset, whole on every rank."""
        with self.team.guarded():
            return as_dataset(documents.result_document(self, kind_of(self).title))

    @naming_keywords
    def project(
        self,
        data: Any,
        *,
        climatology: str | None = None,
        regrid: bool = False,
        as_xarray: bool = False,
        output: PathLike | None = None,
        csv: PathLike | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> Any:
        """The (step, mode) PCs of new data, scaled as `pcs` are.

        `data` is as for `pca`, on the same grid in any order, or with `regrid` on any grid of
        latitudes and longitudes. It is prepared as this result's data was, and steps without data
        are left out. `climatology` says which means and trends to subtract: "stored", the data's
        "own", or "none". Without it the stored ones are taken, if they suit the data.

        `options` are those that choose variables and times. The PCs come as an array, or
        `as_xarray` as a DataArray. They are also written to `output`, and standardized to `csv`.
        """
        from mpieof.api.applying import projection

        self.team.require_same(as_xarray=bool(as_xarray))
        how = climatology, bool(regrid), output, csv, overwrite
        found = projection(self, data, options, *how)
        return as_data_array(found.document(), "pcs") if as_xarray else found.pcs

    @naming_keywords
    def regress(
        self,
        data: Any,
        *,
        lag: int = 0,
        output: PathLike | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> "Result":
        """Another field against the standardized PCs: its `regression`, `correlation`, `p_value`.

        `data` is as for `pca`, on any grid, and is taken `lag` steps after the PCs. It gets this
        result's time means, anomaly and detrending, unless `options` say otherwise.
        """
        from mpieof.api.applying import regression_on

        return Result(**vars(regression_on(self, data, options, lag, output, overwrite)))

    @naming_keywords
    def reconstruct(
        self,
        modes: Modes = None,
        *,
        as_xarray: bool = False,
        output: PathLike | None = None,
        overwrite: bool = False,
    ) -> Any:
        """The field from some `modes` (default: all), in the data's units, NaN at unused points.

        Mean, climatology and trend are put back. `modes` is like `[1, 2]` or `"1-3,5"`. Returns
        this rank's (points, steps) array; or `as_xarray` the whole field on its grid (a Dataset
        for several variables); or with `output` nothing, but streams it to that NetCDF file.
        """
        team = self.team
        with team.agreed():
            chosen = parse_modes(modes, self.modes)
        team.require_same(modes=chosen, as_xarray=bool(as_xarray))
        approximation = kind_of(self).reconstruct(self, np.array(chosen) - 1)
        with (
            drafts(team, [output], overwrite, sources(self)) as (draft,),
            team.blas_threads(team.threads),
        ):
            if not (output or as_xarray):
                return reconstruct.reconstructed_rows(self, approximation)
            document = reconstruct.reconstruction(with_history(self), chosen, approximation)
            write(document, draft)
            if not as_xarray:
                return None
            whole = as_dataset(document)
            return whole if len(self.fields) > 1 else whole[list(document.variables)[-1]]

    @naming_keywords
    def rotate(self, k: int | None = None, *, promax: int | None = None) -> "Result":
        """The first k modes (default: all) after varimax rotation, ordered by their variance.

        The rotated `eofs` have unit norm but are not orthogonal; the `pcs` stay uncorrelated. With
        `promax`, a power such as 4, they get simpler still, and correlate by `pc_correlation`.
        """
        from mpieof.kinds.rotation import rotate

        k = self._leading(k, "rotate")
        self.team.require_same(promax=promax)
        with blaming(f"--promax {promax}", ValueError):
            power = None if promax is None else whole_number(2, 100)(promax)
        with self.team.guarded():
            return Result(**vars(rotate(with_history(self), k, power)))

    @naming_keywords
    def pop(self, k: int | None = None) -> "Result":
        """The principal oscillation patterns of the first k PCs (default: all), slowest first."""
        from mpieof.kinds.pop import pop

        k = self._leading(k, "pop")
        with self.team.guarded():
            return Result(**vars(pop(with_history(self), k)))

    @naming_keywords
    def side(self, side: str) -> "Result":
        """The "left" or "right" field of a result of `mca`, which can project and reconstruct."""
        from mpieof.kinds.side import side_of

        self.team.require_same(side=side)
        return Result(**vars(side_of(self, side)))

    @naming_keywords
    def plot(
        self,
        path: PathLike | None = None,
        modes: Modes = None,
        *,
        select: Any = None,
        axes: Any = None,
        cmap: Any = None,
        vmin: float | None = None,
        vmax: float | None = None,
        overwrite: bool = False,
    ) -> Any:
        """Draw `modes` (default: the first four): regression maps, PCs and the spectrum.

        Returns the matplotlib Figure on rank 0, and None elsewhere. With a `path` it is also saved,
        in the format that the suffix names. `select` chooses a level or a region, as in `pca`.
        `axes` are your own, with a row for each mode: its maps, its PC and the spectrum, as far as
        the row goes. `cmap`, `vmin` and `vmax` set the maps' colours.
        """
        from mpieof.plotting.canvas import save_figure
        from mpieof.plotting.figure import draw

        team, have = self.team, self.modes
        with team.agreed():
            rows = 4 if axes is None else len(np.array(axes, object, ndmin=1))
            selectors = Options.of({"select": select or ()}).select
        usual = range(1, min(have, team.broadcast(rows)) + 1)
        with team.agreed():
            chosen = parse_modes(usual if modes is None else modes, have)
        colours = {"cmap": cmap, "vmin": vmin, "vmax": vmax}
        style = {name: value for name, value in colours.items() if value is not None}
        team.require_same(modes=chosen, select=list(map(str, selectors)))
        if len(chosen) > MOST_MODES_DRAWN:
            raise InputError(
                f"a figure holds at most {MOST_MODES_DRAWN} modes. Choose fewer with --modes."
            )
        with drafts(team, [path], overwrite, sources(self)) as (draft,), team.phase("draw"):
            with team.agreed():
                chart = kind_of(self).plot(self, [mode - 1 for mode in chosen])
            figure = draw(team, chart, selectors, axes, style)
            if draft:
                team.on_root(lambda: save_figure(figure, draft))
        return figure

    def _leading(self, k: int | None, command: str) -> int:
        """How many ordinary EOFs a command is to make other modes of."""
        with self.team.agreed():
            k = self.modes if k is None else Options.of({"k": k}).k
        self.team.require_same(k=k)
        if not (kind := kind_of(self)).ordinary:
            raise InputError(
                f"these are {kind.title} already, and `{command}` needs ordinary EOFs. "
                "Give it the result of a plain `pca`."
            )
        if k > self.modes:
            raise InputError(f"-k {k}: the result has only {self.modes} modes.")
        return k
