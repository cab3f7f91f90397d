"""Striping on Lustre, where a file lies on one storage target unless someone asks for more.

Where there is no `lfs`, or it refuses a path because that is not on Lustre, nothing happens.
"""

import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from mpieof.runtime.sizes import GIB, format_size

# The stripes for files from some size on, after NERSC's stripe_large, _medium and _small.
_STRIPES = ((100 * GIB, 72), (10 * GIB, 24), (GIB, 8))
_STRIPE_SIZE = "4M"
# A smaller input takes seconds to read even from one target.
_SLOW_FROM = 10 * GIB
_PATIENCE_SECONDS = 20


def stripes_for(nbytes: int) -> int:
    """The number of storage targets that suits a file of this size."""
    return next((count for least, count in _STRIPES if nbytes >= least), 1)


def stripe(path: Path, nbytes: int) -> None:
    """Create a file that is to hold `nbytes` with its stripes, if it needs any. Else do nothing.

    A directory that has stripes already passes them on, and is taken as the user's choice.
    """
    if (count := stripes_for(nbytes)) > 1 and _has_one_stripe(path.parent, "-d"):
        _lfs("setstripe", "-c", str(count), "-S", _STRIPE_SIZE, str(path.absolute()))


def striping_advice(inputs: Iterable[Path]) -> str | None:
    """What to do if much of an input is one large file on one stripe. Many files spread anyway."""
    files = filter(Path.is_file, inputs) if shutil.which("lfs") else ()
    if not (sizes := {path: path.stat().st_size for path in files}):
        return None
    path = max(sizes, key=sizes.__getitem__)
    size, count = sizes[path], stripes_for(sizes[path])
    if size < max(_SLOW_FROM, sum(sizes.values()) / count) or not _has_one_stripe(path):
        return None
    command = shlex.join(["lfs", "migrate", "-c", str(count), "-S", _STRIPE_SIZE, str(path)])
    return (
        f"{path} ({format_size(size)}) lies on one Lustre stripe, so all ranks read it from one "
        f"server. To spread it: {command}"
    )


def _has_one_stripe(path: Path, *flags: str) -> bool:
    # A directory says 0 for the site's default, and a composite layout has several counts.
    counts = (_lfs("getstripe", *flags, "-c", str(path.absolute())) or "").split()
    return bool(counts) and set(counts) <= {"0", "1"}


def _lfs(*words: str) -> str | None:
    """What `lfs` prints, or None if it is absent or fails."""
    if not (program := shutil.which("lfs")):
        return None
    import subprocess

    try:
        return subprocess.check_output(
            [program, *words], stderr=subprocess.DEVNULL, text=True, timeout=_PATIENCE_SECONDS
        )
    except (OSError, subprocess.SubprocessError, UnicodeDecodeError):
        return None
