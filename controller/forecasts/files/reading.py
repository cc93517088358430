"""Tells a table from a service's saved reply, and checks the forecast that comes of either."""

import io
from dataclasses import replace
from typing import Any

import orjson

from controller.errors import UserError
from controller.files import MIB, Limits, Readable, kind_of, name_of, read_text
from controller.forecasts import curves
from controller.forecasts.files.options import ReadOptions
from controller.forecasts.files.saved import from_reply
from controller.forecasts.files.tabular import from_table
from controller.forecasts.services.replies import expected_shape
from controller.tables.reading import WORKBOOKS, read_table, table_in_text, table_of_records
from controller.tables.table import Table
from policies.model.series import Series

# Several years in quarter hours.
LIMITS = Limits(16 * MIB, lines=250_000, columns=1000, cells=5_000_000, characters_in_a_cell=2000)


def limits_for(most_bytes: int) -> Limits:
    """Smaller limits, in proportion."""
    share = most_bytes / LIMITS.bytes
    lines, cells = int(LIMITS.lines * share), int(LIMITS.cells * share)
    return replace(LIMITS, bytes=most_bytes, lines=lines, cells=cells)


def read_forecast(path: Readable, options: ReadOptions, limits: Limits = LIMITS) -> Series:
    """In watts, grams of CO2 per kWh, or price per kWh. `-` is standard input."""
    return read_forecasts(path, [options], limits)[0]


def read_forecasts(
    path: Readable, choices: list[ReadOptions], limits: Limits = LIMITS
) -> list[Series]:
    """Several columns from one reading of the file."""
    content, found = _content(path, limits), []
    for options in choices:
        series = from_table(content, options) if isinstance(content, Table) else None
        try:
            scaled = curves.scaled(series or from_reply(content, options), options.scale or 1.0)
            found.append(curves.checked(scaled, options.quantity))
        except UserError as error:
            raise UserError(f"{name_of(path)}: {error}") from error
    return found


def _content(path: Readable, limits: Limits) -> Any:
    """A Table, or else a service's JSON document or XML text."""
    if kind_of(path) in WORKBOOKS:
        return read_table(path, limits=limits)
    source, text = name_of(path), read_text(path, limits)
    if kind_of(path) == ".epw":
        return _energy_plus(source, text, limits)
    if "_MarketDocument" in text[:500] and text.lstrip().startswith("<"):
        return text
    if kind_of(path) != ".json" and not text.lstrip("[ \n").startswith("{"):
        return table_in_text(source, text, (), limits)
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise UserError(f"{source}, line {error.lineno}: is not JSON: {error.msg}") from error
    match document:  # PVGIS and Energi Data Service wrap their rows
        case {"outputs": {"hourly": rows} | {"tmy_hourly": rows}} | {"records": rows} | rows if (
            rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
        ):
            return table_of_records(source, rows, limits)
    return document


def _energy_plus(source: str, text: str, limits: Limits) -> Table:
    """The sunshine in an EnergyPlus weather file."""
    from pvlib.iotools import read_epw

    try:
        with expected_shape():
            weather, _ = read_epw(io.StringIO(text))
    except UserError as error:
        raise UserError(f"{source}: is not an EnergyPlus weather file") from error
    rows = [{"time": time.isoformat(), "GHI [W/m2]": ghi} for time, ghi in weather["ghi"].items()]
    return table_of_records(source, rows, limits)
