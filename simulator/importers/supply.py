"""Renewable output, carbon intensity or prices from a download, as columns of supply.csv."""

from collections import Counter
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from controller.errors import UserError
from controller.forecasts.files import ReadOptions
from controller.forecasts.files.reading import read_forecasts
from controller.forecasts.units import Quantity
from policies.model.arrays import Floats
from policies.model.series import Series
from simulator.importers.assumptions import OUTSIDE
from simulator.importers.imported import Imported
from simulator.replay.view import FORECAST_SECONDS
from simulator.scenario.model import GRID_ONLY, Scenario, Supply, rows_at
from simulator.scenario.reader import SETTINGS_FILE, read_settings
from simulator.scenario.tables import read_supply

# The column of what happened, then that of its forecast.
COLUMNS = {
    Quantity.POWER: ("renewable_watts", "forecast_watts"),
    Quantity.CARBON: ("carbon_g_per_kwh", "forecast_carbon_g_per_kwh"),
    Quantity.PRICE: ("price_per_kwh", "forecast_price_per_kwh"),
}


def import_supply(
    path: Path,
    options: ReadOptions,
    forecast_column: str | None,
    day: datetime | None,
    folder: Path,
    overwrite: bool,
) -> Imported:
    """The file is moved by whole days, so that noon stays noon. Other quantities' columns stay."""
    if not (folder / SETTINGS_FILE).exists():
        raise UserError(f"{folder} has no {SETTINGS_FILE}; import the work first")
    settings = read_settings(folder / SETTINGS_FILE)
    measured, forecast = COLUMNS[options.quantity]
    known = read_supply(folder / "supply.csv") if (folder / "supply.csv").exists() else GRID_ONLY
    if not overwrite and np.any(getattr(known, measured)):
        raise UserError(f"{folder / 'supply.csv'} already has {measured}; --overwrite replaces it")

    start = settings.start.astimezone(UTC)
    zero = datetime.combine(day or start, start.timetz()).timestamp()
    end = zero + settings.hours * 3600
    options = replace(options, year=options.year or (day or start).year)
    predicted = [replace(options, column=forecast_column)] if forecast_column else []
    actual, *expected = read_forecasts(path, [options, *predicted])
    curves = {measured: _covering(path, actual, zero, end)}
    notes = [f"There is no {forecast}: policies see only the present; see --forecast-column."]
    if expected:
        curves[forecast], notes = _covering(path, expected[0], zero, end), []

    starts = {name: np.maximum(curve.edges[:-1] - zero, 0) for name, curve in curves.items()}
    times_s = np.unique(np.concatenate([known.times_s, *starts.values()]))
    columns: dict[str, Floats] = {
        each.name: values[rows_at(known.times_s, times_s)]
        for each in fields(Supply)[1:]
        if (values := getattr(known, each.name)) is not None and each.name != forecast
    }
    for name, curve in curves.items():
        columns[name] = curve.values[rows_at(starts[name], times_s)]
    skipped = Counter({OUTSIDE: len(actual.values) - len(curves[measured].values)})
    scenario = Scenario(settings.hours, (), supply=Supply(times_s, **columns))
    return Imported(scenario, skipped, notes)


def _covering(path: Path, curve: Series, start: float, end: float) -> Series:
    if curve.start > start or curve.end < end:
        has, needs = _stretch(curve.start, curve.end), _stretch(start, end)
        raise UserError(f"{path}: runs {has}, and the scenario {needs}; choose a day with --from")
    return curve.between(start, end + FORECAST_SECONDS)


def _stretch(start: float, end: float) -> str:
    first, last = (datetime.fromtimestamp(time, UTC) for time in (start, end))
    return f"from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
