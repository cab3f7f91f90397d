"""Large arrays held once on each node."""

import mmap
import sys

import numpy as np
import pytest

from mpieof.parallel import sharing
from mpieof.parallel.team import Team

LARGE = np.arange(70_001.0)


def backing(array):
    while (base := getattr(array, "base", getattr(array, "obj", None))) is not None:
        array = base
    return array


@pytest.mark.parametrize("ranks_a_node", [1, 2, 99])
def test_every_rank_gets_the_value_and_may_change_its_own(team, monkeypatch, ranks_a_node):
    if team.sum(team.node):
        pytest.skip("the ranks are on several real nodes")
    monkeypatch.setattr(Team, "node", team.rank - team.rank % ranks_a_node)
    value = sharing.once_a_node(team, lambda: ["a", +LARGE, LARGE[:3], (2 * LARGE).astype("i4")])
    value[1][team.rank] = -1
    team.barrier()
    assert np.flatnonzero(value[1] != LARGE).tolist() == [team.rank]
    assert (value[0], value[3][-1]) == ("a", 140_000)
    shared = team.size > 1 and sys.platform == "linux"
    assert isinstance(backing(value[3]), mmap.mmap) == shared


def test_ranks_that_cannot_reach_the_memory_get_a_copy(team, monkeypatch):
    if team.rank == team.size - 1:
        monkeypatch.setattr(sharing, "_mapped", lambda *_: None)
    np.testing.assert_array_equal(sharing.once_a_node(team, LARGE.copy), LARGE)
