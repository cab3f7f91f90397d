"""The options of `mca`, where they differ from those of `pca`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, NamedTuple

from mpieof.errors import InputError
from mpieof.options import WEIGHTINGS, Options, flag_of, whole_number

# The options that the right field has for itself, as `--with-var` and so on.
OWN = "var", "select", "weights"
# Those of `pca` that have no meaning for two fields.
REFUSED = "hilbert", "lags", "lag_step", "bootstrap", "align_to", "recipe"
_COUNTS = {"lag": whole_number(-(10**9), 10**9), "cca": whole_number(1)}
ADDED = (*(f"with_{name}" for name in OWN), *_COUNTS)
SHARED = [option.name for option in fields(Options) if option.name not in REFUSED]

Check = Callable[[dict[str, Any]], Options]


@contextmanager
def about_the_right() -> Iterator[None]:
    """Have the errors of a block name the right field's options, and not the left's."""
    try:
        yield
    except InputError as error:
        own = rf"--({'|'.join(OWN)})\b(?! time)"
        raise InputError(re.sub(own, r"--with-\1", str(error))) from None


class PairOptions(NamedTuple):
    """Checked options. Make them with `PairOptions.of`."""

    left: Options
    right: Options
    lag: int = 0
    cca: int | None = None

    @classmethod
    def of(
        cls, given: Mapping[str, Any], checks: Sequence[Check] = (Options.of, Options.of)
    ) -> "PairOptions":
        """Check options given as text or as Python values, with one of the `checks` a field."""
        given = {name: value for name, value in given.items() if value is not None}
        if refused := [name for name in REFUSED if given.pop(name, False)]:
            advice = " Did you mean --lag?" * refused[0].startswith("lag")
            raise InputError(f"{flag_of(refused[0])} has no meaning for `mca`.{advice}")
        shared = {name: value for name, value in given.items() if name not in ADDED}
        left = checks[0](shared)
        own = {name: given.get(f"with_{name}") for name in OWN}
        if own["weights"] is None and left.weights in WEIGHTINGS:  # a file suits one grid only
            own["weights"] = left.weights
        with about_the_right():
            right = checks[1](shared | own)
        counts = {}
        for name in _COUNTS.keys() & given.keys():
            try:
                counts[name] = _COUNTS[name](given[name])
            except ValueError as error:
                raise InputError(f"{flag_of(name)} {given[name]}: {error}") from None
        return cls(left, right, **counts)

    @property
    def settings(self) -> dict[str, Any]:
        """The options as JSON holds them, and as `of` takes them."""
        own = {f"with_{name}": self.right.settings[name] for name in OWN}
        return self.left.settings | own | {"lag": self.lag, "cca": self.cca}
