"""Byte counts and other counts as people write them."""

import re

KIB, MIB, GIB = 2**10, 2**20, 2**30
_PREFIXES = " KMGTP"


def parse_size(size: str | int) -> int:
    """Bytes in `512M`, `1.5 GB` or `6GiB`. The prefixes are powers of 1024, as in Slurm."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,18})?) ?(?:([KMGTP])I?)?B?", str(size).upper())
    count = int(float(match[1]) * KIB ** _PREFIXES.index(match[2] or " ")) if match else 0
    if count < KIB:
        raise ValueError("expected a size of at least 1K, with its unit, such as 512M or 6G")
    return count


def format_size(count: float) -> str:
    """`count` bytes to three or four figures."""
    for prefix in _PREFIXES:
        if count < KIB or prefix == _PREFIXES[-1]:
            break
        count /= KIB
    if prefix == " ":
        return f"{count:.0f} B"
    return f"{count:.0f} {prefix}iB" if count >= 100 else f"{count:.3g} {prefix}iB"


def counted(count: int, noun: str) -> str:
    """`1 step`, `1,200 steps`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"
