"""Another field on the PCs of ordinary EOFs. The oracle fits one point at a time."""

import numpy as np
from cases_pca import MATRIX, USED, dense_modes, run
from fields import MONTHS, TIMES, ocean, write_field
from kind_case import Case
from oracle import prepared
from scipy import stats

RAIN = ocean(1) + ocean()


def persistence(series):
    centred = series - np.nanmean(series)
    lagged = np.nanmean(centred[1:] * centred[:-1]) * (len(series) - 1)
    return lagged / (np.nanmean(centred**2) * len(series))


def line(pc, row):
    """Slope, correlation and p-value."""
    if (n := (valid := ~np.isnan(row)).sum()) == 0:
        return np.nan, np.nan, np.nan
    fit, both = stats.linregress(pc[valid], row[valid]), persistence(pc) * persistence(row)
    freedom = min(n, n * (1 - both) / (1 + both)) - 2
    t = fit.rvalue * np.sqrt(freedom / (1 - fit.rvalue**2))
    return fit.slope, fit.rvalue, 2 * stats.t.sf(abs(t), freedom)


def regressed(team, directory, **resources):
    rain = write_field(team, directory / "rain.nc", rain=RAIN)
    return run(team, directory).regress(rain, **resources)


def expected():
    pcs, anomalies = dense_modes(MATRIX)["pcs"], np.full(RAIN.shape, np.nan)
    pcs, anomalies[USED] = pcs / pcs.std(axis=0, ddof=1), prepared(RAIN[USED], MONTHS, times=TIMES)
    maps = np.transpose([[line(pc, row) for pc in pcs.T] for row in anomalies])
    return dict(zip(["regression", "correlation", "p_value"], maps, strict=True), pcs=pcs)


CASES = [Case("regress", "regression", regressed, expected, lacks=("project", "reconstruct"))]
