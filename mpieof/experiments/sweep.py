"""What an experiment file asks for on one platform: the inputs, and every method × k."""

import glob
import os
import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from string import Template

from mpieof.errors import InputError
from mpieof.experiments.config import SWEPT, read_config, within
from mpieof.experiments.platforms import Platform
from mpieof.options import METHODS, WEIGHTINGS, Options, options_with
from mpieof.readers.locations import url_of

RESULTS, EVENT_LOGS = "data", "eventLogs"
_RESULT_NAME = re.compile(rf".*-({'|'.join(METHODS)})-[0-9]+\.nc")


@dataclass(frozen=True)
class Experiment:
    """One method and k, and the files that it writes."""

    name: str
    home: Path  # the directory of the experiment file
    options: Options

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
    """Experiments that share one prepared matrix."""

    path: Path
    platform: Platform
    inputs: list[Path]
    experiments: list[Experiment]


def read_sweep(path: Path, platform_name: str, ranks: int) -> Sweep:
    """The sweep that the file at `path` describes for a job of `ranks` ranks."""
    config, home = read_config(path), path.parent
    platform = config.platform(platform_name)
    settings = config.settings(platform)
    name = settings.pop("name", None)
    name = name.format(platform=platform.name, ranks=ranks) if name else path.stem
    with within(path):
        if "inputs" not in settings:
            raise InputError(f'no inputs on {platform.name}. Add, say, inputs = ["ocean.h5"].')
        inputs = [found for text in settings.pop("inputs") for found in _matches(text, home)]
        axes = [settings.pop(key) for key in SWEPT]
        for key in options_with("path"):
            if key in settings and names_a_path(key, settings[key]):
                settings[key] = home / _expanded(settings[key])
        shared = Options.of({"scratch": home / RESULTS} | settings)
    experiments = [
        Experiment(f"{name}-{method}-{k}", home, replace(shared, method=method, k=k))
        for method, k in product(*axes)
    ]
    return Sweep(path, platform, inputs, experiments)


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
