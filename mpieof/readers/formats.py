"""The table of formats: how each is recognised, and how it is opened."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from mpieof.errors import InputError, blaming
from mpieof.options import Options
from mpieof.parallel.team import Team
from mpieof.readers.cf.opening import open_fields
from mpieof.readers.locations import is_zarr_directory, require_extra, url_of, zarr_in_zip
from mpieof.readers.parts import part_files
from mpieof.readers.plain import matrices
from mpieof.readers.source import Input


@dataclass
class Candidate:
    """An input whose format is not yet known. It is read only as far as a format asks."""

    location: str  # a path or a URL, as it was given

    @property
    def path(self) -> Path:
        """The location as a path."""
        return Path(self.location)

    @cached_property
    def first_file(self) -> Path:
        """The file itself, or the first data file of a directory."""
        if not (files := part_files(self.path)):
            raise InputError(f"{self.path} is a directory with no data files in it.")
        return files[0]

    @cached_property
    def head(self) -> bytes:
        """The first bytes of `first_file`."""
        with blaming(path := self.first_file):
            if path.exists() and not path.is_file():
                raise InputError(f"{path} is a pipe or a device. Give a file.")
            with path.open("rb", buffering=0) as file:
                return file.read(256)


class Locations(list[str]):
    """Paths and URLs. They stay text, since a Path spoils a URL."""

    given: list[str]  # for each, the input or pattern by which the user named it


class Format(NamedTuple):
    """A row of `FORMATS`."""

    name: str
    recognises: Callable[[Candidate], bool]
    # Takes the locations, and a name for them in messages. Collective.
    open: Callable[[Team, Locations, str, Options], Input]
    takes_directories: bool = False
    extra: str | None = None  # which installs the libraries that it needs


def _is_hdf5(candidate: Candidate) -> bool:
    """The signature may follow a user's block of 512 bytes, or twice that, and so on."""
    if not candidate.head:
        return False
    with blaming(candidate.first_file), candidate.first_file.open("rb", buffering=0) as file:
        starts = 0, *(2**i for i in range(9, 31))
        return any(os.pread(file.fileno(), 8, start) == b"\x89HDF\r\n\x1a\n" for start in starts)


def _is_netcdf(candidate: Candidate) -> bool:
    if candidate.head.startswith(b"CDF"):
        return True
    if not _is_hdf5(candidate):
        return False
    from mpieof.readers.hdf5.matrix import is_netcdf

    return is_netcdf(candidate.first_file)


def _open_netcdf(team: Team, locations: Locations, name: str, options: Options) -> Input:
    from mpieof.readers.netcdf.file import NetcdfFile

    openers = [partial(NetcdfFile, Path(each)) for each in locations]
    return open_fields(team, openers, name, options, locations.given)


def _is_zarr(candidate: Candidate) -> bool:
    path = candidate.path
    if url_of(candidate.location) or is_zarr_directory(path):
        return True
    return candidate.head.startswith(b"PK") and path.is_file() and zarr_in_zip(path) is not None


def _open_zarr(team: Team, locations: Locations, name: str, options: Options) -> Input:
    from mpieof.readers.zarr.dataset import zarr_openers

    return open_fields(team, zarr_openers(team, locations), name, options, locations.given)


def _is_grib(candidate: Candidate) -> bool:
    """A bulletin's heading may come before the first message."""
    return bool(re.search(rb"GRIB...[\x01\x02]", candidate.head, re.DOTALL))


def _open_grib(team: Team, locations: Locations, name: str, options: Options) -> Input:
    from mpieof.readers.grib.dataset import GribFiles
    from mpieof.readers.grib.scan import number_by_input, scan

    found = scan(team, locations)
    if "files" in options.samples:  # they make one dataset, so they must be told apart within it
        number_by_input(found, locations.given)
        options = replace(options, samples=tuple(s for s in options.samples if s != "files"))
    dataset = GribFiles(name, locations, found, options)
    return open_fields(team, [lambda: dataset], name, options)


def _starts_with(signature: bytes) -> Callable[[Candidate], bool]:
    return lambda candidate: candidate.head.startswith(signature)


# The first row that recognises an input has it. A format that is known by its location alone, such
# as a URL or a store of many files, belongs above those that read a head.
FORMATS = (
    Format("Zarr", _is_zarr, _open_zarr, takes_directories=True, extra="zarr"),
    Format("NetCDF", _is_netcdf, _open_netcdf),
    Format("HDF5", _is_hdf5, matrices.open_hdf5_matrix),
    Format("Parquet", _starts_with(b"PAR1"), matrices.open_parquet_matrix, takes_directories=True),
    Format("Avro", _starts_with(b"Obj\x01"), matrices.open_avro_matrix, takes_directories=True),
    Format("GRIB", _is_grib, _open_grib, extra="grib"),
)
_CONVERTIBLE = {
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"PK\x03\x04": "a zip archive: unpack it first",
    b"\x0e\x03\x13\x01": "HDF4: convert it with `h4tonccf_nc4`",
    b"MATLAB 5.0": "an older MAT-file: save it with `-v7.3`",
}


def common_format(team: Team, locations: list[str]) -> Format:
    """The one format that all of some inputs have. The ranks share the looking."""
    with team.agreed():
        share = [locations[i] for i in team.share(len(locations))]
        mine = [(_row_for(Candidate(each)), os.path.realpath(each)) for each in share]
    shares = team.gather(mine)
    return FORMATS[team.on_root(lambda: _common_row(locations, shares))]


def _common_row(locations: list[str], shares: list[list[tuple[int, str]]]) -> int:
    rows, places = zip(*(pair for pairs in shares for pair in pairs), strict=True)
    place, times = Counter(places).most_common(1)[0]
    if times > 1:
        raise InputError(f"{locations[places.index(place)]} is given {times} times. Give it once.")
    for location, row in zip(locations, rows, strict=True):
        if row != rows[0]:
            raise InputError(
                f"{locations[0]} is {FORMATS[rows[0]].name} and {location} is "
                f"{FORMATS[row].name}. Give one format."
            )
    return rows[0]


def _row_for(candidate: Candidate) -> int:
    """The place of an input's format in `FORMATS`."""
    for row, each in enumerate(FORMATS):
        if each.recognises(candidate):
            if not each.takes_directories and candidate.path.is_dir():
                pattern = f"{candidate.path / '*'}{candidate.first_file.suffix}"
                raise InputError(f"{candidate.path} is a directory. Name its files: {pattern}")
            if each.extra:
                require_extra(each.extra, candidate.location)
            return row
    *others, last = (each.name for each in FORMATS)
    unknown = f"not a {', '.join(others)} or {last} file" if candidate.head else "empty"
    known = (what for start, what in _CONVERTIBLE.items() if candidate.head.startswith(start))
    raise InputError(f"{candidate.first_file} is {next(known, unknown)}.")
