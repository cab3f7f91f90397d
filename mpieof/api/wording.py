"""Errors are written with the command line's flags. Python's callers get keywords instead."""

import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import ParamSpec, TypeVar

from mpieof.errors import InputError, flags_kept
from mpieof.options import Options

P = ParamSpec("P")
T = TypeVar("T")

# What each keyword takes, as `--help` shows it. A switch takes nothing.
_TAKES = {option.name: option.metadata["metavar"] for option in fields(Options)} | {
    "climatology": "stored|own|none",
    "modes": "LIST",
    "lag": "N",
    "side": "left|right",
    "cca": "P",
    "promax": "P",
    "with_var": "NAME",
    "with_select": "AXIS=LO:HI",
    "with_weights": "auto|coslat|none",
    "overwrite": "",
    "regrid": "",
}
# A flag, and what may be its value: a Python collection that a colon ends, or else one word.
_FLAG = re.compile(
    r"(?<![^\s(])(?:-(?=k\b)|--)(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)"
    r"(?: (?P<value>[\[({].*?[\])}](?=: )|(?!--)\S*[^\s.,:;)])(?P<colon>(?=: ))?)?"
)


def with_keywords(message: str) -> str:
    """A message with `max_missing=` for `--max-missing`, and `gaps="zero"` for `--gaps zero`."""

    def keyword(match: re.Match[str]) -> str:
        name, word = match["name"].replace("-", "_"), match["value"] or ""
        if name not in _TAKES:
            return match[0]
        listed = word in _TAKES[name].split("|")
        is_prose = not listed and match["colon"] is None and word.isalpha() and word.islower()
        if not (word and _TAKES[name]) or is_prose:
            return f"{name}={'' if _TAKES[name] else True} {word}".rstrip()
        is_python = re.fullmatch(r"-?[\d.]+|True|False|[\[({].*", word)
        return f"{name}={word}" if is_python else f'{name}="{word}"'

    return _FLAG.sub(keyword, message)


def naming_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """A function of the interface, whose errors name keywords unless a command has called it."""

    @wraps(function)
    def reworded(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except InputError as error:
            if not flags_kept.get():
                error.args = (with_keywords(str(error)),)
            raise

    return reworded
