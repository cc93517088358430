"""A table's cells by column, with errors that name the file, the line and the column."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from controller.errors import UserError
from controller.files import listed, quoted
from controller.tables import numerals
from policies.model.arrays import Floats, Mask

T = TypeVar("T")


def column_key(name: str) -> str:
    """What two spellings of one name share: `Due s`, `due-s` and `due_s` are the same."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    cells: pd.DataFrame  # text, by line in the file and by column name as written
    decimal: str | None = None  # the decimal mark, if the user has stated it
    point_is_decimal: bool = False  # in this format 1.234 is no thousand, unless a cell says so
    decimal_hint: str = "write the numbers without thousands separators, and 1.234 as 1.2340"

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self._positions

    @cached_property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def error(self, row: int | np.integer, column: str, problem: str) -> UserError:
        """The error to raise about one cell; rows count from 0."""
        where = f"{self.source}, line {self.cells.index[int(row)]}, column {quoted(column)}"
        return UserError(f"{where}: {problem}")

    def require(self, column: str, valid: Mask | Sequence[bool], expectation: str) -> None:
        """Refuse the first row that is not `valid`, with words such as "must be positive"."""
        if not np.all(valid):
            row = np.argmin(valid)
            raise self.error(row, column, f"{quoted(self.texts(column)[row])} {expectation}")

    def texts(self, column: str, missing: str | None = None) -> list[str]:
        """An absent column is an error, or else all of its cells read as `missing`."""
        positions = self._positions.get(column_key(column), [])
        if not positions and missing is not None:
            return [missing] * len(self)
        if not positions:
            found = listed(self.columns)
            raise UserError(f"{self.source}: has no column {quoted(column)}, only {found}")
        exact = [at for at in positions if self.columns[at] == column]  # `web-1` beside `web_1`
        if len(exact or positions) > 1:
            raise UserError(f"{self.source}: has {len(positions)} columns named {quoted(column)}")
        return list(self.cells.iloc[:, (exact or positions)[0]].to_numpy())

    def numbers(self, column: str, missing: float | None = None) -> Floats:
        """Finite numbers. An empty cell or absent column is an error, or reads as `missing`."""
        cells = self.texts(column, None if missing is None else "")
        mark = self._mark(column, cells)
        values = numerals.parse(cells, mark)
        written = "a number with a decimal comma" if mark == "," else "a number"
        self.require(column, ~np.isinf(values), f"is not {written}")
        if missing is None:
            self.require(column, ~np.isnan(values), "is no value, and this column needs a number")
        return np.nan_to_num(values, nan=missing or 0.0)

    def amounts(self, column: str, most: float, missing: float | None = None) -> Floats:
        """Numbers from 0 to `most`."""
        values = self.numbers(column, missing)
        self.require(column, ~(values < 0), "must not be negative")
        self.require(column, ~(values > most), "is too large")
        return values

    def parsed(self, column: str, parse: Callable[[str], T]) -> list[T]:
        """An absent column reads as one of empty cells. A ValueError completes "<the cell> ..."."""
        values = []
        for row, text in enumerate(self.texts(column, "")):
            try:
                values.append(parse(text))
            except ValueError as error:
                raise self.error(row, column, f"{quoted(text)} {error}") from error
        return values

    def _mark(self, column: str, cells: list[str]) -> str:
        """A column's decimal mark: as stated, or as its cells or else the others' show."""
        if self.decimal:
            return self.decimal
        if self.point_is_decimal and "," not in "".join(cells):
            return "."
        if mark := numerals.evident_mark(cells) or self._evident_mark:
            return mark
        for row, cell in enumerate(cells):
            if numerals.is_ambiguous(cell):
                problem = f"the mark in {quoted(cell)} could be for decimals or thousands"
                raise self.error(row, column, f"{problem}; {self.decimal_hint}")
        return "."

    @cached_property
    def _evident_mark(self) -> str | None:
        return numerals.evident_mark(self.cells.to_numpy().flat)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(column_key(name), []).append(position)
        return positions
