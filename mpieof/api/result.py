"""A result as Python's users meet it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.api.arguments import PathLike, files_behind, same_options
from mpieof.climate.grid import Array
from mpieof.climate.samples import SAMPLE
from mpieof.errors import InputError, suggestion
from mpieof.kinds.rotation import rotate
from mpieof.kinds.table import kind_of, summarize, write_result
from mpieof.options import Options, flag_of, options_with, parse_modes
from mpieof.parallel.runlog import history_line
from mpieof.results import documents, project, reconstruct
from mpieof.results.decomposition import MODE, Decomposition
from mpieof.writers.document import Document
from mpieof.writers.output import outputs

Modes = Iterable[int] | int | str | None

MOST_MODES_DRAWN = 20
# These are None, and not an error, in a result that lacks them.
_OPTIONAL = "explained_variance_error", "effective_samples", "residual"


def _as_xarray(document: Document) -> Any:
    """A Dataset that shares no memory with the result that it is made from."""
    small = {name: each for name, each in document.variables.items() if isinstance(each, Array)}
    return replace(document, variables=document.variables | deepcopy(small)).to_xarray()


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
    weighted space; `regression`, (mode, points), in the data's units; `mean` and `weights`.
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

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the result file, whole or not at all."""
        with self._draft(path, overwrite, is_result=True) as draft:
            write_result(self, draft)

    def to_xarray(self) -> Any:
        """The result file's content as an xarray.Dataset, whole on every rank."""
        with self.team.guarded():
            return _as_xarray(documents.result_document(self, kind_of(self).title))

    def project(
        self,
        data: Any,
        *,
        climatology: str | None = None,
        regrid: bool = False,
        as_xarray: bool = False,
        output: PathLike | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> Any:
        """The (step, mode) PCs of new data, scaled as `pcs` are.

        `data` is as for `pca`, on the same grid in any order, or with `regrid` on any grid of
        latitudes and longitudes. It is prepared with this result's region, months, scales and
        weights; gaps count as zero anomaly, and steps without data are left out. `climatology`
        says which means and trends to subtract: "stored", the data's "own", or "none". Without
        it the stored ones are taken, and data that they do not suit is refused.

        `options` are those that choose variables and times. The PCs come as an array, or
        `as_xarray` as a DataArray, and are also written to `output` if that is given.
        """
        team, kind = self.team, kind_of(self)
        kind.require("project")
        choices = same_options(team, data, options)
        with team.agreed():
            if others := set(options) - {*options_with("chooses"), *options_with("resource")}:
                raise InputError(f"{flag_of(min(others))} is fixed by the result. Leave it out.")
            if climatology not in (None, *project.CLIMATOLOGIES):
                advice = suggestion(str(climatology), project.CLIMATOLOGIES)
                raise InputError(f"--climatology {climatology}: not known. {advice}")
        team.require_same(climatology=climatology, as_xarray=bool(as_xarray), regrid=bool(regrid))
        with self._draft(output, overwrite, files_behind(team, data, choices)) as draft:
            new = project.prepare_like(self, data, choices, climatology, bool(regrid))
            with team.phase("project"), team.blas_threads(team.threads):
                pcs = kind.project(self, new)
            if climatology is None:
                project.check_means(new.input.name, pcs, self["pcs"])
            document = documents.new_document(
                self._with_history(), "Projected principal components"
            )
            documents.add_modes(document, pcs.shape[1])
            array = Array((SAMPLE, MODE), pcs, {"long_name": "principal component"})
            documents.add_arrays(document, new.samples, {"pcs": array})
            self._write(document, draft)
            return _as_xarray(document)["pcs"] if as_xarray else pcs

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
        with self._draft(output, overwrite) as draft, team.blas_threads(team.threads):
            if not (output or as_xarray):
                return reconstruct.reconstructed_rows(self, approximation)
            document = reconstruct.reconstruction(self._with_history(), chosen, approximation)
            self._write(document, draft)
            if not as_xarray:
                return None
            whole = _as_xarray(document)
            return whole if len(self.fields) > 1 else whole[list(document.variables)[-1]]

    def rotate(self, k: int | None = None) -> "Result":
        """The first k modes (default: all) after varimax rotation, ordered by their variance.

        The rotated `eofs` have unit norm but are not orthogonal; the `pcs` stay uncorrelated.
        """
        k = self._leading(k, "rotate")
        with self.team.guarded():
            return Result(**vars(rotate(self._with_history(), k)))

    def plot(
        self, path: PathLike | None = None, modes: Modes = None, *, overwrite: bool = False
    ) -> Any:
        """Draw `modes` (default: the first four): regression maps, PCs and the spectrum.

        Returns the matplotlib Figure on rank 0, and None elsewhere. With a `path` it is also saved,
        in the format that the suffix names.
        """
        from mpieof.plotting.canvas import save_figure
        from mpieof.plotting.figure import draw

        team, have = self.team, self.modes
        with team.agreed():
            chosen = parse_modes(range(1, min(have, 4) + 1) if modes is None else modes, have)
        team.require_same(modes=chosen)
        if len(chosen) > MOST_MODES_DRAWN:
            raise InputError(
                f"a figure holds at most {MOST_MODES_DRAWN} modes. Choose fewer with --modes."
            )
        with self._draft(path, overwrite) as draft, team.phase("draw"):
            with team.agreed():
                chart = kind_of(self).plot(self, [mode - 1 for mode in chosen])
            figure: Any = draw(team, chart)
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

    def _with_history(self) -> "Result":
        return replace(self, history=[*self.history, history_line()])

    @contextmanager
    def _draft(
        self,
        path: PathLike | None,
        overwrite: bool,
        inputs: Iterable[Path] = (),
        is_result: bool = False,
    ) -> Iterator[Any]:
        """Guard a block, and yield where it is to write `path`, if there is one.

        No output replaces an input, and only a result replaces the file that it was loaded from.
        """
        inputs = [*inputs, *self.inputs, *([self.file] if self.file and not is_result else [])]
        with self.team.guarded():
            self.team.require_same(output=str(path))
            if path is None:
                yield None
            else:
                with outputs(self.team, [Path(path)], overwrite, inputs) as (draft,):
                    yield draft

    def _write(self, document: Document, draft: Path | None) -> None:
        if draft:
            with self.team.phase("write"):
                document.write(draft)
