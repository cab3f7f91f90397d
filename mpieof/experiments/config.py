"""The experiment file: its keys, and the check of all of it."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mpieof.errors import InputError, blaming, suggestion
from mpieof.experiments.platforms import FACTS, PLATFORMS, Platform, find_platform
from mpieof.options import Options

MAX_BYTES = 2**24
SWEPT = ("method", "k")  # the options that may be lists
_SETTINGS = ("name", "inputs", *(option.name for option in fields(Options)))
_FILE_NAME = re.compile(r"[^/{}\x00-\x1f]{1,200}")


@dataclass(frozen=True)
class Config:
    """A checked experiment file. Paths and variables are still as they were written."""

    common: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # by platform, in lower case

    def platform(self, name: str) -> Platform:
        """The platform `name`, with what this file says about its nodes."""
        stated = {
            platform: {key: table[key] for key in FACTS if key in table}
            for platform, table in self.tables.items()
        }
        return find_platform(name, stated)

    def settings(self, platform: Platform) -> dict[str, Any]:
        """The name, inputs and options that hold on a platform. The default method is `exact`."""
        merged = self.common | self.tables.get(platform.name, {})
        merged = {
            "method": ["exact"],
            "k": [Options.of({"recipe": merged.get("recipe")}).k],
        } | merged
        return {key: value for key, value in merged.items() if key not in FACTS}


@contextmanager
def within(place: object) -> Iterator[None]:
    """Say where the cause of an InputError stands."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def read_config(path: Path) -> Config:
    """Read an experiment file and check it, the tables of all platforms included."""
    with blaming(path):
        size = path.stat().st_size
    with within(path):
        if size > MAX_BYTES or not path.is_file():
            raise InputError("expected an experiment file: TOML text of at most 16 MiB.")
        with blaming("cannot read it as TOML in UTF-8", ValueError, RecursionError):
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        tables = document.pop("platform", {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise InputError(
                "platform holds tables such as [platform.cori]. "
                "To choose one, give --platform or set the variable PLATFORM."
            )
        config = Config(_checked(document, (*_SETTINGS, "platform")))
    for name, table in tables.items():
        with within(f"{path}, [platform.{name}]"):
            if name.lower() in config.tables:
                raise InputError("this platform has two tables. Join them.")
            config.tables[name.lower()] = _checked(table, (*_SETTINGS, *FACTS))
            _check_platform_name(name.lower(), config.tables[name.lower()])
    return config


def _checked(table: dict[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    """A table with its keys spelt as in Python, and its lists as lists."""
    checked: dict[str, Any] = {}
    for spelling, value in table.items():
        key = spelling.replace("-", "_")
        if key in FACTS and key not in known:
            raise InputError(f"{spelling} describes a platform. Move it to a [platform.NAME].")
        if key not in known:
            raise InputError(f"there is no key {spelling}. {suggestion(key, known)}")
        if key in checked:
            raise InputError(f"{spelling} is given twice. Remove one.")
        try:
            checked[key] = _parsed(key, value)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{spelling} = {value!r}: {error}") from None
    return checked


def _parsed(key: str, value: Any) -> Any:
    if key in FACTS:
        return FACTS[key](value)
    if key == "name":
        plain = isinstance(value, str) and re.sub(r"\{(platform|ranks)\}", "_", value)
        if not plain or not _FILE_NAME.fullmatch(plain):
            raise ValueError("expected a file name with no /, which may hold {platform} or {ranks}")
        return value
    if key not in ("inputs", *SWEPT):
        Options.of({key: value})
        return value
    items = value if isinstance(value, list) else [value]
    if not items:
        raise ValueError("expected at least one value")
    if key in SWEPT:
        return list(dict.fromkeys(getattr(Options.of({key: item}), key) for item in items))
    if not all(isinstance(item, str) and item and "\0" not in item for item in items):
        raise ValueError('expected paths, such as ["ocean.h5"]')
    return items


def _check_platform_name(name: str, table: dict[str, Any]) -> None:
    if not _FILE_NAME.fullmatch(name):
        raise InputError("a platform's name becomes part of file names. Give it a plain one.")
    # A misspelt table would pass for a new platform, and its overrides would go unused.
    nearest = get_close_matches(name, PLATFORMS, n=1, cutoff=0.75)
    if nearest and name not in PLATFORMS and not table.keys() & FACTS.keys():
        raise InputError(
            f"Did you mean {nearest[0]}? If this is a new platform, add its ranks_per_node."
        )
