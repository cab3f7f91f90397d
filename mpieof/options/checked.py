"""Options as one analysis has them: parsed, laid over its recipe, and free of contradictions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from mpieof.errors import InputError, suggestion
from mpieof.options.parsers import Removal
from mpieof.options.recipes import RECIPES
from mpieof.options.selectors import Selector
from mpieof.options.table import Table

_DECLARED = {option.name: option for option in fields(Table)}
_EXCLUSIVE = (
    ("resample", "season"),
    ("months", "season"),
    ("positive_at", "align_to"),
    ("hilbert", "lags"),
    ("hilbert", "bootstrap"),
    ("lags", "bootstrap"),
)


@dataclass(frozen=True)
class Options(Table):
    """Checked options. Make them with `Options.of`."""

    @classmethod
    def of(cls, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> "Options":
        """Check options given as text or as Python values. None stands for the default.

        They override those of their recipe, or else some other `defaults`.
        """
        values = _parsed(given)
        beneath = RECIPES[values["recipe"]] if "recipe" in values else defaults or {}
        return cls(**_overridden(_parsed(beneath), values))

    @classmethod
    def of_result(cls, settings: Mapping[str, Any]) -> "Options":
        """The options that made a result."""
        return cls(**_parsed({k: v for k, v in completed(settings).items() if k in _DECLARED}))

    def removal(self, name: str) -> Removal | None:
        """The `--remove` of this name, if it was given."""
        return next((each for each in self.remove if each.name == name), None)

    def check(self) -> None:
        """Refuse options that contradict each other."""
        for name, other in _EXCLUSIVE:
            if getattr(self, name) and getattr(self, other):
                raise InputError(
                    f"{flag_of(name)} and {flag_of(other)} do not go together. Give one."
                )
        if self.lag_step != 1 and not self.lags:
            raise InputError("--lag-step needs --lags.")
        if self.harmonics not in (3, "none") and self.anomaly != "daily":
            raise InputError("--harmonics needs --anomaly daily.")

    @property
    def settings(self) -> dict[str, Any]:
        """The options as JSON holds them, and as `of` takes them."""
        return json.loads(json.dumps(vars(self), default=str))

    @property
    def recipe_words(self) -> str:
        """The options that the recipe stands for, as they are typed, but for those overridden."""
        words = []
        for name, value in RECIPES[self.recipe or ""].items():
            for item in value if isinstance(value, list) else [value]:
                parsed, held = _parsed({name: item})[name], getattr(self, name)
                if parsed[0] in held if isinstance(value, list) else parsed == held:
                    words.append(flag_of(name) + f" {item}" * (item is not True))
        return " ".join(words) or "all overridden"


def _parsed(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in _DECLARED:
            raise InputError(f"there is no option {key}. {suggestion(name, _DECLARED)}")
        if value is not None:
            try:
                values[name] = _DECLARED[name].metadata["parse"](value)
            except InputError:
                raise
            except (TypeError, ValueError) as error:
                shown = type(value).__name__ if "\n" in str(value) else value
                raise InputError(f"{flag_of(name)} {shown}: {error}") from None
    return values


def _overridden(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The given options, and the defaults that do not contradict them. `select` goes by axis."""
    pairs = [*_EXCLUSIVE, *(pair[::-1] for pair in _EXCLUSIVE)]
    displaced = {other for name, other in pairs if given.get(name)}
    if given.get("anomaly", "daily") != "daily":
        displaced.add("harmonics")
    standing = {name: value for name, value in defaults.items() if name not in displaced}
    own = given.get("select", ())
    others = [term for term in defaults.get("select", ()) if _axis(term) not in map(_axis, own)]
    return standing | given | {"select": (*others, *own)}


def _axis(term: Selector) -> str:
    return {"latitude": "lat", "longitude": "lon"}.get(term.axis.lower(), term.axis.lower())


def completed(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, with each option that they lack as it behaved before it existed.

    That is the option's default, unless it declares a `former` value.
    """
    former = {each.name: each.metadata.get("former", each.default) for each in fields(Table)}
    return former | dict(settings)


def flag_of(name: str) -> str:
    """An option as it is spelt on the command line."""
    return f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"


def options_with(trait: str) -> list[str]:
    """The names of the options that have one of the traits of `_option`."""
    return [option.name for option in fields(Table) if option.metadata.get(trait)]
