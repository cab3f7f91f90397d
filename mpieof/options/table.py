"""The options of `pca`, declared once for the command line, Python and experiment files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mpieof.options import parsers
from mpieof.options.parsers import Band, Removal
from mpieof.options.recipes import RECIPES
from mpieof.options.selectors import Selector
from mpieof.runtime.sizes import parse_size

METHODS = ("exact", "randomized", "block", "gram", "auto")
# The headings of `--help`, in its order.
GROUPS = COMMON, PREPARING, READING, ANALYSES, SOLVING = (
    "common options",
    "more preparation",
    "unusual inputs",
    "other analyses",
    "solver and memory",
)


def _option(
    group: str, default: Any, parse: Callable[[Any], Any], metavar: str, help: str, **traits: Any
) -> Any:
    """Traits: `repeated` on the command line; `path` if the value may name a file or directory;
    `chooses` if it picks variables or times; `solver` if it leaves the prepared matrix as it is;
    `resource` if it cannot change the answer; `former` is its value in results that lack it."""
    about = {"group": group, "parse": parse, "metavar": metavar, "help": help}
    return field(default=default, metadata=about | traits)


@dataclass(frozen=True)
class Table:
    """A field for each option."""

    recipe: str | None = _option(
        COMMON,
        None,
        parsers.one_of(*RECIPES),
        "|".join(RECIPES),
        "the options of a standard index, which others override",
    )
    k: int = _option(COMMON, 10, parsers.whole_number(1), "K", "number of modes", solver=True)
    var: tuple[str, ...] = _option(
        COMMON,
        (),
        parsers.distinct_names,
        "NAME",
        "variable to analyse; repeat for several",
        repeated=True,
        chooses=True,
    )
    select: tuple[Selector, ...] = _option(
        COMMON,
        (),
        parsers.selections,
        "AXIS=LO:HI",
        "keep a range (ends included) or some values of lat, lon, level, time or another axis",
        repeated=True,
        chooses=True,
    )
    months: tuple[int, ...] = _option(
        COMMON, (), parsers.month_numbers, "12,1,2|DJF", "keep these months", chooses=True
    )
    time_dim: str | None = _option(
        READING,
        None,
        parsers.dimension,
        "NAME",
        "the time dimension; 0 if a plain matrix has time first",
        chooses=True,
    )
    overlap: str | None = _option(
        READING,
        None,
        parsers.one_of("first", "last"),
        "first|last",
        "which file's step to keep where two hold the same time",
        chooses=True,
    )
    stamps: str | None = _option(
        READING,
        None,
        parsers.one_of("start", "end"),
        "start|end",
        "whether monthly stamps on the 1st, without bounds, start or end their month",
        chooses=True,
    )
    valid_range: str | None = _option(
        READING,
        None,
        parsers.one_of("apply", "ignore"),
        "apply|ignore",
        "what to do with a valid range that rejects much of the data",
        chooses=True,
    )
    missing_value: tuple[str, ...] = _option(
        READING,
        (),
        parsers.markers,
        "VALUE|none",
        "a stored number that means missing though the input does not say so, or none",
        repeated=True,
        chooses=True,
    )
    samples: tuple[str, ...] = _option(
        READING,
        (),
        parsers.distinct_names,
        "DIM|files|none",
        "what gives samples beside time: a dimension, or each input (default: any members)",
        repeated=True,
        chooses=True,
    )
    resample: str | None = _option(
        PREPARING,
        None,
        parsers.one_of("daily", "monthly", "annual"),
        "daily|monthly|annual",
        "take the mean of each day, month or year",
    )
    season: tuple[int, ...] = _option(
        PREPARING,
        (),
        parsers.run_of_months,
        "DJF",
        "take the mean of each year's run of these months",
    )
    gaps: str = _option(
        PREPARING,
        "fill",
        parsers.one_of("fill", "zero"),
        "fill|zero",
        "estimate gaps from the leading modes, or give them zero anomaly",
        former="zero",
    )
    max_missing: float = _option(
        PREPARING,
        0.1,
        parsers.fraction,
        "F",
        "drop points that miss more than this fraction of the steps",
    )
    anomaly: str = _option(
        COMMON,
        "mean",
        parsers.one_of("mean", "monthly", "daily", "none"),
        "mean|monthly|daily|none",
        "what to subtract from each point",
    )
    harmonics: int | str = _option(
        PREPARING,
        3,
        parsers.harmonic_count,
        "H|none",
        "annual harmonics of the daily climatology, or none for each day's own mean",
        former="none",
    )
    base_period: tuple[int, int] | None = _option(
        PREPARING,
        None,
        parsers.year_span,
        "1991:2020",
        "fit everything on these years, and project the others",
    )
    remove: tuple[Removal, ...] = _option(
        PREPARING,
        (),
        parsers.removals,
        "WHAT",
        "also subtract global-mean, ensemble-mean, member-climatology or trailing-mean=120d",
        repeated=True,
    )
    detrend: bool = _option(
        COMMON, False, parsers.boolean, "", "subtract each point's linear trend"
    )
    filter: Band | None = _option(
        PREPARING, None, Band.of, "20d:100d", "keep these periods, in d, m or y; an end may be open"
    )
    average: str | None = _option(
        PREPARING,
        None,
        parsers.one_of("lat", "lon", "level"),
        "lat|lon|level",
        "take the weighted mean along this axis",
    )
    balance: bool = _option(
        PREPARING, False, parsers.boolean, "", "give each variable a total variance of 1"
    )
    standardize: bool = _option(
        COMMON, False, parsers.boolean, "", "divide each point by its standard deviation"
    )
    weights: str = _option(
        COMMON,
        "auto",
        parsers.weighting,
        "auto|coslat|none|FILE[:VAR]",
        "weight by cell area and thickness, by cos(latitude), not at all, or by areas in a file",
        path=True,
    )
    latitudes: str | None = _option(
        READING,
        None,
        parsers.nonempty,
        "CSV",
        "index,latitude for each row of a plain matrix",
        path=True,
    )
    positive_at: tuple[float, float] | None = _option(
        COMMON,
        None,
        parsers.place,
        "lat=Y,lon=X",
        "make each pattern positive at this place",
        solver=True,
    )
    align_to: str | None = _option(
        COMMON,
        None,
        parsers.nonempty,
        "RESULT.nc",
        "give each pattern the sign of this result's",
        solver=True,
        path=True,
    )
    hilbert: bool = _option(
        ANALYSES, False, parsers.boolean, "", "find complex modes, which can travel", solver=True
    )
    lags: int | None = _option(
        ANALYSES,
        None,
        parsers.whole_number(2),
        "L",
        "find extended EOFs, of this many lagged windows",
        solver=True,
    )
    lag_step: int = _option(
        ANALYSES, 1, parsers.whole_number(1), "S", "steps from one lag to the next", solver=True
    )
    bootstrap: int | None = _option(
        ANALYSES,
        None,
        parsers.whole_number(20, 10**5),
        "B",
        "find the modes' uncertainty from this many resamplings",
        solver=True,
    )
    method: str = _option(
        SOLVING, "auto", parsers.one_of(*METHODS), "|".join(METHODS), "solver", solver=True
    )
    oversample: int = _option(
        SOLVING, 4, parsers.whole_number(0), "P", "extra vectors of randomized", solver=True
    )
    power_iters: int = _option(
        SOLVING, 10, parsers.whole_number(0), "Q", "rounds of randomized", solver=True
    )
    seed: int = _option(
        SOLVING, 0, parsers.whole_number(0), "S", "seed of the random start", solver=True
    )
    memory: int | None = _option(
        SOLVING,
        None,
        parse_size,
        "SIZE",
        "memory of a rank, such as 6G (default: its share of the node); other rows are streamed",
        resource=True,
    )
    scratch: str | None = _option(
        SOLVING,
        None,
        parsers.nonempty,
        "DIRECTORY",
        "where streamed rows are kept (default: beside the output)",
        path=True,
        resource=True,
    )
