"""Time means, the recipes and `regress` on daily files, against xarray with xeofs and CDO."""

import os
import shlex
import shutil

from harness import MB, show

YEARS = 40
PEERS = "indices_peers.py"


def daily_files(bench, name, years, latitudes):
    folder = f"daily-{name}-{years}x{latitudes}"
    return sorted(bench.generated(folder, PEERS, "generate", ..., name, years, latitudes).iterdir())


def shell(*commands):
    """One command that runs several in turn."""
    return ["sh", "-c", " && ".join(shlex.join(map(str, words)) for words in commands)]


def time_means(bench, psl):
    def pca(name, *options):
        return bench.mpieof("pca", *psl, *options, "-o", bench.out(f"{name}.nc"))

    fixed = "the fixed part"
    runs = bench.race(
        {
            "plain pca": pca("plain"),
            "--season DJF": pca("season", "--season", "DJF"),
            "--resample monthly": pca("monthly", "--resample", "monthly"),
            fixed: pca("fixed", "--select", "lat=0:5"),
        }
    )
    least = runs.pop(fixed).peak
    show("Time means (target: no longer than a plain pca)", runs, ["plain pca"])
    print(f"Memory beyond the fixed {least / MB:.0f} MB, as a share of a plain pca's (target: 1/4)")
    for name, run in runs.items():
        print(f"{name:<28}{(run.peak - least) / (runs['plain pca'].peak - least):>8.2f}")


def nao_and_regress(bench, psl, cdo):
    out, draft = bench.out, bench.directory.joinpath
    nao = {
        "mpieof": bench.mpieof("pca", *psl, "--recipe", "nao", "-k", 2, "-o", out("nao.nc")),
        "xarray, xeofs": bench.script(PEERS, "nao", out("nao-xeofs.nc"), *psl),
    }
    # As text, these are not taken for outputs, which are deleted before each run.
    ours, theirs = (str(out(name)) for name in ("nao.nc", "nao-xeofs.nc"))
    regress = {
        "mpieof": bench.mpieof("regress", ours, *psl, "-o", out("maps.nc")),
        "xarray, xeofs": bench.script(PEERS, "regress", out("x.nc"), theirs, *psl),
    }
    if cdo:
        cdo = [cdo, "-s", "-O", "-P", len(os.sched_getaffinity(0))]
        means, anomalies, eofs = (draft(f"cdo-{name}.nc") for name in ("means", "anomaly", "eofs"))
        # The first and the last winter are cut.
        winters = [f"seltimestep,2/{len(psl)}", "-seasmean"]
        chosen = "-select,season=DJF"
        centre = [*cdo, "sub", means, "-timmean", means, anomalies]
        nao["CDO"] = shell(
            [*cdo, *winters, "-sellonlatbox,-90,40,20,80", chosen, *psl, means],
            centre,
            [*cdo, "eoftime,2", anomalies, draft("cdo-values.nc"), eofs],
            [*cdo, "eofcoeff", eofs, anomalies, draft("cdo-pc")],
        )
        pcs = [[f"-enlarge,{means}", draft(f"cdo-pc{mode:05}.nc")] for mode in range(2)]
        regress["CDO"] = shell(
            [*cdo, *winters, chosen, *psl, means],
            *(
                [*cdo, statistic, means, *pc, draft(f"cdo-{statistic}{mode}.nc")]
                for mode, pc in enumerate(pcs)
                for statistic in ("timcovar", "timcor")
            ),
        )
    peers = ["xarray, xeofs", "CDO"]
    show("--recipe nao (targets: 5 and 2)", bench.race(nao), peers)
    show("regress (targets: 5 and 2; CDO gives no test)", bench.race(regress), peers)


def rmm(bench, years):
    names = "olr", "u850", "u200"
    files = [path for name in names for path in daily_files(bench, name, years, 72)]
    variables = [word for name in names for word in ("--var", name)]
    ours = bench.mpieof("pca", *files, *variables, "--recipe", "rmm", "-o", bench.out("rmm.nc"))
    theirs = bench.script(PEERS, "rmm", bench.out("rmm-xeofs.nc"), *files)
    runs = bench.race({"mpieof": ours, "xarray, xeofs": theirs})
    show("--recipe rmm (target: 5; CDO has no annual harmonics)", runs, ["xarray, xeofs"])


def suite(bench):
    """time means, the recipes and `regress` on 2 GB of daily files"""
    years = max(4, round(YEARS * bench.scale))
    psl = daily_files(bench, "psl", years, 132)
    time_means(bench, psl)
    nao_and_regress(bench, psl, shutil.which("cdo"))
    rmm(bench, years)
