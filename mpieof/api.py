"""The Python interface. Every function and method is collective over its communicator."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mpieof import analysis
from mpieof.climate.grid import Array
from mpieof.errors import InputError, suggestion
from mpieof.options import Options, flag_of, options_with, parse_modes
from mpieof.parallel.runlog import history_line
from mpieof.parallel.team import Team
from mpieof.readers.inputs import files_read, input_paths, outline
from mpieof.results.decomposition import Decomposition
from mpieof.results.files import add_pcs, new_document, read_result, result_document, write_result
from mpieof.results.summary import summarize
from mpieof.writers.document import Document
from mpieof.writers.output import outputs

PathLike = str | os.PathLike[str]
Modes = Iterable[int] | int | str | None


def pca(data: Any, k: int = Options.k, *, comm: Any = None, **options: Any) -> "Result":
    """The k leading EOFs of `data`, which is never changed.

    Args:
        data: this rank's (rows, steps) array, with a row for each point and NaN or a mask in its
            gaps; or a path, a pattern or a list of them; or an xarray DataArray or Dataset, the
            same on every rank, whose coordinates give weights and calendar.
        k: the number of modes. If fewer exist, the result has those.
        comm: an mpi4py communicator. The default is the world, which without `mpirun` is this
            process.
        options: those of `mpieof pca`, such as `anomaly="monthly"`, `detrend=True`,
            `months=[12, 1, 2]`, `select={"lat": (20, 80)}`, `weights="coslat"`, `method="auto"`.

    Raises:
        InputError: on every rank, for bad data or options.
    """
    team = Team.of(comm)
    with team.guarded():
        settings = _same_options(team, data, {"k": k, **options})
        found = analysis.solve(analysis.prepare(team, data, settings), settings)
        found.inputs = tuple(_files_behind(team, data, settings))
        return Result(**vars(found))


def _files_behind(team: Team, data: Any, options: Options) -> list[Path]:
    """The files that are read for `data`, among them those that xarray opened it from."""
    if (paths := input_paths(team, data)) is None:
        parts = [data, *getattr(data, "data_vars", {}).values()]
        sources = [part.encoding.get("source") for part in parts if hasattr(part, "coords")]
        paths = [Path(source) for source in dict.fromkeys(sources) if isinstance(source, str)]
    return team.on_root(lambda: [path.absolute() for path in files_read(paths, options)])


def _same_options(team: Team, data: Any, given: dict[str, Any]) -> Options:
    """Checked options, once all ranks are known to have the same, for the same data."""
    with team.agreed():
        _check_habits(data, given.get("weights"))
        options = Options.of(given)
    shared = replace(options, scratch=None)  # each rank may have a disk of its own
    team.require_same(data=outline(data), **vars(shared))
    return options


def _check_habits(data: Any, weights: Any) -> None:
    """Say how to give what users of eofs and xeofs are used to giving."""
    if isinstance(data, list | tuple) and any(hasattr(item, "coords") for item in data):
        raise InputError("give several DataArrays as one Dataset, and name them in var=[...].")
    if isinstance(weights, list | tuple) or np.ndim(weights):
        raise InputError(
            'weights must be "auto", "coslat", "none" or a NetCDF file of cell areas, not an '
            "array. Save the squares of these weights in such a file, and give its name."
        )


def load(path: PathLike, *, comm: Any = None) -> "Result":
    """Open a result file. Each rank gets the maps at an even share of the points."""
    team = Team.of(comm)
    with team.guarded(), team.phase("load"):
        team.require_same(path=str(path))
        return Result(**vars(read_result(team, Path(path))))


def load_for_figure(team: Team, path: Path, modes: Modes) -> "Result":
    """As much of a result as `plot` needs for these modes. It is good for nothing else."""
    from mpieof.plotting.figure import modes_to_draw

    with team.guarded(), team.phase("load"):
        return Result(**vars(read_result(team, path, lambda have: modes_to_draw(modes, have))))


def _as_xarray(document: Document) -> Any:
    """A Dataset that shares no memory with the result that it is made from."""
    small = {name: each for name, each in document.variables.items() if isinstance(each, Array)}
    return replace(document, variables=document.variables | deepcopy(small)).to_xarray()


@dataclass(repr=False, eq=False)
class Result(Decomposition):
    """The modes of an analysis. Modes are numbered from 1.

    The same on every rank: `singular_values`, `explained_variance`, `explained_variance_ratio`,
    `explained_variance_error`, `effective_samples` and `residual`, each (mode,), and `pcs`,
    (step, mode), scaled so that a PC's variance is its explained variance.

    At this rank's points, NaN at those not used: `eofs`, (mode, points), of unit norm in weighted
    space; `regression`, (mode, points), in the data's units; `mean` and `weights`, (points,).

    The arrays that a result keeps are read-only. Copy one in order to change it.
    """

    def __post_init__(self) -> None:
        arrays = [self.singular_values, self.pcs, self.residual]
        for part in self.fields:
            arrays += [part.eofs, part.weights, *part.statistics.arrays().values()]
        for array in arrays:
            if array is not None:
                array.flags.writeable = False

    def __repr__(self) -> str:
        return summarize(self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the result file, whole or not at all."""
        with self._draft(path, overwrite, is_result=True) as draft:
            write_result(self, draft)

    def to_xarray(self) -> Any:
        """The result file's content as an xarray.Dataset, whole on every rank."""
        with self.team.guarded():
            return _as_xarray(result_document(self))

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
        from mpieof.results.project import CLIMATOLOGIES, project

        choices = _same_options(self.team, data, options)
        with self.team.agreed():
            if others := set(options) - {*options_with("chooses"), "memory"}:
                raise InputError(f"{flag_of(min(others))} is fixed by the result. Leave it out.")
            if climatology not in (None, *CLIMATOLOGIES):
                advice = suggestion(str(climatology), CLIMATOLOGIES)
                raise InputError(f"--climatology {climatology}: not known. {advice}")
        flags = {"as_xarray": bool(as_xarray), "regrid": bool(regrid)}
        self.team.require_same(climatology=climatology, **flags)
        with self._draft(output, overwrite, _files_behind(self.team, data, choices)) as draft:
            time, pcs = project(self, data, choices, climatology, bool(regrid))
            document = new_document(self._with_history(), "Projected principal components")
            add_pcs(document, time, pcs)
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
        from mpieof.results.reconstruct import reconstructed_rows, reconstruction

        team = self.team
        with team.agreed():
            chosen = parse_modes(modes, len(self.singular_values))
        team.require_same(modes=chosen, as_xarray=bool(as_xarray))
        with self._draft(output, overwrite) as draft, team.blas_threads(team.threads):
            if not (output or as_xarray):
                return reconstructed_rows(self, np.array(chosen) - 1)
            document = reconstruction(self._with_history(), np.array(chosen) - 1)
            self._write(document, draft)
            if not as_xarray:
                return None
            whole = _as_xarray(document)
            return whole if len(self.fields) > 1 else whole[list(document.variables)[-1]]

    def rotate(self, k: int | None = None) -> "Result":
        """The first k modes (default: all) after varimax rotation, ordered by their variance.

        The rotated `eofs` have unit norm but are not orthogonal; the `pcs` stay uncorrelated.
        """
        from mpieof.kinds.rotation import rotate

        have = len(self.singular_values)
        with self.team.agreed():
            k = have if k is None else Options.of({"k": k}).k
        self.team.require_same(k=k)
        if self.rotated:
            raise InputError("these modes are rotated already. Rotate the result they came from.")
        if k > have:
            raise InputError(f"-k {k}: the result has only {have} modes.")
        with self.team.guarded():
            changeable = Decomposition(**vars(self._with_history()))
            return Result(**vars(rotate(changeable, k)))

    def plot(
        self, path: PathLike | None = None, modes: Modes = None, *, overwrite: bool = False
    ) -> Any:
        """Draw `modes` (default: the first four): regression maps, PCs and the spectrum.

        Returns the matplotlib Figure on rank 0, and None elsewhere. With a `path` it is also saved,
        in the format that the suffix names.
        """
        from mpieof.plotting.canvas import save_figure
        from mpieof.plotting.figure import draw, modes_to_draw

        with self.team.agreed():
            chosen = modes_to_draw(modes, len(self.singular_values))
        self.team.require_same(modes=chosen)
        with self._draft(path, overwrite) as draft, self.team.phase("draw"):
            figure: Any = draw(self, chosen)
            if draft:
                self.team.on_root(lambda: save_figure(figure, draft))
        return figure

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
