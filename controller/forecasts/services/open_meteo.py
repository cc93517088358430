"""Open-Meteo: weather, from which the output of panels and turbines is worked out."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta, timezone
from typing import Any, Self

import numpy as np

from controller.api.sources import OpenMeteo, Panels, Turbine
from controller.errors import UserError
from controller.forecasts import curves, plants
from controller.forecasts.services.replies import number, seconds
from controller.forecasts.units import Quantity
from controller.outbound import Request
from policies.model.arrays import Floats
from policies.model.series import Series

SUN = ("shortwave_radiation", "diffuse_radiation", "temperature_2m", "wind_speed_10m")
WIND_METRES = (10, 80, 120, 180)
METRES_PER_SECOND = {"m/s": 1.0, "km/h": 1 / 3.6, "mp/h": 0.44704, "mph": 0.44704, "kn": 0.514444}


def request(spec: OpenMeteo, base: str, token: str | None) -> Request:
    variables = set(SUN) if spec.panels else set()
    if spec.turbine:
        variables |= {f"wind_speed_{height}m" for height in WIND_METRES}
    params = {
        "latitude": f"{spec.latitude:.4f}",
        "longitude": f"{spec.longitude:.4f}",
        "hourly": ",".join(sorted(variables)),
        "forecast_days": "4",
        "wind_speed_unit": "ms",
        "timeformat": "unixtime",
    }
    return Request(f"{base}/v1/forecast", params | ({"apikey": token} if token else {}))


@dataclass(frozen=True)
class Weather:
    latitude: float
    longitude: float
    times: Floats
    variables: dict[str, Any]
    units: dict[str, str]

    @classmethod
    def from_reply(cls, document: Any) -> Self:
        block = "minutely_15" if "minutely_15" in document else "hourly"
        # One offset holds for the whole reply, even across a change of the clocks.
        zone = timezone(timedelta(seconds=document["utc_offset_seconds"]))
        stamps = document[block]["time"]
        times = np.array([seconds(t, zone) if isinstance(t, str) else number(t) for t in stamps])
        place = number(document["latitude"]), number(document["longitude"])
        variables, units = (  # it answers in the spelling that it was asked with
            {name.replace("windspeed", "wind_speed"): each for name, each in document[key].items()}
            for key in (block, f"{block}_units")
        )
        # A variable that the weather model lacks has the unit "undefined".
        known = {name: v for name, v in variables.items() if units.get(name) != "undefined"}
        return cls(*place, times, known, units)

    def irradiances(self) -> list[str]:
        return [name for name, unit in self.units.items() if unit == "W/m²"]

    def values(self, name: str) -> Floats:
        """In metres per second and degrees Celsius; NaN where the reply has null."""
        values: Floats = np.array(self.variables[name], dtype=float).reshape(len(self.times))
        if self.units[name] == "°F":
            return (values - 32) / 1.8
        return values * METRES_PER_SECOND[self.units[name]] if "wind_speed" in name else values

    def series(self, name: str, values: Floats | None = None) -> Series:
        """A variable, or values derived from it. Radiation is a mean over the preceding step."""
        values = self.values(name) if values is None else values
        known = np.flatnonzero(~np.isnan(values))  # a model's horizon may end before the reply's
        span = slice(known[0], known[-1] + 1)
        is_mean = name in self.irradiances() and not name.endswith("_instant")
        build = curves.from_ends if is_mean else curves.from_instants
        return curves.checked(build(self.times[span], values[span]), Quantity.POWER)


def power(weather: Weather, panels: Panels | None, turbine: Turbine | None) -> Series:
    parts = [_solar(weather, panels)] if panels else []
    return curves.summed([*parts, _wind(weather, turbine)] if turbine else parts)


def _solar(weather: Weather, panels: Panels) -> Series:
    def optional(name: str) -> Floats | None:
        return weather.values(name) if name in weather.variables else None

    suffix = "" if "shortwave_radiation" in weather.variables else "_instant"
    if (name := f"shortwave_radiation{suffix}") not in weather.variables:
        raise UserError("it has no shortwave_radiation, which panels need")
    # For a mean over the preceding step, the sun stands where it did halfway through.
    lag = 0.0 if suffix else (weather.times[1] - weather.times[0]) / 2
    sky = plants.Sky(
        weather.times - lag,
        total=weather.values(name),
        diffuse=optional(f"diffuse_radiation{suffix}"),
        celsius=optional("temperature_2m"),
        wind=optional("wind_speed_10m"),
    )
    watts = plants.solar_watts(panels, weather.latitude, weather.longitude, sky)
    return weather.series(name, watts)


def _wind(weather: Weather, turbine: Turbine) -> Series:
    heights = {
        int(match[1]): name
        for name in weather.variables
        if (match := re.fullmatch(r"wind_speed_([1-9]\d*)m", name))
        and not np.isnan(weather.values(name)).all()
    }
    if not heights:
        raise UserError("it has no wind_speed, which a turbine needs")
    nearest = min(heights, key=lambda height: abs(math.log(height / turbine.hub_metres)))
    name = heights[nearest]
    return weather.series(name, plants.wind_watts(turbine, weather.values(name), nearest))
