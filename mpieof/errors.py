"""The one error that a user can mend, and the means to word it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

# Whether errors keep the command line's flags where they leave the Python interface.
flags_kept = ContextVar("flags_kept", default=False)


class InputError(ValueError):
    """Bad data or options. The message names the file, the cause and what to do."""


@contextmanager
def blaming(subject: object, *kinds: type[Exception]) -> Iterator[None]:
    """Turn an OSError, or a library's error of one of `kinds`, into one that names `subject`."""
    expected: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except InputError:
        raise
    except expected as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{subject}: {cause}") from error


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the `known` words, or else all of them."""
    known = list(known)
    nearest = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."
