"""From what users type, or give in Python, to the values of options. They raise ValueError."""

import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any

from mpieof.errors import InputError, suggestion
from mpieof.options.selectors import Selector

WEIGHTINGS = ("auto", "coslat", "none")
REMOVALS = ("global-mean", "ensemble-mean", "member-climatology", "trailing-mean")
_INITIALS = "JFMAMJJASOND"
# On these axes a list of two is a range, since nobody means just its two ends.
_AXES_OF_RANGES = ("lat", "latitude", "lon", "longitude", "time")


def whole_number(least: int, most: int = 2**63 - 1) -> Callable[[Any], int]:
    """A parser of integers in a range."""

    def parse(value: Any) -> int:
        try:
            number = int(value) if isinstance(value, str) else operator.index(value)
        except (TypeError, ValueError):
            raise ValueError("expected a whole number") from None
        if isinstance(value, bool) or not least <= number <= most:
            raise ValueError(
                f"must be at most {most}" if number > most else f"must be at least {least}"
            )
        return number

    return parse


def one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"not known. {suggestion(str(value), choices)}")
        return str(value).lower()

    return parse


def fraction(value: Any) -> float:
    if isinstance(value, bool) or not 0 <= float(value) <= 1:
        raise ValueError("expected a fraction from 0 to 1")
    return float(value)


