"""Small records with any calendar, and their preparation, row by row, with cftime and NumPy."""

from dataclasses import dataclass, replace
from math import ceil

import cftime
import numpy as np
from cf_files import EAST, NORTH, bands, edges, write

UNITS = "days since 2000-01-01"
LAT, LON = np.array([-50.0, -15, 10, 30, 70]), np.arange(0.0, 360, 90)
YEAR = {"standard": 365.2425, "julian": 365.25, "noleap": 365, "all_leap": 366, "360_day": 360}


@dataclass
class Record:
    values: np.ndarray  # (member, step, lat, lon)
    ends: np.ndarray  # (step, 2), in days
    calendar: str

    @property
    def times(self):
        return self.ends.mean(axis=1)

    @property
    def dates(self):
        return cftime.num2date(self.times, UNITS, self.calendar)

    def day(self, year, month, day=1):
        year, month = year + (month - 1) // 12, (month - 1) % 12 + 1
        date = cftime.datetime(year, month, day, calendar=self.calendar)
        return float(cftime.date2num(date, UNITS, self.calendar))

    def at(self, steps):
        return replace(self, values=self.values[:, steps], ends=self.ends[steps])


def record(days, step=1.0, first=0, calendar="standard", members=1, gaps=0.0, seed=0):
    """Waves and noise on a cycle and a trend, as float32 holds them. One point is land."""
    random, starts = np.random.default_rng(seed), np.arange(first, first + days, step)
    t, shape = starts[:, None, None], (len(LAT), len(LON))
    values = (
        random.normal(size=(members, len(starts), *shape)) + random.normal(size=shape) * t / 900
    )
    for size, period in (5, 365), (3, 47), (2, 610), (1, 1):
        phase = random.uniform(0, 6, (members, 1, *shape))
        values += size * np.sin(2 * np.pi * t / period + phase)
    values[random.random(values.shape) < gaps] = np.nan
    values[:, :, 1, 2] = np.nan
    return Record(values.astype(np.float32).astype(float), np.c_[starts, starts + step], calendar)


def write_record(team, path, data, bounds=True, attrs=(), dtype=np.float32, storage=()):
    dims, values = "member time lat lon", data.values.astype(dtype)
    if len(values) == 1:
        dims, values = "time lat lon", values[0]
    time = {"units": UNITS, "calendar": data.calendar} | ({"bounds": "ends"} if bounds else {})
    variables = {
        "time": ("time", data.times if bounds else data.ends[:, 0], time),
        "ends": ("time two", data.ends) if bounds else None,
        "lat": ("lat", LAT, NORTH),
        "lon": ("lon", LON, EAST),
        "v": (dims, values, attrs, storage),
    }
    return team.on_root(lambda: write(path, **variables))


def time_means(data, resample=None, season=(), max_missing=0.1):
    periods = {}
    for step, date in enumerate(data.dates):
        year, month = date.year, date.month
        if resample == "daily":
            key = year, month, date.day, 0
        elif resample:
            key = (year, month, 1, 1) if resample == "monthly" else (year, 1, 1, 12)
        elif month in season:
            key = year - (month < season[0]), season[0], 1, len(season)
        else:
            continue
        periods.setdefault(key, []).append(step)
    means, ends = [], []
    for (year, month, day, months), steps in periods.items():
        start = data.day(year, month, day)
        stop = data.day(year, month + months) if months else start + 1
        if data.ends.min() <= start and stop <= data.ends.max():
            values, lengths = data.values[:, steps], np.ptp(data.ends[steps], axis=1)[:, None, None]
            valid = (~np.isnan(values) * lengths).sum(axis=1)
            enough = (valid > 0) & (stop - start - valid <= max_missing * (stop - start) + 1e-9)
            means.append(np.nansum(values * lengths, axis=1) / np.where(enough, valid, np.nan))
            ends.append((start, stop))
    return Record(np.stack(means, axis=1), np.array(ends), data.calendar)


def lanczos(short, long):
    """Weights that keep the periods between two numbers of steps, of which one may be None."""
    reach = max(long or short, 1.3 / (1 / short - 1 / long) if short and long else 0)
    j = np.arange(-ceil(reach), ceil(reach) + 1)

    def low_pass(period):
        weights = np.sinc(2 * j / period) * np.sinc(j / j[-1])
        return weights / weights.sum()

    return (low_pass(short) if short else j == 0) - (low_pass(long) if long else 0.0)


def _less_fit(values, terms, base):
    """(member, step, …) values less each point's least-squares fit by (step, term) series."""
    rest = values.copy()
    for point in np.ndindex(values.shape[2:]):
        series = values[(..., *point)]
        known = ~np.isnan(series) & base
        if known.any():
            factors = np.linalg.lstsq(terms[np.nonzero(known)[1]], series[known])[0]
            rest[(..., *point)] -= terms @ factors
    return rest


