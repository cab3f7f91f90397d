"""What this node offers a process: cores and memory."""

import os
import resource
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache, lru_cache
from math import inf
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
_WORKER = "mpieof-worker"

# What `ulimit -v` counts of a thread: its stack, heap and BLAS buffer, mostly untouched.
THREAD_ADDRESSES = 112 * 2**20

# Where each cgroup version is mounted, by its controller's name, and what it calls the limit.
_CGROUPS = {
    "": ("/sys/fs/cgroup", "memory.max"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
}


def usable_cores() -> frozenset[int]:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


@lru_cache(1)
def blas_libraries(modules_loaded: int) -> Any:
    """A handle on the BLAS libraries. Finding them is slow, and only an import brings new ones."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """A pool for each `process`, since a forked one inherits no threads."""
    return ThreadPoolExecutor(count, _WORKER)


def threaded_map(function: Callable[[Any], T], items: Sequence[Any], threads: int) -> Iterator[T]:
    """Like `map`, on threads that work a few items ahead. No call outlives the iteration.

    The calls see the caller's context variables. A call that maps again does so by itself, since
    the other threads may all be waiting too.
    """
    if threads == 1 or len(items) == 1 or threading.current_thread().name.startswith(_WORKER):
        yield from map(function, items)
        return
    pool, running = _workers(threads, os.getpid()), deque[Future[T]]()
    try:
        for item in items:
            running.append(pool.submit(copy_context().run, function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait(running)


def affordable_threads() -> int:
    """How many threads take a quarter of the addresses that `ulimit -v` allows."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    unlimited = limit == resource.RLIM_INFINITY
    return sys.maxsize if unlimited else max(1, limit // (4 * THREAD_ADDRESSES))


def free_addresses() -> float:
    """Bytes that this process may still map under `ulimit -v`."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return inf
    import psutil

    return limit - psutil.Process().memory_info().vms


def usable_memory() -> int:
    """Bytes that the node has available, or the tightest cgroup limit if that is less."""
    import psutil

    limits = [psutil.virtual_memory().available]
    memberships = Path("/proc/self/cgroup")
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in _CGROUPS:
            mount, name = _CGROUPS[controller]
            for level in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # absent, or "max"
                    limits.append(int(Path(f"{mount}{level}", name).read_text()))
    return min(limits)
