"""Finds the table among what surrounds it: titles, units, empty rows, totals and footnotes."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple

from simulator.tables import numerals
from simulator.tables.table import column_key

# The header must be among this many rows that are not empty.
HEAD_ROWS = 100

_MOMENT = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d|\d+:\d\d|\d{1,2}[ -]\w{3,9}[ -]\d\d")
_UNIT = re.compile(r"[\[(].*[\])]|[kMG]?Wh?|[-%s€$£]|UTC|g\S*/kWh|\S+/[kM]Wh")
_TOTAL = re.compile(r"(Grand )?(Totals?|TOTALS?|Sum|SUM):?")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [text for cell in self.cells if (text := cell.strip())]


class Header(NamedTuple):
    score: int  # how well the rows bear it out, to choose between separators
    position: int


def find_header(rows: Sequence[Row], required: Collection[str]) -> Header | None:
    """The row with most of the `required` names, or else the one that most data follows."""
    wanted = {column_key(name) for name in required}
    candidates = []
    for position, row in enumerate(rows[:HEAD_ROWS]):
        if named := len(wanted.intersection(map(column_key, row.cells))):
            candidates.append(Header(HEAD_ROWS * (1 + named), position))
            if named == len(wanted):
                break
        elif len(row.filled) > 1 and not _has_value(row) and not _is_units(row):
            candidates.append(Header(_rows_of_data(row, rows[position + 1 : HEAD_ROWS]), position))
    return max(candidates, key=lambda header: header.score, default=None)


def split(rows: Sequence[Row], position: int) -> tuple[list[str], Sequence[Row]]:
    """The column names and the rows of data, given the header's position."""
    names = [" ".join(cell.split()) for cell in rows[position].cells]
    body = rows[position + 1 :]
    if body and _is_units(body[0]):
        units = (cell.strip(" []()") for cell in body[0].cells)
        pairs = zip_longest(names, units, fillvalue="")
        names = [f"{name} [{unit}]" if unit else name for name, unit in pairs]
        body = body[1:]
    return names, _without_footer(body, len(names))


def _has_value(row: Row) -> bool:
    return any(numerals.marks_of(cell) or _MOMENT.match(cell) for cell in row.filled)


def _is_units(row: Row) -> bool:
    return all(_UNIT.fullmatch(cell) for cell in row.filled)


def _rows_of_data(header: Row, below: Sequence[Row]) -> int:
    def is_data(row: Row) -> bool:
        fits = len(row.cells) > 1 and len(row.filled) <= len(header.cells)
        return fits and (_has_value(row) or _is_units(row))

    return len(list(takewhile(is_data, below)))


def _without_footer(body: Sequence[Row], width: int) -> Sequence[Row]:
    """Notes count as such only below an empty row, so a row that was cut short is not lost."""
    end = len(body)
    for position in range(len(body) - 1, 0, -1):
        row = body[position]
        if len(row.filled) >= width or _has_value(row):
            break
        if row.line > body[position - 1].line + 1 or row.filled == ["```"]:
            end = position
    if end and _TOTAL.fullmatch(body[end - 1].filled[0]):
        end -= 1
    return body[:end]
