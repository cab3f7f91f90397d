"""More ranks than `mpirun` can start here. tests/cluster/scale_checks.py goes on to 960."""

import pytest
from standin import run_job
from sweeps import stored, write_matrix

import mpieof


def test_ranks_on_several_nodes_give_lapacks_answer(tmp_path):
    sigma = write_matrix(tmp_path / "a.h5")

    def analyse(team):
        mpieof.pca(tmp_path / "a.h5", 3, comm=team).save(tmp_path / "a.nc")
        return team.node

    job = run_job(37, analyse)
    assert sorted(set(job.answers)) == [0, 16, 32]
    assert stored(tmp_path / "a.nc") == pytest.approx(sigma[:3], rel=1e-10)


def test_a_summary_costs_the_other_ranks_no_more_in_a_larger_job():
    few, many = (run_job(ranks, lambda team: team.combine(team.rank, max)) for ranks in (16, 48))
    assert many.answers == [47] * 48
    assert many.counts[-1].received["bcast"] == few.counts[-1].received["bcast"]
    assert not many.counts[-1].received["gather"]


def test_the_stand_in_tells_of_a_hang():
    with pytest.raises(AssertionError, match="2 ranks would wait for ever"):
        run_job(3, lambda team: team.is_root or team.barrier())
