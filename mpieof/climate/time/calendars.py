"""The CF calendars, on arrays. A day is a number; years are astronomical, with a year 0.

The real-world calendars share one numbering of days, so their days can be compared.
"""

import numpy as np
from numpy.typing import ArrayLike

DAY = 86400  # seconds
_SPELLINGS = {
    "standard": ("", "standard", "gregorian", "mixed", "utc", "tai"),
    "proleptic_gregorian": ("prolepticgregorian", "iso8601"),
    "julian": ("julian",),
    "noleap": ("noleap", "noleaps", "365", "365d", "365day", "365days"),
    "all_leap": ("allleap", "366", "366d", "366day", "366days"),
    "360_day": ("360", "360d", "360day", "360days", "thirtydaymonths"),
}
YEAR_DAYS = {
    "standard": 365.2425,
    "proleptic_gregorian": 365.2425,
    "julian": 365.25,
    "noleap": 365,
    "all_leap": 366,
    "360_day": 360,
}
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_REFORM = 578101  # 1582-10-15, the first Gregorian day of the standard calendar


def calendar_named(spelling: object) -> str | None:
    """CF's name of a calendar, or None for one that is not known."""
    letters = "".join(filter(str.isalnum, str(spelling).lower()))
    return next((name for name, known in _SPELLINGS.items() if letters in known), None)


def agree(calendar: str, other: str, earliest: float) -> bool:
    """Whether two calendars give the same dates from the day `earliest` on."""
    both_gregorian = {calendar, other} == {"standard", "proleptic_gregorian"}
    return calendar == other or (both_gregorian and earliest >= _REFORM)


def day_number(calendar: str, year: ArrayLike, month: ArrayLike, day: ArrayLike) -> np.ndarray:
    """The days of these dates. Months and days past their end run on."""
    carry, month = np.divmod(np.asarray(month, np.int64) - 1, 12)
    year, day = np.asarray(year, np.int64) + carry, np.asarray(day, np.int64) - 1
    if calendar == "360_day":
        return 360 * year + 30 * month + day
    common = 365 * year + _DAYS_BEFORE[month] + day
    last = year - (month < 2)  # the last year whose February is over
    if calendar in ("noleap", "all_leap"):
        return common if calendar == "noleap" else common + last + 1
    julian, gregorian = common + last // 4 - 1, common + last // 4 - last // 100 + last // 400 + 1
    if calendar == "standard":
        return np.where(gregorian < _REFORM, julian, gregorian)
    return julian if calendar == "julian" else gregorian


def month_length(calendar: str, year: ArrayLike, month: ArrayLike) -> np.ndarray:
    """The number of a month's last day."""
    calendar = "proleptic_gregorian" if calendar == "standard" else calendar
    month = np.asarray(month)
    return day_number(calendar, year, month + 1, 1) - day_number(calendar, year, month, 1)


def dates(calendar: str, days: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The year, month and day of each whole day."""
    if calendar == "standard":
        old, new = dates("julian", days), dates("proleptic_gregorian", days)
        year, month, day = np.where(days < _REFORM, old, new)
        return year, month, day
    months = np.floor(days * (12 / YEAR_DAYS[calendar])).astype(np.int64)  # off by one at most
    months += days >= day_number(calendar, 0, months + 2, 1)
    months -= days < day_number(calendar, 0, months + 1, 1)
    return months // 12, months % 12 + 1, days - day_number(calendar, 0, months + 1, 1) + 1
