"""A table's cells by column, with errors that name the file, the line and the column."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from controller.errors import UserError
from policies.model.arrays import Floats, Mask
from simulator.tables import numerals

_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "n", "0", "0.0", ""), False),
}


def column_key(name: str) -> str:
    """What two spellings of one name share: `Due s`, `due-s` and `due_s` are the same."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def quoted(text: str) -> str:
    """A user's text for a one-line message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(quoted(name) for name in names[:12])
    return shown if len(names) <= 12 else f"{shown} and {len(names) - 12} more"


@dataclass(frozen=True)
class Table:
    source: str
    columns: tuple[str, ...]  # as written
    cells: tuple[Sequence[str], ...]  # by column
    lines: Sequence[int]  # each row's line in the file
    decimal: str | None = None  # the decimal mark, if the user has stated it
    point_is_decimal: bool = False  # in this format 1.234 is no thousand, unless a cell says so
    decimal_hint: str = "write the numbers without thousands separators, and 1.234 as 1.2340"

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self._positions

    def error(self, row: int, column: str, problem: str) -> UserError:
        """The error to raise about one cell; rows count from 0."""
        where = f"{self.source}, line {self.lines[row]}, column {quoted(column)}"
        return UserError(f"{where}: {problem}")

    def require(self, column: str, valid: Mask, expectation: str) -> None:
        """Refuse the first row that is not `valid`, with words such as "must be positive"."""
        if not valid.all():
            row = int(np.argmin(valid))
            cell = self._cells(column)[row].strip()
            raise self.error(row, column, f"{quoted(cell)} {expectation}")

    def texts(self, column: str) -> list[str]:
        return [cell.strip() for cell in self._cells(column)]

    def flags(self, column: str) -> Mask:
        """True or false, yes or no, 1 or 0. An empty cell is false."""
        flags = [_FLAGS.get(text.lower()) for text in self.texts(column)]
        known = np.array([flag is not None for flag in flags], dtype=bool)
        self.require(column, known, "is neither true nor false")
        return np.array(flags, dtype=bool)

    def numbers(self, column: str, missing: float | None = None) -> Floats:
        """Finite numbers. A cell that is empty or n/a is an error, or else reads as `missing`."""
        cells = self._cells(column)
        mark = self._mark(column, cells)
        values = None
        if mark == ".":
            with suppress(ValueError):  # the usual case at array speed; the rest goes cell by cell
                values = np.array([cell or "nan" for cell in cells], dtype=float)
        if values is None:
            values = np.array([self._number(cell, mark) for cell in cells], dtype=float)

        written = "a number with a decimal comma" if mark == "," else "a number"
        self.require(column, ~np.isinf(values), f"is not {written}")
        absent = np.isnan(values)
        if missing is None:
            self.require(column, ~absent, "is no value, and this column needs a number")
        else:
            values[absent] = missing
        return values

    @staticmethod
    def _number(cell: str, mark: str) -> float:
        """NaN stands for a missing value and infinity for one that cannot be read."""
        number = numerals.parse(cell, mark)
        if number is None:
            return math.nan if numerals.is_missing(cell) else math.inf
        return number

    def _mark(self, column: str, cells: Sequence[str]) -> str:
        """A column's decimal mark: as stated, or as its cells or else the others' show."""
        if self.decimal:
            return self.decimal
        if self.point_is_decimal and "," not in "".join(cells):
            return "."
        if mark := numerals.evident_mark(cells) or self._evident_mark:
            return mark
        for row, cell in enumerate(cells):
            if numerals.is_ambiguous(cell):
                problem = f"the mark in {quoted(cell.strip())} could be for decimals or thousands"
                raise self.error(row, column, f"{problem}; {self.decimal_hint}")
        return "."

    @cached_property
    def _evident_mark(self) -> str | None:
        return numerals.evident_mark(chain.from_iterable(self.cells))

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(column_key(name), []).append(position)
        return positions

    def _cells(self, column: str) -> Sequence[str]:
        if self.columns.count(column) == 1 and len(self._positions[column_key(column)]) > 1:
            return self.cells[self.columns.index(column)]  # `web-1` beside `web_1`
        positions = self._positions.get(column_key(column), [])
        if not positions:
            found = listed(self.columns)
            raise UserError(f"{self.source}: has no column {quoted(column)}, only {found}")
        if len(positions) > 1:
            raise UserError(f"{self.source}: has {len(positions)} columns named {quoted(column)}")
        return self.cells[positions[0]]
