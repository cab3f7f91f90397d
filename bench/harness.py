"""Times whole processes side by side. It imports little, as children inherit its peak memory."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
MB = 10**6


@dataclass
class Run:
    """The best of a command's runs. `peak` is of its largest process."""

    seconds: float
    peak: int
    output: str

    @property
    def phases(self):
        """The seconds of each phase, from mpieof's summary."""
        return {name: float(x) for name, x in re.findall(r"(\w+) ([\d.]+) s[,;]", self.output)}


@dataclass
class Bench:
    directory: Path
    ranks: int
    repeats: int
    only: list[str]
    scale: float
    shapes: list[tuple[int, int]]

    def generated(self, name, script, kind, *arguments):
        """The path of an input, which is made on first use."""
        path = self.directory / name
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=self.directory) as draft:
                made = Path(draft, name)
                words = [made if word is ... else word for word in arguments]
                self.once(self.script(script, kind, *words))
                made.rename(path)
            os.sync()
        return path

    def matrix(self, rows, columns, spectrum="climate", dtype="float32"):
        name = f"{rows}x{columns}-{spectrum}-{dtype}.h5"
        return self.generated(name, "generate.py", "matrix", ..., rows, columns, spectrum, dtype)

    def script(self, name, *arguments, ranks=1, python=sys.executable):
        launcher = [Path(python).with_name("mpirun"), "-n", ranks] if ranks > 1 else []
        if launcher and not launcher[0].exists():
            launcher[0] = "mpirun"
        return [
            *launcher,
            python,
            *(["-m", name] if name == "mpieof" else [HERE / name]),
            *arguments,
        ]

    def mpieof(self, *arguments, ranks=None):
        return self.script("mpieof", *arguments, ranks=ranks or self.ranks)

    def pca(self, name, source, *options, ranks=None):
        inputs = source if isinstance(source, list) else [source]
        return self.mpieof("pca", *inputs, *options, "-o", self.out(f"{name}.nc"), ranks=ranks)

    def peer(self, name, source, k, **how):
        return self.script("peers.py", name, source, k, self.out(f"{name}.npy"), **how)

    def once(self, command):
        """Run a command. The peers' MPI ranks get one BLAS thread each."""
        words = [str(word) for word in command]
        shared = "mpirun" in words[0] and "mpieof" not in words
        environment = os.environ | ({"OPENBLAS_NUM_THREADS": "1"} if shared else {})
        with tempfile.TemporaryFile("w+") as said:
            start = time.perf_counter()
            child = subprocess.Popen(words, env=environment, stdout=said, stderr=said)
            _, status, usage = os.wait4(child.pid, 0)
            seconds, child.returncode = time.perf_counter() - start, status
            said.seek(0)
            if status:
                sys.exit(f"{' '.join(words)} failed:\n{said.read()}")
            return Run(seconds, usage.ru_maxrss * 1024, said.read())

    def race(self, commands):
        """The best of `repeats` runs of each command. Outputs are named `out-…`.

        A command's runs follow each other: on a virtual machine, memory that has lain free for a
        while is slow to touch, and would count against whichever command came first.
        """
        best = {}
        for name, command in commands.items():
            if self.only and not any(word in name for word in self.only):
                continue
            os.sync()
            for _ in range(self.repeats):
                for word in command:
                    if isinstance(word, Path) and word.name.startswith("out-"):
                        word.unlink(missing_ok=True)
                run = self.once(command)
                best[name] = min(best.get(name, run), run, key=lambda run: run.seconds)
        return best

    def race_with_errors(self, commands, reference):
        """The runs, and each one's largest error in a singular value against `reference`'s."""
        runs = self.race(commands)
        if reference not in runs:
            return runs, None
        outputs = [commands[name][-1] for name in (reference, *runs)]
        return runs, dict(zip(runs, self.inside("errors", *outputs), strict=True))

    def out(self, name):
        return self.directory / f"out-{name}"

    def inside(self, *arguments, ranks=1):
        """A figure that is measured within a running interpreter."""
        run = self.once(self.script("inside.py", *arguments, ranks=ranks))
        return json.loads(run.output.splitlines()[-1])


def show(title, runs, against, errors=None):
    """Print a table, with each time as a speed-up over those named in `against`."""
    against = [name for name in against if name in runs]
    print(f"\n{title}\n{'':<28}{'seconds':>8}{'peak MB':>9}{'error':>9}", end="")
    print("".join(f"  × {name}" for name in against))
    for name, run in runs.items():
        error = f"{errors[name]:.0e}" if errors and name in errors else ""
        print(f"{name:<28}{run.seconds:>8.2f}{run.peak / MB:>9.0f}{error:>9}", end="")
        ratios = (f"{runs[peer].seconds / run.seconds:>{len(peer) + 4}.2f}" for peer in against)
        print("".join(ratios), flush=True)
