"""The options of an analysis. Nothing here imports NumPy, so that `--help` is quick."""

from mpieof.options.checked import Options, completed, flag_of, options_with
from mpieof.options.commands import REGRESS_INHERITS, REGRESS_OPTIONS
from mpieof.options.parsers import WEIGHTINGS, parse_modes, weights_file, whole_number
from mpieof.options.table import METHODS

__all__ = [
    "METHODS",
    "REGRESS_INHERITS",
    "REGRESS_OPTIONS",
    "WEIGHTINGS",
    "Options",
    "completed",
    "flag_of",
    "options_with",
    "parse_modes",
    "weights_file",
    "whole_number",
]
