"""Times --hilbert, --lags and --bootstrap against a plain pca, and against xeofs on small data."""

import sys

from harness import show

K = 10
LARGE, SMALL = (250_000, 2048), (64_000, 1460)  # 2 GB and 374 MB
# The options of each analysis, and the most that it should take beside a plain pca.
TARGETS = {"--hilbert": 2.5, "--lags 12": 6, "--bootstrap 100": 4}
# What mpieof and xeofs are given. xeofs makes a whole analysis for each resampling, and 100 would
# take too long, so the speed-up that is printed for the bootstrap is far too low.
WITH_XEOFS = {"--hilbert": "--hilbert", "--lags 4": "--lags 4", "--bootstrap 100": "--bootstrap 3"}


def xeofs(path, option, count=0):
    """The same analysis, by xeofs's randomized solver and with no check for gaps."""
    import xarray
    import xeofs
    from peers import read

    rows = read(path)
    field = xarray.DataArray(rows, {"row": range(len(rows)), "time": range(rows.shape[1])})
    how = {"n_modes": K, "random_state": 0, "check_nans": False}
    if option == "--hilbert":
        xeofs.single.HilbertEOF(padding="none", **how).fit(field, "time")
    elif option == "--lags":
        xeofs.single.ExtendedEOF(tau=1, embedding=int(count), **how).fit(field, "time")
    else:
        model = xeofs.single.EOF(**how).fit(field, "time")
        xeofs.validation.EOFBootstrapper(int(count), seed=0).fit(model)


def pca(bench, path, options=""):
    return bench.mpieof("pca", path, "-k", K, *options.split(), "-o", bench.out("travelling.nc"))


def against_plain(bench, rows, columns):
    path = bench.matrix(rows, columns)
    runs = bench.race({name or "pca": pca(bench, path, name) for name in ("", *TARGETS)})
    show(f"{rows:,} × {columns:,} float32, k = {K}", runs, [])
    for name, target in TARGETS.items():
        print(f"{name}: {runs[name].seconds / runs['pca'].seconds:.1f}× pca (at most {target})")


def against_xeofs(bench, rows, columns):
    path = bench.matrix(rows, columns)
    for name, theirs in WITH_XEOFS.items():
        ours, peer = f"mpieof {name}", f"xeofs {theirs}"
        runs = {peer: bench.once(bench.script("travelling.py", "xeofs", path, *theirs.split()))}
        runs |= bench.race({ours: pca(bench, path, name)})
        show(f"{rows:,} × {columns:,} float32, k = {K}", runs, [peer])
        share = bench.ranks * runs[ours].peak / runs[peer].peak
        print(f"all ranks together: {share:.2f} of its memory")


def suite(bench):
    """--hilbert, --lags and --bootstrap against a plain `pca`, and against xeofs"""
    for compare, (rows, columns) in (against_plain, LARGE), (against_xeofs, SMALL):
        compare(bench, round(rows * bench.scale), columns)


if __name__ == "__main__":
    xeofs(*sys.argv[2:])
