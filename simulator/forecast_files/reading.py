"""Tells a table from a saved reply, and checks the forecast that comes of either."""

import math
from pathlib import Path

import orjson

from controller.errors import UserError
from controller.forecasts import curves
from policies.model.series import Series
from simulator.forecast_files.options import ReadOptions
from simulator.forecast_files.saved import from_reply
from simulator.forecast_files.tabular import from_table
from simulator.tables import read_table, read_text
from simulator.tables.files import MIB, kind_of

# Several years in quarter hours.
MAX_BYTES = 16 * MIB
MAX_ROWS = 250_000


def read_forecast(path: Path, options: ReadOptions) -> Series:
    """In watts, grams of CO2 per kWh, or price per kWh."""
    if options.scale is not None and not 0 < options.scale < math.inf:
        raise UserError("--scale must be a number above 0")
    if options.decimal not in (None, ".", ","):
        raise UserError("--decimal must be . or ,")

    series = _from_json(path, options) if kind_of(path) == ".json" else _from_table(path, options)
    try:
        return curves.checked(curves.scaled(series, options.scale or 1.0), options.quantity)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _from_table(path: Path, options: ReadOptions) -> Series:
    return from_table(read_table(path, max_bytes=MAX_BYTES, max_rows=MAX_ROWS), options)


def _from_json(path: Path, options: ReadOptions) -> Series:
    text = read_text(path, MAX_BYTES)
    try:
        return from_reply(orjson.loads(text), options)
    except orjson.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: is not JSON: {error.msg}") from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
