"""From a file to a Table: the rows of a text file or a workbook, then the table among them."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from controller.errors import UserError
from simulator.tables import layout
from simulator.tables.files import MAX_BYTES, kind_of, read_text
from simulator.tables.layout import HEAD_ROWS, Row
from simulator.tables.table import Table, listed
from simulator.tables.workbooks import WORKBOOKS, workbook_rows

# On a tie the first wins: a file with semicolons may also hold tabs and decimal commas.
SEPARATORS = ";\t,|"
MAX_CELLS = 20_000_000
MAX_ROWS = 2_000_000


def read_table(
    path: Path, required: Collection[str] = (), max_bytes: int = MAX_BYTES, max_rows: int = MAX_ROWS
) -> Table:
    """Read a table that has the `required` columns, in any case and order. It may have no rows."""
    if kind_of(path) in WORKBOOKS:
        rows, point_is_decimal = workbook_rows(path, required, max_bytes), True
    else:
        text = read_text(path, max_bytes)
        separator = _separator(path, text, required)
        if max(text.count("\n"), text.count("\r")) > max_rows:
            raise UserError(f"{path}: has more than the limit of {max_rows:,} lines")
        if text.count(separator) + text.count("\n") > MAX_CELLS:
            raise UserError(f"{path}: has more than the limit of {MAX_CELLS:,} cells")
        rows, point_is_decimal = list(_rows(path, text, separator)), separator == ","
    if not rows:
        raise UserError(f"{path}: is empty")

    header = layout.find_header(rows, required)
    if header is None:
        names = f" ({listed(list(required))})" if required else ""
        raise UserError(f"{path}: has no row of column names{names} in its first {HEAD_ROWS} rows")
    columns = _columns(path, *layout.split(rows, header.position))
    table = Table(str(path), *columns, point_is_decimal=point_is_decimal)
    if absent := [name for name in required if name not in table]:
        raise UserError(f"{path}: has no column {listed(absent)}, only {listed(table.columns)}")
    return table


def _rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from error


def _separator(path: Path, text: str, required: Collection[str]) -> str:
    """The one under which the top of the file looks most like a table."""
    top = text[: csv.field_size_limit()]

    def score(separator: str) -> int:
        header = layout.find_header(list(islice(_rows(path, top, separator), HEAD_ROWS)), required)
        return -1 if header is None else header.score

    return max((each for each in SEPARATORS if each in top), key=score, default=",")


def _columns(
    path: Path, names: list[str], body: Sequence[Row]
) -> tuple[tuple[str, ...], tuple[Sequence[str], ...], list[int]]:
    width = len(names)
    if width * len(body) > MAX_CELLS:
        raise UserError(f"{path}: has more than the limit of {MAX_CELLS:,} cells")
    for line, cells in body:
        if any(map(str.strip, cells[width:])):
            raise UserError(
                f"{path}, line {line}: has {len(cells)} cells under {width} column names; "
                "put a value that holds the separator in quotes"
            )
        cells[width:] = [""] * (width - len(cells))

    by_column = list(zip(*(row.cells for row in body), strict=True)) or [()] * width
    kept = {
        position: name or f"column {position + 1}"
        for position, name in enumerate(names)
        if name or any(map(str.strip, by_column[position]))
    }
    cells_kept = tuple(by_column[position] for position in kept)
    return tuple(kept.values()), cells_kept, [row.line for row in body]
