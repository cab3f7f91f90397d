"""Every kind of result against a dense oracle: resident and streamed, fresh and from its file.

A kind brings its cases as `CASES` in a file `cases_*.py` beside this one.
"""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from oracle import whole

import mpieof
from mpieof.errors import InputError
from mpieof.kinds.table import KINDS, kind_of

FILES = sorted(Path(__file__).parent.glob("cases_*.py"))
CASES = [case for file in FILES for case in import_module(file.stem).CASES]


def assert_close(values, expected, tolerance, name):
    expected = np.asarray(expected)
    assert np.shape(values) == expected.shape, name
    bound = tolerance * np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(values, expected, rtol=0, atol=bound, err_msg=name)


def assert_chart(result):
    chart = kind_of(result).plot(result, [0, result.modes - 1])
    assert len(chart.rows) == 2
    for row in chart.rows:
        assert row.pictures
        for picture in row.pictures:
            assert picture.values.shape == (len(picture.field.points),)
            assert np.nanmax(np.abs(whole(result.team, picture.values))) > 0
        for series in row.curves.series.values() if row.curves else ():
            assert series.shape == (chart.samples.size,)
    if chart.spectrum:
        assert np.shape(chart.spectrum.values) == (result.modes,)


def assert_commands(result, case, directory):
    for command, arguments in {"project": [directory / "none.nc"], "reconstruct": []}.items():
        if command in case.lacks:
            with pytest.raises(InputError, match="has no meaning"):
                getattr(result, command)(*arguments)
        else:
            kind_of(result).require(command)
    if case.projects:
        pcs = result.project(directory / case.projects)
        assert_close(pcs, result.pcs, case.tolerance, "project")
    if "reconstruct" not in case.lacks:
        field = whole(result.team, result.reconstruct().T)
        assert len(field) == result.samples.size
        assert np.isfinite(field).any()


def test_every_kind_has_a_case():
    assert {case.kind for case in CASES} == set(KINDS)


@pytest.mark.parametrize("streamed", [False, True], ids=["resident", "streamed"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_kind(team, tmp_path, case, streamed):
    resources = {"memory": 2**12, "scratch": tmp_path} if streamed else {}
    fresh, expected = case.run(team, tmp_path, **resources), case.expected()
    assert fresh.kind == case.kind
    assert ("streamed from disk" in repr(fresh)) == streamed
    fresh.save(tmp_path / "result.nc")
    loaded = mpieof.load(tmp_path / "result.nc")
    assert repr(loaded) == repr(fresh)
    for result in fresh, loaded:
        for name, values in expected.items():
            found = getattr(result, name)
            is_map = name not in result.arrays and name not in result.attrs
            assert_close(whole(team, found) if is_map else found, values, case.tolerance, name)
        assert_chart(result)
        assert_commands(result, case, tmp_path)
