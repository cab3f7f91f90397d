"""Anomalies, trends and scales: found for a few rows at a time, taken out, and put back."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

_ROUNDING = 64 * np.finfo(float).eps


@dataclass
class Statistics:
    """What preparation found at each point. The points are the last axis."""

    mean: np.ndarray
    scale: np.ndarray  # what the anomaly was divided by
    climatology: np.ndarray | None = None  # (season, points), in the data's units
    trend: np.ndarray | None = None  # (2, points): the line at elapsed time 0, and its slope

    def arrays(self) -> dict[str, np.ndarray]:
        """The statistics that there are, by name."""
        named = {part.name: getattr(self, part.name) for part in fields(self)}
        return {name: array for name, array in named.items() if array is not None}

    def __getitem__(self, points: Any) -> "Statistics":
        return Statistics(**{name: array[..., points] for name, array in self.arrays().items()})

    def __setitem__(self, points: Any, other: "Statistics") -> None:
        for name, array in self.arrays().items():
            array[..., points] = getattr(other, name)


@dataclass(frozen=True)
class Recipe:
    """How rows become anomalies, along one time axis. Rows are (points, steps) arrays."""

    centred: bool  # whether the mean, or the climatology if there are seasons, is taken out
    seasons: np.ndarray | None  # each step's row of the climatology
    elapsed: np.ndarray | None  # each step's time, if a trend is taken out
    standardize: bool

    @cached_property
    def _by_season(self) -> "_Seasons":
        return _Seasons(np.asarray(self.seasons))

    @cached_property
    def _lines(self) -> "_Lines":
        return _Lines(np.asarray(self.elapsed))

    def blank(self, points: int) -> Statistics:
        """Statistics that are all NaN."""

        def unknown(*leading: int) -> np.ndarray:
            return np.full((*leading, points), np.nan)

        climatology = None if self.seasons is None else unknown(self.seasons.max() + 1)
        trend = None if self.elapsed is None else unknown(2)
        return Statistics(unknown(), unknown(), climatology, trend)

    def fit(self, rows: np.ndarray, gappy: bool, precision: float) -> tuple[Statistics, np.ndarray]:
        """Turn float64 rows into their anomalies, which are zero in gaps, but not yet scaled.

        `precision` is the relative rounding of the stored values. Returns the statistics and each
        row's sum of squares.
        """
        valid, counts = None, np.full(len(rows), float(rows.shape[1]))
        if gappy:
            missing = np.isnan(rows)
            np.copyto(rows, 0, where=missing)
            valid = np.subtract(1.0, missing)
            counts = valid.sum(axis=1)

        def subtract(values: np.ndarray) -> None:
            np.subtract(rows, values, out=rows)
            if valid is not None:
                np.multiply(rows, valid, out=rows)

        found = Statistics(rows.sum(axis=1) / counts, np.ones(len(rows)))
        level = np.abs(found.mean)  # the size of what is subtracted, whose rounding stays behind
        if self.centred:
            subtract(found.mean[:, None])
        if self.seasons is not None:
            cycle = self._by_season.means(rows, valid)
            subtract(cycle.take(self.seasons, axis=1, mode="clip"))
            found.climatology = cycle.T + found.mean
            level += np.abs(cycle).max(axis=1)
        if self.elapsed is not None:
            found.trend = self._lines.through(rows, valid)
            subtract(found.trend.T @ self._lines.basis)
            level += np.abs(found.trend[1]) * self._lines.reach

        squares = np.vecdot(rows, rows)
        # A constant is stored exactly, but a straight line only to the precision of the file.
        noise = _ROUNDING if self.elapsed is None else max(_ROUNDING, precision / 3)
        if (still := np.sqrt(squares / counts) <= noise * level).any():
            rows[still] = squares[still] = 0
        if self.standardize:
            found.scale[~still] = np.sqrt(squares / np.maximum(counts - 1, 1))[~still]
        return found, squares

    def baseline(self, found: Statistics, steps: slice | np.ndarray) -> np.ndarray:
        """What was subtracted at some steps: (steps, points), or (1, points) if it is constant."""
        line = self.line(found)
        total = line if self.elapsed is None else self._lines.basis[:, steps].T @ line
        return total if self.seasons is None else total + self.cycle(found, steps)

    def line(self, found: Statistics) -> np.ndarray:
        """The baseline less its `cycle`: (terms, points) factors of 1 and, if any, of time."""
        mean = found.mean * (self.centred and self.seasons is None)
        return (
            mean[None] if found.trend is None else np.stack([found.trend[0] + mean, found.trend[1]])
        )

    def line_terms(self, steps: int) -> np.ndarray:
        """(terms, steps): what the factors of `line` multiply."""
        return np.ones((1, steps)) if self.elapsed is None else self._lines.basis

    def cycle(self, found: Statistics, steps: slice | np.ndarray) -> np.ndarray:
        """(steps, points) values of the climatology, for a recipe that has one."""
        return np.asarray(found.climatology)[np.asarray(self.seasons)[steps]]


class _Seasons:
    """The steps of each calendar month or day."""

    def __init__(self, seasons: np.ndarray) -> None:
        self._order, self._sizes = np.argsort(seasons, kind="stable"), np.bincount(seasons)
        self._starts = np.cumsum(self._sizes) - self._sizes

    def means(self, rows: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        """(points, season) means of the valid values; zero for a season that has none."""
        return self._sums(rows) / (self._sizes if valid is None else self._sums(valid).clip(1))

    def _sums(self, rows: np.ndarray) -> np.ndarray:
        return np.add.reduceat(rows.take(self._order, axis=1, mode="clip"), self._starts, axis=1)


class _Lines:
    """Straight lines against time, each as its value at time 0 and its slope."""

    def __init__(self, elapsed: np.ndarray) -> None:
        self.basis, self.reach = np.stack([np.ones_like(elapsed), elapsed]), np.ptp(elapsed) / 2
        self._middle = elapsed.mean()
        self._powers = (elapsed - self._middle) ** np.arange(3)[:, None]
        self._totals = self._powers.sum(axis=1)

    def through(self, rows: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
        """(2, points) least-squares lines through the valid values."""
        counts, time_sum, square_sum = self._totals if valid is None else self._powers @ valid.T
        centre, mean = time_sum / counts, rows @ self._powers[0] / counts
        spread = square_sum - time_sum * centre
        spread = np.where(spread > 1e-12 * square_sum, spread, np.inf)
        slope = (rows @ self._powers[1] - time_sum * mean) / spread
        return np.stack([mean - slope * (centre + self._middle), slope])
