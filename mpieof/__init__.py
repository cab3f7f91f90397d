"""EOFs (principal components) of climate data, on one process or under MPI.

import mpieof

result = mpieof.pca("sst.nc", k=4, anomaly="monthly")
result.plot("modes.png")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpieof.errors import InputError
from mpieof.version import VERSION as __version__

if TYPE_CHECKING:
    from mpieof.api import Result, load, pca
    from mpieof.api.coupled import mca
    from mpieof.api.fill import fill

__all__ = ["InputError", "Result", "__version__", "fill", "load", "mca", "pca"]

# Each is imported on first use, so that `mpieof --help` need not wait for NumPy.
_MODULES = {"Result": "api", "load": "api", "pca": "api", "mca": "api.coupled", "fill": "api.fill"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"mpieof.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'mpieof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
