"""The demo's made-up ocean: three patterns and noise, with exactly known shares of the variance."""

from pathlib import Path

import numpy as np

from mpieof.climate.grid import Array
from mpieof.errors import blaming
from mpieof.parallel.team import Team
from mpieof.writers.avro import write_avro
from mpieof.writers.document import Document

PERCENT = (50, 25, 15)
YEARS = 20
LAT, LON = np.arange(-59.0, 60, 2), np.arange(121.0, 290, 2)


def _field() -> np.ndarray:
    """(step, point) temperatures, NaN on an island."""
    rng = np.random.default_rng(0)
    lat, lon = (axis.ravel() for axis in np.meshgrid(LAT, LON, indexing="ij"))

    def blob(north: float, east: float, height: float, width: float) -> np.ndarray:
        return np.exp(-(((lat - north) / height) ** 2) - ((lon - east) / width) ** 2)

    sea = blob(-27, 137, 13, 19) < 0.37
    weights = np.sqrt(np.cos(np.radians(lat)))[sea, None]
    years = np.arange(12 * YEARS) / 12
    patterns = [
        blob(0, 240, 12, 45) - 0.4 * blob(0, 150, 25, 25),
        blob(40, 185, 12, 35) - 0.6 * blob(35, 235, 18, 15),
        blob(-42, 220, 10, 30) - 0.7 * blob(-20, 195, 10, 30),
    ]
    series = [np.sin(2 * np.pi * years / period + period) for period in (3.7, 13, 1.6)]
    # Noise fills all other directions, so it changes none of the three modes.
    noise = len(years) - 1 - len(PERCENT)
    left = np.c_[np.transpose(patterns)[sea] * weights, rng.standard_normal((sea.sum(), noise))]
    right = np.c_[np.transpose(series), np.zeros((len(years), noise))]
    right += 0.25 * rng.standard_normal(right.shape)
    shares = np.r_[PERCENT, [(100 - sum(PERCENT)) / noise] * noise]
    left, right = np.linalg.qr(left).Q, np.linalg.qr(right - right.mean(axis=0)).Q
    field = np.full((len(lat), len(years)), np.nan)
    field[sea] = 40 * (left * np.sqrt(shares)) @ right.T / weights
    return (field.T + 301 - lat**2 / 160).astype(np.float32)


def write(netcdf: Path, latitudes: Path, chunks: list[Path]) -> None:
    """Write the field as NetCDF, and as Avro chunks with a table of their rows' latitudes."""
    field = _field()
    steps = np.arange(len(field))
    about = {"long_name": "Made-up sea surface temperature", "units": "K"}
    calendar = {"units": "days since 2000-01-01", "calendar": "360_day"}
    document = Document(Team(), {"Conventions": "CF-1.8"})
    document.add("time", Array(("time",), 30.0 * steps + 15, calendar))
    document.add("lat", Array(("lat",), LAT, {"units": "degrees_north"}))
    document.add("lon", Array(("lon",), LON, {"units": "degrees_east"}))
    document.add("sst", Array(("time", "lat", "lon"), field.reshape(-1, len(LAT), len(LON)), about))
    document.write(netcdf)
    with blaming(latitudes):
        rows = (f"{row},{lat}\n" for row, lat in enumerate(np.repeat(LAT, len(LON))))
        latitudes.write_text("index,latitude\n" + "".join(rows))
    for chunk, these in zip(chunks, np.array_split(steps, len(chunks)), strict=True):
        with blaming(chunk):
            labels = [f"sst.{2000 + step // 12}{step % 12 + 1:02}" for step in these]
            write_avro(chunk, labels, field[these])
