"""The steps of time at which a field is given."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mpieof.climate.grid import Array
from mpieof.climate.time import clock
from mpieof.climate.time.calendars import DAY, YEAR_DAYS, agree, calendar_named, day_number
from mpieof.errors import InputError

COLUMN = "column"  # numbers the steps where nothing else tells them apart
REMARK = "mpieof_dates"  # the attribute of the times that tells how they were dated
UNSURE = "stamps on the 1st taken for the starts of their months (see --stamps)"


class Dates(NamedTuple):
    """When each step is: the midpoint of its bounds if it has any, as `clock` counts moments."""

    moments: np.ndarray
    calendar: str


@dataclass(frozen=True)
class TimeAxis:
    """A dimension and the variables along it, as a result stores them."""

    dim: str
    size: int
    coords: dict[str, Array]
    may_stamp_ends: bool = False  # whether the file is of a kind that stamps a mean at its end

    @classmethod
    def plain(cls, count: int, labels: list[str] | None = None) -> "TimeAxis":
        """The columns of a plain matrix, numbered from 0."""
        coords = cls(COLUMN, count, {}).numbered().coords
        if labels is not None:
            coords["label"] = Array((COLUMN,), np.array(labels, object), {"long_name": "label"})
        return cls(COLUMN, count, coords)

    def numbered(self) -> "TimeAxis":
        """The axis with its column numbers as a coordinate."""
        numbers = Array((self.dim,), np.arange(self.size, dtype=np.int32), {"long_name": COLUMN})
        return replace(self, coords=self.coords | {COLUMN: numbers})

    def take(self, steps: np.ndarray) -> "TimeAxis":
        """The axis of these steps alone."""
        coords = {name: replace(a, values=a.values[steps]) for name, a in self.coords.items()}
        return replace(self, size=len(steps), coords=coords)

    def without_bounds(self) -> "TimeAxis":
        """The axis dated by its stamps alone."""
        if not (self.name and self.bounds):
            return self
        coords = dict(self.coords)
        attrs = dict(coords[self.name].attrs)
        del coords[attrs.pop("bounds")]
        coords[self.name] = replace(coords[self.name], attrs=attrs)
        return replace(self, coords=coords)

    def redated(self, stamps: np.ndarray, ends: np.ndarray | None, calendar: str) -> "TimeAxis":
        """The axis with these moments as its times, and these (steps, 2) as their bounds."""
        name, others = self.name or self.dim, dict(self.without_bounds().coords)
        old = others.pop(name).attrs if name in others else {}
        year = max(1, int(clock.dates_of(stamps.min(keepdims=True), calendar)[0][0]))
        epoch = day_number(calendar, year, 1, 1)
        attrs = {key: old[key] for key in ("standard_name", "axis", REMARK) if key in old}
        attrs |= {"units": f"days since {year:04}-01-01", "calendar": calendar}
        coords = {name: Array((self.dim,), stamps / DAY - epoch, attrs)}
        if ends is not None:
            attrs["bounds"] = f"{name}_bnds"
            coords[attrs["bounds"]] = Array((self.dim, "bnds"), ends / DAY - epoch)
        others = {key: array for key, array in others.items() if key not in coords}
        return replace(self, size=len(stamps), coords=coords | others)

    def remarking(self, *remarks: str) -> "TimeAxis":
        """The axis with more remarks on how it was dated. The summary shows them."""
        if not (self.name and remarks):
            return self
        time, text = self.coords[self.name], "; ".join(dict.fromkeys([*self.remarks, *remarks]))
        time = replace(time, attrs=time.attrs | {REMARK: text})
        return replace(self, coords=self.coords | {self.name: time})

    @property
    def remarks(self) -> list[str]:
        """How the dates differ from what the input says, or rest on a guess."""
        text = self.coords[self.name].attrs.get(REMARK) if self.name else None
        return str(text).split("; ") if text else []

    @property
    def bounds(self) -> Array | None:
        """The bounds of the times, in their units."""
        return (
            self.coords.get(self.coords[self.name].attrs.get("bounds", "")) if self.name else None
        )

    @property
    def name(self) -> str | None:
        """The coordinate that holds the times, usable or not."""
        names = (n for n, a in self.coords.items() if a.dims == (self.dim,) and a.is_numeric)
        return next((name for name in names if name != COLUMN), None)

    @property
    def units(self) -> str:
        """The input's units of time."""
        attrs = self.coords[self.name].attrs if self.name else {}
        return str(attrs.get("units", attrs.get("source_units", "")))

    @cached_property
    def _dates(self) -> Dates | str:
        """The dates, or why there are none."""
        if self.name is None:
            return "the steps have no time coordinate"
        time = self.coords[self.name]
        calendar = calendar_named(time.attrs.get("calendar", ""))
        try:
            if calendar is None:
                raise clock.NoDates(f'its calendar "{time.attrs["calendar"]}" is not known')
            moments = clock.moments_of(time.values, self.units, calendar)
            if bounds := self.bounds:
                moments = clock.moments_of(bounds.values, self.units, calendar).mean(axis=1)
            if COLUMN in self.coords or (self.size > 1 and np.ptp(moments) == 0):
                raise clock.NoDates("its values do not tell the steps apart")
        except clock.NoDates as cause:
            return f"{self.name} gives no dates: {cause}"
        return Dates(moments, calendar)

    def dates(self, purpose: str = "this") -> Dates:
        """The dates that `purpose` needs, or an InputError that says why there are none."""
        if isinstance(self._dates, str):
            raise InputError(
                f"{purpose} needs dates, but {self._dates}. "
                "Leave the option out, or give the input a CF time coordinate."
            )
        return self._dates

    def sure_dates(self, purpose: str) -> Dates:
        """The `dates`, for a purpose that goes wrong if every step is a month late."""
        if UNSURE in self.remarks:
            raise InputError(
                f"{purpose} needs each step's month, but the stamps are on the 1st and their "
                "bounds are absent, so they may start or end their month (CESM's end it). "
                "Say which with --stamps start or --stamps end."
            )
        return self.dates(purpose)

    def check_months_match(self, other: "TimeAxis", purpose: str) -> None:
        """Stop if the months of one axis are unsure. If both are, they err alike."""
        if (UNSURE in self.remarks) != (UNSURE in other.remarks):
            self.sure_dates(purpose)
            other.sure_dates(purpose)

    @cached_property
    def cadence(self) -> str | None:
        """One of "daily", "monthly" and "annual" if there is a step for each, gaps aside."""
        if isinstance(self._dates, str) or not self.size:
            return None
        moments, calendar = np.sort(self._dates.moments), self._dates.calendar
        months, year = clock.months_of(moments, calendar) // 1, YEAR_DAYS[calendar] * DAY
        width = 0 if (ends := self.ends) is None else np.median(np.ptp(ends, axis=1))
        for cadence, length, periods in (
            ("daily", DAY, (moments + clock.SLACK) // DAY),
            ("monthly", year / 12, months),
            ("annual", year, months // 12),
        ):
            steps = np.diff(moments) / length
            whole = np.round(steps)[np.abs(steps - np.round(steps)) < 0.12]
            # Files that stamp their steps differently leave an odd step where they meet.
            even = 1 in whole and len(whole) >= 0.75 * len(steps)
            if np.diff(periods).all() and (even or abs(width / length - 1) < 0.12):
                return cadence
        return None

    @property
    def calendar(self) -> str | None:
        """CF's name of the calendar, or None without dates."""
        return None if isinstance(self._dates, str) else self._dates.calendar

    @property
    def ends(self) -> np.ndarray | None:
        """(steps, 2) moments of the time bounds, if there are dates and bounds."""
        if not (self.bounds and self.calendar):
            return None
        return clock.moments_of(self.bounds.values, self.units, self.calendar)

    @property
    def positions(self) -> np.ndarray | None:
        """Each step's moment, else its column number or undated time; None if there is none."""
        if not isinstance(self._dates, str):
            return self._dates.moments
        name = COLUMN if COLUMN in self.coords else self.name
        values = self.coords[name].values.astype(np.float64) if name else np.array([np.nan])
        usable = np.isfinite(values).all() and len(np.unique(values)) == self.size
        return values if usable else None

    def label(self, step: int) -> str:
        """One step, for a message."""
        if isinstance(self._dates, str):
            name = COLUMN if COLUMN in self.coords else self.name
            return f"{name} {self.coords[name].values[step]:.10g}" if name else f"step {step}"
        moments, calendar = self._dates
        within_days = bool((np.abs(np.diff(moments)) < DAY - 1).any())
        return clock.spelt(moments[step], calendar, within_days)

    def mismatch(self, other: "TimeAxis") -> str | None:
        """Why the `positions` of two axes cannot be compared, if they cannot."""
        if isinstance(self._dates, Dates) and isinstance(other._dates, Dates):
            earliest = min(self._dates.moments.min(), other._dates.moments.min()) / DAY
            if agree(self._dates.calendar, other._dates.calendar, earliest):
                return None
        mine, theirs = self._measure(), other._measure()
        return None if mine == theirs else f"{mine} against {theirs}"

    def _measure(self) -> str:
        if self.calendar:
            return f"the {self.calendar} calendar"
        if COLUMN in self.coords or self.positions is None:
            return "no usable time"
        return f'undated times in "{self.units}"' if self.units else "undated times"

    def elapsed(self, reference: "TimeAxis | None" = None) -> np.ndarray:
        """Days since the first step of `reference`; without dates, the axis's own measure."""
        reference = reference or self
        if mismatch := self.mismatch(reference):
            raise InputError(
                f"the trend cannot be carried over to these times: {mismatch}. "
                "Give the data the time axis of the analysis, or give --climatology own."
            )
        mine, theirs = self.positions, reference.positions
        if mine is None or theirs is None:
            return np.arange(self.size, dtype=np.float64)
        return (mine - theirs[0]) / (DAY if self.calendar else 1)

    def years(self) -> np.ndarray | None:
        """Each step as a year with a fraction, or None without dates."""
        if isinstance(self._dates, str):
            return None
        moments, calendar = self._dates
        year = clock.dates_of(moments, calendar)[0]
        start, end = (day_number(calendar, year + more, 1, 1) for more in (0, 1))
        return year + (moments / DAY - start) / (end - start)

    def describe(self) -> str:
        """The period, for the summary."""
        order = np.arange(self.size) if self.positions is None else self.positions
        period = f"{self.label(int(order.argmin()))} to {self.label(int(order.argmax()))}"
        if self.calendar:
            return "; ".join([f"{period}, {self.calendar} calendar", *self.remarks])
        return f"{period} ({self._dates})" if self.name else period
