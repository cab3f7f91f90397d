"""What was read and done, in words from which a methods paragraph can be written."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import groupby

import numpy as np

from mpieof.climate.samples import Samples
from mpieof.loading.loaded import Loaded
from mpieof.options import Options
from mpieof.preparation.base_period import base_of
from mpieof.preparation.pipeline import Prepared
from mpieof.readers.source import Source
from mpieof.results.signs import landmarks
from mpieof.runtime.sizes import counted, format_size
from mpieof.svd.methods import SOLVERS

Notes = list[tuple[str, str]]
Columns = Mapping[str, tuple[Iterable[float], str]]  # by heading: the values and their format

_MODES_SHOWN = 25


def input_notes(loaded: Loaded, samples: Samples, options: Options, gaps: str) -> Notes:
    """(heading, text) lines on what was read, and what the steps and `gaps` say was done to it."""
    data = loaded.input
    notes = [("Input", data.name), *(("Variable", _variable(source)) for source in data.sources)]
    if options.recipe:
        notes.append(("Recipe", f"{options.recipe}: {options.recipe_words}"))
    if samples.time.dim != "column":
        notes.append(("Period", samples.time.describe()))
    if samples.members.dims:
        notes.append(("Samples", samples.describe()))
    if options.base_period:
        period = samples.take(np.arange(samples.size)[base_of(options, samples)]).time.describe()
        notes.append(("Base", f"fitted on {period}; the other steps are projected"))
    notes += data.notes
    by_steps = [("Gaps", _gaps(loaded.counts, options, gaps)), *loaded.notes]
    for heading, lines in groupby(by_steps, lambda note: note[0]):
        notes.append((heading, "; ".join(text for _, text in lines if text) or "none"))
    return notes


def preparation_notes(prepared: Prepared, options: Options) -> Notes:
    """Lines on how a matrix came about."""
    loaded, matrix = prepared.loaded, prepared.matrix
    data, samples = loaded.input, loaded.samples
    # The step that estimates gaps has its own words for them.
    fate = "filled with zero anomaly" if options.gaps == "zero" else ""
    notes = input_notes(loaded, samples, options, fate)
    for source, weighting in zip(data.sources, data.weightings, strict=True):
        whose = f"{source.name}: " * (len(data.sources) > 1)
        notes.append(("Weights", whose + weighting.description))
    size = size_words(matrix.team.size, matrix.nbytes, matrix.streamed_bytes)
    columns = counted(samples.size, "sample" if samples.members.dims else "step")
    shape = f"{counted(matrix.shape[0], 'point')} × {columns}"
    return [*notes, ("Matrix", f"{shape}, {matrix.dtype}, {size}")]


def size_words(ranks: int, nbytes: int, streamed: int) -> str:
    """How large some rows are, and where they are held."""
    words = f"{format_size(nbytes)} on {counted(ranks, 'rank')}"
    return words + f"; {format_size(streamed)} streamed from disk" * bool(streamed)


def sign_notes(options: Options) -> Notes:
    """A line on the modes' signs, if the options gave them a meaning."""
    if options.positive_at:
        return [("Signs", f"positive at the point nearest to {_place(*options.positive_at)}")]
    if options.align_to:
        return [("Signs", f"as in {options.align_to}")]
    rules = [
        f"mode {mode} is {'positive' if sign > 0 else 'negative'} at {_place(lat, lon)}"
        for mode, (lat, lon, sign) in enumerate(landmarks(options)[: options.k], start=1)
    ]
    order = "; mode 1 is the stronger at its place, whatever their variances" * (len(rules) > 1)
    return [("Signs", f"in the first variable, {' and '.join(rules)}{order}")] if rules else []


def _place(lat: float, lon: float) -> str:
    east = (lon + 180) % 360 - 180
    return f"{abs(lat):g}°{'S' if lat < 0 else 'N'} {abs(east):g}°{'W' if east < 0 else 'E'}"


def method_notes(prepared: Prepared, method: str, options: Options) -> Notes:
    """Lines on the solver that has just finished."""
    matrix = prepared.matrix
    passes = sum(phase["passes"] for phase in matrix.team.phases[-2:])  # solve and finish
    title = SOLVERS[method].title.format(**vars(options))
    notes = [("Method", f"{method} ({title}), {counted(passes, 'pass')}")]
    if matrix.kernel_failures:
        why = f"the kernel could not be built ({min(matrix.kernel_failures)})"
        notes.append(("Products", f"by NumPy, which is slower: {why}"))
    return notes


def _variable(source: Source) -> str:
    units = f" ({source.attrs['units']})" if source.attrs.get("units") else ""
    sizes = zip(source.grid.dims, source.grid.shape, strict=True)
    return f"{source.name}{units}, " + (" × ".join(f"{d} {n:,}" for d, n in sizes) or "one point")


def _gaps(counts: Mapping[str, int], options: Options, fate_of_gaps: str) -> str:
    limit = f"{100 * options.max_missing:g}%"
    wording = {
        "steps_without_data": ("step", "without data dropped"),
        "points_without_data": ("point", "without data dropped"),
        "points_with_too_many_gaps": ("point", f"missing over {limit} of the steps dropped"),
        "points_without_weight": ("point", "of no weight dropped"),
        "values_out_of_range": ("value", "outside the valid range rejected"),
        "gaps_filled": ("gap", fate_of_gaps),
    }
    return "; ".join(
        f"{counted(counts[k], noun)} {fate}"
        for k, (noun, fate) in wording.items()
        if counts[k] and fate
    )


def table_of_modes(columns: Columns, marked: Sequence[bool] = ()) -> list[str]:
    """The lines of a table with a row for each mode. Some rows may be `marked` with a star."""
    texts = [
        [name, *(format(x, style) for x in values)] for name, (values, style) in columns.items()
    ]
    texts.insert(0, ["mode", *map(str, range(1, len(texts[0])))])
    widths = [max(map(len, column)) for column in texts]
    rows = ["  ".join(map(str.rjust, row, widths)) for row in zip(*texts, strict=True)]
    for row, mark in enumerate(marked, start=1):
        rows[row] += "  *" * int(mark)
    if len(rows) - 1 > _MODES_SHOWN:
        rows[_MODES_SHOWN - 1 : -1] = ["   …"]
    return rows


def note_lines(notes: Notes) -> list[str]:
    """Notes with their texts in one column."""
    return [f"{heading:<8} {text}" for heading, text in notes]


def as_html(notes: Notes, table: list[str]) -> str:
    """The summary for a notebook."""
    cell = '<{0} style="text-align: left; vertical-align: top">{1}</{0}>'.format
    rows = [f"<tr>{cell('th', escape(a))}{cell('td', escape(b))}</tr>" for a, b in notes]
    lines = escape("\n".join(table))
    return f'<div class="tex2jax_ignore"><table>{"".join(rows)}</table><pre>{lines}</pre></div>'
