"""The compiled twin of `summing`, for values that lie step by step in memory."""

from typing import Any

import numpy as np

from mpieof.matrix.kernels.building import kernel, suits
from mpieof.matrix.kernels.choice import job
from mpieof.matrix.kernels.language import Array, fma, loop, minimum, select, when
from mpieof.parallel.machine import threaded_map
from mpieof.parallel.pieces import slices

_CACHED_SUMS = 1024  # so many rows' sums stay in the nearest cache while the steps go by


@kernel
def _group_sums(steps: Array, groups: Array, terms: Array, sums: Array, weights: Array) -> None:
    with (
        loop(0, steps.shape[1], _CACHED_SUMS) as first,
        loop(steps.shape[0]) as step,
        when((group := groups[step]) >= 0),
    ):
        factor, shift, weight = (terms[i, step] for i in range(3))
        with loop(first, minimum(first + _CACHED_SUMS, steps.shape[1])) as row:
            value = steps[step, row].astype(np.float64)
            sums[group, row] = sums[group, row] + select(
                value == value, fma(factor, value, shift), 0
            )
            weights[group, row] = weights[group, row] + select(value == value, weight, 0)


def group_sums(values: np.ndarray, groups: np.ndarray, terms: np.ndarray, count: int) -> Any:
    if not suits(values.T):
        return NotImplemented
    sums, threads = np.zeros((2, count, len(values))), job().threads

    def work(rows: slice) -> None:
        _group_sums(values[rows].T, groups, terms, *sums[..., rows])

    parts = list(slices(len(values), max(_CACHED_SUMS, -(-len(values) // threads))))
    list(threaded_map(work, parts, threads))
    return sums
