"""The options of an analysis. Nothing here imports NumPy, so that `--help` is quick."""

from mpieof.options.parsers import WEIGHTINGS, parse_modes, weights_file, whole_number
from mpieof.options.table import METHODS, Options, completed, flag_of, options_with

__all__ = [
    "METHODS",
    "WEIGHTINGS",
    "Options",
    "completed",
    "flag_of",
    "options_with",
    "parse_modes",
    "weights_file",
    "whole_number",
]
