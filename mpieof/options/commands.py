"""Which of `pca`'s options `fill` and `regress` take. Those of `mca` are in `pair.py`."""

from mpieof.options.checked import options_with

FILL_MAX_MISSING = 0.95
# `fill` takes these beside `max_missing`, for which it has that default.
FILL_OPTIONS = (
    *options_with("chooses"),
    *("anomaly", "harmonics", "detrend"),
    *options_with("resource"),
)

# `regress` gives maps in the data's units, so it takes no option that scales or solves.
REGRESS_OPTIONS = (
    *options_with("chooses"),
    *("resample", "season", "max_missing", "anomaly", "harmonics", "base_period"),
    *("remove", "detrend", "filter", "average"),
    *options_with("resource"),
)
# It takes these from the result, unless it is given others.
REGRESS_INHERITS = ("resample", "season", "anomaly", "harmonics", "detrend")
