"""What the kinds share whose patterns belong to transformed rows, and not to those of A."""

from dataclasses import dataclass

import numpy as np

from mpieof.loading.field import Scaled
from mpieof.loading.loaded import Loaded
from mpieof.results.decomposition import Decomposition
from mpieof.results.project import coefficients

# A combination of maps whose squared length is less than this, relatively, is rounding noise.
DEPENDENT = 1e-13


def inner_products(result: Decomposition, new: Loaded, maps: list[np.ndarray]) -> np.ndarray:
    """The (map, sample) inner products of new rows with each field's (map, points) `maps`.

    The maps may be complex, and need not be independent. The rows are fitted with a real
    orthonormal basis of them, so that gaps are treated as for ordinary EOFs.
    """
    team, is_complex = result.team, np.iscomplexobj(maps[0])
    if is_complex:
        maps = [np.vstack([own.real, own.imag]) for own in maps]
    known = (np.nan_to_num(own.astype(float), copy=False) for own in maps)
    overlaps = team.sum(sum(own @ own.T for own in known))
    values, vectors = team.on_root(lambda: tuple(np.linalg.eigh(overlaps)))
    kept = values > DEPENDENT * values[-1]
    lengths, vectors = np.sqrt(values[kept]), vectors[:, kept]
    basis = [(vectors / lengths).T @ own for own in maps]
    products = (vectors * lengths) @ coefficients(result, new, basis).T
    if not is_complex:
        return products
    real, imaginary = np.split(products, 2)
    return real - 1j * imaginary


@dataclass(frozen=True)
class _ScaledByLayer(Scaled):
    """Here `by_point` has all dimensions of `base` but the mode."""

    def __getitem__(self, index: object) -> np.ndarray:
        mode, *rest = np.ravel(index).tolist()  # type: ignore[call-overload]
        return self.base[mode, *rest] * self.by_mode[mode] * self.by_point[tuple(rest)]


def correlations(eofs: np.ndarray, sigma: np.ndarray, squares: np.ndarray) -> Scaled:
    """Each transformed row's correlation with the PCs, from the sum of its squares."""
    return _ScaledByLayer(eofs, sigma, 1 / np.sqrt(np.where(squares > 0, squares, np.nan)))
