"""The suites on climate files, on results and on Avro archives."""

import os
import shutil

from harness import show


def yearly_files(bench, years=20, latitudes=181):
    years = max(2, round(years * bench.scale))
    name = f"climate-{years}x{latitudes}"
    return sorted(bench.generated(name, "generate.py", "climate", ..., years, latitudes).iterdir())


def climate(bench):
    """2 GB of compressed daily files, with land, daily anomalies and detrending"""
    files = yearly_files(bench)
    options = "-k", 20, "--anomaly", "daily", "--detrend", "--weights", "coslat"
    commands = {
        "netCDF4 reading": bench.peer("netcdf4-reading", files[0].parent, 0, ranks=bench.ranks),
        "expert": bench.peer("expert", files[0].parent, 20),
        "mpieof": bench.pca("default", files, *options),
        "mpieof, no mpirun": bench.pca("threads", files, *options, ranks=1),
    }
    runs, errors = bench.race_with_errors({k: commands[k] for k in list(commands)[1:]}, "mpieof")
    runs |= bench.race({"netCDF4 reading": commands["netCDF4 reading"]})
    show(f"{len(files)} files of 365 × 181 × 360", runs, ["expert", "netCDF4 reading"], errors)
    print({name: run.phases for name, run in runs.items() if "mpieof" in name})
    if cdo := shutil.which("cdo"):  # it finds every mode, so it gets only one year
        threads, file = len(os.sched_getaffinity(0)), files[0]
        outputs = bench.out("cdo-values.nc"), bench.out("cdo-eofs.nc")
        commands = {
            "CDO": [
                cdo,
                "-s",
                "-P",
                threads,
                "eoftime,20",
                "-sub",
                file,
                "-timmean",
                file,
                *outputs,
            ],
            "mpieof": bench.pca("year", file, "-k", 20),
        }
        show("One of those files", bench.race(commands), ["CDO"])


def growth(bench):
    """ten times the rows, files, points or records"""
    commands = {
        f"{rows * 4096 * 4 / 1e9:.0f} GB": bench.pca("matrix", bench.matrix(rows, 4096), "-k", 20)
        for rows in (61_000, 610_000)
    }
    for years, latitudes in [(2, 91), (20, 91), (2, 287)]:
        files, name = (
            yearly_files(bench, years, latitudes),
            f"{years} files × {latitudes * 2 * (latitudes - 1):,}",
        )
        commands[name] = bench.pca("climate", files, "--anomaly", "daily", "--detrend")
    for records in (50, 500):
        base = archive(bench, records, 1_000_000)
        commands[f"transpose {records} records"] = transposing(bench, base, "--memory", "128M")
    show("Growth", bench.race(commands), [])


def archive(bench, records, length):
    name = f"avro-{records}x{length}"
    return bench.generated(name, "avro_peer.py", "make", ..., records, length) / "chunk"


def transposing(bench, base, *options, name="a"):
    outputs = "-o", bench.out(f"{name}.parquet"), "--labels", bench.out(f"{name}.txt")
    return bench.mpieof("transpose", base, *outputs, *options)


def transpose(bench):
    """1 GB of Avro in long and in short records, and `pca` on Parquet against HDF5"""
    for records, length in [(125, 2_000_000), (250_000, 1000)]:
        base = archive(bench, records, length)
        commands = {
            "script": bench.script("avro_peer.py", "transpose", base, bench.out("peer.parquet")),
            "copy": [
                "sh",
                "-c",
                'find "$0" -type f -exec cat {} + > "$1" && sync "$1"',  # mpieof syncs too
                base.parent,
                bench.out("copy"),
            ],
            "mpieof": transposing(bench, base),
            "mpieof --memory 128M": transposing(bench, base, "--memory", "128M"),
        }
        show(f"{records:,} records of {length:,} floats", bench.race(commands), ["script", "copy"])
    path = bench.matrix(61_000, 4096)
    base = bench.generated("avro-of-matrix", "generate.py", "avro", path, ...) / "chunk"
    bench.once(transposing(bench, base, "--overwrite"))
    parquet = bench.out("a.parquet").replace(bench.directory / "matrix.parquet")
    inputs = {"HDF5": path, "Parquet": parquet, "Avro": sorted(base.parent.iterdir())}
    commands = {name: bench.pca(name, source, "-k", 20) for name, source in inputs.items()}
    runs, errors = bench.race_with_errors(commands, "HDF5")
    show("pca on 61,000 × 4,096", runs, ["HDF5"], errors)


def modes(bench):
    """project, reconstruct, rotate and plot on 2 GB, and a small array in Python"""
    files = yearly_files(bench)
    for name, inputs in {
        "matrix": [bench.matrix(*bench.shapes[1])],
        "climate files": files,
    }.items():
        result = bench.directory / "result.nc"
        loading = bench.race({"pca": bench.pca("modes", inputs, "-k", 20)})["pca"].phases
        bench.out("modes.nc").replace(result)
        commands = {
            "project": bench.mpieof("project", result, *inputs, "-o", bench.out("pcs.nc")),
            "reconstruct": bench.mpieof("reconstruct", result, "-o", bench.out("field.nc")),
            "rotate": bench.mpieof("rotate", result, "-o", bench.out("rotated.nc")),
            "plot": bench.mpieof("plot", result, "-o", bench.out("modes.png"), ranks=1),
        }
        show(name, runs := bench.race(commands), [])
        size = bench.out("field.nc").stat().st_size
        bench.out("field.nc").unlink()
        writing = bench.inside("write", bench.out("bytes"), size, ranks=bench.ranks)
        print(f"project {runs['project'].phases} against pca's {loading}")
        print(f"reconstruct {runs['reconstruct'].phases} against a plain write in {writing:.2f} s")
    print(
        "varimax of 10 modes, seconds:",
        bench.inside("rotation", bench.matrix(*bench.shapes[1]), 10),
    )
    print("500 × 100 in Python, seconds:", bench.inside("small"))
