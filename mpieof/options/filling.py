"""The options of `mpieof fill`, where they differ from those of `pca`."""

from mpieof.options import options_with

FILL_MAX_MISSING = 0.95
# The others that it takes.
FILL_OPTIONS = (
    *options_with("chooses"),
    *("anomaly", "harmonics", "detrend"),
    *options_with("resource"),
)
