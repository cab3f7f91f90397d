"""Ending a job on Ctrl-C or a scheduler's SIGTERM, with no draft left behind."""

import os
import signal
import sys
import time
from contextlib import suppress
from threading import Thread

from mpieof.errors import InputError
from mpieof.parallel.launcher import GRACE_SECONDS
from mpieof.parallel.team import Team
from mpieof.runtime.events import append_event
from mpieof.writers.output import abandon_drafts


def stop_on_signals(team: Team) -> None:
    """From now on, SIGINT and SIGTERM end this process with the status 128 + their number.

    A thread waits for them, since Python's handlers never run while a rank waits in a collective.
    """
    stops = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    listening, waking = os.pipe()
    os.set_blocking(waking, False)
    signal.set_wakeup_fd(waking)
    for number in stops:
        signal.signal(number, lambda *_: None)

    def watch() -> None:
        while (number := os.read(listening, 1)[0]) not in stops:
            pass
        try:
            _tidy_up(team, f"stopped by {signal.Signals(number).name}")
        finally:
            os._exit(128 + number)

    Thread(target=watch, daemon=True).start()


def _tidy_up(team: Team, cause: str) -> None:
    if not team.is_root:
        time.sleep(GRACE_SECONDS)
        return
    if log := team.event_log:
        with suppress(InputError):
            append_event(log, "failure", error=cause, rank=team.rank)
    abandon_drafts()
    print(f"mpieof: {cause}", file=sys.stderr, flush=True)
