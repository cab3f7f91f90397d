"""Times mpieof beside other tools: whole processes, on generated inputs in the page cache."""

import argparse
import tempfile
from pathlib import Path

import coupled
import formats
import gaps
import indices
import jobs
import solvers
import travelling
from harness import Bench

SUITES = {
    "solvers": solvers.against_peers,
    "python": solvers.in_python,
    "passes": solvers.passes,
    "cliffs": solvers.cliffs,
    "memory": solvers.memory,
    "climate": jobs.climate,
    "modes": jobs.modes,
    "transpose": jobs.transpose,
    "growth": jobs.growth,
    "indices": indices.suite,
    "gaps": gaps.suite,
    "travelling": travelling.suite,
    "coupled": coupled.suite,
    "formats": formats.suite,
}
PEERS_ELSEWHERE = """\
CDO is included if it is on the PATH, and SLEPc and pyDINEOF if SLEPC_PYTHON and DINEOF_PYTHON name
the Python that has them."""


def main():
    listing = "\n".join(f"  {name:<11} {suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"suites:\n{listing}\n\n{PEERS_ELSEWHERE}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", default=["solvers"])
    parser.add_argument("--shape", nargs=2, type=int, action="append", metavar=("M", "N"))
    parser.add_argument("--only", nargs="+", default=[], help="run the entries with these words")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1, help="a factor for the inputs' size")
    parser.add_argument("--data", type=Path, help="keep the inputs here (default: delete them)")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    shapes = options.shape or [(round(m * options.scale), n) for m, n in solvers.SHAPES]
    for name in options.suites:
        with tempfile.TemporaryDirectory() as temporary:
            directory = options.data or Path(temporary)
            directory.mkdir(parents=True, exist_ok=True)
            how = options.ranks, options.repeats, options.only, options.scale, shapes
            SUITES[name](Bench(directory, *how))


if __name__ == "__main__":
    main()
