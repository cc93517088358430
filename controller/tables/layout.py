"""Finds the table among what surrounds it: titles, units, empty rows, totals and footnotes."""

import re
from collections.abc import Collection
from itertools import takewhile, zip_longest
from typing import NamedTuple

from controller.tables import numerals
from controller.tables.table import column_key

# The header must be among this many rows that are not empty.
HEAD_ROWS = 100

_MOMENT = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d|\d+:\d\d|\d{1,2}[ -]\w{3,9}[ -]\d\d")
_UNIT = re.compile(
    r"[\[(].*[\])]|[kMG]?Wh?|[-%s€$£VA]|UTC|\S+/[kM]Wh|W/m\^?[2²]|m/s|°[CF]|Hz"
    r"|(?i:[dmy]{2,4}[-./][-./:dmyhst ]+|hh:mm(:ss)?)"  # how the times are written
)
_TOTAL = re.compile(r"(Grand )?(Totals?|TOTALS?|Sum|SUM):?")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def has_value(self) -> bool:
        return any(numerals.marks_of(cell) or _MOMENT.match(cell) for cell in self.filled)

    @property
    def is_units(self) -> bool:
        return all(map(_UNIT.fullmatch, self.filled))

    @property
    def is_total(self) -> bool:
        words = (cell for cell in self.filled if not numerals.marks_of(cell))
        return bool(_TOTAL.fullmatch(next(words, "")))


class Header(NamedTuple):
    score: int  # how well the rows bear it out
    position: int
    has_names: bool = True  # False: the row at `position` is the first of the data


def find_header(rows: list[Row], required: Collection[str]) -> Header | None:
    """The row with most of the `required` names, or else the one that most data follows."""
    wanted, top = {column_key(name) for name in required}, rows[:HEAD_ROWS]
    candidates = []
    for position, row in enumerate(top):
        if wanted and (named := len(wanted.intersection(map(column_key, row.cells)))):
            candidates.append(Header(HEAD_ROWS * (1 + named), position))
            if named == len(wanted):
                break
        elif len(row.filled) > 1 and not row.has_value and not row.is_units:
            candidates.append(Header(_rows_of_data(row, top[position + 1 :]), position))
    first = next((at for at, row in enumerate(top) if len(row.filled) > 1), 0)
    if top and not wanted and top[first].has_value:
        # Lines such as `Latitude,50.1` above a header may outnumber the rows below it.
        is_labelled = not Row(0, top[first].filled[:1]).has_value
        if not (is_labelled and any(header.score for header in candidates)):
            candidates.append(Header(_rows_of_data(top[first], top[first + 1 :]), first, False))
    return max(candidates, key=lambda header: header.score, default=None)


def split(rows: list[Row], header: Header) -> tuple[list[str], list[Row]]:
    """The column names and the rows of data."""
    names = [" ".join(cell.split()) * header.has_names for cell in rows[header.position].cells]
    body = rows[header.position + header.has_names :]
    if body and body[0].is_units:
        units = (cell.strip(" []()") for cell in body.pop(0).cells)
        pairs = zip_longest(names, units, fillvalue="")
        names = [_with_unit(name, unit) for name, unit in pairs]
    return names, _without_footer(body, len(names))


def _with_unit(name: str, unit: str) -> str:
    adds_nothing = unit in ("", "-") or column_key(name).endswith(f"_{unit.casefold()}")
    return name if adds_nothing else f"{name} [{unit}]"


def _rows_of_data(header: Row, below: list[Row]) -> int:
    def is_data(row: Row) -> bool:
        fits = len(row.cells) > 1 and len(row.filled) <= len(header.cells)
        return fits and (row.has_value or row.is_units)

    return len(list(takewhile(is_data, below)))


def _without_footer(body: list[Row], width: int) -> list[Row]:
    """Notes count as such only below an empty row, so a row that was cut short is not lost."""
    end = len(body)
    for position in range(len(body) - 1, 0, -1):
        row = body[position]
        if len(row.filled) >= width or row.has_value:
            break
        if row.line > body[position - 1].line + 1 or row.filled == ["```"]:
            end = position
    return _without_totals(body[:end])


def _without_totals(body: list[Row]) -> list[Row]:
    """A total and a grand total may end a table. Higher up, `Total` names an area or a series."""
    last = [row.is_total for row in reversed(body[-HEAD_ROWS:])]
    totals = len(list(takewhile(bool, last[:2])))
    return body if any(last[totals:]) else body[: len(body) - totals]
