"""Zarr and GRIB: the whole `pca` against xarray with xeofs, and loading against bare decoding."""

import os
import sys
import time
from datetime import date, timedelta
from pathlib import Path

from harness import show

K = 10
SHAPE = 361, 720
STEPS = 1920  # 2 GB as float32
FORMATS = ("zarr2", "zarr3", "grib")
CORES = len(os.sched_getaffinity(0))


def fields(steps):
    from generate import panels

    for _, panel in panels(steps, SHAPE[0] * SHAPE[1]):
        yield from panel.reshape(-1, *SHAPE)


def make(kind, path, steps):
    """The same fields in each format: Blosc chunks, Zstandard shards, or 16-bit simple packing."""
    (make_grib if kind == "grib" else make_zarr)(kind, path, int(steps))


def make_zarr(kind, path, steps):
    import numpy as np
    import xarray

    coords = {
        "time": np.datetime64("2000-01-01", "ns") + np.arange(steps) * np.timedelta64(1, "D"),
        "latitude": np.linspace(90, -90, SHAPE[0]),
        "longitude": np.arange(SHAPE[1]) * 360 / SHAPE[1],
    }
    values = np.fromiter(fields(steps), np.dtype(("f4", SHAPE)), steps)
    encoding = {"chunks": (4, *SHAPE)} | ({"shards": (64, *SHAPE)} if kind == "zarr3" else {})
    field = xarray.Dataset({"t": (tuple(coords), values)}, coords)
    field.to_zarr(path, zarr_format=int(kind[-1]), encoding={"t": encoding})


def make_grib(_, path, steps):
    import eccodes

    handle = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    spacing = 360 / SHAPE[1]
    keys = {"paramId": 130, "Nj": SHAPE[0], "Ni": SHAPE[1], "bitsPerValue": 16}
    for end, lat, lon in ("First", 90, 0), ("Last", -90, 360 - spacing):
        keys[f"latitudeOf{end}GridPointInDegrees"] = lat
        keys[f"longitudeOf{end}GridPointInDegrees"] = lon
    keys |= {f"{axis}DirectionIncrementInDegrees": spacing for axis in "ij"}
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    with Path(path).open("wb") as file:
        for day, field in enumerate(fields(steps)):
            eccodes.codes_set(
                handle, "dataDate", int(f"{date(2000, 1, 1) + timedelta(day):%Y%m%d}")
            )
            eccodes.codes_set_values(handle, field.astype(float).ravel())
            eccodes.codes_write(handle, file)


def peer(kind, path):
    import xarray
    import xeofs

    how = {"engine": "cfgrib", "indexpath": ""} if kind == "grib" else {"engine": "zarr"}
    field = xarray.open_dataset(path, **how)["t"].load().reset_coords(drop=True)
    model = xeofs.single.EOF(n_modes=K, use_coslat=True, check_nans=False, random_state=0)
    model.fit(field, "time").components()


def decode_zarr(path):
    import zarr

    return zarr.open_array(f"{path}/t", mode="r")[...]


def decode_grib(path):
    from concurrent.futures import ThreadPoolExecutor

    import eccodes

    def values(place):
        handle = eccodes.codes_new_from_message(os.pread(file.fileno(), place[1], place[0]))
        found = eccodes.codes_get_float_array(handle, "values")
        eccodes.codes_release(handle)
        return found

    places = eccodes.codes_extract_offsets_sizes(path, eccodes.CODES_PRODUCT_GRIB)
    with Path(path).open("rb") as file, ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(values, places))


def load(path):
    from mpieof.options import Options
    from mpieof.parallel.team import Team
    from mpieof.preparation import pipeline

    return pipeline.load(Team(), path, Options(k=K))


def loading(kind, path):
    """Print the best seconds to get all values into memory: the library's, then ours."""
    best = []
    for action in (decode_grib if kind == "grib" else decode_zarr), load:
        seconds = []
        for _ in range(3):  # the first also imports
            start = time.perf_counter()
            action(path)
            seconds.append(time.perf_counter() - start)
        best.append(min(seconds))
    print(*best)


def suite(bench):
    """Zarr and GRIB against xarray with xeofs, and against bare decoding"""
    steps = max(2 * K, round(STEPS * bench.scale))
    for kind in FORMATS:
        path = bench.generated(f"{steps}-days.{kind}", "formats.py", "make", kind, ..., steps)
        timed = bench.once(bench.script("formats.py", "loading", kind, path))  # it warms the cache
        library, ours = map(float, timed.output.split()[-2:])
        commands = {
            "mpieof": bench.mpieof("pca", path, "-k", K, "-o", bench.out("formats.nc")),
            "xarray-xeofs": bench.script("formats.py", "peer", kind, path),
        }
        show(f"{kind}, {steps:,} steps (goal: 5×)", bench.race(commands), ["xarray-xeofs"])
        print(
            f"loading {ours:.2f} s, decoding {library:.2f} s: {ours / library:.2f}× (goal: ≤ 1.3)"
        )


if __name__ == "__main__":
    {"make": make, "peer": peer, "loading": loading}[sys.argv[1]](*sys.argv[2:])
