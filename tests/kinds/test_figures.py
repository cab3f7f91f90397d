"""All that each kind's chart says is drawn."""

import numpy as np
import pytest
from oracle import whole
from test_contract import CASES

from mpieof.kinds.table import KINDS, kind_of


def shown(axes):
    """The distinct values of a map or a line."""
    values = axes.collections[0].get_array() if axes.collections else axes.lines[1].get_ydata()
    return np.unique(np.ma.masked_invalid(values).compressed())


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_drawn(team, tmp_path, kind):
    result = next(case for case in CASES if case.kind == kind).run(team, tmp_path)
    chart, figure = kind_of(result).plot(result, [0]), result.plot(modes=1)
    (row,) = chart.rows
    maps = [whole(team, picture.values) for picture in row.pictures]
    marked = [
        each.stippled is not None and whole(team, each.stippled).any() for each in row.pictures
    ]
    if figure is None:
        return
    plots = {axes.get_title("left").replace("\n", " "): axes for axes in figure.axes}
    for picture, values, dots in zip(row.pictures, maps, marked, strict=True):
        parts = {"": values}
        if np.iscomplexobj(values):
            parts = {": amplitude": abs(values), ": phase": np.angle(values, deg=True)}
        for suffix, part in parts.items():
            axes = plots.pop(picture.title + suffix)
            np.testing.assert_allclose(shown(axes), np.unique(part[~np.isnan(part)]), atol=1e-4)
            assert any(line.get_label() == "_stippling" for line in axes.lines) == dots
    series = np.concatenate(list(row.curves.series.values()))
    extremes = np.r_[series.real, series.imag]
    limits = plots.pop(row.curves.title).dataLim.intervaly
    np.testing.assert_allclose(limits, [extremes.min(), extremes.max()], rtol=1e-6)
    if spectrum := chart.spectrum:
        axes = plots.pop(spectrum.title)
        np.testing.assert_allclose([bar.get_height() for bar in axes.patches], spectrum.values)
        if spectrum.interval:
            ends = [line[:, 1] for line in axes.collections[0].get_segments()]
            np.testing.assert_allclose(np.transpose(ends), spectrum.interval)
    assert not plots
