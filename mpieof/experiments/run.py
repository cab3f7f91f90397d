"""Running a sweep: read once, then solve whatever is not finished."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from mpieof.analysis import Prepared, prepare, solve
from mpieof.errors import InputError, blaming
from mpieof.experiments.fingerprint import fingerprints, staleness
from mpieof.experiments.platforms import Platform
from mpieof.experiments.sweep import Experiment, Sweep
from mpieof.kinds.table import summarize, write_result
from mpieof.options import Options
from mpieof.parallel.runlog import logged, recording_failure
from mpieof.parallel.team import Team
from mpieof.preparation.memory import confine
from mpieof.runtime.sizes import counted
from mpieof.writers.output import outputs


@dataclass
class _Task:
    """An experiment still to do. Its result is claimed and its logs are open before any reading."""

    experiment: Experiment
    fingerprint: dict[str, Any]
    stale: bool
    claim: ExitStack = field(default_factory=ExitStack)
    logs: ExitStack = field(default_factory=ExitStack)


def run_sweep(team: Team, sweep: Sweep, overwrite: bool, say: Callable[[str], None]) -> None:
    """Run a sweep. Rank 0 calls `say` with the console's text. Collective."""
    tasks = team.on_root(lambda: _unfinished(sweep, overwrite, say))
    if not tasks:
        return
    if safe_memory := sweep.platform.usable_memory:
        confine(team, safe_memory)
    memory = tasks[0].experiment.options.memory
    plans = [replace(task.experiment.options, memory=memory) for task in tasks]
    failures = []
    with ExitStack() as remaining:
        drafts = [_claim(team, sweep, task, remaining) for task in tasks]
        for task, options in zip(tasks, plans, strict=True):
            _open_logs(team, sweep, task, options, remaining)
        prepared = _prepare_for_all(team, sweep, tasks, plans)
        shared = list(team.phases)
        for task, options, draft in zip(tasks, plans, drafts, strict=True):
            team.event_log, team.phases = task.experiment.event_log, list(shared)
            try:
                with task.logs, task.claim:
                    text = _solve(team, prepared, task, options, draft)
            except InputError as error:  # the data is read, so the others still get their turn
                failures.append(f"{task.experiment.name}: {error}")
                text = f"failed: {error}"
            if team.is_root:
                say(f"\n== {task.experiment.name} ==\n{text}")
    if failures:
        total = counted(len(tasks), "experiment")
        raise InputError(f"{len(failures)} of {total} failed, first {failures[0]}")


def _unfinished(sweep: Sweep, overwrite: bool, say: Callable[[str], None]) -> list[_Task]:
    tasks, lines, refusals = [], [], []
    for experiment, fingerprint in zip(sweep.experiments, fingerprints(sweep), strict=True):
        if not experiment.result.exists():
            tasks.append(_Task(experiment, fingerprint, stale=False))
            lines.append(f"{experiment.name}: to do")
        elif reason := staleness(experiment.result, fingerprint):
            tasks.append(_Task(experiment, fingerprint, stale=True))
            lines.append(f"{experiment.name}: to redo, as its result {reason}")
            refusals.append(f"{experiment.result} {reason}")
        else:
            lines.append(f"{experiment.name}: finished, so skipped")
    if refusals and not overwrite:
        more = f" ({len(refusals) - 1} more are stale)" if refusals[1:] else ""
        raise InputError(
            f"{refusals[0]}{more}. Change `name` in {sweep.path} to keep both, or give "
            "--overwrite, which redoes only stale results."
        )
    for task in tasks:
        for directory in (task.experiment.result.parent, task.experiment.event_log.parent):
            with blaming(f"cannot make the directory {directory}"):
                directory.mkdir(exist_ok=True)
    say("\n".join(lines))
    return tasks


def _claim(team: Team, sweep: Sweep, task: _Task, remaining: ExitStack) -> Path:
    claim = outputs(team, [task.experiment.result], task.stale, sweep.inputs)
    return remaining.enter_context(task.claim).enter_context(claim)[0]


def _open_logs(
    team: Team, sweep: Sweep, task: _Task, options: Options, remaining: ExitStack
) -> None:
    experiment, logs = task.experiment, remaining.enter_context(task.logs)
    settings = options.settings | {
        "inputs": sweep.inputs,
        "platform": sweep.platform.name,
        "fingerprint": task.fingerprint,
    }
    logs.enter_context(logged(team, experiment.event_log, "run", settings))
    logs.enter_context(_console_log(team, experiment, sweep.platform))


@contextmanager
def _console_log(team: Team, experiment: Experiment, platform: Platform) -> Iterator[None]:
    """Head an attempt in the console log, and add the cause if it fails."""
    job = f"{counted(team.size, 'rank')} on {platform.name}"
    heading = f"== {experiment.name}: {job}, started {datetime.now():%Y-%m-%d %H:%M:%S} =="
    team.on_root(lambda: _append(experiment.console_log, heading))
    with recording_failure(team, lambda why: _append(experiment.console_log, f"failed: {why}\n")):
        yield


def _append(log: Path, text: str) -> None:
    with blaming(log), log.open("a", encoding="utf-8", errors="backslashreplace") as file:
        print(text, file=file)


def _prepare_for_all(
    team: Team, sweep: Sweep, tasks: list[_Task], plans: list[Options]
) -> Prepared:
    """Read and prepare. The first event log gets the phases as they end, the others afterwards."""
    team.event_log, team.phases = tasks[0].experiment.event_log, []
    prepared = prepare(team, sweep.inputs, plans[0], plans)
    for task in tasks[1:]:
        team.event_log = task.experiment.event_log
        for phase in team.phases:
            team.log("phase", **phase)
    return prepared


def _solve(team: Team, prepared: Prepared, task: _Task, options: Options, draft: Path) -> str:
    """Write one result's draft, and return its summary."""
    result = solve(prepared, options)
    result.settings = result.settings | {"fingerprint": task.fingerprint}
    write_result(result, draft)
    text = summarize(result, timed=True)
    team.on_root(lambda: _append(task.experiment.console_log, f"{text}\n"))
    return text
