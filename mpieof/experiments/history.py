"""The runs that event logs tell of."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mpieof.errors import InputError, blaming
from mpieof.experiments.fingerprint import effective
from mpieof.options import options_with

# Of the options that leave the prepared matrix as it is, these make another one of it to solve.
_OF_THE_OPERATOR = {"hilbert", "lags", "lag_step"}
_NOT_OF_THE_MATRIX = {
    "output",
    *options_with("solver"),
    *options_with("resource"),
} - _OF_THE_OPERATOR
# A killed job may leave half a line, and older versions then wrote the next event on that line.
_BETWEEN_EVENTS = re.compile(r'\n|(?=\{"event": ")')
_START = '{"event": "start"'


@dataclass
class Run:
    """One run, from its "start" event on. Its times are those of the slowest rank."""

    name: str
    command: str
    ranks: int
    settings: dict[str, Any]
    status: str = "unfinished"  # or "finished" or "failed"
    error: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)  # by phase
    waiting: float = 0.0  # of the median rank
    passes: int = 0
    peak_memory: int = 0
    singular_values: list[float] = field(default_factory=list)
    residual: float | None = None  # the largest
    has_gaps: bool = True  # unless some run of the same data says otherwise

    @property
    def total(self) -> float:
        """The seconds of all phases."""
        return sum(self.seconds.values())

    @property
    def matrix(self) -> str:
        """Text that is equal for runs on the same prepared matrix."""
        return self.facts(self.has_gaps)

    def facts(self, with_gaps: bool) -> str:
        """The inputs and the preparation, in the same terms whichever release wrote the log."""
        facts = effective(self.settings.get("fingerprint", self.settings), with_gaps)
        return json.dumps({key: facts[key] for key in sorted(facts.keys() - _NOT_OF_THE_MATRIX)})

    def add(self, event: dict[str, Any]) -> None:
        """Take in the next event."""
        match event["event"]:
            case "phase":
                phase = str(event["phase"])
                self.seconds[phase] = self.seconds.get(phase, 0.0) + event["seconds"]["max"]
                self.waiting += event["waiting"]["median"]
                self.passes += event["passes"]
                self.peak_memory = max(self.peak_memory, event["peak_memory"]["max"])
            case "result":
                self.singular_values = [float(value) for value in event["singular_values"]]
                self.residual = max(map(float, event["residual"]))
                self.has_gaps = event.get("gaps") != 0
            case "end":
                self.status = "finished"
            case "failure":
                self.status, self.error = "failed", self.error or str(event["error"])


def find_logs(paths: list[Path]) -> list[Path]:
    """The logs that `paths` name or hold."""
    logs = []
    for path in paths:
        if not (found := sorted(path.glob("*.jsonl")) if path.is_dir() else [path]):
            raise InputError(f"{path} holds no event logs (*.jsonl). `mpieof run` writes them.")
        logs += found
    return list(dict.fromkeys(logs))


def read_runs(logs: list[Path]) -> list[Run]:
    """The last attempt at each experiment, and every run of other commands."""
    names = [log.stem for log in logs]
    if len(set(names)) < len(names):
        names = [str(log.with_suffix("")) for log in logs]
    runs = [run for log, name in zip(logs, names, strict=True) for run in _runs_in(log, name)]
    if not runs:
        raise InputError(f"{logs[0]} holds no run. Give a log from `mpieof run` or --event-log.")
    # The default for gaps has changed, and older logs do not say whether there were any.
    complete = {run.facts(with_gaps=False) for run in runs if not run.has_gaps}
    for run in runs:
        run.has_gaps = run.facts(with_gaps=False) not in complete
    return runs


def _runs_in(log: Path, name: str) -> list[Run]:
    runs: list[Run] = []
    current = None
    with blaming(f"cannot read the event log {log}", LookupError, TypeError, ValueError):
        for text in _event_texts(log):
            try:
                event = json.loads(text)
            except json.JSONDecodeError:
                if _START.startswith(text[: len(_START)]):  # what follows may be another run's
                    current = None
                continue
            if event["event"] == "start":
                current = Run(name, event["command"], int(event["ranks"]), {**event["settings"]})
                runs.append(current)
            elif current:
                current.add(event)
    if runs and runs[-1].command == "run":
        return runs[-1:]
    for number, run in enumerate(runs if len(runs) > 1 else [], start=1):
        run.name += f" #{number}"
    return runs


def _event_texts(log: Path) -> Iterator[str]:
    with log.open(encoding="utf-8-sig", errors="replace") as lines:  # a letter may be cut in two
        for line in lines:
            yield from filter(None, _BETWEEN_EVENTS.split(line))
