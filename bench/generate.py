"""Inputs for the benchmarks.

python bench/generate.py matrix OUT.h5 ROWS COLUMNS [SPECTRUM] [DTYPE]
python bench/generate.py climate DIRECTORY YEARS LATITUDES
python bench/generate.py avro IN.h5 DIRECTORY
"""

import sys
from pathlib import Path

import h5py
import numpy as np

PATTERNS = 300
SPECTRA = {
    "climate": lambda i: i**-0.5,  # λ ∝ 1/i
    "smooth": lambda i: i**-0.6,
    "flat": lambda i: i**-0.05,
    "steep": lambda i: 10 ** (-(i - 1) / 5),
}


def panels(rows, columns, spectrum="climate", dtype="float32"):
    """Patterns of this spectrum, with noise about as strong as the last, on a mean of 285.

    A "smooth" field is like a real one: neighbouring rows are alike, and so are neighbouring steps.
    """
    rng = np.random.default_rng(0)
    count = min(PATTERNS, rows, columns)
    sigma = SPECTRA[spectrum](np.arange(1.0, count + 1))
    series = rng.standard_normal((columns, count))
    for step in range(1, columns) if spectrum == "smooth" else ():
        series[step] += 0.8 * series[step - 1]
    series = (np.linalg.qr(series).Q * sigma).T * columns**0.5
    noise = sigma[-1] * (rows * columns) ** 0.5 / (rows**0.5 + columns**0.5)
    height = max(1, 2**23 // columns)
    for top in range(0, rows, height):
        shape = min(height, rows - top), columns
        if spectrum == "smooth":  # waves of ever more crests
            crests = np.outer(np.arange(top, top + shape[0]) / rows, np.arange(1, count + 1))
            patterns = (2**0.5 * np.cos(np.pi * crests)).astype(dtype)
        else:
            patterns = rng.standard_normal((shape[0], count), dtype)
        values = patterns @ series.astype(dtype)
        values += (rng.random(shape, dtype) - 0.5) * float(noise * 12**0.5) + 285
        yield top, values


def matrix(path, rows, columns, spectrum="climate", dtype="float32"):
    with h5py.File(path, "w") as file:
        data = file.create_dataset("data", (int(rows), int(columns)), dtype)
        for top, values in panels(*data.shape, spectrum, dtype):
            data[top : top + len(values)] = values


def climate(directory, years, latitudes):
    """Compressed yearly files of days, with land, a season and a trend."""
    import netCDF4

    years, count, steps = int(years), int(latitudes), 365
    lat = np.linspace(-90, 90, count)
    lon = np.arange(2 * count - 2) * 180 / (count - 1)
    y, x = np.radians(np.meshgrid(lat, lon, indexing="ij"))
    land = np.sin(2 * x) * np.cos(3 * y) + 0.5 * np.sin(y) > 0.35
    Path(directory).mkdir()
    fields = (field for _, panel in panels(years * steps, y.size) for field in panel)
    for year in range(years):
        with netCDF4.Dataset(f"{directory}/sst_{1900 + year}.nc", "w") as file:
            days = 365.0 * year + np.arange(steps) + 0.5
            for name, values, units in [
                ("time", days, "days since 1900-01-01"),
                ("lat", lat, "degrees_north"),
                ("lon", lon, "degrees_east"),
            ]:
                file.createDimension(name, None if name == "time" else len(values))
                file.createVariable(name, "f8", (name,)).units = units
                file[name][:] = values
            file["time"].calendar = "noleap"
            how = {"zlib": True, "complevel": 1, "chunksizes": (1, *y.shape), "fill_value": 1e20}
            sst = file.createVariable("sst", "f4", ("time", "lat", "lon"), **how)
            sst.units = "K"
            for step, day in enumerate(days):
                cycle = 5 * np.sin(y) * np.sin(2 * np.pi * day / 365) + day / 20000
                sst[step] = np.where(land, 1e20, next(fields).reshape(y.shape) + cycle)


def avro(source, directory):
    """The transpose of an HDF5 matrix, as Avro chunks."""
    from mpieof.writers.avro import write_avro

    Path(directory).mkdir()
    with h5py.File(source) as file:
        steps = file["data"][...].T
    for i, part in enumerate(np.array_split(np.arange(len(steps)), 4)):
        write_avro(Path(directory, f"chunk{i}"), [f"{step:08}" for step in part], steps[part])


if __name__ == "__main__":
    {"matrix": matrix, "climate": climate, "avro": avro}[sys.argv[1]](*sys.argv[2:])
