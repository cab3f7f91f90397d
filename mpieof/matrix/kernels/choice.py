"""The choice between a NumPy function and its compiled twin, which gives the same answer.

Loading the compiler takes longer than a small job does, so twins are used only within
`kernels_for` a large one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

COMPILED_FROM = 2**24  # values on a rank
MOST_THREADS = 8  # more would only queue for the interpreter
THREAD_BYTES = 2**20  # less work than this is done before another thread has woken


class BuildError(Exception):
    """A kernel cannot be built here, so NumPy must do its work. The message says why."""


@dataclass
class Job:
    """How the work at hand is done."""

    compiled: bool = False
    threads: int = 1


_JOB: ContextVar[Job] = ContextVar("job")
_module: Callable[[str], ModuleType] = cache(import_module)


def job() -> Job:
    """The job of the enclosing `kernels_for`, or else a small one."""
    return _JOB.get(None) or Job()


@contextmanager
def kernels_for(values: int, threads: int) -> Iterator[None]:
    """A block in which a rank works on this many values."""
    # Once glibc has freed a block this large, it stops handing the small ones back to the system.
    np.empty(2**24, np.uint8)
    previous = _JOB.set(Job(values >= COMPILED_FROM, min(threads, MOST_THREADS)))
    try:
        yield
    finally:
        _JOB.reset(previous)


def call_compiled(module: str, name: str, *arguments: Any) -> Any:
    """What a function of a module of kernels returns, or NotImplemented if NumPy must do the work.

    The function may itself decline in that way. It changes nothing before its kernel is built.
    """
    if (current := job()).compiled:
        try:
            return getattr(_module(f"{__package__}.{module}"), name)(*arguments)
        except BuildError:
            current.compiled = False
    return NotImplemented


def twin_in(module: str) -> Callable[[F], F]:
    """Have a function's namesake in a module of kernels do its work where it can."""

    def decorate(function: F) -> F:
        @wraps(function)
        def either(*arguments: Any) -> Any:
            answer = call_compiled(module, function.__name__, *arguments)
            return function(*arguments) if answer is NotImplemented else answer

        return cast(F, either)

    return decorate
