"""A set of CF variables that are read only when asked for: a file, or an xarray object."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from mpieof.climate import encoding
from mpieof.climate.encoding import Encoding
from mpieof.climate.grid import Array
from mpieof.errors import InputError
from mpieof.parallel.pieces import Box

# Attributes whose words name other variables.
REFERENCES = (
    "coordinates",
    "bounds",
    "climatology",
    "edges",
    "cell_measures",
    "ancillary_variables",
    "formula_terms",
    "grid_mapping",
    "mesh",
)
# Deflate packs about 1,000 equal bytes into one. The rest allows for chunks that were left out.
_MOST_A_BYTE = 20_000
_ALWAYS_BELIEVED = 10**8


def short_name(path: str) -> str:
    """A variable's name without its groups."""
    return path.rpartition("/")[2]


class Header(NamedTuple):
    """A variable without its values."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: dict[str, Any]
    chunks: tuple[int, ...] | None  # the blocks that can only be read whole

    @property
    def is_numeric(self) -> bool:
        """Whether it holds real numbers."""
        return self.dtype.kind in "fiub"

    @property
    def is_plain(self) -> bool:
        """Whether it holds real numbers or text."""
        return self.dtype.kind in "fiubSU"

    @property
    def value_dims(self) -> tuple[str, ...]:
        """Its dimensions, without that of the letters of NetCDF-3's text."""
        return self.dims[:-1] if self.dtype == "S1" else self.dims

    def matches(self, other: "Header") -> bool:
        """Whether dimensions of one name have one size in both. Groups may reuse a name."""
        sizes = dict(zip(other.dims, other.shape, strict=True))
        return all(sizes.get(d, n) == n for d, n in zip(self.dims, self.shape, strict=True))

    @property
    def encoding(self) -> Encoding:
        """What its stored numbers mean."""
        return Encoding.of(self.dtype, self.attrs)

    def words(self, attribute: str) -> list[str]:
        """The names in one of its attributes."""
        return re.findall(r"[^\s,:]+", str(self.attrs.get(attribute, "")))


class Dataset(ABC):
    """Variables by their paths, such as "sst" or "ocean/sst"."""

    name: str  # for messages
    headers: dict[str, Header]
    attrs: dict[str, Any]  # the global attributes
    unlimited: frozenset[str] = frozenset()
    file_bytes: int | None = None
    reads_at_once = 1  # more where reads mostly wait for a network, and so need no core each

    @abstractmethod
    def read(self, name: str, box: Box) -> np.ndarray:
        """Stored numbers or text. Several threads may call it at once."""

    def close(self) -> None:  # noqa: B027
        """Let go of the file, if there is one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def seen_from(self, name: str) -> dict[str, str]:
        """The paths of the variables that one can name: those of its group and the groups above."""
        return self._scopes[name.rpartition("/")[0]]

    def linked(self, name: str) -> list[str]:
        """The paths of a variable's coordinates: its dimensions' own first."""
        header, seen = self.headers[name], self.seen_from(name)
        paths = (seen.get(word, name) for word in (*header.dims, *header.words("coordinates")))
        return [p for p in dict.fromkeys(paths) if p != name and self.headers[p].matches(header)]

    @cached_property
    def _scopes(self) -> dict[str, dict[str, str]]:
        paths = [path.rpartition("/") for path in sorted(self.headers, key=lambda p: p.count("/"))]
        return {
            group: {f"/{''.join(parts)}": "".join(parts) for parts in paths}
            | {
                name: above + slash + name
                for above, slash, name in paths
                if f"{group}/".startswith(above + slash)
            }
            for group in {parts[0] for parts in paths}
        }

    def encoding(self, name: str, ranged: bool = True) -> Encoding:
        """What a variable's stored numbers mean, with or without its valid range."""
        header = self.headers[name]
        attrs = {k: v for k, v in header.attrs.items() if ranged or not k.startswith("valid_")}
        try:
            return Encoding.of(header.dtype, attrs)
        except InputError as error:
            raise InputError(f"{self.name}: {name}: {error}") from None

    def check_size(self, name: str) -> None:
        """Refuse a variable that declares far more than its file can hold."""
        shape = self.headers[name].shape
        if self.file_bytes and prod(shape) > max(_ALWAYS_BELIEVED, _MOST_A_BYTE * self.file_bytes):
            declared = " × ".join(f"{size:,}" for size in shape)
            raise InputError(
                f"{self.name}: {name} is declared as {declared}, but the file has only "
                f"{self.file_bytes:,} bytes. Next to nothing was written. Write it again."
            )

    def array(self, name: str, box: Box | None = None) -> Array:
        """A coordinate's values, with those of its attributes that still hold for them."""
        dims, shape, dtype, attrs, _ = self.headers[name]
        self.check_size(name)
        values = self.read(name, box or tuple(slice(0, size) for size in shape))
        if dtype.kind in "fiub":
            # Ranges of coordinates are often stale, such as ±180 on longitudes from 0 to 360.
            values = self.encoding(name, ranged=False).decode(values)
        elif dtype == "S1" and dims:  # NetCDF-3's text: the last dimension holds the letters
            dims, values = dims[:-1], np.ascontiguousarray(values).view(f"S{shape[-1]}")[..., 0]
        if values.dtype.kind == "S":
            values = np.char.strip(np.char.decode(values, errors="replace"))
        stale = (*REFERENCES, *encoding.ATTRIBUTES, "actual_range")
        kept = {k: v for k, v in attrs.items() if k not in stale and not k.startswith("_")}
        return Array(dims, np.asarray(values), kept)


Opener = Callable[[], Dataset]
