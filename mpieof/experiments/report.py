"""The table that compares runs."""

from mpieof.experiments.history import Run
from mpieof.runtime.sizes import format_size

_LEGEND = (
    "Times are seconds on the slowest rank; waiting is the median rank's share in collectives.\n"
    "σ error: the largest relative difference from an exact run on the same matrix."
)


def phases_of(runs: list[Run]) -> list[str]:
    """Every phase, in the order in which the longest runs met them."""
    longest_first = sorted(runs, key=lambda run: -len(run.seconds))
    return list(dict.fromkeys(phase for run in longest_first for phase in run.seconds))


def tabulate(runs: list[Run]) -> str:
    """A row for each run, and the causes of those that failed."""
    phases, references = phases_of(runs), _references(runs)
    totals = ["total", "waiting", "passes", "memory", "residual", "σ error"]
    rows = [["run", "status", "ranks", *phases, *totals]]
    for run in runs:
        rows.append(
            [
                run.name,
                run.status,
                str(run.ranks),
                *(f"{run.seconds[p]:.2f}" if p in run.seconds else "-" for p in phases),
                f"{run.total:.2f}",
                f"{run.waiting / run.total:.0%}" if run.total else "-",
                str(run.passes),
                format_size(run.peak_memory) if run.peak_memory else "-",
                "-" if run.residual is None else f"{run.residual:.1e}",
                _error(run, references.get(run.matrix)),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    failures = [f"{run.name} failed: {run.error}" for run in runs if run.error]
    return "\n".join([*lines, "", _LEGEND, *failures])


def _references(runs: list[Run]) -> dict[str, list[float]]:
    """The longest list of singular values of each matrix from a method that converges."""
    converged = [run for run in runs if run.settings.get("method") != "randomized"]
    converged.sort(
        key=lambda run: (len(run.singular_values), run.settings.get("method") == "exact")
    )
    return {run.matrix: run.singular_values for run in converged}


def _error(run: Run, reference: list[float] | None) -> str:
    if run.settings.get("method") != "randomized" or not run.singular_values or not reference:
        return "-"
    pairs = list(zip(run.singular_values, reference, strict=False))
    error = max(abs(value / true - 1) for value, true in pairs)
    partial = f" (first {len(pairs)})" if len(pairs) < len(run.singular_values) else ""
    return f"{error:.1e}{partial}"
