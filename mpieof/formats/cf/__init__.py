"""What the CF and UGRID conventions say of a dataset: its fields, their times and their grids."""

from mpieof.formats.cf.grids import grid_of
from mpieof.formats.cf.times import time_of
from mpieof.formats.cf.variables import data_variables, fields, find_variable

__all__ = ["data_variables", "fields", "find_variable", "grid_of", "time_of"]
