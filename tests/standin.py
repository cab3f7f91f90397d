"""A job of hundreds of ranks in one process: threads behind a stand-in for the communicator.

    job = run_job(960, lambda team: ...)

The package runs unchanged. Ranks take turns, each running until it must wait for another, so the
libraries that are not safe in threads are never entered twice. Values are copied between ranks as
MPI would copy them, and all that they send, receive, read and write is counted.
"""

import os
import pickle
import sys
import threading
from collections import Counter, defaultdict, deque
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import numpy as np
from mpi4py.util import pkl5
from threadpoolctl import threadpool_limits

from mpieof.parallel import machine
from mpieof.parallel import team as team_module


@dataclass
class Counts:
    """What one rank has done."""

    collectives: Counter = field(default_factory=Counter)  # by MPI's name
    received: Counter = field(default_factory=Counter)  # bytes, by the same names and "recv"
    sent: int = 0
    calls: int = 0  # of functions: its own work. Counted on the first and the last rank.


@dataclass
class Job:
    """What the ranks have returned and done."""

    answers: list
    counts: list
    reads: list = field(default_factory=list)  # (offset, bytes) of the package's own reads
    writes: list = field(default_factory=list)
    system: dict = field(default_factory=dict)  # Linux's counts, with the libraries': see proc(5)


class _EndedError(BaseException):
    """Another rank has failed."""


class _Turns:
    """Lets one thread run at a time. Each has a gate, which the one before it opens."""

    def __init__(self):
        self.ready = deque()
        self.waiting = set()
        self.failures = []

    def new_gate(self):
        gate = threading.Lock()
        gate.acquire()
        return gate

    def hand_over(self):
        if not self.ready and self.waiting:
            self.failures.append(AssertionError(f"{len(self.waiting)} ranks would wait for ever"))
            self.ready.extend(self.waiting)
            self.waiting.clear()
        if self.ready:
            self.ready.popleft().release()


class _Inbox:
    """The messages that one rank has from one other, or from a communicator's collectives."""

    def __init__(self, turns):
        self._turns, self._messages, self._gate = turns, deque(), turns.new_gate()

    def put(self, message):
        self._messages.append(message)
        if self._gate in self._turns.waiting:
            self._turns.waiting.remove(self._gate)
            self._turns.ready.append(self._gate)

    def get(self):
        if not self._messages:
            self._turns.waiting.add(self._gate)
            self._turns.hand_over()
            self._gate.acquire()
        if not self._messages:
            raise _EndedError
        return self._messages.popleft()


class _World:
    """What the ranks of a communicator share."""

    def __init__(self, size, turns):
        self.size, self.turns, self.arrived = size, turns, {}
        # By sender, or None for a collective, and receiver.
        self.inboxes = defaultdict(lambda: _Inbox(turns))


