"""The experiment file: its keys, and the check of all of it."""

import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any

from mpieof.errors import InputError, blaming, suggestion
from mpieof.experiments.platforms import FACTS, PLATFORMS, Platform, find_platform
from mpieof.options import Options

MAX_BYTES = 2**24
ALWAYS_NAMED = ("method", "k")  # these end every experiment's name, and may be plain lists
_SWEEPABLE = ("inputs", *(option.name for option in fields(Options)))
_SETTINGS = ("name", "sweep", *_SWEEPABLE)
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

    def variants(self, platform: Platform) -> list[tuple[list[str], dict[str, Any]]]:
        """Each combination of the swept values on a platform: its words, and all its settings."""
        fixed: dict[str, Any] = {}
        swept: dict[str, dict[str, Any]] = {}
        for table in (self.common, self.tables.get(platform.name, {})):
            fixed |= {key: table[key] for key in table if key != "sweep" and key not in FACTS}
            swept = {key: swept[key] for key in swept if key not in table} | table.get("sweep", {})
        variants = []
        for names in product(*swept.values()):
            chosen = dict(zip(swept, names, strict=True))
            words = [name for key, name in chosen.items() if key not in ALWAYS_NAMED]
            variants.append((words, fixed | {key: swept[key][chosen[key]] for key in swept}))
        return variants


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
        config = Config(_checked(document, (*_SETTINGS, "platform"), _parsed))
    for name, table in tables.items():
        with within(f"{path}, [platform.{name}]"):
            if name.lower() in config.tables:
                raise InputError("this platform has two tables. Join them.")
            config.tables[name.lower()] = _checked(table, (*_SETTINGS, *FACTS), _parsed)
            _check_platform_name(name.lower(), config.tables[name.lower()])
    return config


def _checked(
    table: dict[str, Any], known: tuple[str, ...], parse: Callable[[str, Any], Any]
) -> dict[str, Any]:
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
            checked[key] = parse(key, value)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{spelling} = {value!r}: {error}") from None
    if twice := checked.keys() & checked.get("sweep", {}).keys():
        raise InputError(f"{min(twice)} is given under [sweep] too. Remove one.")
    return checked


def _parsed(key: str, value: Any) -> Any:
    if key in FACTS:
        return FACTS[key](value)
    if key == "name":
        plain = isinstance(value, str) and re.sub(r"\{(platform|ranks)\}", "_", value)
        if not plain or not _FILE_NAME.fullmatch(plain):
            raise ValueError("expected a file name with no /, which may hold {platform} or {ranks}")
        return value
    if key == "sweep":
        if not isinstance(value, dict):
            raise ValueError('expected a table [sweep], with lines such as season = ["DJF", "JJA"]')
        with within("[sweep]"):
            return _checked(value, _SWEEPABLE, _choices)
    if key not in ("inputs", *ALWAYS_NAMED):
        try:
            Options.of({key: value})
        except InputError as error:
            hint = " (Values that are to be compared belong under [sweep].)"
            raise InputError(f"{error}{hint * isinstance(value, list)}") from None
        return value
    items = value if isinstance(value, list) else [value]
    if not items:
        raise ValueError("expected at least one value")
    if key in ALWAYS_NAMED:
        return list(dict.fromkeys(getattr(Options.of({key: item}), key) for item in items))
    if not all(isinstance(item, str) and item and "\0" not in item for item in items):
        raise ValueError('expected paths, such as ["ocean.h5"]')
    return items


def _choices(key: str, values: Any) -> dict[str, Any]:
    """A swept key's values, by the words that they add to names. None stands for the default."""
    if not isinstance(values, list | dict) or not values:
        raise ValueError("expected a list of values, or a table that gives each a name")
    if key in ALWAYS_NAMED:
        return {str(value): [value] for value in _parsed(key, values)}
    pairs = values.items() if isinstance(values, dict) else [(_words(key, v), v) for v in values]
    if len({name.lower() for name, _ in pairs}) < len(values):
        raise ValueError("two values would share a name. Name each: { one = …, other = … }")
    if not all(_FILE_NAME.fullmatch(name) for name, _ in pairs):
        raise ValueError("a value's name becomes part of file names. Give it a short, plain one")
    may_be_unset = key != "inputs" and not isinstance(getattr(Options, key), bool)
    return {name: None if may_be_unset and v is False else _parsed(key, v) for name, v in pairs}


def _words(key: str, value: Any) -> str:
    """Such as `season=DJF`, in letters that a shell and any file system take as they are."""
    items = value if isinstance(value, list) else [value]
    text = ",".join(str(item).lower() if isinstance(item, bool) else str(item) for item in items)
    return re.sub(r"[^\w.,=+-]+", "_", f"{key}={text}")


def _check_platform_name(name: str, table: dict[str, Any]) -> None:
    if not _FILE_NAME.fullmatch(name):
        raise InputError("a platform's name becomes part of file names. Give it a plain one.")
    # A misspelt table would pass for a new platform, and its overrides would go unused.
    nearest = get_close_matches(name, PLATFORMS, n=1, cutoff=0.75)
    if nearest and name not in PLATFORMS and not table.keys() & FACTS.keys():
        raise InputError(
            f"Did you mean {nearest[0]}? If this is a new platform, add its ranks_per_node."
        )