def _mean(values, axis, weights=1.0):
    total = np.sum(~np.isnan(values) * weights, axis, keepdims=True)
    return np.nansum(values * weights, axis, keepdims=True) / np.where(total > 0, total, np.nan)


def _climatology_terms(data, anomaly, harmonics):
    dates = data.dates
    if anomaly == "mean":
        return np.ones((len(dates), 1))
    if anomaly == "monthly" or harmonics == "none":
        labels = np.array([(d.month, d.day * (anomaly == "daily")) for d in dates])
        return (labels[:, None] == np.unique(labels, axis=0)).all(axis=2).astype(float)
    years = {year: (data.day(year, 1), data.day(year + 1, 1)) for year in {d.year for d in dates}}
    start, stop = np.transpose([years[d.year] for d in dates])
    angles = np.outer(2 * np.pi * (data.times - start) / (stop - start), range(1, harmonics + 1))
    waves, hours = np.c_[np.ones(len(dates)), np.cos(angles), np.sin(angles)], data.times % 1
    if len(np.unique(data.times // 1)) == len(dates):
        return waves
    return np.hstack([waves * (hours == hour)[:, None] for hour in np.unique(hours)])


def prepare(data, **options):
    """The matrix at all samples, which of them are in the base period, and their times."""
    get, remove = options.get, options.get("remove", [])
    days = float(np.ptp(data.ends[0]))
    if get("resample") or get("season"):
        data = time_means(data, get("resample"), get("season"), get("max_missing", 0.1))
        days = {"daily": 1, "monthly": YEAR[data.calendar] / 12}.get(get("resample"))
    trailing = next((int(each[14:-1]) for each in remove if each.startswith("trailing")), 0)

    def in_months():
        return np.array([date.month in get("months", range(13)) for date in data.dates])

    def base():
        first, last = get("base_period", (0, 9999))
        return np.array([first <= date.year <= last for date in data.dates])

    if not (trailing or get("filter")):
        data = data.at(in_months())
    used = np.isnan(data.values).mean(axis=(0, 1)) <= get("max_missing", 0.1)
    values, areas = np.where(used, data.values, np.nan), bands(edges(LAT))[:, None] * used
    terms = _climatology_terms(data, get("anomaly", "mean"), get("harmonics", 3))
    values = _less_fit(values, terms, base())
    if "global-mean" in remove:
        values = values - _mean(values, (2, 3), areas)
    squares = areas if get("weights", "auto") == "auto" else 1.0 * used
    if get("select"):  # always lat=-20:40 and lon=-100:10
        values, squares = values[:, :, 1:4][..., [3, 0]], squares[1:4][:, [3, 0]]
    if "ensemble-mean" in remove:
        values = values - _mean(values, 0)
    if "member-climatology" in remove:
        values = np.concatenate([_less_fit(own[None], terms, base()) for own in values])
    if count := trailing and round(trailing / days):
        steps = range(count, values.shape[1])
        before = np.concatenate([_mean(values[:, t - count : t], 1) for t in steps], axis=1)
        values, data = values[:, count:] - np.nan_to_num(before), data.at(steps)
    if get("detrend"):
        values = _less_fit(values, np.c_[np.ones(len(data.ends)), data.times], base())
    if get("filter"):
        weights = lanczos(*(end and int(end[:-1]) / days for end in get("filter").split(":")))
        values = np.apply_along_axis(np.convolve, 1, np.nan_to_num(values), weights, "valid")
        data = data.at(slice(len(weights) // 2, -(len(weights) // 2)))
    values, data = values[:, in_months()], data.at(in_months())
    if axis := {"lat": 2, "lon": 3}.get(get("average")):
        values = _mean(values, axis, squares)
        squares = squares.sum(axis - 2)
        squares = squares if get("weights", "auto") == "auto" else 1.0 * (squares > 0)
    rows, squares = values.reshape(values.shape[0] * values.shape[1], -1).T, squares.ravel()
    rows, squares, fitted = rows[squares > 0], squares[squares > 0], np.tile(base(), len(values))
    rows = rows - _mean(rows[:, fitted], 1)
    if get("standardize"):
        rows /= np.nanstd(rows[:, fitted], axis=1, ddof=1, keepdims=True)
    rows = np.nan_to_num(rows) * np.sqrt(squares / squares.mean())[:, None]
    if get("balance"):
        rows /= np.sqrt(np.sum(rows[:, fitted] ** 2) / (fitted.sum() - 1))
    return rows, fitted, data.times
