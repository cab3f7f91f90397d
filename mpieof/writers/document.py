"""A CF dataset whose large variables are spread over the ranks, as a file or for xarray."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.climate.grid import Array, Grid, is_latitude, is_longitude
from mpieof.climate.time.clock import counts_time
from mpieof.errors import InputError, blaming
from mpieof.parallel.team import Team
from mpieof.readers.hdf5.library import LOCK, open_hdf5
from mpieof.runtime.lustre import stripe
from mpieof.writers.shared import SharedFile

Runs = Callable[[], Iterable[tuple[int, np.ndarray]]]


@dataclass(frozen=True)
class Spread:
    """A variable of which each rank has some `runs`: (offset in C order, consecutive values)."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: dict[str, Any]
    runs: Runs


def _described(name: str, coordinate: Array | Spread) -> Array | Spread:
    """A coordinate with the names that CF checkers ask for, where the input gave none."""
    attrs = coordinate.attrs
    if "standard_name" in attrs or "grid_mapping_name" in attrs:
        return coordinate
    if is_latitude(attrs) or is_longitude(attrs):
        added = {"standard_name": "latitude" if is_latitude(attrs) else "longitude"}
    elif coordinate.dims == (name,) and counts_time(attrs.get("units", "")):
        added = {"standard_name": "time"}
    else:
        added = {"long_name": attrs.get("long_name", name)}
    return replace(coordinate, attrs=attrs | added)


def _set_attributes(variable: Any, attrs: dict[str, Any]) -> None:
    """Give a NetCDF variable its attributes, less those whose names NetCDF-4 keeps for itself.

    Other formats allow these, such as CLASS and NAME. The list grows with the library's versions.
    """
    for name, value in attrs.items():
        with suppress(AttributeError):
            variable.setncatts({name: value})


@dataclass
class Document:
    """Variables and global attributes. All but the runs are the same on every rank."""

    team: Team
    attrs: dict[str, Any]
    variables: dict[str, Array | Spread] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def add(self, name: str, variable: Array | Spread) -> None:
        """Add a variable, whose name and dimensions must not clash with those already there."""
        shape = variable.shape if isinstance(variable, Spread) else variable.values.shape
        clashes = [name] if name in self.variables else []
        sizes = zip(variable.dims, shape, strict=True)
        clashes += [dim for dim, size in sizes if self.sizes.setdefault(dim, size) != size]
        if clashes:
            raise InputError(f"the output needs the name {clashes[0]}. Rename it in the input.")
        if isinstance(variable, Spread) and not {"long_name", "standard_name"} & {*variable.attrs}:
            variable = replace(variable, attrs=variable.attrs | {"long_name": name})
        self.variables[name] = variable

    def add_coordinates(self, grids: Iterable[Grid], others: dict[str, Array]) -> None:
        """Add the coordinates of some grids, which may share them, and `others`."""
        coords: dict[str, Array | Spread] = {}
        for grid in grids:
            coords |= grid.coords
            if grid.dims == ("row",) and not grid.coords:
                mine = self.team.share(grid.size)
                runs = lambda r=mine: [(r.start, np.arange(r.start, r.stop))]  # noqa: E731
                kind = np.dtype(np.int32 if grid.size < 2**31 else np.int64)
                coords["row"] = Spread(grid.dims, grid.shape, kind, {"long_name": "row"}, runs)
        bounds = {variable.attrs.get("bounds") for variable in (coords | others).values()}
        for name, variable in (coords | others).items():
            self.add(name, variable if name in bounds else _described(name, variable))

    def write(self, path: Path) -> None:
        """Write NetCDF-4: rank 0 lays out the file, and every rank writes its runs into it."""
        team = self.team
        spread = {k: v for k, v in self.variables.items() if isinstance(v, Spread)}
        total, done = sum(prod(v.shape) * v.dtype.itemsize for v in spread.values()), 0
        if team.is_root:
            stripe(path, total)
        offsets = team.on_root(lambda: self._lay_out(path, spread))
        with SharedFile.opened(team, path) as file:
            for name, variable in spread.items():
                for start, values in variable.runs():
                    values = values.astype(variable.dtype, copy=False)
                    file.write(values, offsets[name] + start * values.itemsize)
                    done += values.nbytes
                    team.progress.update(min(total, done * team.size), total)

    def _lay_out(self, path: Path, spread: dict[str, Spread]) -> dict[str, int]:
        """Write all but the values of the spread variables, and return where those belong."""
        # netCDF reads a backslash in a path as a slash, and may insist on locks that a parallel
        # file system lacks. So it works in a temporary directory, on a file that is still small.
        with LOCK, blaming(f"cannot write {path}", RuntimeError):
            with tempfile.TemporaryDirectory(prefix="mpieof-") as directory:
                outline = Path(directory, "outline.nc")
                with blaming(f"cannot write {path} by way of {outline.parents[1]}", RuntimeError):
                    self._write_outline(outline)
                shutil.copyfile(outline, path)
            with open_hdf5(path, "r+") as file:
                for name, variable in spread.items():
                    file[name][(0,) * len(variable.dims)] = 0  # HDF5 makes room at the first write
                return {name: file[name].id.get_offset() for name in spread}

    def _write_outline(self, path: Path) -> None:
        import netCDF4

        with netCDF4.Dataset(path, "w") as file:
            file.setncatts(self.attrs)
            for dim, size in self.sizes.items():
                file.createDimension(dim, size)
            for name, variable in self.variables.items():
                if isinstance(variable, Array):
                    values = variable.values
                    kind = str if values.dtype.kind in "OU" else values.dtype.newbyteorder("=")
                    holes = values.dtype.kind == "f" and np.isnan(values).any()
                    fill = np.nan if holes else None
                    stored = file.createVariable(name, kind, variable.dims, fill_value=fill)
                    stored[...] = values.astype(object) if kind is str else values
                else:
                    stored = file.createVariable(
                        name, variable.dtype, variable.dims, fill_value=False, contiguous=True
                    )
                    if variable.dtype.kind == "f":
                        stored.setncattr("missing_value", variable.dtype.type(np.nan))
                _set_attributes(stored, variable.attrs)

    def to_xarray(self) -> Any:
        """The whole as an xarray.Dataset on every rank, as if it had been written and opened."""
        import xarray

        whole = {}
        for name, variable in self.variables.items():
            values = self._gathered(variable) if isinstance(variable, Spread) else variable.values
            whole[name] = xarray.Variable(variable.dims, values, dict(variable.attrs))
        return xarray.decode_cf(xarray.Dataset(whole, attrs=self.attrs))

    def _gathered(self, variable: Spread) -> np.ndarray:
        values = np.zeros(prod(variable.shape), variable.dtype)
        for start, run in variable.runs():
            values[start : start + run.size] = run.reshape(-1)
        return self.team.sum(values).reshape(variable.shape)
