"""The options of `pca`, declared once for the command line, Python and experiment files."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mpieof.errors import InputError, suggestion
from mpieof.options import parsers
from mpieof.runtime.sizes import parse_size

METHODS = ("exact", "randomized", "block", "gram", "auto")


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

    k: int = _option(10, parsers.whole_number(1), "K", "number of modes", solver=True)
    var: tuple[str, ...] = _option(
        (),
        parsers.distinct_names,
        "NAME",
        "variable to analyse; repeat for several",
        repeated=True,
        chooses=True,
    )
    select: tuple[str, ...] = _option(
        (),
        parsers.selections,
        "AXIS=LO:HI",
        "keep a range (ends included) or some values of lat, lon, level, time or another axis",
        repeated=True,
        chooses=True,
    )
    months: tuple[int, ...] = _option(
        (), parsers.month_numbers, "12,1,2|DJF", "keep these months", chooses=True
    )
    time_dim: str | None = _option(
        None,
        parsers.dimension,
        "NAME",
        "the time dimension; 0 if a plain matrix has time first",
        chooses=True,
    )
    overlap: str | None = _option(
        None,
        parsers.one_of("first", "last"),
        "first|last",
        "which file's step to keep where two hold the same time",
        chooses=True,
    )
    stamps: str | None = _option(
        None,
        parsers.one_of("start", "end"),
        "start|end",
        "whether monthly stamps on the 1st, without bounds, start or end their month",
        chooses=True,
    )
    valid_range: str | None = _option(
        None,
        parsers.one_of("apply", "ignore"),
        "apply|ignore",
        "what to do with a valid range that rejects much of the data",
        chooses=True,
    )
    missing_value: tuple[str, ...] = _option(
        (),
        parsers.markers,
        "VALUE|none",
        "a stored number that means missing though the input does not say so, or none",
        repeated=True,
        chooses=True,
    )
    max_missing: float = _option(
        0.1, parsers.fraction, "F", "drop points that miss more than this fraction of the steps"
    )
    anomaly: str = _option(
        "mean",
        parsers.one_of("mean", "monthly", "daily", "none"),
        "mean|monthly|daily|none",
        "what to subtract from each point",
    )
    detrend: bool = _option(False, parsers.boolean, "", "subtract each point's linear trend")
    standardize: bool = _option(
        False, parsers.boolean, "", "divide each point by its standard deviation"
    )
    weights: str = _option(
        "auto",
        parsers.weighting,
        "auto|coslat|none|FILE[:VAR]",
        "weight by cell area and thickness, by cos(latitude), not at all, or by areas in a file",
        path=True,
    )
    latitudes: str | None = _option(
        None, parsers.nonempty, "CSV", "index,latitude for each row of a plain matrix", path=True
    )
    method: str = _option(
        "exact", parsers.one_of(*METHODS), "|".join(METHODS), "solver", solver=True
    )
    oversample: int = _option(
        4, parsers.whole_number(0), "P", "extra vectors of randomized", solver=True
    )
    power_iters: int = _option(
        10, parsers.whole_number(0), "Q", "rounds of randomized", solver=True
    )
    seed: int = _option(0, parsers.whole_number(0), "S", "seed of the random start", solver=True)
    memory: int | None = _option(
        None,
        parse_size,
        "SIZE",
        "memory of a rank, such as 6G (default: its share of the node); other rows are streamed",
        resource=True,
    )
    scratch: str | None = _option(
        None,
        parsers.nonempty,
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

    @classmethod
    def of_result(cls, settings: Mapping[str, Any]) -> "Options":
        """The options that made a result."""
        known = {option.name for option in fields(cls)}
        return cls.of({k: v for k, v in completed(settings).items() if k in known})

    @property
    def settings(self) -> dict[str, Any]:
        """The options as JSON holds them, and as `of` takes them."""
        return json.loads(json.dumps(vars(self), default=str))


def completed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, with each option that they lack as it behaved before it existed.

    That is the option's default, unless it declares a `former` value.
    """
    former = {each.name: each.metadata.get("former", each.default) for each in fields(Options)}
    return former | dict(settings)


def flag_of(name: str) -> str:
    """An option as it is spelt on the command line."""
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def options_with(trait: str) -> list[str]:
    """The names of the options that have one of the traits of `_option`."""
    return [option.name for option in fields(Options) if option.metadata.get(trait)]
