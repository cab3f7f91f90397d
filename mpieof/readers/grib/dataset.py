"""GRIB files as one dataset, however their messages are spread among them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.lib.recfunctions import repack_fields

from mpieof.climate.grid import Array
from mpieof.errors import InputError
from mpieof.options import Options
from mpieof.parallel.pieces import Box
from mpieof.readers.cf.ensembles import ALSO_SAMPLES
from mpieof.readers.dataset import Dataset, Header, short_name
from mpieof.readers.grib.axes import ABSENT, LEAD, laid_out, nominal_pressures
from mpieof.readers.grib.grids import AREA
from mpieof.readers.grib.messages import MISSING, Place, handle_of, message_at, reading, values_at
from mpieof.readers.grib.scan import Fields, Quantity


class _Variable:
    """One quantity's fields, and their coordinates."""

    def __init__(
        self, name: str, quantity: Quantity, fields: Fields, paths: list[str], options: Options
    ) -> None:
        self._paths, self._layout = paths, (layout := quantity.layout)
        self._table = self._without_repeats(name, fields.table, options.overlap)
        if layout.is_spectral:
            raise InputError(
                f"{self._place(0).path}: {name} is in spherical harmonics. Put it on a grid "
                "first, as `cdo sp2gp` does."
            )
        named = {*options.samples, *(term.axis for term in options.select)}
        dims, self._rows, axes = laid_out(self._table, quantity.level_type, LEAD in named)
        axes |= nominal_pressures(axes[quantity.level_type], fields.interfaces)
        self.coords, self._unlocated = axes | layout.coordinates, set(layout.coordinates)
        bounds = {array.attrs.get("bounds") for array in self.coords.values()}
        others = self.coords.keys() - {*dims, *layout.dims, AREA, *bounds}
        attrs = fields.attrs | {"_FillValue": MISSING, "coordinates": " ".join(sorted(others))}
        attrs |= {"cell_measures": f"area: {AREA}"} if AREA in self.coords else {}
        attrs |= {ALSO_SAMPLES: LEAD} if LEAD in dims else {}
        shape, chunks = self._rows.shape + layout.shape, (1,) * len(dims) + layout.shape
        self.header = Header(dims + layout.dims, shape, np.dtype(np.float32), attrs, chunks)

    def _place(self, row: int, table: np.ndarray | None = None) -> Place:
        file, offset, size, field, *_ = (self._table if table is None else table)[row].tolist()
        return Place(self._paths[file], offset, size, field)

    def _without_repeats(self, name: str, table: np.ndarray, keep: str | None) -> np.ndarray:
        table = table[::-1] if keep == "last" else table
        keys = repack_fields(table[["start", "end", "number", "level", "bottom"]])
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) < len(table) and not keep:
            again = int(np.argmax(firsts[which] != np.arange(len(table))))
            first, second = (self._place(row, table) for row in (firsts[which[again]], again))
            raise InputError(
                f"{first} and {second} both hold {name} at {table['end'][again].astype('M8[s]')}, "
                "for one member and level. Keep one with --overlap first or --overlap last."
            )
        return table[firsts]

    def read(self, box: Box) -> np.ndarray:
        """The values in a box. Each field that it touches is decoded whole."""
        rows, part = self._rows[box[: self._rows.ndim]], box[self._rows.ndim :]
        if rows.size == 1 and rows.item() != ABSENT:
            return self._field(rows.item())[(None,) * rows.ndim + part]
        values = np.empty([side.stop - side.start for side in box], np.float32)
        for where, row in np.ndenumerate(rows):
            values[where] = MISSING if row == ABSENT else self._field(row)[part]
        return values

    def _field(self, row: int) -> np.ndarray:
        return self._layout.arranged(values_at(self._place(row), self._layout.size))

    def coordinate(self, name: str) -> Array:
        """One of `coords`. Those of the grid are worked out when the first is asked for."""
        if name in self._unlocated:
            with reading(place := self._place(0)), handle_of(message_at(place)) as handle:
                for each, values in self._layout.locate(handle).items():
                    self.coords[each] = replace(self.coords[each], values=values)
            self._unlocated = set()
        return self.coords[name]


class GribFiles(Dataset):
    """The variables that `options` ask for. Each has coordinates of its own, such as "t/time"."""

    def __init__(
        self, name: str, paths: list[str], found: dict[Quantity, Fields], options: Options
    ) -> None:
        self.name, self.attrs, self.headers = name, {}, {}
        self._variables = {
            word: _Variable(word, quantity, found[quantity], paths, options)
            for word, quantity in _chosen(name, found, options.var).items()
        }
        for word, variable in self._variables.items():
            self.headers[word] = variable.header
            for short, array in variable.coords.items():
                dims, values = array.dims, array.values
                header = Header(dims, values.shape, values.dtype, array.attrs, None)
                self.headers[f"{word}/{short}"] = header

    def seen_from(self, name: str) -> dict[str, str]:
        word = name if name in self._variables else name.rpartition("/")[0]
        return {short: f"{word}/{short}" for short in self._variables[word].coords}

    def read(self, name: str, box: Box) -> np.ndarray:
        if name in self._variables:
            return self._variables[name].read(box)
        variable = self._variables[name.rpartition("/")[0]]
        return np.asarray(variable.coordinate(short_name(name)).values[box])


def _names(quantities: Iterable[Quantity]) -> dict[str, Quantity]:
    """Each one's name, after whatever tells it from its namesakes: "isobaricInhPa/t"."""
    namesakes, names = defaultdict(list), {}
    for quantity in quantities:
        namesakes[quantity.name].append(quantity)
    for name, group in namesakes.items():
        grids = list(dict.fromkeys(each.layout for each in group))
        traits = [
            (
                each.level_type,
                each.step_type,
                f"grid{grids.index(each.layout) + 1}",
                each.short_name,
            )
            for each in group
        ]
        telling = [i for i, column in enumerate(zip(*traits, strict=True)) if len(set(column)) > 1]
        for quantity, own in zip(group, traits, strict=True):
            names["/".join([*(own[i] for i in telling), name])] = quantity
    return names


def _chosen(
    files: str, quantities: Iterable[Quantity], words: Iterable[str]
) -> dict[str, Quantity]:
    """The quantity that each word names, or the only one."""
    names, chosen = _names(quantities), {}
    if not words and len(names) > 1:
        raise InputError(
            f"{files}: several variables to analyse. Choose with --var: {', '.join(names)}."
        )
    for word in (word.strip("/") for word in words or names):
        *traits, last = word.split("/")
        fitting = [word] * (word in names) or [
            name
            for name, each in names.items()
            if last in (each.name, each.short_name)
            and {*name.split("/"), each.level_type, each.step_type}.issuperset(traits)
        ]
        if len(fitting) != 1:
            what = f"several {word}" if fitting else f"no variable {word}"
            raise InputError(
                f"{files} has {what}. Choose with --var: {', '.join(fitting or names)}."
            )
        chosen[word] = names[fitting[0]]
    return chosen
