"""Parquet files of (row index, array) records, which are the rows of A.

`layout` describes the files of `mpieof transpose`, and `arrow` reads those of other writers.
"""

from mpieof.readers.parquet.source import open_parquet

__all__ = ["open_parquet"]
