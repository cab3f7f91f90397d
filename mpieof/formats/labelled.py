"""xarray objects as datasets, so that their coordinates mean what a file's do."""

import threading
from numbers import Number
from typing import Any

import numpy as np
import xarray

from mpieof.climate.areas import Box
from mpieof.formats.dataset import REFERENCES, Dataset, Header

_BACKEND = threading.Lock()
# Half a unit of packed data, so that rounding rejects no value at the end of a range.
_RANGE_SLACK: dict[str, Any] = {"valid_range": (-0.5, 0.5), "valid_min": -0.5, "valid_max": 0.5}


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
        with _BACKEND:
            return np.asarray(self._variables[name][box].values)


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
    # Dates know their calendar. The encoding's may be left over from before a conversion.
    units = own.get("units", "days") if kind == "m" else "seconds since 1970-01-01"
    kept = {key: own[key] for key in REFERENCES if key in own}
    attrs = {k: v for k, v in variable.attrs.items() if k not in ("units", "calendar", "dtype")}
    plain = xarray.Variable(variable.dims, values, attrs, kept)
    plain.encoding |= {"units": units, "dtype": np.dtype(float)}
    coder = xarray.coding.times.CFTimedeltaCoder if kind == "m" else xarray.coders.CFDatetimeCoder
    return coder().encode(plain)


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
    # xarray leaves a valid range as the file had it, though it unpacks the values. After
    # arithmetic, which drops the encoding, the range is of other values altogether.
    packed = {"scale_factor", "add_offset"} & own.keys()
    for key in _RANGE_SLACK.keys() & attrs.keys():
        if not own:
            del attrs[key]
        elif packed and np.asarray(attrs[key]).dtype.kind in "iu":
            ends = np.add(attrs[key], _RANGE_SLACK[key])
            attrs[key] = ends * own.get("scale_factor", 1) + own.get("add_offset", 0)
    chunks = variable.chunks and tuple(max(1, *sizes) for sizes in variable.chunks)
    if not chunks and own.get("original_shape") == variable.shape:
        chunks = own.get("chunksizes")
    dtype = variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object)
    return Header(tuple(map(str, variable.dims)), variable.shape, dtype, attrs, chunks)
