"""The inputs of `indices.py`, and its analyses in xarray with xeofs.

python bench/indices_peers.py generate DIRECTORY NAME YEARS LATITUDES
python bench/indices_peers.py nao|rmm OUT.nc FILE...
python bench/indices_peers.py regress OUT.nc NAO.nc FILE...

Each file is cut to the region and months before it is loaded, which is quicker than Dask here.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr


def generate(directory, name, years, latitudes):
    """Yearly files of days: red patterns with λ ∝ 1/i, a season and noise."""
    count, random = int(latitudes), np.random.default_rng(list(name.encode()))
    lat, lon = (np.arange(count) + 0.5) * 180 / count - 90, np.arange(2 * count) * 180 / count
    y, x = np.radians(np.meshgrid(lat, lon, indexing="ij")).reshape(2, -1)
    waves = [np.cos((i % 5 + 1) * x + i) * np.cos(i // 5 * y) / (i + 1) ** 0.5 for i in range(30)]
    patterns, state = np.array([*waves, 3 * np.sin(y)], np.float32), np.zeros(len(waves))
    Path(directory).mkdir()
    for year in range(1980, 1980 + int(years)):
        days = xr.date_range(f"{year}-01-01T12", f"{year}-12-31T12")
        series = np.empty((len(days), len(patterns)), np.float32)
        for day in range(len(days)):
            state = 0.95 * state + 0.3 * random.standard_normal(len(state))
            series[day] = *state, np.cos(2 * np.pi * day / len(days))
        values = 100 + series @ patterns + random.random((len(days), len(x)), np.float32)
        coords = {
            "time": days,
            "lat": ("lat", lat, {"units": "degrees_north"}),
            "lon": ("lon", lon, {"units": "degrees_east"}),
        }
        field = xr.DataArray(values.reshape(-1, count, 2 * count), coords, list(coords), name)
        encoding = {"time": {"units": "days since 1980-01-01", "dtype": "f8"}}
        field.to_netcdf(f"{directory}/{name}_{year}.nc", encoding=encoding)


def _joined(files, choose):
    parts = []
    for path in files:
        with xr.open_dataarray(path) as part:
            parts.append(choose(part).load())
    return xr.concat(parts, "time")


def _winters(files, **region):
    def choose(year):
        return year.sel(region).isel(time=year.time.dt.season == "DJF")

    days = _joined(files, choose)
    means = days.groupby((days.time.dt.year + (days.time.dt.month == 12)).rename("winter")).mean()
    return means.isel(winter=slice(1, -1))


def nao(output, *files):
    import xeofs

    field = _winters(files, lat=slice(20, 80))
    field = field.isel(lon=(field.lon >= 270) | (field.lon <= 40))
    model = xeofs.single.EOF(n_modes=2, use_coslat=True).fit(field, "winter")
    _save(model.scores(), [model.components()], output)


def rmm(output, *files):
    import xeofs

    fields = []
    for name in "olr", "u850", "u200":
        own = [path for path in files if Path(path).name.startswith(name)]
        # Without gaps the steps commute, and the average is quickest first.
        band = _joined(own, lambda year: year.sel(lat=slice(-15, 15)))
        field = band.weighted(np.cos(np.radians(band.lat))).mean("lat")
        days = field.time.dt
        angles = np.outer(2 * np.pi * (days.dayofyear - 0.5) / days.days_in_year, [1, 2, 3])
        terms = np.c_[np.ones(len(angles)), np.cos(angles), np.sin(angles)]
        field = field - terms @ np.linalg.lstsq(terms, field.values)[0]
        field = (field - field.rolling(time=120).mean().shift(time=1))[120:]
        fields.append(field / np.sqrt(field.var("time").sum()))
    model = xeofs.single.EOF(n_modes=2).fit(fields, "time")
    _save(model.scores(), model.components(), output)


def _save(pcs, patterns, output):
    arrays = {"pcs": pcs} | {f"eofs{i}": each for i, each in enumerate(patterns)}
    xr.Dataset(arrays).drop_attrs().to_netcdf(output)


def regress(output, result, *files):
    from scipy import stats

    field, pcs = _winters(files), xr.load_dataset(result).pcs
    pcs = (pcs - pcs.mean("winter")) / pcs.std("winter", ddof=1)
    r = xr.corr(pcs, field, "winter")
    red = np.multiply(*(xr.corr(each, each.shift(winter=1), "winter") for each in (pcs, field)))
    freedom = (field.winter.size * (1 - red) / (1 + red)).clip(max=field.winter.size) - 2
    p = xr.apply_ufunc(stats.t.sf, abs(r) * np.sqrt(freedom / (1 - r**2)), freedom) * 2
    maps = {"regression": xr.cov(pcs, field, "winter"), "correlation": r, "p_value": p}
    xr.Dataset(maps).to_netcdf(output)


if __name__ == "__main__":
    {"generate": generate, "nao": nao, "rmm": rmm, "regress": regress}[sys.argv[1]](*sys.argv[2:])
