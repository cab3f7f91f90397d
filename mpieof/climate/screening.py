"""Holding what a file says about missing values against the values themselves.

Each rank keeps a few facts about the values that it has read. Their union over the ranks, and so
the verdict, is the same however the reading was shared.
"""

from collections.abc import Sequence

import numpy as np

from mpieof.errors import InputError
from mpieof.matrix.kernels.moving import extremes

# A range is there to reject flags, such as "land" or "cloud", and a product has few of them.
MOST_FLAGS = 16
_USUAL_FILLS = (
    *(float("9" * nines + "0" * zeros) / 10**point
      for nines in range(3, 10) for zeros in (0, 1) for point in range(nines - 1)),
    *(float(f"1e{power}") for power in (10, 12, 15, 20, 30, 32, 33, 34, 35, 36, 37, 38)),
    *(99.0, 8888.0),
    *(9.99e8, 9.999e20, 9e33, 9.99e33, 9.99999979e33, 2.56e33),  # GrADS, wgrib, CDO and MPAS
    *(2.0**100, 9.969209968386869e36),  # HYCOM and NetCDF
    float(np.finfo(np.float32).max),
)  # fmt: skip
_FILLS = {
    sign * float(kind(fill))
    for fill in _USUAL_FILLS
    for kind in (np.float32, np.float64)
    for sign in (-1, 1)
} - {99.0}
# Packing puts the extremes of true data at the ends of a type, so only elsewhere are they suspect.
_TYPE_ENDS = {-32768.0, -32767.0, 32766.0, 32767.0, 65535.0, -(2.0**31), 1 - 2.0**31, 2.0**31 - 1}


class RangeCheck:
    """What valid ranges have rejected on one rank. `choice` is the option `valid_range`."""

    def __init__(self, choice: str | None) -> None:
        self.ignores, self._chosen = choice == "ignore", choice is not None
        self._distinct: set[float] = set()
        self._stated: set[str] = set()

    def note(self, rejected: np.ndarray, stated: str) -> None:
        """Take note of values outside the `stated` range. Threads may call it at once."""
        if not self._chosen:
            self._stated.add(stated)
            if len(self._distinct) <= MOST_FLAGS:
                self._distinct.update(np.unique(rejected)[: MOST_FLAGS + 1].tolist())

    @staticmethod
    def judge(checks: Sequence["RangeCheck"], name: str) -> None:
        """Refuse ranges that have rejected data, and not only flags."""
        if len(set().union(*(check._distinct for check in checks))) > MOST_FLAGS:
            stated = min(stated for check in checks for stated in check._stated)
            raise InputError(
                f"{name} has {stated}, which rejects more than {MOST_FLAGS} different values. "
                "Such a range is often left over from other data, or is in other units. Give "
                "--valid-range ignore to keep those values, or --valid-range apply to drop them."
            )


class FillCheck:
    """The extremes of one rank's values, with the usual fill values among them set apart."""

    def __init__(self, packed: bool) -> None:
        self._packed = packed
        self._low, self._high = np.inf, -np.inf
        self._suspects: dict[float, str] = {}

    def note(self, values: np.ndarray) -> None:
        """Take note of values, which have NaN for the missing."""
        fills = _FILLS if self._packed else _FILLS | _TYPE_ENDS
        while values.size:
            low, high = extremes(values)
            suspects = {float(end): str(end) for end in (low, high) if float(end) in fills}
            if not suspects:
                self._low, self._high = min(self._low, float(low)), max(self._high, float(high))
                return
            self._suspects |= suspects
            values = values[~np.isin(values, list(suspects))]

    @staticmethod
    def judge(checks: Sequence["FillCheck"], name: str) -> None:
        """Refuse a usual fill value that lies far from all other values, or alone below zero."""
        low, high = min(check._low for check in checks), max(check._high for check in checks)
        suspects = {value: text for check in checks for value, text in check._suspects.items()}
        for value, text in sorted(suspects.items()) if low <= high else ():
            if max(low - value, value - high) > (high - low) / 2 or value < 0 <= low:
                text = text.removesuffix(".0")
                raise InputError(
                    f"{name} holds {text}, which looks like a fill value, though it is not marked "
                    f"as one: the other stored values run from {low:.6g} to {high:.6g}. Give "
                    f"--missing-value={text} if it is one, or --missing-value=none if it is data."
                )
