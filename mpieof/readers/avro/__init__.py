"""Avro files of (label, array) records, which are the columns of A.

`container` finds a rank's blocks, `codecs` inflates them, `records` decodes them as `schema`
says, and `source` offers them as pieces. `labels` sorts the columns.
"""

from mpieof.readers.avro.source import SortedSource, open_avro

__all__ = ["SortedSource", "open_avro"]
