"""One field of coupled modes, as a result of its own that can project and reconstruct.

A result has one time axis and one set of the steps' arrays, which are the left field's. The right
field's are kept beside them, under names that end in `_right`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mpieof.climate.grid import Array, Grid
from mpieof.climate.samples import SAMPLE
from mpieof.climate.time.axis import TimeAxis
from mpieof.errors import InputError
from mpieof.kinds.kind import Kind
from mpieof.kinds.transformed import inner_products
from mpieof.loading.field import Field, Map
from mpieof.loading.loaded import Loaded
from mpieof.options.pair import OWN
from mpieof.preparation.base_period import base_of
from mpieof.preparation.rows import Term
from mpieof.results import summary
from mpieof.results.chart import Chart, Curves, Picture, Row, title_of
from mpieof.results.decomposition import MODE, Decomposition
from mpieof.results.reconstruct import Approximation

SIDES = "left", "right"
_RIGHT = "_right"


class Side(Kind):
    name, title = "mca-side", "coupled modes of one field"

    def table(self, result: Decomposition) -> list[str]:
        return summary.table_of_modes(
            {"correlation with the other field's PC": (result["pc_correlation"], ".4f")}
        )

    def plot(self, result: Decomposition, modes: list[int]) -> Chart:
        rows = []
        for mode in modes:
            curves = Curves(f"PC {mode + 1}", {"": standardized(result["pcs"][:, mode])})
            rows.append(Row(pictures_of(result.fields, mode, f"Mode {mode + 1}"), curves))
        title = f"{title_of(result.fields)}, regressed on the standardized PCs"
        return Chart(title, result.samples, rows, None)

    def project(self, result: Decomposition, new: Loaded) -> np.ndarray:
        return inner_products(result, new, [field["patterns"] for field in result.fields]).T

    def reconstruct(self, result: Decomposition, modes: np.ndarray) -> Approximation:
        pcs = result["pcs"][:, modes]
        if not result.settings["cca"]:
            return lambda field, points: Term(pcs, field["patterns"][modes, points])
        # Canonical PCs are uncorrelated, so each accounts for the field's regression on it.
        base = pcs[base_of(result.options, result.samples)]
        pcs = pcs * np.sqrt(len(base) - 1) / np.linalg.norm(base, axis=0)

        def approximation(field: Field, points: slice) -> Term:
            factors = field["weights"][points] / field["scale"][points]
            return Term(pcs, field["regression"][modes, points] * factors)

        return approximation


def standardized(series: np.ndarray) -> np.ndarray:
    """A PC with a mean square of 1."""
    return series / np.sqrt(np.mean(series**2))


def pictures_of(fields: list[Field], mode: int, title: str) -> list[Picture]:
    """A mode's regression map of each variable."""
    return [
        Picture(field, field.maps["regression"].layers[mode], f"{title}, {field.name}", field.units)
        for field in fields
    ]


def joined(
    pair: list[Loaded], maps: list[list[dict[str, Map]]]
) -> tuple[list[Field], dict[str, Array]]:
    """Both inputs' fields, with these maps added, and what else `side_of` needs of them."""
    left, right = pair
    time, dim = right.samples.time, left.samples.time.dim

    def marked(name: str) -> str:
        return name if name == MODE else (dim if name == time.dim else name) + _RIGHT

    fields = [
        _relabelled(field.with_maps(own), side, marked if side == "right" else str)
        for loaded, by_field, side in zip(pair, maps, SIDES, strict=True)
        for field, own in zip(loaded.fields, by_field, strict=True)
    ]
    return fields, left.arrays | _renamed(right.arrays | time.coords, marked)


def side_of(result: Decomposition, side: str) -> Decomposition:
    """The left or right field of coupled modes, with its own PCs, dates and options."""
    if not any(field.label for field in result.fields):
        raise InputError("only a result of `mca` has sides. Leave out --side.")
    if side not in SIDES:
        raise InputError(f"--side {side}: expected left or right.")

    samples, settings = result.samples, dict(result.settings)
    arrays = {
        name: array
        for name, array in result.arrays.items()
        if not {SAMPLE, MODE} & {*array.dims} and name.endswith(_RIGHT) == (side == "right")
    }
    if side == "right":
        arrays, dim = _renamed(arrays, _plain), result.time.dim
        coords = {name: arrays.pop(name) for name in list(arrays) if dim in arrays[name].dims}
        samples = replace(samples, time=TimeAxis(dim, result.time.size, coords))
        settings |= {name: settings[f"with_{name}"] for name in OWN}
    arrays["pcs"] = result.arrays[f"pcs_{side}"]
    arrays["pc_correlation"] = result.arrays["pc_correlation"]
    fields = [_alone(field) for field in result.fields if field.label == side]
    result = replace(result, kind=Side.name, notes=[*result.notes, ("Side", side)])
    return replace(result, fields=fields, samples=samples, arrays=arrays, settings=settings)


def _plain(name: str) -> str:
    return name.removesuffix(_RIGHT)


def _alone(field: Field) -> Field:
    """A field without the endings that set it, and in a file its grid, apart from the other."""
    grid = field.grid
    links = {key: " ".join(map(_plain, names.split())) for key, names in grid.links.items()}
    grid = Grid(tuple(map(_plain, grid.dims)), grid.shape, _renamed(grid.coords, _plain), links)
    earlier = field.earlier and _alone(field.earlier)
    return replace(_relabelled(field, "", _plain), grid=grid, earlier=earlier)


def _relabelled(field: Field, label: str, rename: Callable[[str], str]) -> Field:
    maps = {name: replace(m, dims=tuple(map(rename, m.dims))) for name, m in field.maps.items()}
    earlier = field.earlier and _relabelled(field.earlier, label, rename)
    return replace(field, maps=maps, label=label, earlier=earlier)


def _renamed(arrays: dict[str, Array], rename: Callable[[str], str]) -> dict[str, Array]:
    """Arrays with other names for themselves, their dimensions and their bounds."""
    return {
        rename(name): Array(
            tuple(map(rename, array.dims)),
            array.values,
            {key: rename(v) if key == "bounds" else v for key, v in array.attrs.items()},
        )
        for name, array in arrays.items()
    }
