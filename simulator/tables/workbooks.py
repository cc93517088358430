"""The first sheet of an Excel workbook that holds a table, as the rows of its CSV."""

import io
import warnings
import zipfile
from collections.abc import Collection
from datetime import datetime, timedelta
from pathlib import Path

from controller.errors import UserError
from simulator.tables.files import MIB, kind_of, read_bytes
from simulator.tables.layout import Row, find_header

WORKBOOKS = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd"}
# A sheet's XML is about this many times as long as the same table in CSV.
XML_OVERHEAD = 8


def workbook_rows(path: Path, required: Collection[str], max_bytes: int) -> list[Row]:
    import pandas as pd

    engine = WORKBOOKS[kind_of(path)]
    __import__(engine)  # pandas would hide which module is missing
    content = io.BytesIO(read_bytes(path, max_bytes))
    if not content.getbuffer().nbytes:
        raise UserError(f"{path}: is empty")
    try:
        if zipfile.is_zipfile(content):
            unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
            if unpacked > (limit := max_bytes * XML_OVERHEAD):
                raise ValueError(f"it unpacks to more than the limit of {limit / MIB:g} MiB")
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = pd.read_excel(content, None, header=None, dtype=object, na_filter=False)
    except Exception as error:  # each layer of a damaged workbook fails in its own way
        raise UserError(f"{path}: cannot be read as an Excel workbook: {error}") from error
    sheets = [_rows(sheet.to_numpy().tolist()) for sheet in book.values()]
    for rows in sheets:
        if (header := find_header(rows, required)) and header.score:
            return rows
    return next(filter(None, sheets), [])


def _rows(sheet: list[list[object]]) -> list[Row]:
    rows = (Row(line, list(map(_text, values))) for line, values in enumerate(sheet, start=1))
    return [row for row in rows if row.filled]


def _text(value: object) -> str:
    if isinstance(value, datetime):  # kept as a fraction of a day, so 06:00 may be 05:59:59.999
        return (value + timedelta(seconds=0.5)).isoformat(timespec="seconds")
    return str(value)
