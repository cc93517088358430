"""From the flags of `wattshed forecast`, as typed, to the forecast that they describe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from controller.api.base import first_problem, parse_duration
from controller.api.sources import Panels, Turbine
from controller.errors import UserError
from controller.forecasts import curves
from controller.forecasts.units import Quantity
from policies.model.series import Series
from simulator.forecast_files.options import DateOrder, Gaps, ReadOptions
from simulator.forecast_files.reading import read_forecast


def forecast_from(flags: Mapping[str, Any]) -> tuple[Series, ReadOptions]:
    options = ReadOptions(
        quantity=Quantity(flags["series"]),
        column=flags["column"],
        unit=flags["unit"],
        timezone=flags["timezone"],
        scale=flags["scale"],
        time_column=flags["time_column"],
        dates=flags["dates"] and DateOrder(flags["dates"]),
        decimal=flags["decimal"],
        gaps=flags["gaps"] and Gaps(flags["gaps"]),
        period_end=flags["period_end"],
        panels=flags["panels"] and _panels(flags["panels"]),
        turbine=flags["turbine"] and _turbine(flags["turbine"]),
    )
    series = read_forecast(Path(flags["file"]), options)
    return curves.resampled(series, _step(flags["step"])) if flags["step"] else series, options


def _step(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise UserError(f"--step: {error}") from error
    if seconds < 1:
        raise UserError("--step must be 1s or more")
    return seconds


def _panels(text: str) -> Panels:
    try:
        figures = zip(("peakWatts", "tilt", "azimuth"), text.split(","), strict=True)
        return Panels.model_validate(dict(figures))
    except ValidationError as error:
        raise UserError(f"--panels: {first_problem(error)}") from error
    except ValueError as error:
        raise UserError("--panels takes peak watts, tilt and azimuth: 5000,30,180") from error


def _turbine(text: str) -> Turbine:
    hub, *points = text.split(",")
    try:
        pairs = (zip(("metresPerSecond", "watts"), p.split(":"), strict=True) for p in points)
        return Turbine.model_validate({"hubMetres": hub, "curve": list(map(dict, pairs))})
    except ValidationError as error:
        raise UserError(f"--turbine: {first_problem(error)}") from error
    except ValueError as error:
        raise UserError("--turbine takes hub metres and m/s:watts pairs: 18,3:0,11:5000") from error
