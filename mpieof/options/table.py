"""The options of `pca`, declared once for the command line, Python and experiment files."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mpieof.errors import InputError, suggestion
from mpieof.options import parsers
from mpieof.options.parsers import Band, Removal
from mpieof.runtime.sizes import parse_size

METHODS = ("exact", "randomized", "block", "gram", "auto")
_EXCLUSIVE = (
    ("resample", "season"),
    ("months", "season"),
    ("positive_at", "align_to"),
    ("hilbert", "lags"),
    ("hilbert", "bootstrap"),
    ("lags", "bootstrap"),
)


def _option(
    default: Any, parse: Callable[[Any], Any], metavar: str, help: str, **traits: Any
) -> Any:
    """Traits: `repeated` on the command line; `path` if the value may name a file or directory;
    `chooses` if it picks variables or times; `solver` if it leaves the prepared matrix as it is;
    `resource` if it cannot change the answer; `former` is its value in results that lack it."""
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
    samples: tuple[str, ...] = _option(
        (),
        parsers.distinct_names,
        "DIM|files|none",
        "what gives samples beside time: a dimension, or each input (default: any members)",
        repeated=True,
        chooses=True,
    )
    resample: str | None = _option(
        None,
        parsers.one_of("daily", "monthly", "annual"),
        "daily|monthly|annual",
        "take the mean of each day, month or year",
    )
    season: tuple[int, ...] = _option(
        (), parsers.run_of_months, "DJF", "take the mean of each year's run of these months"
    )
    gaps: str = _option(
        "fill",
        parsers.one_of("fill", "zero"),
        "fill|zero",
        "estimate gaps from the leading modes, or give them zero anomaly",
        former="zero",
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
    harmonics: int | str = _option(
        3,
        parsers.harmonic_count,
        "H|none",
        "annual harmonics of the daily climatology, or none for each day's own mean",
        former="none",
    )
    base_period: tuple[int, int] | None = _option(
        None,
        parsers.year_span,
        "1991:2020",
        "fit everything on these years, and project the others",
    )
    remove: tuple[Removal, ...] = _option(
        (),
        parsers.removals,
        "WHAT",
        "also subtract global-mean, ensemble-mean, member-climatology or trailing-mean=120d",
        repeated=True,
    )
    detrend: bool = _option(False, parsers.boolean, "", "subtract each point's linear trend")
    filter: Band | None = _option(
        None, Band.of, "20d:100d", "keep these periods, in d, m or y; an end may be open"
    )
    average: str | None = _option(
        None,
        parsers.one_of("lat", "lon", "level"),
        "lat|lon|level",
        "take the weighted mean along this axis",
    )
    balance: bool = _option(False, parsers.boolean, "", "give each variable a total variance of 1")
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
    positive_at: tuple[float, float] | None = _option(
        None, parsers.place, "lat=Y,lon=X", "make each pattern positive at this place", solver=True
    )
    align_to: str | None = _option(
        None,
        parsers.nonempty,
        "RESULT.nc",
        "give each pattern the sign of this result's",
        solver=True,
        path=True,
    )
    hilbert: bool = _option(
        False, parsers.boolean, "", "find complex modes, which can travel", solver=True
    )
    lags: int | None = _option(
        None,
        parsers.whole_number(2),
        "L",
        "find extended EOFs, of this many lagged windows",
        solver=True,
    )
    lag_step: int = _option(
        1, parsers.whole_number(1), "S", "steps from one lag to the next", solver=True
    )
    bootstrap: int | None = _option(
        None,
        parsers.whole_number(20, 10**5),
        "B",
        "find the modes' uncertainty from this many resamplings",
        solver=True,
    )
    method: str = _option(
        "auto", parsers.one_of(*METHODS), "|".join(METHODS), "solver", solver=True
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

    def removal(self, name: str) -> Removal | None:
        """The `--remove` of this name, if it was given."""
        return next((each for each in self.remove if each.name == name), None)

    def check(self) -> None:
        """Refuse options that contradict each other."""
        for name, other in _EXCLUSIVE:
            if getattr(self, name) and getattr(self, other):
                raise InputError(
                    f"{flag_of(name)} and {flag_of(other)} do not go together. Give one."
                )
        if self.lag_step != 1 and not self.lags:
            raise InputError("--lag-step needs --lags.")
        if self.harmonics not in (3, "none") and self.anomaly != "daily":
            raise InputError("--harmonics needs --anomaly daily.")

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
