"""Forecast.Solar: watts at instants from sunrise to sunset, for today and the days after."""

from datetime import tzinfo
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

import numpy as np

from controller.api.sources import ForecastSolar
from controller.forecasts import curves
from controller.forecasts.services.replies import number, seconds
from controller.outbound import Request
from policies.model.series import Series

# How long the dark is taken to last before the first sunrise, at most.
NIGHT_SECONDS = 16 * 3600


def request(spec: ForecastSolar, base: str, token: str | None) -> Request:
    panels = spec.panels
    # Its azimuth is 0 for south and negative towards the east.
    plant = (spec.latitude, spec.longitude, panels.tilt, panels.azimuth - 180)
    path = "/".join(
        f"{figure:.4f}".rstrip("0").rstrip(".") for figure in (*plant, panels.peak_watts / 1000)
    )
    account = f"/{quote(token, safe='')}" if token else ""
    return Request(f"{base}{account}/estimate/{path}", {"time": "iso8601"})


def read(document: Any, zone: tzinfo | None = None) -> Series:
    if named := document.get("message", {}).get("info", {}).get("timezone"):
        zone = zone or ZoneInfo(named)
    watts = document["result"]["watts"]
    times, values = [seconds(key, zone) for key in watts], list(map(number, watts.values()))
    day = curves.from_instants(times, values)
    if values[int(np.argmax(times))]:
        return day
    # It ends at sunset: say that it is dark from then on, for one more step.
    return Series(np.append(day.edges, 2 * day.end - day.edges[-2]), np.append(day.values, 0.0))


def from_now(series: Series, now: float) -> Series:
    """Before sunrise the reply starts in the future; it is dark until then, not unknown."""
    if not now < series.start <= now + NIGHT_SECONDS:
        return series
    return Series(np.insert(series.edges, 0, now // 3600 * 3600), np.insert(series.values, 0, 0.0))
