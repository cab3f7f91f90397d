"""How stored numbers stand for values: fill values, valid ranges and packing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpieof.climate.screening import RangeCheck
from mpieof.errors import InputError
from mpieof.matrix.kernels.moving import copy_masked, extremes

ATTRIBUTES = (
    "_FillValue",
    "missing_value",
    "valid_range",
    "valid_min",
    "valid_max",
    "scale_factor",
    "add_offset",
    "_Unsigned",
)
# CF's two names, and those of HDF-EOS, GPM, NCL, GrADS and GDAL.
FILL_NAME = re.compile(r"(_|f|code)?(fill|missing)_?value|_?no_?data(_?value)?|undef", re.I)
_NUMBER = re.compile(r"([-+]?(\d+\.?\d*|\.\d+)([ed][-+]?\d+)?)(f|d|u?(b|s|ll?))?", re.I)
# What NetCDF leaves where nothing was written. Bytes have no such value.
_UNWRITTEN_FLOAT = 9.969209968386869e36
_UNWRITTEN = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
}


@dataclass(frozen=True)
class Encoding:
    """value = stored × scale + offset, unless stored is a fill or outside `low` to `high`."""

    dtype: np.dtype  # as which the stored bits are meant
    fills: tuple[Any, ...]
    low: Any
    high: Any
    scale: float
    offset: float
    stated_range: str  # for messages: "valid_min = 0"

    @classmethod
    def of(cls, stored: np.dtype, attrs: Mapping[str, Any], netcdf: bool = True) -> "Encoding":
        """The encoding that CF's attributes describe. Only `netcdf` has fills of its own."""
        stored = np.dtype(np.uint8) if stored.kind == "b" else stored.newbyteorder("=")
        dtype = _meant_as(stored, attrs)

        def numbers(name: str) -> list[Any]:
            values = numbers_in(name, attrs.get(name, []))
            if values.dtype.kind == "i" and dtype.kind == "u" and stored.kind == "i":
                return [v.astype(dtype) if np.iinfo(stored).min <= v < 0 else v for v in values]
            return list(values.view(dtype) if values.dtype == stored else values)

        scale = float([*numbers("scale_factor"), 1][0])
        offset = float([*numbers("add_offset"), 0][0])
        if not np.isfinite([scale, offset]).all():
            raise InputError(f"scale_factor is {scale} and add_offset is {offset}. Mend them.")
        packed = (scale, offset) != (1, 0) and scale != 0

        def as_stored(value: Any, slack: float = 0) -> Any:
            """An attribute of a packed variable may be in either units: its type tells which."""
            if packed and dtype.kind != "f" and value.dtype.kind == "f":
                return (float(value) - offset) / scale + slack * np.sign(scale)
            with np.errstate(over="ignore"):
                if slack and value.dtype.kind == "f" and value.dtype.itemsize < dtype.itemsize:
                    value = np.nextafter(value, value.dtype.type(slack * np.inf))  # it was rounded
                return dtype.type(value) if dtype.kind == "f" else value

        fills = [fill for name in attrs if FILL_NAME.fullmatch(name) for fill in numbers(name)]
        if dtype.kind == "f":
            unwritten = [np.float64(_UNWRITTEN_FLOAT)] * (netcdf and dtype.itemsize > 2)
            fills = [as_stored(fill) for fill in fills + unwritten]
            if dtype.itemsize > 4:  # the data may have been float32 when it was filled
                with np.errstate(over="ignore"):
                    rounded = [np.float64(np.float32(fill)) for fill in fills]
                fills += [fill for fill in rounded if np.isfinite(fill)]
        else:
            if netcdf and "_FillValue" not in attrs and stored.str[1:] in _UNWRITTEN:
                fills.append(stored.type(_UNWRITTEN[stored.str[1:]]).view(dtype))
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max

            def storable(fill: Any) -> bool:
                return bool(least <= fill <= most and fill == np.round(fill))

            fills = [f if storable(f) or not packed else np.round(as_stored(f)) for f in fills]
            fills = [dtype.type(fill) for fill in fills if storable(fill)]

        both = numbers("valid_range")
        given = both if len(both) == 2 else [[*numbers(n), None][0] for n in ATTRIBUTES[3:5]]
        ends = [
            None if end is None else as_stored(end, slack)
            for end, slack in zip(given, (-0.5, 0.5), strict=True)
        ]
        floats = any(end is not None and end.dtype.kind == "f" for end in given)
        low, high = ends[::-1] if scale < 0 and dtype.kind != "f" and floats else ends
        fills = list(dict.fromkeys(fill for fill in fills if fill == fill))
        ranges = ["valid_range"] if len(both) == 2 else ATTRIBUTES[3:5]
        stated = (f"{n} = {', '.join(map(str, numbers(n)))}" for n in ranges if numbers(n))
        return cls(dtype, tuple(fills), low, high, scale, offset, " and ".join(stated))

    @property
    def packed(self) -> bool:
        """Whether stored numbers must be scaled or shifted."""
        return (self.scale, self.offset) != (1, 0)

    @property
    def hides(self) -> bool:
        """Whether any number can stand for a missing value."""
        return bool(self.fills) or self.low is not None or self.high is not None

    @property
    def blank(self) -> Any:
        """A stored number that is missing, or None if there is none."""
        return next(iter(self.fills), np.nan if self.dtype.kind == "f" else None)

    def is_fill(self, stored: np.ndarray) -> np.ndarray:
        """Where numbers equal a fill."""
        stored, missing = self._meant(stored), np.zeros_like(stored, bool)
        for fill in self.fills:
            missing |= stored == fill
        return missing

    def _meant(self, stored: np.ndarray) -> np.ndarray:
        if stored.dtype.kind == self.dtype.kind:
            return stored
        return stored.view(self.dtype.newbyteorder(stored.dtype.byteorder))

    def mask(self, stored: np.ndarray, out: np.ndarray, check: RangeCheck | None = None) -> int:
        """Copy numbers to `out`, still packed, with NaN for the missing. `out` may be `stored`.

        Returns how many were missing only because of the valid range.
        """
        stored, rejected = self._meant(stored), 0
        copy_masked(stored, self.fills, out)
        if (self.low is None and self.high is None) or (check and check.ignores) or not out.size:
            return 0
        sides = (self.low, self.high), (np.less, np.greater), extremes(np.atleast_1d(out))
        for end, beyond, furthest in zip(*sides, strict=True):
            if end is not None and beyond(np.float64(furthest), end):
                outside = beyond(stored, end) & ~np.isnan(out)
                rejected += int(np.count_nonzero(outside))
                if check:
                    check.note(stored[outside], self.stated_range)
                np.copyto(out, np.nan, where=outside)
        return rejected

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """The values, with NaN for the missing. Plain numbers keep their type."""
        values = np.empty(stored.shape)
        self.mask(stored, values)
        if self.packed:
            return np.asarray(values * self.scale + self.offset)
        if self.dtype.kind == "f":
            return values.astype(np.promote_types(self.dtype, np.float32))
        return values if np.isnan(values).any() else stored.astype(self.dtype)


