"""What a forecast measures, and the units in which people give it."""

import re
from dataclasses import dataclass
from enum import StrEnum


class Quantity(StrEnum):
    POWER = "power"
    CARBON = "carbon"
    PRICE = "price"


SYMBOLS = {Quantity.POWER: "W", Quantity.CARBON: "g/kWh", Quantity.PRICE: "per kWh"}
BOUNDS = {Quantity.POWER: (0, 1e12), Quantity.CARBON: (0, 1e4), Quantity.PRICE: (-1e9, 1e9)}
EXAMPLES = {
    Quantity.POWER: "W, kW, MW, Wh, kWh or MWh",
    Quantity.CARBON: "g/kWh, kg/kWh, kg/MWh or lb/MWh",
    Quantity.PRICE: "EUR/kWh, EUR/MWh or ct/kWh, in any currency",
}


@dataclass(frozen=True, slots=True)
class Unit:
    quantity: Quantity
    factor: float  # to the unit in SYMBOLS
    is_energy: bool = False  # for each period, so to be divided by the period's hours
    is_irradiance: bool = False  # not yet power: it needs the panels


_PREFIXES = {"": 1.0, "k": 1e3, "kilo": 1e3, "m": 1e6, "mega": 1e6, "g": 1e9, "giga": 1e9}
_GRAMS = {"g": 1.0, "gram": 1.0, "kg": 1e3, "t": 1e6, "lb": 453.59237}
_PREFIX = r"(kilo|mega|giga|[kmg]?)"
_PER = r" ?(?:/|per) ?([km]) ?wh"

# Matched against lower-case text in which `_` and `-` are spaces, between word boundaries.
_IRRADIANCE = re.compile(r"\bw ?/? ?m ?\^?[2²]|^g[bdr]?\([hin]\)$")  # the latter are PVGIS's names
_CARBON = re.compile(rf"\b(gram|kg|lb|g|t)s? ?(?:co[2₂] ?(?:eq?)?)?(?:{_PER}| ([km])wh)")
_PRICE = re.compile(rf"(\b(?:ct?|cents?|p|pence|øre|öre)|¢)?{_PER}")
_POWER = re.compile(rf"\b{_PREFIX} ?(?:w|watts?)( ?hours?| ?h)?\b")
_BRACKETED = re.compile(r"[\[(]([^\])]*)[\])]")


def unit_in(text: str) -> Unit | None:
    """The unit that a flag or a column's name gives. One in brackets counts before the rest."""
    words = re.sub(r"[_-]", " ", text.lower())
    candidates = (_unit_in(part) for part in [*_BRACKETED.findall(words), words])
    return next(filter(None, candidates), None)


def _unit_in(words: str) -> Unit | None:
    if _IRRADIANCE.search(words):
        return Unit(Quantity.POWER, 1.0, is_irradiance=True)
    if match := _CARBON.search(words):
        return Unit(Quantity.CARBON, _GRAMS[match[1]] * 1e3 / _PREFIXES[match[2] or match[3]])
    if match := _PRICE.search(words):
        return Unit(Quantity.PRICE, (0.01 if match[1] else 1.0) * 1e3 / _PREFIXES[match[2]])
    if match := _POWER.search(words):
        return Unit(Quantity.POWER, _PREFIXES[match[1]], is_energy=bool(match[2]))
    return None
