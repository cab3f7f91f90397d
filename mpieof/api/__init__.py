"""The Python interface. Every function and method is collective over its communicator."""

from mpieof.api.eofs import load, pca
from mpieof.api.result import Result

__all__ = ["Result", "load", "pca"]
