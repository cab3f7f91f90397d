"""The terms of `--select`. What they choose is decided in `climate/`."""

import re
from copy import copy
from typing import Self

from mpieof.errors import InputError

# An end is a date with a time of day, whose colons are its own, or any text without a colon.
_MOMENT = r"-?\d+-\d\d?-\d\d?[T ]\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?)?Z?"
_END = rf"{_MOMENT}|[^:]*"
_VALUE = re.compile(rf"{_MOMENT}|[^:]+", re.ASCII)
_SPAN = re.compile(rf"\s*({_END})\s*(?::\s*({_END}))?\s*", re.ASCII)
_LONGEST = 1000


class Selector(str):
    """The text `axis=low:high`, where an open end is "", or `axis=low`, where `high` is None.

    In `axis=a,b,c`, `low` holds the whole list.
    """

    axis: str
    low: str
    high: str | None

    def __init__(self, text: str) -> None:
        self.axis, _, span = (part.strip() for part in text.partition("="))
        span = " ".join(span.split())
        if self.axis and span and len(text) <= _LONGEST:
            if "," in span and all(map(_VALUE.fullmatch, map(str.strip, span.split(",")))):
                self.low, self.high = span, None
                return
            if "," not in span and (match := _SPAN.fullmatch(span)):
                self.low, self.high = match[1].strip(), match[2] and match[2].strip()
                return
        raise self.error(
            "expected AXIS=LO:HI, AXIS=VALUE or a list of values, "
            "such as lat=20:80, level=850hPa,500hPa or time=1979-01:2020."
        )

    def error(self, cause: str) -> InputError:
        """An error about this term."""
        return InputError(f"--select {self[:_LONGEST]}: {cause}")

    def choices(self) -> list[Self]:
        """A term for each value of a list. A range or a single value is its only choice."""
        if self.high is not None:
            return [self]
        choices = []
        for value in self.low.split(","):
            choices.append(choice := copy(self))
            choice.low = value.strip()
        return choices
