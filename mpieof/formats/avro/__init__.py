"""Avro files of (label, array) records, which are the columns of A.

`container` finds a rank's blocks, `codecs` inflates them, `records` decodes them as `schema`
says, and `source` offers them as pieces. `labels` sorts the columns.
"""

from mpieof.formats.avro.source import SortedSource, open_avro
from mpieof.formats.avro.writer import write_avro

__all__ = ["SortedSource", "open_avro", "write_avro"]
