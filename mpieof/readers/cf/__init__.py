"""What the CF and UGRID conventions say of a dataset: its fields, their times and their grids."""

from mpieof.readers.cf.grids import grid_of
from mpieof.readers.cf.times import time_of
from mpieof.readers.cf.variables import candidates, data_variables, find_variable

__all__ = ["candidates", "data_variables", "find_variable", "grid_of", "time_of"]
