"""The suites on plain matrices."""

import os

from harness import MB, show

# Few steps; thousands of steps; more steps than points. Each is 2 GB.
SHAPES = [(660_000, 760), (125_000, 4000), (12_000, 41_000)]
K = 20
FASTEST_PEERS = ["numpy-gram", "primme"]
OTHER_PEERS = ["sklearn-arpack", "sklearn-randomized", "xeofs"]


def against_peers(bench):
    """every method and every peer; errors are against the textbook program's float64 answer"""
    rows, columns = bench.shapes[len(bench.shapes) // 2]
    for shape in [*bench.shapes, (rows, columns, "smooth")]:
        path = bench.matrix(*shape)
        commands = {"textbook": bench.peer("textbook", path, K, ranks=bench.ranks)}
        peers = FASTEST_PEERS[min(shape[:2]) > 4096 :] + OTHER_PEERS
        commands |= {name: bench.peer(name, path, K) for name in peers}
        if python := os.environ.get("SLEPC_PYTHON"):
            commands["slepc"] = bench.peer("slepc", path, K, ranks=bench.ranks, python=python)
        commands["mpieof"] = bench.pca("default", path, "-k", K)
        commands["mpieof, no mpirun"] = bench.pca("threads", path, "-k", K, ranks=1)
        for method in ("exact", "randomized"):
            commands[f"mpieof {method}"] = bench.pca(method, path, "-k", K, "--method", method)
        runs, errors = bench.race_with_errors(commands, "textbook")
        show(f"{path.stem}, k = {K}", runs, [*FASTEST_PEERS, "textbook"], errors)


def in_python(bench):
    """a time-first array and a DataArray in a running interpreter, against the fastest peer"""
    for shape in bench.shapes:
        times = bench.inside("in_memory", bench.matrix(*shape), K)
        peer = next(iter(times.values()))
        said = (f"{name} {own:.2f} s ({peer / own:.2f}×)" for name, own in times.items())
        print(f"{shape[0]:,} × {shape[1]:,}: {', '.join(said)}")


def passes(bench):
    """one pass over the matrix, against reading it from memory"""
    for rows, columns in bench.shapes:
        times = bench.inside("one_pass", bench.matrix(rows, columns), ranks=bench.ranks)
        said = (f"{name} {ns:.3f} ns ({ns / times['read']:.2f}×)" for name, ns in times.items())
        print(f"{rows:,} × {columns:,}, a value: {', '.join(said)}")


def cliffs(bench):
    """`auto` against each accurate method, on other shapes, k, spectra and types"""
    cases = [
        (4_000_003, 61, 20),
        (1_000_001, 255, 1),
        (250_000, 1023, 20),
        (250_000, 1023, 100),
        (131_072, 2048, 1),
        (131_072, 2048, 100),
        (16_384, 16_384, 20),
        (2001, 131_071, 20),
        (131_072, 2048, 20, "flat"),
        (131_072, 2048, 20, "steep"),
        (131_072, 1000, 20, "climate", "float64"),
        (20_000, 600, 10),
    ]
    for rows, columns, k, *kind in cases:
        path = bench.matrix(rows, columns, *kind)
        methods = ["exact", "block", *["gram"] * (columns <= 4096), "auto"]
        commands = {m: bench.pca(m, path, "-k", k, "--method", m) for m in methods}
        runs, errors = bench.race_with_errors(commands, "exact")
        show(f"{rows:,} × {columns:,} {' '.join(kind)}, k = {k}", runs, ["auto"], errors)


def memory(bench):
    """streaming with --memory 128M, and `plan` against the measured peak"""
    for rows, columns in bench.shapes:
        path = bench.matrix(rows, columns)
        streamed = "-k", 20, "--memory", "128M"
        commands = {
            "resident": bench.pca("default", path, "-k", 20),
            "--memory 128M": bench.pca("streamed", path, *streamed),
        }
        runs, errors = bench.race_with_errors(commands, "resident")
        show(f"{rows:,} × {columns:,}", runs, ["resident"], errors)
        planned = bench.inside("planned", rows, columns, bench.ranks)
        print(f"the plan: {planned / MB:.0f} MB")
