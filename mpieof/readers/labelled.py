"""xarray objects as datasets, so that their coordinates mean what a file's do."""

import threading
from math import prod
from numbers import Number
from typing import Any

import numpy as np
import xarray

from mpieof.climate.encoding import ATTRIBUTES, FILL_NAME, Encoding
from mpieof.climate.time import clock
from mpieof.errors import InputError, blaming
from mpieof.parallel.pieces import Box
from mpieof.readers.cf import tiles
from mpieof.readers.dataset import REFERENCES, Dataset, Header

# Not the libraries' lock, which dask's threads could wait for while this thread waits for them.
_BACKEND = threading.Lock()
_RANGES = "valid_range", "valid_min", "valid_max"
_PACKING = "scale_factor", "add_offset", "_Unsigned"


class Labelled(Dataset):
    """A DataArray or Dataset. Lazy data stays lazy."""

    def __init__(self, data: Any) -> None:
        self.name = f"the {type(data).__name__}"
        self.attrs = {str(key): value for key, value in data.attrs.items() if _is_storable(value)}
        if isinstance(data, xarray.DataArray):
            named = data.name is not None and data.name not in data.coords
            data = data.to_dataset(name=str(data.name) if named else "data")
        self.unlimited = frozenset(data.encoding.get("unlimited_dims", ()))
        self._variables = {str(name): _as_stored(v) for name, v in data.variables.items()}
        self.headers = {name: _header(variable) for name, variable in self._variables.items()}
        for name in data.data_vars:
            # xarray attaches every coordinate that fits. Those that the file named come first.
            header, attached = self.headers[str(name)], list(map(str, data[name].coords))
            header.attrs["coordinates"] = " ".join([*header.words("coordinates"), *attached])

    def read(self, name: str, box: Box) -> np.ndarray:
        variable, header = self._variables[name], self.headers[name]
        shape = [side.stop - side.start for side in box]
        with _BACKEND, blaming(f"{self.name}: {name} cannot be read", RuntimeError):
            small = header.chunks and prod(shape) > tiles.MOST_CHUNKS_A_READ * prod(header.chunks)
            if variable.chunks or not small:
                return np.asarray(variable[box].values)
            out = np.empty(shape, header.dtype)
            for part in tiles.parts(box, header.chunks, tiles.MOST_CHUNKS_A_READ):
                out[tiles.within(part, box)] = variable[part].values
            return out


def _as_stored(variable: Any) -> Any:
    """The variable with numbers for its dates and durations, and `str` for its text."""
    kind, own = variable.dtype.kind, variable.encoding
    if kind not in "MmO" or not variable.size:
        return variable
    values = variable.values
    if kind == "O" and all(isinstance(item, str) for item in values.flat):
        return variable.astype(str)
    if kind == "O" and all(hasattr(item, "start_time") for item in values.flat):  # pandas' periods
        values = np.vectorize(lambda period: period.start_time.asm8, ["M8[s]"])(values)
    elif kind == "O" and not hasattr(values.flat[0], "calendar"):
        return variable
    if "month_lengths" in variable.attrs and "calendar" not in own:
        raise InputError(
            "the times have month_lengths, which xarray has ignored in decoding them. "
            "Open the file with decode_times=False, or give its path."
        )
    # Dates know their calendar. The encoding's may be left over from before a conversion.
    units = own.get("units", "days") if kind == "m" else _units_in_zone(own.get("units"))
    kept = {key: own[key] for key in REFERENCES if key in own}
    attrs = {k: v for k, v in variable.attrs.items() if k not in ("units", "calendar", "dtype")}
    plain = xarray.Variable(variable.dims, values, attrs, kept)
    plain.encoding |= {"units": units, "dtype": np.dtype(float)}
    coder = xarray.coding.times.CFTimedeltaCoder if kind == "m" else xarray.coders.CFDatetimeCoder
    return coder().encode(plain)


def _units_in_zone(stored: object) -> str:
    """Units for dates that keep the file's time zone, in which its days and months begin."""
    zone = round(clock.zone_of(stored) / 60)
    clock_time = f" 00:00:00{'-' if zone < 0 else '+'}{abs(zone) // 60:02}:{abs(zone) % 60:02}"
    return "seconds since 1970-01-01" + (clock_time if zone else "")


def _is_storable(value: Any) -> bool:
    """Whether a NetCDF attribute can hold it."""
    items = value if isinstance(value, list | tuple) or np.ndim(value) == 1 else [value]
    plain = all(isinstance(item, str | Number) for item in items)
    return plain and np.asarray(items).dtype.kind in "fiuU"


def _header(variable: Any) -> Header:
    own = variable.encoding
    attrs: dict[str, Any] = {key: own[key] for key in REFERENCES if own.get(key)} | {
        str(key): value
        for key, value in variable.attrs.items()
        if _is_storable(value) and key != "dtype"
    }
    if variable.dtype.kind in "fiu":
        attrs = _as_decoded(attrs, own, variable.dtype)
    chunks = variable.chunks and tuple(max(1, *sizes) for sizes in variable.chunks)
    if not chunks and own.get("original_shape") == variable.shape:
        chunks = own.get("chunksizes")
    dtype = variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object)
    return Header(tuple(map(str, variable.dims)), variable.shape, dtype, attrs, chunks)


def _as_decoded(attrs: dict[str, Any], own: dict[str, Any], dtype: np.dtype) -> dict[str, Any]:
    """Attributes that say of xarray's values what the file's attributes say of the stored ones.

    xarray unpacks values and masks the fills that are declared as numbers. It leaves a valid range
    in stored units, and the other fills in the data. `own` is its record of what it has done.
    """
    rest = {key: value for key, value in attrs.items() if key not in _RANGES}
    if not own:  # arithmetic drops that record, and leaves a range that is of other values
        return rest
    applied = {key: own[key] for key in ATTRIBUTES if own.get(key) is not None}
    stored = np.dtype(own.get("dtype", dtype))
    if not applied or stored.kind not in "fiu" or attrs.keys() & _PACKING:
        return attrs
    file = Encoding.of(stored, attrs | applied)
    rest = {key: value for key, value in rest.items() if not FILL_NAME.fullmatch(key)}

    def decoded(numbers: Any, kind: np.dtype = dtype) -> np.ndarray:
        values = np.array(numbers).astype(np.promote_types(kind, np.float32))
        with np.errstate(over="ignore"):  # in place, to round as xarray has
            values *= own.get("scale_factor", 1)
            values += own.get("add_offset", 0)
        return values

    declared = (np.ravel(applied.get(key, [])) for key in ("_FillValue", "missing_value"))
    masked = [fill for fills in declared for fill in fills.tolist()]  # if they are equal exactly
    if left := [fill for fill in file.fills if fill.item() not in masked]:
        rest["missing_value"] = decoded(left)
    names = _RANGES[:0:-1] if file.scale < 0 else _RANGES[1:]
    for name, end, side in zip(names, (file.low, file.high), (-1, 1), strict=True):
        if end is not None and file.packed and file.dtype.kind != "f":
            # Halfway to the next whole number, where no rounding of a value can reach.
            rest[name] = decoded(side * (np.floor(side * float(end)) + 0.5), np.dtype(float))
        elif end is not None:
            rest[name] = decoded(end)
    return rest
