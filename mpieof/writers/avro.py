"""Writing Avro, for the demo, the tests and the benchmarks."""

import json
from collections.abc import Sequence
from pathlib import Path
from secrets import token_bytes

import fastavro
import numpy as np

from mpieof.parallel.pieces import slices
from mpieof.readers.avro.container import MAGIC, METADATA_SCHEMA, SYNC_BYTES
from mpieof.readers.binary import zigzag
from mpieof.runtime.sizes import KIB


def write_avro(path: Path, labels: Sequence[str], records: np.ndarray) -> None:
    """Write a label and a row of float32 or float64 `records` for each record, uncompressed."""
    items = {"type": "array", "items": "double" if records.dtype == np.float64 else "float"}
    fields = [{"name": "label", "type": "string"}, {"name": "values", "type": items}]
    schema = json.dumps({"type": "record", "name": "Step", "fields": fields})
    sync, head = token_bytes(SYNC_BYTES), zigzag(records.shape[1])
    with path.open("wb") as file:
        file.write(MAGIC)
        fastavro.schemaless_writer(file, METADATA_SCHEMA, {"avro.schema": schema.encode()})
        file.write(sync)
        for part in slices(len(records), 64 * KIB // (records.shape[1] * records.itemsize)):
            data = b"".join(
                b"".join([zigzag(len(label)), label, head, row.tobytes(), b"\0"])
                for label, row in zip(map(str.encode, labels[part]), records[part], strict=True)
            )
            file.writelines([zigzag(part.stop - part.start), zigzag(len(data)), data, sync])
