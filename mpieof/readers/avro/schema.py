"""Which fields of an Avro record are its label and its array."""

import json
from typing import Any, NamedTuple

import fastavro
import numpy as np

from mpieof.errors import InputError

_NUMBERS = {"float", "double", "int", "long"}


class Choice(NamedTuple):
    """The branch of a type that we want."""

    schema: Any
    tag: bytes  # what precedes a value of that branch: nothing, unless the type is a union


class Entry(NamedTuple):
    """One field of a record. `role` is "label", "array" or "other"."""

    role: str
    choice: Choice


class Shape(NamedTuple):
    """How a file's records are laid out."""

    fields: list[Entry]
    items: Any  # the schema of the array's items
    dtype: np.dtype  # that holds them
    item_tag: bytes | None  # what precedes a float; None if the items are not of one float type
    null_tag: int  # the byte that stands for a null item; -1 if there is none


def _kind(schema: Any) -> str:
    return _kind(schema["type"]) if isinstance(schema, dict) else str(schema)


def _branches(schema: Any) -> list[Any]:
    return schema if isinstance(schema, list) else [schema]


def _choose(schema: Any, kind: str) -> Choice | None:
    for index, branch in enumerate(_branches(schema)[:64]):  # those whose tag is one byte
        if _kind(branch) == kind:
            return Choice(branch, bytes([2 * index]) if isinstance(schema, list) else b"")
    return None


def _item_kinds(array: Any) -> set[str]:
    return {_kind(branch) for branch in _branches(array["items"])} - {"null"}


def _field(schema: Any, named: dict[str, Any]) -> Entry:
    if label := _choose(schema, "string"):
        return Entry("label", label)
    if (array := _choose(schema, "array")) and set() < _item_kinds(array.schema) <= _NUMBERS:
        return Entry("array", array)
    # As a record of its own, a field can be read alone and still refer to the `named` types.
    alone = {"type": "record", "name": "_SkippedField", "fields": [{"name": "x", "type": schema}]}
    return Entry("other", Choice(fastavro.parse_schema(alone, dict(named)), b""))


def shape_of(text: bytes, name: object) -> Shape:
    """The shape of the schema in a file's header."""
    named: dict[str, Any] = {}
    try:
        top = _choose(fastavro.parse_schema(json.loads(text), named), "record")
        declared = top.schema["fields"] if top else []
        fields = [_field(field["type"], named) for field in declared]
    except Exception as error:  # fastavro raises whatever a malformed schema leads to
        raise InputError(f"{name}: its Avro schema is damaged ({error!r}). Restore it.") from error
    arrays = [field.choice.schema for field in fields if field.role == "array"]
    if not top or len(arrays) != 1 or sum(field.role == "label" for field in fields) != 1:
        found = ", ".join(
            f"{field['name']} ({' or '.join(map(_kind, _branches(field['type'])))})"
            for field in declared
        )
        raise InputError(
            f"{name}: a record must have one string (its label) and one array of numbers, but the "
            f"schema has {found or 'no fields'}. Write the file with those two fields."
        )
    if top.tag:  # a union of the record and null: its tag is read like a field
        fields.insert(0, Entry("other", Choice("int", b"")))
    items, kinds = arrays[0]["items"], _item_kinds(arrays[0])
    item = _choose(items, min(kinds)) if kinds in ({"float"}, {"double"}) else None
    null = _choose(items, "null")
    dtype = np.dtype("<f4" if kinds == {"float"} else "<f8")
    return Shape(fields, items, dtype, item.tag if item else None, null.tag[0] if null else -1)
