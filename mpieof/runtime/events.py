"""What a run measures about itself: phases, the event log, and progress."""

import json
import os
import resource
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from statistics import median
from typing import Any

from mpieof.errors import InputError, blaming
from mpieof.runtime.sizes import format_size

_OPENING = b'{"event"'  # of every line


@dataclass
class Tally:
    """One rank's counts for one phase."""

    seconds: float = 0.0
    waiting: float = 0.0  # the part of `seconds` inside collectives
    passes: int = 0  # over the matrix
    matrix_bytes: int = 0  # of the matrix, read or passed over
    collectives: int = 0
    sent_bytes: int = 0  # handed to the collectives on arrays
    peak_memory: int = 0


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def summarize_phase(name: str, tallies: list[Tally]) -> dict[str, Any]:
    """The event for a phase, from each rank's tally."""

    def spread(values: list[float]) -> dict[str, float]:
        return {"min": min(values), "median": median(values), "max": max(values)}

    return {
        "phase": name,
        "seconds": spread([tally.seconds for tally in tallies]),
        "computing": spread([tally.seconds - tally.waiting for tally in tallies]),
        "waiting": spread([tally.waiting for tally in tallies]),
        "peak_memory": spread([tally.peak_memory for tally in tallies]),
        "passes": max(tally.passes for tally in tallies),
        "collectives": max(tally.collectives for tally in tallies),
        "matrix_bytes": sum(tally.matrix_bytes for tally in tallies),
        "sent_bytes": sum(tally.sent_bytes for tally in tallies),
    }


def append_event(log: Path, event: str, **facts: Any) -> None:
    """Add one JSON line to an event log. It is in the file when this returns."""
    stamp = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = json.dumps({"event": event, "time": stamp, **facts}, default=str, ensure_ascii=False)
    data = line.encode(errors="backslashreplace") + b"\n"
    with blaming(log), log.open("ab+") as file:
        file.seek(0)
        if not _OPENING.startswith(head := file.read(len(_OPENING))):
            raise InputError(f"{log} exists and is not an event log. Choose another name.")
        if len(head) < len(_OPENING):  # all that the log holds is the beginning of this line too
            data = data[len(head) :]
        else:  # a killed job may have left half a line, which this one must not join
            file.seek(-1, os.SEEK_END)
            data = data if file.read(1) == b"\n" else b"\n" + data
        file.write(data)


class Progress:
    """Shows a long phase on standard error: a bar on a terminal, occasional lines in a log."""

    SECONDS_TO_FIRST_LINE = 2.0
    SECONDS_BETWEEN_LINES = 30.0

    def __init__(self, label: str, quiet_seconds: float = inf) -> None:
        self._label = label
        self._start = time.monotonic()
        self._shown_from = self._start + quiet_seconds
        self._line_due = self._start + self.SECONDS_TO_FIRST_LINE
        self._bar: Any = None
        self._unprinted = ""

    def update(self, done: int, total: int | None = None, unit: str = "B") -> None:
        """Report `done` of `total` units."""
        now = time.monotonic()
        if now < self._shown_from:
            return
        from tqdm import tqdm

        style: dict[str, Any] = {"total": total, "unit": unit, "unit_scale": unit == "B"}
        if sys.stderr.isatty():
            if self._bar is None:
                self._bar = tqdm(desc=self._label, initial=done, leave=False, **style)
            self._bar.total = total
            self._bar.update(done - self._bar.n)
            return
        style |= {"elapsed": now - self._start, "prefix": self._label, "ncols": 0}
        self._unprinted = tqdm.format_meter(done, **style)
        if now >= self._line_due:
            self._print_line()
            self._line_due = now + self.SECONDS_BETWEEN_LINES

    def _print_line(self) -> None:
        print(self._unprinted, file=sys.stderr, flush=True)
        self._unprinted = ""

    def close(self) -> None:
        """Take the bar off the screen, or tell the log how far the phase came."""
        if self._bar is not None:
            self._bar.close()
        if self._unprinted:
            self._print_line()


def phase_line(phases: list[dict[str, Any]]) -> str:
    """The slowest rank's time in each phase, and the fullest rank's memory."""
    times = ", ".join(f"{phase['phase']} {phase['seconds']['max']:.2f} s" for phase in phases)
    peak = format_size(max(phase["peak_memory"]["max"] for phase in phases))
    return f"{'Time':<9}{times}; peak memory {peak} a rank"
