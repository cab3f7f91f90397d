"""MCA against xeofs and against the two fields' own `pca`, and the time of `rotate`."""

import sys

from harness import show

K = 10


def xeofs_mca(left, right):
    """xeofs at its quickest: data in memory, and its default of EOFs first."""
    import h5py
    import xarray as xr
    import xeofs

    def field(path):
        with h5py.File(path) as file:
            values = file["data"][...].T
        coords = {"time": range(len(values)), "x": range(values.shape[1])}
        return xr.DataArray(values, coords)

    model = xeofs.cross.MCA(n_modes=K, check_nans=False, random_state=0)
    model.fit(field(left), field(right), "time")
    print(model.squared_covariance_fraction().values)


def pair(bench, rows, columns):
    """Two fields of about `rows` together. The generator gives them the same series."""
    return [bench.matrix(max(K, int(rows * share)), columns) for share in (0.55, 0.45)]


def ours(bench, left, right, k):
    return bench.mpieof("mca", left, "--with", right, "-k", k, "-o", bench.out("mca.nc"))


def against_xeofs(bench, rows, columns):
    left, right = pair(bench, rows, columns)
    runs = bench.race({"mpieof": ours(bench, left, right, K)})
    runs["xeofs"] = bench.once(bench.script("coupled.py", "xeofs", left, right))
    show(f"MCA of {rows:,} × {columns:,}, k = {K} (target: 15×)", runs, ["xeofs"])
    share = bench.ranks * runs["mpieof"].peak / runs["xeofs"].peak
    print(f"All ranks' memory over xeofs's: {share:.2f} (target: at most 0.25)")


def against_pca(bench, rows, columns):
    left, right = pair(bench, rows, columns)
    commands = {
        f"pca {side}": bench.mpieof("pca", path, "-k", 2 * K, "-o", bench.out("pca.nc"))
        for side, path in (("left", left), ("right", right))
    }
    runs = bench.race(commands | {"mca": ours(bench, left, right, 2 * K)})
    show(f"MCA of {rows:,} × {columns:,}, k = {2 * K}", runs, [])
    ratio = runs["mca"].seconds / sum(runs[name].seconds for name in commands)
    print(f"mca over the two pca together: {ratio:.2f} (target: at most 2)")


def rotation(bench, rows):
    """The mean of the generated data is 285, so without anomalies one mode dwarfs the others."""
    commands = {}
    for anomaly in ("mean", "none"):
        result = bench.directory / f"eofs-{anomaly}.nc"
        options = "-k", 20, "--anomaly", anomaly, "--overwrite", "-o", result
        bench.once(bench.mpieof("pca", bench.matrix(rows, 365), *options))
        name = f"rotate, --anomaly {anomaly}"
        commands[name] = bench.mpieof("rotate", result, "-o", bench.out("rotated.nc"))
    show(f"Varimax of {rows:,} × 20", bench.race(commands), [])


def suite(bench):
    """MCA against xeofs and against the two fields' own `pca`, and `rotate`"""
    against_xeofs(bench, int(64_000 * bench.scale), 1460)
    for rows, columns in bench.shapes[:2]:
        against_pca(bench, rows, columns)
    rotation(bench, int(65_160 * bench.scale))


if __name__ == "__main__":
    xeofs_mca(*sys.argv[2:])
