"""Filling against pyDINEOF, and what gaps cost `pca`.

pyDINEOF (`pip install pydineof`) may live in an environment of its own, and needs only NumPy, SciPy
and xarray there. It would take minutes on the full input, so both are compared on a part of it, and
mpieof is then timed on the whole.
"""

import os
import sys
from dataclasses import replace

from harness import show

STEPS, LATITUDES, LONGITUDES = 730, 360, 480  # 505 MB of float32
PART = 0.04  # of the latitudes, for pyDINEOF
DINEOF_MODES = 30


def make(path, latitudes, cloud, truth=""):
    """Sixty smooth patterns of falling variance, a season and noise, with land and clouds."""
    import numpy as np
    import xarray as xr
    from scipy.ndimage import gaussian_filter

    rng, shape = np.random.default_rng(0), (int(latitudes), LONGITUDES)

    def smooth(count, width):
        noise = rng.standard_normal((count, *shape), np.float32)
        fields = gaussian_filter(noise, (0, width, width), mode="wrap")
        return fields / fields.std()

    series = rng.standard_normal((STEPS, 60), np.float32) / np.arange(1, 61, dtype=np.float32)
    series[:, 0] = 3 * np.sin(2 * np.pi * np.arange(STEPS) / 365)
    values = np.tensordot(series, smooth(60, 5), 1)
    values += 290 + 0.1 * rng.standard_normal(values.shape, np.float32)
    values[:, :, :20] = np.nan
    if truth:
        np.save(truth, values[::10])
    if float(cloud):
        clouds = smooth(STEPS, 4)
        values[clouds > np.quantile(clouds[::10], 1 - float(cloud))] = np.nan
    coords = {
        "time": np.datetime64("2001-01-01", "ns") + np.arange(STEPS) * np.timedelta64(1, "D"),
        "lat": ("lat", np.linspace(-60, 60, shape[0]), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(LONGITUDES) * 360 / LONGITUDES, {"units": "degrees_east"}),
    }
    xr.DataArray(values, coords, list(coords), "sst", {"units": "K"}).to_netcdf(
        path, engine="scipy"
    )


def dineof(source, output):
    """pyDINEOF without its filter in time, which these independent steps would not suit."""
    import pydineof
    import xarray as xr

    data = xr.load_dataarray(source)
    how = {"nev": DINEOF_MODES, "ncv": 2 * DINEOF_MODES, "alpha": 0, "rec": False, "seed": 0}
    filled = pydineof.run_2D(data, data.notnull().any("time"), **how)
    filled.transpose(*data.dims).to_dataset(name="sst").to_netcdf(output)


def error(source, truth, output):
    """Print the root-mean-square error of the filled values, over every tenth step."""
    import numpy as np
    import xarray as xr

    given, filled = (xr.open_dataset(path).sst[::10].values for path in (source, output))
    print(np.sqrt(np.nanmean((filled - np.load(truth))[np.isnan(given)].astype(float) ** 2)))


def suite(bench):
    """filling against pyDINEOF, and what gaps cost `pca`"""
    python = os.environ.get("DINEOF_PYTHON")
    whole = max(2, round(LATITUDES * bench.scale))

    def generated(latitudes, cloud):
        truth = bench.directory / f"truth-{latitudes}.npy"
        name = f"cloud-{latitudes}-{cloud}.nc"
        return bench.generated(name, "gaps.py", "make", ..., latitudes, cloud, truth), truth

    part = max(2, round(whole * PART))
    for latitudes in sorted({part, whole}):
        source, truth = generated(latitudes, 0.4)
        outputs = {"mpieof fill": bench.out("filled.nc")}
        runs = bench.race({"mpieof fill": bench.mpieof("fill", source, "-o", *outputs.values())})
        if latitudes == part and python:
            peer = outputs["pyDINEOF"] = bench.out("dineof.nc")
            command = bench.script("gaps.py", "dineof", source, peer, python=python)
            runs |= replace(bench, repeats=1).race({"pyDINEOF": command})
        show(f"40% cloud, {source.stat().st_size / 1e6:.0f} MB", runs, ["pyDINEOF"])
        for name, output in outputs.items():
            said = bench.once(bench.script("gaps.py", "error", source, truth, output)).output
            print(f"{name}: error {float(said.split()[-1]):.4f} K")

    def pca(cloud, *options):
        source = generated(whole, cloud)[0]
        return bench.mpieof("pca", source, *options, "-o", bench.out("modes.nc"))

    commands = {"land, --gaps zero": pca(0, "--gaps", "zero"), "land": pca(0), "1% gaps": pca(0.01)}
    show("pca (1% of gaps may halve the speed)", bench.race(commands), ["land"])


if __name__ == "__main__":
    {"make": make, "dineof": dineof, "error": error}[sys.argv[1]](*sys.argv[2:])
