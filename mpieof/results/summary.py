"""What was read and done, in words from which a methods paragraph can be written."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mpieof.options import Options
from mpieof.preparation.pipeline import Prepared
from mpieof.readers.source import Source
from mpieof.results.decomposition import Decomposition
from mpieof.runtime.sizes import counted, format_size
from mpieof.svd.methods import SOLVERS

_ANOMALIES = {
    "mean": "each point's time mean removed",
    "monthly": "each point's monthly climatology removed",
    "daily": "each point's daily climatology removed",
    "none": "none: variance means the mean square",
}
_MODES_SHOWN = 25
# A PC is the seasonal cycle if calendar months account for this much of its variance.
_SEASONAL_SHARE = 0.75


def notes_on(prepared: Prepared, options: Options, passes: int) -> list[tuple[str, str]]:
    """(heading, text) lines on an analysis by `options.method`, which took `passes`."""
    data, matrix, time = prepared.data, prepared.matrix, prepared.time
    several = len(data.sources) > 1
    notes = [("Input", data.name), *(("Variable", _variable(source)) for source in data.sources)]
    if time.dim != "column":
        notes.append(("Period", time.describe()))
    notes += [*data.notes, ("Gaps", _gaps(prepared.counts, options))]
    steps = [_ANOMALIES[options.anomaly]]
    if options.detrend and options.anomaly == "none":  # the line goes through the mean
        steps = [_ANOMALIES["mean"]]
    steps += ["linear trend removed"] * options.detrend
    steps += ["divided by the standard deviation"] * options.standardize
    steps += ["each variable scaled to total variance 1"] * prepared.equalized
    notes.append(("Anomaly", "; ".join(steps)))
    for source, weighting in zip(data.sources, data.weightings, strict=True):
        notes.append(("Weights", f"{source.name}: " * several + weighting.description))
    size = f"{matrix.dtype}, {format_size(matrix.nbytes)} on {counted(matrix.team.size, 'rank')}"
    if matrix.streamed_bytes:
        size += f"; {format_size(matrix.streamed_bytes)} streamed from disk"
    shape = f"{counted(matrix.shape[0], 'point')} × {counted(time.size, 'step')}"
    title = SOLVERS[options.method].title.format(**asdict(options))
    method = f"{options.method} ({title}), {counted(passes, 'pass')}"
    notes += [("Matrix", f"{shape}, {size}"), ("Method", method)]
    if matrix.kernel_failures:
        why = f"the kernel could not be built ({min(matrix.kernel_failures)})"
        notes.append(("Products", f"by NumPy, which is slower: {why}"))
    return notes


def _variable(source: Source) -> str:
    units = f" ({source.attrs['units']})" if source.attrs.get("units") else ""
    sizes = zip(source.grid.dims, source.grid.shape, strict=True)
    return f"{source.name}{units}, " + (" × ".join(f"{d} {n:,}" for d, n in sizes) or "one point")


def _gaps(counts: dict[str, int], options: Options) -> str:
    limit = f"{100 * options.max_missing:g}%"
    wording = {
        "steps_without_data": ("step", "without data dropped"),
        "points_without_data": ("point", "without data dropped"),
        "points_with_too_many_gaps": ("point", f"missing over {limit} of the steps dropped"),
        "points_without_weight": ("point", "of no weight dropped"),
        "values_out_of_range": ("value", "outside the valid range rejected"),
        "gaps_filled": ("gap", "filled with zero anomaly"),
    }
    said = [
        f"{counted(counts[k], noun)} {fate}" for k, (noun, fate) in wording.items() if counts[k]
    ]
    return "; ".join(said) or "none"


def phase_line(phases: list[dict[str, Any]]) -> str:
    """The slowest rank's time in each phase, and the fullest rank's memory."""
    times = ", ".join(f"{phase['phase']} {phase['seconds']['max']:.2f} s" for phase in phases)
    peak = format_size(max(phase["peak_memory"]["max"] for phase in phases))
    return f"{'Time':<9}{times}; peak memory {peak} a rank"


def summarize(result: Decomposition, phases: list[dict[str, Any]] | None = None) -> str:
    """The notes, the table of modes, and the time by phase."""
    lines = [f"{heading:<8} {text}" for heading, text in result.notes]
    lines += ["", *_table(result)]
    found, asked = len(result.singular_values), result.settings["k"]
    if found < asked and not result.rotated:
        lines.append(f"The data has only {counted(found, 'mode')}, not the {asked} asked for.")
    if _leads_with_the_seasons(result):
        lines.append("Mode 1 is the seasonal cycle. To take that out, give --anomaly monthly.")
    return "\n".join([*lines, "", phase_line(phases)] if phases else lines)


def _leads_with_the_seasons(result: Decomposition) -> bool:
    """Whether the data is monthly, and the first PC is mostly a function of the calendar month."""
    years, pc = result.time.years(), result.pcs[:, 0]
    if result.options.anomaly != "mean" or years is None:
        return False
    if not 0.9 < 12 * np.median(np.diff(np.sort(years))) < 1.1:
        return False
    _, months, sizes = np.unique(
        result.time.seasons("monthly"), return_inverse=True, return_counts=True
    )
    if len(pc) - len(sizes) < 12:  # so few steps could repeat themselves by chance
        return False
    rest = pc - (np.bincount(months, pc) / sizes)[months]
    return bool(rest @ rest / (len(pc) - len(sizes)) < (1 - _SEASONAL_SHARE) * pc.var(ddof=1))


def _table(result: Decomposition) -> list[str]:
    percent, variance = 100 * result.explained_variance_ratio, result.explained_variance
    columns = {
        "mode": (range(1, len(percent) + 1), "d"),
        "explained %": (percent, ".2f"),
        "cumulative %": (np.cumsum(percent), ".2f"),
        "variance": (variance, ".6g"),
    }
    blurred = np.zeros(len(percent), bool)
    if (error := result.explained_variance_error) is not None and result.residual is not None:
        rounded = [float(f"{value:.3g}") for value in error]  # to be spelt like the variance
        columns |= {"± error": (rounded, ".6g"), "residual": (result.residual, ".1e")}
        blurred[:-1] = -np.diff(variance) < error[:-1]
        if (following := result.next_singular_value) is not None:
            blurred[-1] = variance[-1] - following**2 / (result.time.size - 1) < error[-1]
    texts = [
        [name, *(format(x, style) for x in values)] for name, (values, style) in columns.items()
    ]
    widths = [max(map(len, column)) for column in texts]
    rows = ["  ".join(map(str.rjust, row, widths)) for row in zip(*texts, strict=True)]
    rows = [row + "  *" * int(mark) for row, mark in zip(rows, [False, *blurred], strict=True)]
    if len(percent) > _MODES_SHOWN:
        rows[_MODES_SHOWN - 1 : -1] = ["   …"]
    if blurred.any():
        rows.append("* Not distinct from the next mode, by North's rule of thumb.")
    return rows
