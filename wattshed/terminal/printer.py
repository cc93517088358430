"""Printing text that tenants may have written: it is never markup, nor a control sequence."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

GOOD, NOTICE, BAD, QUIET = "green", "yellow", "red", "dim"
# In a pipe nothing is wrapped, so that grep finds a whole reason on one line.
UNWRAPPED = 10_000

Cell = str | Text


def plain(text: str, style: str = "") -> Text:
    return Text("".join(each if each.isprintable() else " " for each in text), style)


class Terminal:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)
        self.width = self._console.width
        if not sys.stdout.isatty():
            self._console.width = UNWRAPPED

    def say(self, text: Cell = "", style: str = "", indent: int = 0) -> None:
        self._print(Padding.indent(_text(text, style), indent))

    def verbatim(self, text: Cell, style: str = "", indent: int = 0) -> None:
        """One line however long, for a command that is to be copied."""
        line = Text(" " * indent) + _text(text, style)
        line.rstrip()
        self._console.print(line, soft_wrap=True)

    def heading(self, text: str) -> None:
        self.say()
        self.say(text, "bold")

    def columns(self, rows: Iterable[Sequence[Cell]], indent: int = 2) -> None:
        """Only the last column wraps."""
        grid = _grid(rows)
        for column in grid.columns:
            column.no_wrap, column.overflow = column is not grid.columns[-1], "fold"
        if grid.rows:
            self._print(Padding.indent(grid, indent))

    def table(self, rows: Sequence[Sequence[str]], bold: str | None = None) -> None:
        """Figures under a row of headings, whose last words get a line of their own."""
        headings = [heading.rpartition(" ") for heading in rows[0]]
        head = [[plain(each[part], QUIET) for each in headings] for part in (0, 2)]
        body = [[plain(cell, "bold" if row[0] == bold else "") for cell in row] for row in rows[1:]]
        grid = _grid([*head, *body])
        for column in grid.columns[1:]:
            column.justify = "right"
        self._print(Padding.indent(grid, 0), UNWRAPPED)

    def _print(self, block: Padding, width: int | None = None) -> None:
        """Without the spaces that Rich pads each line with."""
        options = self._console.options.update(width=width or self._console.width)
        for segments in self._console.render_lines(block, options, pad=False) or [[]]:
            self.verbatim(Text.assemble(*((each.text, each.style or "") for each in segments)))


def _grid(rows: Iterable[Sequence[Cell]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for row in rows:
        grid.add_row(*map(_text, row))
    return grid


def _text(cell: Cell, style: str = "") -> Text:
    return cell if isinstance(cell, Text) else plain(cell, style)
