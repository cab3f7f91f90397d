"""The options of `pca`, declared once for the command line, Python and experiment files."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from mpieof.errors import InputError, suggestion
from mpieof.runtime.sizes import parse_size

METHODS = ("exact", "randomized", "block", "gram", "auto")
WEIGHTINGS = ("auto", "coslat", "none")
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


def _one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"not known. {suggestion(str(value), choices)}")
        return str(value).lower()

    return parse


def _fraction(value: Any) -> float:
    if isinstance(value, bool) or not 0 <= float(value) <= 1:
        raise ValueError("expected a fraction from 0 to 1")
    return float(value)


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError("expected true or false")
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise ValueError("expected a name")
    return os.fspath(value)


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _names(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_text, _several(value))))


def _markers(value: Any) -> tuple[str, ...]:
    words = (str(each).lower() for each in _several(value))
    return tuple(word if word == "none" else repr(float(word)) for word in words)


def _dimension(value: Any) -> str:
    return str(value) if isinstance(value, Integral) else _text(value)


def _months(value: Any) -> tuple[int, ...]:
    """Months from their numbers, or from a run of their initials such as DJF."""
    if isinstance(value, str) and value.isalpha():
        firsts = [i for i in range(12) if (_INITIALS[i:] + _INITIALS[:i]).startswith(value.upper())]
        if len(firsts) != 1:
            problem = "could be several months" if firsts else "is no run of months"
            raise ValueError(f"{value} {problem}. Give numbers such as 12,1,2, or DJF.")
        return tuple((firsts[0] + i) % 12 + 1 for i in range(len(value)))
    items = value.split(",") if isinstance(value, str) else _several(value)
    return tuple(map(whole_number(1, 12), items))


def _selections(value: Any) -> tuple[str, ...]:
    """Terms such as `AXIS=LO:HI`, from those or from a mapping of axes to what they keep."""
    if not isinstance(value, Mapping):
        return _names(value)
    return tuple(f"{axis}={_kept(str(axis), kept)}" for axis, kept in value.items())


def _kept(axis: str, kept: Any) -> str:
    """A tuple or a slice as `LO:HI`, and a list as `A,B,C`."""
    if isinstance(kept, slice):
        if kept.step is not None:
            raise ValueError("a slice cannot have a step. Give a list of the values.")
        kept = kept.start, kept.stop
    if hasattr(kept, "__array__"):  # NumPy, pandas and xarray, also for a single value
        kept = list(np.ravel(kept))
    items = ["" if item is None else str(item) for item in _several(kept)]
    if isinstance(kept, tuple) and len(items) > 2:
        raise ValueError("a tuple is a range, and has two ends. Give several values as a list.")
    is_range = isinstance(kept, tuple) or "" in items or axis.lower() in _AXES_OF_RANGES
    return (":" if is_range and len(items) == 2 else ",").join(items)


def _weights(value: Any) -> str:
    text = _text(value)
    return text.lower() if text.lower() in WEIGHTINGS else text


def weights_file(text: str) -> tuple[Path, str]:
    """The file and the variable, or "", of `--weights FILE[:VAR]`."""
    file, _, name = text.rpartition(":")
    return (Path(text), "") if not file or os.path.lexists(text) else (Path(file), name)


def _option(
    default: Any, parse: Callable[[Any], Any], metavar: str, help: str, **traits: bool
) -> Any:
    """Traits: `repeated` on the command line; `path` if the value may name a file or directory;
    `chooses` if it picks variables or times; `solver` if it leaves the prepared matrix as it is;
    `resource` if it cannot change the answer."""
    return field(
        default=default, metadata={"parse": parse, "metavar": metavar, "help": help, **traits}
    )


@dataclass(frozen=True)
class Options:
    """Checked options. Make them with `Options.of`."""

    k: int = _option(10, whole_number(1), "K", "number of modes", solver=True)
    var: tuple[str, ...] = _option(
        (), _names, "NAME", "variable to analyse; repeat for several", repeated=True, chooses=True
    )
    select: tuple[str, ...] = _option(
        (),
        _selections,
        "AXIS=LO:HI",
        "keep a range (ends included) or some values of lat, lon, level, time or another axis",
        repeated=True,
        chooses=True,
    )
    months: tuple[int, ...] = _option((), _months, "12,1,2|DJF", "keep these months", chooses=True)
    time_dim: str | None = _option(
        None,
        _dimension,
        "NAME",
        "the time dimension; 0 if a plain matrix has time first",
        chooses=True,
    )
    overlap: str | None = _option(
        None,
        _one_of("first", "last"),
        "first|last",
        "which file's step to keep where two hold the same time",
        chooses=True,
    )
    stamps: str | None = _option(
        None,
        _one_of("start", "end"),
        "start|end",
        "whether monthly stamps on the 1st, without bounds, start or end their month",
        chooses=True,
    )
    valid_range: str | None = _option(
        None,
        _one_of("apply", "ignore"),
        "apply|ignore",
        "what to do with a valid range that rejects much of the data",
        chooses=True,
    )
    missing_value: tuple[str, ...] = _option(
        (),
        _markers,
        "VALUE|none",
        "a stored number that means missing though the input does not say so, or none",
        repeated=True,
        chooses=True,
    )
    max_missing: float = _option(
        0.1, _fraction, "F", "drop points that miss more than this fraction of the steps"
    )
    anomaly: str = _option(
        "mean",
        _one_of("mean", "monthly", "daily", "none"),
        "mean|monthly|daily|none",
        "what to subtract from each point",
    )
    detrend: bool = _option(False, _flag, "", "subtract each point's linear trend")
    standardize: bool = _option(False, _flag, "", "divide each point by its standard deviation")
    weights: str = _option(
        "auto",
        _weights,
        "auto|coslat|none|FILE[:VAR]",
        "weight by cell area and thickness, by cos(latitude), not at all, or by areas in a file",
        path=True,
    )
    latitudes: str | None = _option(
        None, _text, "CSV", "index,latitude for each row of a plain matrix", path=True
    )
    method: str = _option("exact", _one_of(*METHODS), "|".join(METHODS), "solver", solver=True)
    oversample: int = _option(4, whole_number(0), "P", "extra vectors of randomized", solver=True)
    power_iters: int = _option(10, whole_number(0), "Q", "rounds of randomized", solver=True)
    seed: int = _option(0, whole_number(0), "S", "seed of the random start", solver=True)
    memory: int | None = _option(
        None,
        parse_size,
        "SIZE",
        "memory of a rank, such as 6G (default: its share of the node); other rows are streamed",
        resource=True,
    )
    scratch: str | None = _option(
        None,
        _text,
        "DIRECTORY",
        "where streamed rows are kept (default: beside the output)",
        path=True,
        resource=True,
    )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Check options given as text or as Python values. None stands for the default."""
        declared = {option.name: option for option in fields(cls)}
        values = {}
        for key, value in given.items():
            name = key.replace("-", "_")
            if name not in declared:
                raise InputError(f"there is no option {key}. {suggestion(name, declared)}")
            if value is not None:
                try:
                    values[name] = declared[name].metadata["parse"](value)
                except (TypeError, ValueError) as error:
                    raise InputError(f"{flag_of(name)} {value}: {error}") from None
        return cls(**values)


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


def flag_of(name: str) -> str:
    """An option as it is spelt on the command line."""
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def options_with(trait: str) -> list[str]:
    """The names of the options that have one of the traits of `_option`."""
    return [option.name for option in fields(Options) if option.metadata.get(trait)]