class Communicator:
    """The part of mpi4py's interface that `Team` uses."""

    def __init__(self, world, rank, counts, node):
        self._world, self._rank, self._counts, self._node = world, rank, counts, node

    def _meet(self, name, mine, combine):
        """The last rank to arrive turns all ranks' offers into an answer for each."""
        world = self._world
        self._counts.collectives[name] += 1
        world.arrived[self._rank] = name, mine
        if len(world.arrived) == world.size:
            names, offers = zip(*(world.arrived.pop(r) for r in range(world.size)), strict=True)
            assert len(set(names)) == 1, f"the ranks have parted ways: {Counter(names)}"
            profiler = sys.getprofile()
            sys.setprofile(None)  # this is the network's work, and not the rank's
            for rank, answer in enumerate(combine(offers)):
                world.inboxes[None, rank].put(answer)
            sys.setprofile(profiler)
        return world.inboxes[None, self._rank].get()

    def _to_all(self, name, mine, combine):
        return self._meet(name, mine, lambda offers: [combine(offers)] * len(offers))

    def _packed(self, value):
        self._counts.sent += len(data := pickle.dumps(value, 5))
        return data

    def _unpacked(self, name, data):
        self._counts.received[name] += len(data)
        return pickle.loads(data)

    def _fill(self, name, array, values):
        self._counts.received[name] += array.nbytes
        array[...] = values

    def Get_rank(self):
        return self._rank

    def Get_size(self):
        return self._world.size

    def Split_type(self, _):
        def split(nodes):
            parts = {node: _World(n, self._world.turns) for node, n in Counter(nodes).items()}
            return [(parts[node], nodes[:rank].count(node)) for rank, node in enumerate(nodes)]

        return Communicator(*self._meet("Split_type", self._node, split), self._counts, self._node)

    def Free(self):
        pass

    def Barrier(self):
        self._to_all("Barrier", None, len)

    def Allreduce(self, _, array):
        self._counts.sent += array.nbytes
        self._fill("Allreduce", array, self._to_all("Allreduce", array, sum))

    def Bcast(self, array):
        self._fill("Bcast", array, self._to_all("Bcast", array, lambda offers: offers[0].copy()))

    def bcast(self, value):
        mine = self._packed(value) if self._rank == 0 else None
        data = self._to_all("bcast", mine, lambda offers: offers[0])
        return value if self._rank == 0 else self._unpacked("bcast", data)

    def allgather(self, value):
        everyone = self._to_all("allgather", self._packed(value), tuple)
        self._counts.received["allgather"] += sum(map(len, everyone))
        return list(map(pickle.loads, everyone))

    def gather(self, value):
        everyone = self._to_all("gather", self._packed(value), tuple)
        return None if self._rank else [self._unpacked("gather", data) for data in everyone]

    def scatter(self, values):
        mine = None if self._rank else [self._packed(value) for value in values]
        return self._unpacked("scatter", self._meet("scatter", mine, lambda offers: offers[0]))

    def alltoall(self, values):
        def deal(offers):
            return [pickle.dumps(list(column), 5) for column in zip(*offers, strict=True)]

        self._packed(values)
        return self._unpacked("alltoall", self._meet("alltoall", values, deal))

    def Alltoall(self, outgoing, incoming):
        def deal(offers):
            return np.stack([np.reshape(offer, (len(offers), -1)) for offer in offers], axis=1)

        self._counts.sent += outgoing.nbytes
        values = self._meet("Alltoall", outgoing, deal)
        self._fill("Alltoall", incoming, values.reshape(incoming.shape))

    def Alltoallv(self, outgoing, incoming):
        def deal(offers):
            sent = np.array([out[1] for out, _ in offers])
            assert np.array_equal(sent.T, [into[1] for _, into in offers]), "the counts disagree"
            sources, targets = sent.cumsum(1) - sent, sent.cumsum(0) - sent
            for i, j in zip(*sent.nonzero(), strict=True):
                parcel = offers[i][0][0][sources[i, j] : sources[i, j] + sent[i, j]]
                offers[j][1][0][targets[i, j] : targets[i, j] + len(parcel)] = parcel
            return offers

        self._counts.sent += int(np.sum(outgoing[1]))
        self._counts.received["Alltoallv"] += int(np.sum(incoming[1]))
        self._meet("Alltoallv", (outgoing, incoming), deal)

    def send(self, value, rank, tag):
        self._world.inboxes[self._rank, rank].put(self._packed(value))

    def recv(self, source, tag):
        return self._unpacked("recv", self._world.inboxes[source, self._rank].get())


def run_job(ranks, function, ranks_per_node=16, node_memory=2**37):
    """Call `function(team)` on every rank, and raise the first failure."""
    job, turns = Job([None] * ranks, [Counts() for _ in range(ranks)]), _Turns()
    world, gates = _World(ranks, turns), [turns.new_gate() for _ in range(ranks)]
    turns.ready.extend(gates)

    def run_rank(rank):
        counts = job.counts[rank]

        def count_call(frame, event, argument):
            counts.calls += event in ("call", "c_call")

        gates[rank].acquire()
        sys.setprofile(count_call if rank in (0, ranks - 1) else None)
        try:
            comm = Communicator(world, rank, counts, rank // ranks_per_node)
            job.answers[rank] = function(team_module.Team(comm))
        except BaseException as error:
            turns.failures.append(error)
        turns.hand_over()

    team_module.allow_many_descriptors()
    with ExitStack() as stack:
        for change in _changes(job, ranks_per_node, node_memory):
            stack.enter_context(change)
        threads = [threading.Thread(target=run_rank, args=[r], daemon=True) for r in range(ranks)]
        before = _system_counts()
        for thread in threads:
            thread.start()
        turns.hand_over()
        for thread in threads:
            thread.join()
        job.system = {name: count - before[name] for name, count in _system_counts().items()}
    if turns.failures:
        raise turns.failures[0]
    return job


def _changes(job, ranks_per_node, node_memory):
    """What it takes for a thread to pass for a process with one core."""

    def counted(name, transfers):
        call = getattr(os, name)

        def counting(descriptor, data, offset):
            answer = call(descriptor, data, offset)
            transfers.append((offset, len(answer) if name == "pread" else answer))
            return answer

        return patch.object(os, name, counting)

    def get_unlocked(self, instance, owner=None):
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))

    yield threadpool_limits(1)
    yield patch.object(pkl5, "Intracomm", lambda comm: comm)
    yield patch.object(
        team_module.Team, "guarded", lambda _: nullcontext()
    )  # `run_job` raises the failure
    yield patch.object(machine, "usable_cores", lambda: frozenset(range(ranks_per_node)))
    yield patch.object(machine, "usable_memory", lambda: node_memory)
    # Python 3.11 holds one lock for all instances, which a rank would keep during a collective.
    yield patch.object(cached_property, "__get__", get_unlocked)
    yield from (counted(name, job.reads) for name in ("pread", "preadv"))
    yield from (counted(name, job.writes) for name in ("pwrite", "pwritev"))


def _system_counts():
    path = Path("/proc/self/io")
    lines = path.read_text().splitlines() if path.exists() else []
    return {name: int(count) for name, count in (line.split(":") for line in lines)}
