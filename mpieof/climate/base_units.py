"""The usual units of coordinates and cell measures, in metres and pascals."""

import re

EARTH_RADIUS = 6_371_000.0  # metres
_LENGTHS = {"m": 1, "gpm": 1, "cm": 1e-2, "mm": 1e-3, "km": 1e3, "ft": 0.3048, "feet": 0.3048}
_PRESSURES = {"pa": 1, "hpa": 1e2, "kpa": 1e3, "mb": 1e2, "mbar": 1e2, "dbar": 1e4, "bar": 1e5}
_SYMBOLS = {
    "met(er|re)s?": "m",
    "pascals?": "pa",
    "bars": "bar",
    "milli": "m",
    "centi": "c",
    "deci": "d",
    "hecto": "h",
    "kilo": "k",
}


def in_base_units(units: object) -> tuple[float, str]:
    """A unit as a multiple of "Pa", "m", "m2" or "m3". Any other gives (1, "")."""
    text = re.sub(r"[\s^*]", "", str(units).lower())
    for word, symbol in _SYMBOLS.items():
        text = re.sub(word, symbol, text)
    if found := re.fullmatch(r"([a-z]+)([23]?)", text):
        name, power = found.groups()
        if name in _LENGTHS:
            return _LENGTHS[name] ** int(power or 1), f"m{power}"
        if name in _PRESSURES and not power:
            return _PRESSURES[name], "Pa"
    return 1, ""


def pascals(units: object) -> float:
    """The size of a unit of pressure, or 0 for any other unit."""
    scale, unit = in_base_units(units)
    return scale if unit == "Pa" else 0


def on_the_unit_sphere(units: object) -> tuple[float, str]:
    """The same, but an area is a multiple of "sr", and a volume of "sr m"."""
    scale, unit = in_base_units(units)
    if unit in ("m2", "m3"):
        return scale / EARTH_RADIUS**2, "sr" if unit == "m2" else "sr m"
    return (
        (1, "sr") if re.fullmatch(r"sr|steradians?|rad(ians?)?\W*2", str(units)) else (scale, unit)
    )
