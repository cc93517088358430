"""From a file to a Table: the rows of a text or a workbook, then the table among them.

Lines are split by `csv`, not by pandas, which tells neither a row's line nor its true width.
"""

import csv
import io
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import pandas as pd

from controller.errors import UserError
from controller.files import (
    MIB,
    USUAL_LIMITS,
    Limits,
    Readable,
    kind_of,
    listed,
    name_of,
    read_bytes,
    read_text,
)
from controller.tables.layout import HEAD_ROWS, Row, find_header, split
from controller.tables.table import Table

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
XML_OVERHEAD = 8  # a sheet's XML is about this many times as long as the same table in CSV
# On a tie the first wins: a file with semicolons may also hold tabs and decimal commas.
SEPARATORS = ";\t,|"

Lines = Iterable[tuple[int, Iterable[Any]]]  # each line's number and values


def read_table(
    path: Readable, required: Collection[str] = (), limits: Limits = USUAL_LIMITS
) -> Table:
    """Read a table that has the `required` columns, in any case and order. It may have no rows."""
    if kind_of(path) in WORKBOOKS:
        return _table(str(path), _workbook_rows(path, required, limits), required)
    return table_in_text(name_of(path), read_text(path, limits), required, limits)


def table_in_text(source: str, text: str, required: Collection[str], limits: Limits) -> Table:
    top = text[: csv.field_size_limit()]

    def score(separator: str) -> int:
        rows = _rows(source, _lines(source, top, separator), USUAL_LIMITS)
        header = find_header(list(islice(rows, HEAD_ROWS)), required)
        return -1 if header is None else header.score

    separator = max((each for each in SEPARATORS if each in top), key=score, default=",")
    limits.check(source, cells=text.count(separator) + text.count("\n"))
    rows = list(_rows(source, _lines(source, text, separator), limits))
    return _table(source, rows, required, point_is_decimal=separator == ",")


def table_of_records(source: str, records: list[dict[str, Any]], limits: Limits) -> Table:
    """JSON objects with the keys of the first. They count as lines from 1."""
    names = list(records[0])
    lines = enumerate((map(record.get, names) for record in records), start=1)
    body = list(_rows(source, lines, limits))
    limits.check(source, characters_in_a_cell=max(map(len, names), default=0))
    return _framed(source, names, body, point_is_decimal=True)


def _lines(source: str, text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{source}, line {reader.line_num}: {error}") from error


def _rows(source: str, lines: Lines, limits: Limits) -> Iterator[Row]:
    """The lines that are not empty, as text. Stops at the first that passes a limit."""
    total = 0
    for line, values in lines:
        cells = [value.strip() if isinstance(value, str) else _text(value) for value in values]
        total += len(cells)
        longest = max(map(len, cells), default=0)
        if longest or total > limits.cells:
            columns = len(cells) if any(cells[limits.columns :]) else 0  # empty ones do no harm
            sizes = {"lines": line - 1, "columns": columns, "characters_in_a_cell": longest}
            limits.check(f"{source}, line {line}", **sizes, cells=total)
            yield Row(line, cells[: limits.columns])


def _text(value: object) -> str:
    if isinstance(value, datetime):  # kept as a fraction of a day, so 06:00 may be 05:59:59.999
        return (value + timedelta(seconds=0.5)).isoformat(timespec="seconds")
    return "" if value is None else str(value)


def _workbook_rows(path: Readable, required: Collection[str], limits: Limits) -> list[Row]:
    """The rows of the first sheet that holds a table."""
    content, fallback = read_bytes(path, limits), list[Row]()
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            for sheet in _sheets(path, content, limits) if content else ():
                rows = _sheet_rows(path, sheet, limits)
                if (header := find_header(rows, required)) and header.score and header.has_names:
                    return rows
                fallback = max(fallback, rows, key=len)
    except (UserError, ModuleNotFoundError):
        raise
    except Exception as error:  # each layer of a damaged workbook fails in its own way
        raise UserError(f"{path}: cannot be read as an Excel workbook: {error}") from error
    return fallback


def _sheet_rows(path: Readable, sheet: Iterable[Iterable[Any]], limits: Limits) -> list[Row]:
    """All equally wide, as a column of notes may have no name."""
    rows = list(_rows(str(path), enumerate(sheet, start=1), limits))
    width = max((len(row.cells) for row in rows), default=0)
    limits.check(path, cells=width * len(rows))
    return [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]


def _sheets(path: Readable, content: bytes, limits: Limits) -> Iterator[Iterable[Iterable[Any]]]:
    """Sheets are measured or streamed, since pandas fills the rectangle up to the last cell."""
    file = io.BytesIO(content)
    if kind_of(path) == ".xls" and not zipfile.is_zipfile(file):
        import xlrd

        for sheet in xlrd.open_workbook(file_contents=content, ragged_rows=True).sheets():
            limits.check(path, columns=sheet.ncols, cells=sheet.ncols * sheet.nrows)
            yield pd.read_excel(file, sheet.name, header=None, dtype=object, na_filter=False).values
        return
    import openpyxl

    unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
    if unpacked > (limit := limits.bytes * XML_OVERHEAD):
        raise ValueError(f"it unpacks to more than the limit of {limit / MIB:g} MiB")
    for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()
        yield sheet.values


def _table(
    source: str, rows: list[Row], required: Collection[str], point_is_decimal: bool = True
) -> Table:
    if not rows:
        raise UserError(f"{source}: is empty")
    header = find_header(rows, required)
    if header is None:
        names = f" ({listed(list(required))})" if required else ""
        raise UserError(
            f"{source}: has no row of column names{names} in its first {HEAD_ROWS} rows"
        )
    table = _framed(source, *split(rows, header), point_is_decimal)
    if absent := [name for name in required if name not in table]:
        raise UserError(f"{source}: has no column {listed(absent)}, only {listed(table.columns)}")
    return table


def _framed(source: str, names: list[str], body: list[Row], point_is_decimal: bool) -> Table:
    """Columns without a name are numbered, and left out if they are empty too."""
    width = len(names)
    USUAL_LIMITS.check(source, cells=width * len(body))
    for line, cells in body:
        if any(cells[width:]):
            raise UserError(
                f"{source}, line {line}: has {len(cells)} cells under {width} column names; "
                "put a value that holds the separator in quotes"
            )
        cells[width:] = []
        cells += [""] * (width - len(cells))
    columns = [name or f"column {number}" for number, name in enumerate(names, start=1)]
    lines = [row.line for row in body]
    frame = pd.DataFrame([row.cells for row in body], lines, columns, dtype=object)
    kept = [bool(name) or any(frame.iloc[:, at]) for at, name in enumerate(names)]
    return Table(source, frame.loc[:, kept], point_is_decimal=point_is_decimal)
