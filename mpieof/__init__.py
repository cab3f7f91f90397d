"""EOFs (principal components) of climate data, on one process or under MPI.

import mpieof

result = mpieof.pca("sst.nc", k=4, anomaly="monthly")
result.plot("modes.png")
"""

from typing import TYPE_CHECKING, Any

from mpieof.errors import InputError
from mpieof.version import VERSION as __version__

if TYPE_CHECKING:
    from mpieof.api import Result, load, mca, pca
    from mpieof.api.fill import fill

__all__ = ["InputError", "Result", "__version__", "fill", "load", "mca", "pca"]


def __getattr__(name: str) -> Any:
    # The interface is imported on first use, so that `mpieof --help` need not wait for NumPy.
    if name in __all__:
        from mpieof import api

        return getattr(api, name)
    raise AttributeError(f"module 'mpieof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
