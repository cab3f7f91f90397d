"""Whether two spellings name one unit. Nothing is ever converted."""

import re
from math import isclose

# Words of climate files that UDUNITS lacks, or takes for others: to it "mb" is a millibarn.
_CUSTOMARY = {
    "degC": r"(deg(rees?)?[ _]?|°)(c|celsius|centigrade)|celsius|^c$",
    "K": r"deg(rees?)?[ _]?(k|kelvin)|^k$",
    "hPa": r"mb|hpa",
    "Pa": r"pa",
    "m": r"gpm|^m of water( equivalent)?$",
    "1e-3": r"psu|pss(-?78)?|ppt",
    "1": r"^(\(0 ?- ?1\)|fraction|dimensionless|unitless|none|-|~)$",
}


def conflict(units: object, other: object) -> bool:
    """Whether both are given, and differ."""
    return bool(units and other) and not same(units, other)


def same(units: object, other: object) -> bool:
    """Whether a number means the same in both: "m/s" and "m s**-1", or "psu" and "0.001"."""
    mine, theirs = _respelt(units), _respelt(other)
    if mine == theirs or not (mine and theirs):
        return mine == theirs
    import cf_units  # slow to load, and seldom needed

    try:
        with cf_units.suppress_errors():
            first, second = cf_units.Unit(mine), cf_units.Unit(theirs)
    except ValueError:
        return mine.lower().split() == theirs.lower().split()
    if not first.is_convertible(second):
        return False
    # One value would not do: to UDUNITS, a unit is also convertible to its reciprocal.
    return all(isclose(first.convert(x, second), x, rel_tol=1e-9) for x in (1.0, 2.0))


def _respelt(units: object) -> str:
    text = str(units).strip()
    for known, customary in _CUSTOMARY.items():
        text = re.sub(rf"(?<![a-z_])({customary})(?![a-z_])", known, text, flags=re.I)
    return text
