"""Machine code kept between runs. Whatever goes wrong here costs only the time to build it again.

A file is named by a hash of all that went into it, so jobs on different processors never meet, and
jobs that start together write the same bytes. It appears whole, by a rename, and starts with a hash
of its name and its code.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

_DIGEST_BYTES = sha256().digest_size
_MISHAPS = OSError, RuntimeError  # the second is for a user without a home directory


def key_of(*ingredients: object) -> str:
    """The name for the code that is made of these."""
    return sha256(repr(ingredients).encode()).hexdigest()


def key_of_python(folder: Path) -> str | None:
    """A name for all the Python in a folder, unless it was installed without its source."""
    sources = [path.read_bytes() for path in sorted(folder.glob("*.py"))]
    return sha256(b"\0".join(sources)).hexdigest() if sources else None


def fetch(key: str) -> bytes | None:
    """The code that was kept under a key, if it is there and undamaged."""
    with suppress(*_MISHAPS):
        content = (_directory() / key).read_bytes()
        if content == _sealed(key, code := content[_DIGEST_BYTES:]):
            return code
    return None


def keep(key: str, code: bytes) -> None:
    """Keep code, unless another process has done so meanwhile or there is no room."""
    if fetch(key) is not None:
        return
    with suppress(*_MISHAPS):
        directory = _directory()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = directory / f"{key}.{os.urandom(8).hex()}"
        try:
            draft.write_bytes(_sealed(key, code))
            draft.replace(directory / key)
        finally:
            draft.unlink(missing_ok=True)


def _directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mpieof")


def _sealed(key: str, code: bytes) -> bytes:
    return sha256(key.encode() + code).digest() + code
