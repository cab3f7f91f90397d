"""Running whatever is not finished of a sweep, with one reading for each prepared matrix."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from mpieof.analysis import Prepared, prepare, solve
from mpieof.api.arguments import files_behind
from mpieof.errors import InputError, blaming
from mpieof.experiments.fingerprint import fingerprints, staleness
from mpieof.experiments.platforms import Platform
from mpieof.experiments.sweep import Experiment, Sweep, by_matrix
from mpieof.kinds.table import summarize, write_result
from mpieof.parallel.runlog import logged, recording_failure
from mpieof.parallel.team import Team
from mpieof.preparation.memory import confine
from mpieof.results.files import read_settings
from mpieof.runtime.sizes import counted
from mpieof.writers.output import outputs


@dataclass
class _Task:
    """An experiment still to do. Its result is claimed before any reading."""

    experiment: Experiment
    fingerprint: dict[str, Any]
    stale: bool
    draft: Path = Path()
    failure: str = ""
    claim: ExitStack = field(default_factory=ExitStack)
    logs: ExitStack = field(default_factory=ExitStack)


def run_sweep(team: Team, sweep: Sweep, overwrite: bool, say: Callable[[str], None]) -> None:
    """Run a sweep. Rank 0 calls `say` with the console's text. Collective."""
    tasks = team.on_root(lambda: _unfinished(sweep, overwrite, say))
    if not tasks:
        return
    if safe_memory := sweep.platform.usable_memory:
        confine(team, safe_memory)
    by_name = {task.experiment.name: task for task in tasks}
    with ExitStack() as remaining:
        for task in tasks:
            claim = outputs(team, [task.experiment.result], task.stale, sweep.inputs)
            [task.draft] = remaining.enter_context(task.claim).enter_context(claim)
        for experiments in by_matrix([task.experiment for task in tasks]):
            group = [by_name[experiment.name] for experiment in experiments]
            try:
                _run_group(team, sweep, group, say)
            except InputError as error:  # such as an empty region; the others still get their turn
                for task in group:
                    task.failure = str(error)
                if team.is_root and len(group) < len(tasks):
                    say(f"\n== {', '.join(each.name for each in experiments)} ==\nfailed: {error}")
            gc.collect()  # the next matrix needs this one's memory
    if failed := [task for task in tasks if task.failure]:
        first, total = failed[0], counted(len(tasks), "experiment")
        raise InputError(
            f"{len(failed)} of {total} failed, first {first.experiment.name}: {first.failure}"
        )


def _run_group(team: Team, sweep: Sweep, tasks: list[_Task], say: Callable[[str], None]) -> None:
    """Run experiments that share a prepared matrix."""
    with ExitStack() as remaining:
        for task in tasks:
            remaining.enter_context(task.claim)
            _open_logs(team, sweep, task, remaining)
        prepared = _prepare_for_all(team, tasks)
        shared = list(team.phases)
        for task in tasks:
            team.event_log, team.phases = task.experiment.event_log, list(shared)
            try:
                with task.logs, task.claim:
                    text = _solve(team, prepared, task)
            except InputError as error:
                task.failure, text = str(error), f"failed: {error}"
            if team.is_root:
                say(f"\n== {task.experiment.name} ==\n{text}")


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
        if reference := task.experiment.options.align_to:  # a wrong file is to cost no time
            read_settings(Path(reference))
        for directory in (task.experiment.result.parent, task.experiment.event_log.parent):
            with blaming(f"cannot make the directory {directory}"):
                directory.mkdir(exist_ok=True)
    say("\n".join(lines))
    return tasks


def _open_logs(team: Team, sweep: Sweep, task: _Task, remaining: ExitStack) -> None:
    experiment, logs = task.experiment, remaining.enter_context(task.logs)
    settings = experiment.options.settings | {
        "inputs": experiment.inputs,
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


def _prepare_for_all(team: Team, tasks: list[_Task]) -> Prepared:
    """Read and prepare. The first event log gets the phases as they end, the others afterwards."""
    team.event_log, team.phases = tasks[0].experiment.event_log, []
    plans = [task.experiment.options for task in tasks]
    prepared = prepare(team, tasks[0].experiment.locations, plans[0], plans)
    for task in tasks[1:]:
        team.event_log = task.experiment.event_log
        for phase in team.phases:
            team.log("phase", **phase)
    return prepared


def _solve(team: Team, prepared: Prepared, task: _Task) -> str:
    """Write one result's draft, and return its summary."""
    result = solve(prepared, task.experiment.options)
    result.inputs = tuple(files_behind(team, task.experiment.locations, task.experiment.options))
    result.settings = result.settings | {"fingerprint": task.fingerprint}
    write_result(result, task.draft)
    text = summarize(result, timed=True)
    team.on_root(lambda: _append(task.experiment.console_log, f"{text}\n"))
    return text
