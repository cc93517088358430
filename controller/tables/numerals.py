"""Numbers as they are written around the world: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from policies.model.arrays import Floats

MISSING = frozenset({"", "-", "\N{EN DASH}", "na", "n/a", "#n/a", "n/e", "nan", "null", "none"})

# Padding and currency signs. A sign that was not saved as UTF-8 arrives as U+FFFD.
_TRIMMINGS = " \t\N{NO-BREAK SPACE}€$£\N{REPLACEMENT CHARACTER}"
_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _grammar(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+|\d+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _GAPS),
    ",": str.maketrans(",", ".", "." + _GAPS),
}


def bare(cell: str) -> str:
    return cell.strip(_TRIMMINGS).replace("\N{MINUS SIGN}", "-")


def is_missing(cell: str) -> bool:
    return bare(cell).lower() in MISSING


def marks_of(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number: both for `12` and for `1.234`."""
    text = bare(cell)
    return [mark for mark, grammar in _GRAMMARS.items() if grammar.fullmatch(text)]


def is_ambiguous(cell: str) -> bool:
    return ("." in cell or "," in cell) and len(marks_of(cell)) == 2


def evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        if ("." in cell or "," in cell) and len(marks := marks_of(cell)) == 1:
            return marks[0]
    return None


def parse(cells: list[str], mark: str) -> Floats:
    """NaN stands for a missing value, and infinity for one that cannot be read."""
    if mark == ".":
        with suppress(ValueError):  # the usual case at array speed
            return np.array([cell or "nan" for cell in cells], dtype=float)
    return np.array([_number(bare(cell), mark) for cell in cells], dtype=float)


def _number(text: str, mark: str) -> float:
    if _GRAMMARS[mark].fullmatch(text):
        return float(text.translate(_TO_PYTHON[mark]))
    return math.nan if is_missing(text) else math.inf