def boolean(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("expected true or false")
    return bool(value)


def nonempty(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise ValueError("expected a name")
    return os.fspath(value)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def distinct_names(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(nonempty, _several(value))))


def markers(value: Any) -> tuple[str, ...]:
    words = (str(each).lower() for each in _several(value))
    return tuple(word if word == "none" else repr(float(word)) for word in words)


def dimension(value: Any) -> str:
    return str(value) if isinstance(value, Integral) else nonempty(value)


def month_numbers(value: Any) -> tuple[int, ...]:
    """Months from their numbers, or from a run of their initials such as DJF."""
    if isinstance(value, str) and value.isalpha():
        firsts = [i for i in range(12) if (_INITIALS[i:] + _INITIALS[:i]).startswith(value.upper())]
        if len(firsts) != 1:
            problem = "could be several months" if firsts else "is no run of months"
            raise ValueError(f"{value} {problem}. Give numbers such as 12,1,2, or DJF.")
        return tuple((firsts[0] + i) % 12 + 1 for i in range(len(value)))
    items = value.split(",") if isinstance(value, str) else _several(value)
    return tuple(map(whole_number(1, 12), items))


def selections(value: Any) -> tuple[Selector, ...]:
    """Terms such as `AXIS=LO:HI`, from those or from a mapping of axes to what they keep."""
    if not isinstance(value, Mapping):
        return tuple(map(Selector, distinct_names(value)))
    return tuple(Selector(f"{axis}={_kept(str(axis), kept)}") for axis, kept in value.items())


def _kept(axis: str, kept: Any) -> str:
    """A tuple or a slice as `LO:HI`, and a list as `A,B,C`."""
    if isinstance(kept, slice):
        if kept.step is not None:
            raise ValueError("a slice cannot have a step. Give a list of the values.")
        kept = kept.start, kept.stop
    if hasattr(kept, "__array__"):  # NumPy, pandas and xarray, also for a single value
        kept = list(kept.__array__().ravel())
    items = ["" if item is None else str(item) for item in _several(kept)]
    if isinstance(kept, tuple) and len(items) > 2:
        raise ValueError("a tuple is a range, and has two ends. Give several values as a list.")
    is_range = isinstance(kept, tuple) or "" in items or axis.lower() in _AXES_OF_RANGES
    return (":" if is_range and len(items) == 2 else ",").join(items)


def weighting(value: Any) -> str:
    text = nonempty(value)
    return text.lower() if text.lower() in WEIGHTINGS else text


def weights_file(text: str) -> tuple[Path, str]:
    """The file and the variable, or "", of `--weights FILE[:VAR]`."""
    file, _, name = text.rpartition(":")
    return (Path(text), "") if not file or os.path.lexists(text) else (Path(file), name)


def parse_modes(modes: Iterable[int] | int | str | None, have: int) -> list[int]:
    """Mode numbers from `[1, 2]`, `3` or `"1-3,5"`, once each and in order; all for None."""
    if modes is None:
        return list(range(1, have + 1))
    number, chosen = whole_number(1, have), set[int]()
    try:
        for item in modes.split(",") if isinstance(modes, str) else _several(modes):
            first, dash, last = item.partition("-") if isinstance(item, str) else (item, "", "")
            low = number(first)
            chosen.update(range(low, whole_number(low, have)(last if dash else first) + 1))
        return [min(chosen), *sorted(chosen)[1:]]
    except ValueError:
        raise InputError(
            f"--modes {modes}: expected numbers or ranges, such as 1-3,5, from 1 to {have}."
        ) from None


@dataclass(frozen=True)
class Duration:
    """A length of time, in days ("d"), months ("m") or years ("y")."""

    count: float
    unit: str

    @classmethod
    def of(cls, text: str) -> "Duration":
        if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([dmy])", text.strip().lower())):
            raise ValueError("expected a period such as 120d, 6m or 10y")
        if not float(match[1]):
            raise ValueError("a period must be longer than zero")
        return cls(float(match[1]), match[2])

    def __str__(self) -> str:
        return f"{self.count:.12g}{self.unit}"


@dataclass(frozen=True)
class Band:
    """The periods that a filter keeps. One end may be open."""

    shortest: Duration | None
    longest: Duration | None

    @classmethod
    def of(cls, value: Any) -> "Band":
        ends = value if isinstance(value, list | tuple) else str(value).split(":")
        if len(ends) != 2 or not any(ends):
            raise ValueError("expected the periods to keep, such as 20d:100d, 10y: or :8d")
        return cls(*(Duration.of(str(end)) if end else None for end in ends))

    def __str__(self) -> str:
        return f"{self.shortest or ''}:{self.longest or ''}"


@dataclass(frozen=True)
class Removal:
    """What one `--remove` names."""

    name: str
    period: Duration | None

    def __str__(self) -> str:
        return f"{self.name}={self.period}" if self.period else self.name


def removals(value: Any) -> tuple[Removal, ...]:
    found = {}
    for word, _, period in (str(each).partition("=") for each in _several(value)):
        name = one_of(*REMOVALS)(word.replace("_", "-"))
        if bool(period) != (name == "trailing-mean"):
            raise ValueError("trailing-mean, and nothing else, has a period: trailing-mean=120d")
        found[name] = Removal(name, Duration.of(period) if period else None)
    return tuple(found[name] for name in REMOVALS if name in found)


def run_of_months(value: Any) -> tuple[int, ...]:
    months = month_numbers(value)
    if len(months) > 12 or any((b - a) % 12 != 1 for a, b in pairwise(months)):
        raise ValueError("expected months that follow each other, such as DJF")
    return months


def harmonic_count(value: Any) -> int | str:
    return "none" if str(value).lower() == "none" else whole_number(0, 60)(value)


def year_span(value: Any) -> tuple[int, int]:
    ends = value.split(":") if isinstance(value, str) else _several(value)
    if len(ends) != 2:
        raise ValueError("expected the first and the last year, such as 1991:2020")
    first, last = sorted(map(whole_number(-(10**8), 10**8), ends))
    return first, last


def place(value: Any) -> tuple[float, float]:
    """Latitude and longitude, from `lat=38,lon=-25`, a mapping or a pair."""
    if isinstance(value, str):
        value = {k.strip().lower(): v for k, _, v in (p.partition("=") for p in value.split(","))}
    if isinstance(value, Mapping):
        value = [value["lat"], value["lon"]] if value.keys() == {"lat", "lon"} else []
    if len(angles := [float(angle) for angle in value]) != 2:
        raise ValueError("expected a place, such as lat=38,lon=-25")
    if not (abs(angles[0]) <= 90 and abs(angles[1]) <= 720):
        raise ValueError("expected a latitude from -90 to 90, and a longitude in degrees")
    return angles[0], angles[1]
