"""What an experiment file asks for on one platform: every combination of its values."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from string import Template
from typing import Any

from mpieof.errors import InputError
from mpieof.experiments.config import read_config, within
from mpieof.experiments.platforms import Platform
from mpieof.options import METHODS, WEIGHTINGS, Options, options_with
from mpieof.readers.inputs import Locations
from mpieof.readers.locations import url_of

RESULTS, EVENT_LOGS = "data", "eventLogs"
_RESULT_NAME = re.compile(rf".*-({'|'.join(METHODS)})-[0-9]+\.nc")


@dataclass(frozen=True)
class Experiment:
    """One analysis, and the files that it writes."""

    name: str
    home: Path  # the directory of the experiment file
    matches: tuple[tuple[Path, ...], ...]  # of each path or pattern in `inputs`
    options: Options

    @property
    def inputs(self) -> list[Path]:
        return [path for paths in self.matches for path in paths]

    @property
    def locations(self) -> Locations:
        """The inputs as readers take them. With `samples = "files"`, each pattern is a member."""
        locations = Locations(url_of(path) or str(path) for path in self.inputs)
        locations.given = [str(paths[0]) for paths in self.matches for _ in paths]
        return locations

    @property
    def matrix(self) -> tuple[object, Options]:
        """What is equal for experiments that can share one prepared matrix."""
        defaults = {name: getattr(Options, name) for name in options_with("solver")}
        return self.matches, replace(self.options, **defaults)

    @property
    def result(self) -> Path:
        return self.home / RESULTS / f"{self.name}.nc"

    @property
    def event_log(self) -> Path:
        return self.home / EVENT_LOGS / f"{self.name}.jsonl"

    @property
    def console_log(self) -> Path:
        return self.home / f"{self.name}.log"


@dataclass(frozen=True)
class Sweep:
    """The experiments of one file."""

    path: Path
    platform: Platform
    experiments: list[Experiment]

    @property
    def inputs(self) -> list[Path]:
        """Those of all experiments."""
        distinct = {each.matches: each for each in self.experiments}.values()
        return list(dict.fromkeys(path for each in distinct for path in each.inputs))


def by_matrix(experiments: list[Experiment]) -> list[list[Experiment]]:
    """The experiments in groups, each of which needs one reading of the data."""
    groups: dict[object, list[Experiment]] = {}
    for experiment in experiments:
        groups.setdefault(experiment.matrix, []).append(experiment)
    return list(groups.values())


def read_sweep(path: Path, platform_name: str, ranks: int) -> Sweep:
    """The sweep that the file at `path` describes for a job of `ranks` ranks."""
    config, home = read_config(path), path.parent
    platform, find = config.platform(platform_name), cache(partial(_matches, home=home))
    experiments: list[Experiment] = []
    with within(path):
        for words, settings in config.variants(platform):
            if "inputs" not in settings:
                raise InputError(f'no inputs on {platform.name}. Add, say, inputs = ["ocean.h5"].')
            name = settings.pop("name", None)
            name = name.format(platform=platform.name, ranks=ranks) if name else path.stem
            experiments += _experiments("-".join([name, *words]), home, settings, find)
        [(name, count)] = Counter(each.name.lower() for each in experiments).most_common(1)
        if count > 1:
            raise InputError(f"two experiments would be called {name}. Rename their values.")
    return Sweep(path, platform, experiments)


def _experiments(
    stem: str, home: Path, settings: dict[str, Any], find: Callable[[str], list[Path]]
) -> Iterator[Experiment]:
    """Every method × k of one variant. The default method is `exact`."""
    matches = tuple(tuple(find(text)) for text in settings.pop("inputs"))
    for key in options_with("path"):
        if names_a_path(key, settings.get(key)):
            settings[key] = home / _expanded(settings[key])
    settings["scratch"] = settings.get("scratch") or home / RESULTS
    for method, k in product(settings.get("method", ["exact"]), settings.get("k", [None])):
        options = Options.of(settings | {"method": method, "k": k})
        name = f"{stem}-{method}-{options.k}"
        with within(name):
            options.check()
        yield Experiment(name, home, matches, options)


def names_a_path(option: str, value: str | None) -> bool:
    """Whether the value of an option with the `path` trait is a path, and not a keyword."""
    return value is not None and not (option == "weights" and value.lower() in WEIGHTINGS)


def _expanded(text: str, as_pattern: bool = False) -> str:
    """`text` with its ~ and $VARIABLES filled in. In a pattern, their values match only as text."""
    quote = glob.escape if as_pattern else str
    user, slash, rest = text.partition("/") if text.startswith("~") else ("", "", text)
    try:
        rest = Template(rest).substitute({key: quote(os.environ[key]) for key in os.environ})
    except KeyError as error:
        raise InputError(f"{text}: the variable {error.args[0]} is not set. Export it.") from None
    except ValueError:
        raise InputError(f"{text}: a $ starts a variable. Write $$ for the sign itself.") from None
    return quote(os.path.expanduser(user)) + slash + rest  # noqa: PTH111


def _matches(text: str, home: Path) -> list[Path]:
    """The file or directory that `text` names, or else those that it matches, in text order."""
    if url_of(_expanded(text)):
        return [Path(_expanded(text))]
    literal, results = home / _expanded(text), (home / RESULTS).resolve()
    if os.path.exists(literal):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        found = [literal]
    else:
        names = glob.glob(_expanded(text, as_pattern=True), root_dir=home, recursive=True)  # noqa: PTH207
        # Otherwise "data/*.nc" would take in the results on the second run.
        found = [
            path
            for path in (home / name for name in sorted(names))
            if not (_RESULT_NAME.fullmatch(path.name) and path.parent.resolve() == results)
        ]
    if not found:
        raise InputError(f"the input {literal} does not exist. Paths are relative to this file.")
    for path in found:
        if results.is_relative_to(path.resolve()):
            raise InputError(f"the input {path} would hold the results too. Name its files.")
    return found
