"""Sweeps over options other than the method and k."""

import json

import numpy as np
import pytest
from cf_files import noise, regular
from sweeps import events, stored
from test_experiments import identities, run_text

import mpieof
from mpieof.experiments import run
from mpieof.experiments.history import find_logs, read_runs
from mpieof.parallel.team import Team

DATA = noise(70, 4, 6)


@pytest.fixture
def readings(monkeypatch):
    """Grows by one at each reading of the data."""
    calls, prepare = [], run.prepare
    monkeypatch.setattr(run, "prepare", lambda *given: calls.append(1) or prepare(*given))
    return calls


def test_each_experiment_equals_its_own_pca(team, tmp_path, readings):
    path = team.on_root(lambda: regular(tmp_path / "a.nc", DATA))
    text = """name = "x"\ninputs = "a.nc"\nk = 2\n[sweep]\nhilbert = [true, false]
    select = { north = "lat=0:90", south = "lat=-90:0" }"""
    run_text(team, tmp_path, text)
    assert len(readings) == 2
    for region, term in {"north": "lat=0:90", "south": "lat=-90:0"}.items():
        for hilbert in (False, True):
            name = f"x-hilbert={str(hilbert).lower()}-{region}-exact-2.nc"
            found = mpieof.load(tmp_path / "data" / name, comm=team)
            alone = mpieof.pca(path, 2, select=term, hilbert=hilbert, comm=team)
            np.testing.assert_allclose(found.pcs, alone.pcs, atol=1e-6 * np.abs(alone.pcs).max())
            assert found.inputs == alone.inputs == (path,)
    said = run_text(team, tmp_path, text.replace("{", '{ all = "lat=-90:90",'))
    assert (said.count("skipped"), len(readings)) == (4, 3)


def test_an_empty_region_leaves_the_others_their_turn(team, tmp_path):
    team.on_root(lambda: regular(tmp_path / "a.nc", DATA))
    text = 'name = "x"\ninputs = "a.nc"\nsweep.select = { pole = "lat=85:90", rest = "lat=:85" }'
    with pytest.raises(mpieof.InputError, match=r"1 of 2 .* x-pole-exact-10: .*lat=85:90"):
        run_text(team, tmp_path, text)
    team.barrier()
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["x-rest-exact-10.nc"]
    assert events(tmp_path / "eventLogs/x-pole-exact-10.jsonl")[-1]["event"] == "failure"


def test_patterns_are_members_and_a_reference_is_fingerprinted(tmp_path):
    for name, values in zip(["a1", "a2", "b1", "b2"], np.split(DATA[:68], 4), strict=True):
        days = "time", np.arange(17.0) + 17 * int(name[1]), {"units": "days since 2000-01-01"}
        regular(tmp_path / f"{name}.nc", values, time=days)

    def make_reference(k):
        mpieof.pca(tmp_path / "a1.nc", k, comm=Team()).save(tmp_path / "ref.nc", overwrite=True)

    text = 'inputs = ["a?.nc", "b?.nc"]\nsamples = "files"\nk = 2\nalign_to = "ref.nc"'
    make_reference(2)
    run_text(Team(), tmp_path, text)
    assert stored(tmp_path / "data/mpieof-exact-2.nc", "pcs").shape == (2, 34, 2)
    before = identities(tmp_path)
    assert "skipped" in run_text(Team(), tmp_path, text)
    make_reference(3)
    with pytest.raises(mpieof.InputError, match="other align_to"):
        run_text(Team(), tmp_path, text)
    assert identities(tmp_path) == before


@pytest.mark.parametrize("gap", [False, True])
def test_older_logs_are_of_the_same_matrix_unless_gaps_changed_it(tmp_path, gap):
    values = DATA.copy()
    values[3, 1, 1] = np.nan if gap else 1
    regular(tmp_path / "a.nc", values)
    run_text(Team(), tmp_path, 'name = "new"\ninputs = "a.nc"')
    start = events(tmp_path / "eventLogs/new-exact-10.jsonl")[0]
    for option in ("gaps", "harmonics", "samples", "recipe", "hilbert", "remove"):
        del start["settings"]["fingerprint"][option]
    (tmp_path / "eventLogs/old.jsonl").write_text(json.dumps(start))
    new, old = read_runs(find_logs([tmp_path / "eventLogs"]))
    assert (new.matrix != old.matrix) == gap
