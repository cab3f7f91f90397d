"""The Python interface. Every function and method is collective over its communicator."""

from mpieof.api.coupled import mca
from mpieof.api.eofs import load, pca
from mpieof.api.fill import fill
from mpieof.api.result import Result

__all__ = ["Result", "fill", "load", "mca", "pca"]