def numbers_in(name: str, value: Any) -> np.ndarray:
    """An attribute's numbers, also if they are written as text, as ncdump shows them: "-99.9f"."""
    values = np.ravel(value)
    if values.dtype.kind in "fiu":
        return values
    text = " ".join(
        item.decode("latin-1") if isinstance(item, bytes) else str(item) for item in values
    )
    words = [_NUMBER.fullmatch(word) for word in re.split(r",?\s+", text.strip(" []\0"))]
    if numbers := all(words) and [word[1].lower().replace("d", "e") for word in words if word]:
        whole = all(re.fullmatch(r"[-+]?\d{1,18}", number) for number in numbers)
        return np.array(numbers).astype(np.int64 if whole else float)
    # Words such as "none" say nothing, and no range is safe. A fill or scale cannot be passed over.
    if re.search(r"\d", text) and not name.startswith("valid_"):
        raise InputError(f'{name} is "{text}", which is not a number. Mend that attribute.')
    return np.empty(0)


def _meant_as(stored: np.dtype, attrs: Mapping[str, Any]) -> np.dtype:
    """The type of a variable whose format may lack it, by the NetCDF User Guide's conventions."""
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower())
    ends = numbers_in("valid_range", attrs.get("valid_range", []))
    if not kind and stored == "i1" and ends.dtype.kind in "iu" and len(ends) == 2:
        kind = "u" if ends[0] >= 0 and 127 < ends[1] < 256 else None
    return np.dtype(f"{kind}{stored.itemsize}") if kind and stored.kind in "iu" else stored


def packing_by_column(
    encodings: list[Encoding], choice: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each column's scale and offset, where column j has `encodings[choice[j]]`."""
    if not any(encoding.packed for encoding in encodings):
        return None
    scales, offsets = np.transpose([(encoding.scale, encoding.offset) for encoding in encodings])
    return scales[choice], offsets[choice]
