"""Results of format 1, whose layout left most of their variables to be understood."""

from collections.abc import Mapping
from typing import Any

from mpieof.readers.dataset import Header

_BY_MODE = (
    "singular_values",
    "explained_variance",
    "explained_variance_ratio",
    "explained_variance_error",
    "effective_samples",
    "residual",
)
_LEADING_DIMS = {
    "eofs": ["mode"],
    "regression": ["mode"],
    "climatology": ["climatology_step"],
    "trend": ["trend_term"],
}


def layout_of_format_1(
    old: dict[str, Any], headers: Mapping[str, Header]
) -> tuple[dict[str, Any], str]:
    """Today's layout of such a file, and its kind."""
    rotated = "residual" not in headers
    arrays = {"pcs": [old["time"]["dim"], "mode"]}
    arrays |= {name: ["mode"] for name in (_BY_MODE[:3] if rotated else _BY_MODE)}
    if "climatology_step" in headers:
        arrays["climatology_step"] = ["climatology_step"]
    fields = []
    for field in old["fields"]:
        suffix = "_" + field["name"].strip("/").replace("/", "_") if len(old["fields"]) > 1 else ""
        names = "eofs", "regression", "weights", *field["statistics"]
        fields.append(
            field
            | {
                "shape": headers["weights" + suffix].shape,
                "label": "",
                "suffix": suffix,
                "maps": {name: _LEADING_DIMS.get(name, []) for name in names},
                "next_is_earlier": False,
            }
        )
    layout = {"members": {"dims": []}, "arrays": arrays, "fields": fields, "inputs": []}
    attrs = ["total_variance", *old["counts"]]
    return old | layout | {"attrs": attrs}, "rotation" if rotated else "eof"
