"""Runs the tests on every rank of `mpirun -n 4 pytest`, and on the one rank of plain `pytest`.

A test that uses the `team` fixture runs on all ranks together, in a shared `tmp_path`. Any other
test runs on one rank, so the ranks work through those side by side. Rank 0 reports them all.
"""

import os
import sys
import time
import traceback
from pathlib import Path

os.environ.setdefault("MPIR_CVAR_POLLS_BEFORE_YIELD", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the oracles' threads would starve the ranks

import pytest
from _pytest.runner import runtestprotocol
from launching import DEADLINE_SECONDS
from mpi4py import MPI

from mpieof.errors import flags_kept
from mpieof.parallel.team import Team

# Messages are tested as they are written. One test covers their rewording for Python's callers.
flags_kept.set(True)

WORLD = MPI.COMM_WORLD
REFEREE = WORLD.Dup()  # apart from whatever a failed test has left unfinished
# How long a rank waits for the others. These only end a hang, and a slow machine stays far below.
AFTER_A_FAILURE = 60
AFTER_A_TEAM_TEST = 2 * DEADLINE_SECONDS
AFTER_ALL_TESTS = 12 * DEADLINE_SECONDS


@pytest.fixture
def team(tmp_path):
    return Team(WORLD)


@pytest.fixture
def tmp_path(request, tmp_path):
    return Path(REFEREE.bcast(str(tmp_path))) if "team" in request.fixturenames else tmp_path


@pytest.fixture(autouse=True)
def explained_abort(request, monkeypatch):
    """Show why a rank ends the job: what pytest has captured would be lost with it."""
    abort, capture = Team.abort, request.config.pluginmanager.get_plugin("capturemanager")

    def explain_and_abort(team, status):
        with capture.global_and_fixture_disabled():
            where = f"rank {WORLD.rank} aborts the job in {request.node.nodeid}"
            print(f"\n{where}\n{traceback.format_exc()}", file=sys.__stderr__, flush=True)
        abort(team, status)

    monkeypatch.setattr(Team, "abort", explain_and_abort)


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    if WORLD.rank > 0:
        config.pluginmanager.get_plugin("terminalreporter")._tw._file = Path(os.devnull).open("w")  # noqa: SIM115


def meet(reports, deadline):
    """Wait for all ranks, without spinning. Abort if some are stuck in a collective."""
    request, start = REFEREE.Ibarrier(), time.monotonic()
    while not request.Test():
        if time.monotonic() - start > deadline:
            for report in reports:
                print(report.nodeid, report.when, report.longreprtext, file=sys.__stderr__)
            print(
                f"rank {WORLD.rank} waited in vain for the others", file=sys.__stderr__, flush=True
            )
            REFEREE.Abort(1)
        time.sleep(0.001 if time.monotonic() - start < 1 else 0.05)
    return REFEREE.allgather(reports)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    if WORLD.size == 1 or session.testsfailed or session.config.option.collectonly:
        return None
    config = session.config

    def run(item):
        return runtestprotocol(item, log=False)

    def publish(reports):
        for report in reports:
            config.hook.pytest_runtest_logreport(report=report)

    alone = [item for item in session.items if "team" not in item.fixturenames]
    for item in session.items:
        if "team" in item.fixturenames:
            mine = run(item)
            failed = any(report.failed for report in mine)
            everyone = meet(mine, AFTER_A_FAILURE if failed else AFTER_A_TEAM_TEST)
            publish(max(everyone, key=lambda reports: any(report.failed for report in reports)))
    mine = [report for item in alone[WORLD.rank :: WORLD.size] for report in run(item)]
    for reports in meet(mine, AFTER_ALL_TESTS):
        publish(reports)
    return True
