"""carbonintensity.org.uk and Electricity Maps: grams of CO2 for each kWh."""

from datetime import UTC, datetime
from typing import Any

from controller.api.sources import CarbonIntensityUk, ElectricityMaps
from controller.forecasts import curves
from controller.forecasts.services.replies import from_periods, number, seconds
from controller.outbound import Request
from policies.model.series import Series


def request_uk(spec: CarbonIntensityUk, base: str, now: float) -> Request:
    ahead = f"intensity/{datetime.fromtimestamp(now, UTC):%Y-%m-%dT%H:%MZ}/fw48h"
    if spec.postcode is None:
        return Request(f"{base}/{ahead}")
    return Request(f"{base}/regional/{ahead}/postcode/{spec.postcode.upper()}")


def read_uk(document: Any, field: str = "forecast") -> Series:
    match document["data"]:
        case {"data": entries} | [{"data": entries}] | entries:  # a region's are one level down
            periods = [
                (seconds(entry["from"], UTC), seconds(entry["to"], UTC), number(value))
                for entry in entries
                if (value := entry["intensity"][field]) is not None
            ]
    return from_periods(periods, between=None)


def request_electricity_maps(spec: ElectricityMaps, base: str, token: str | None) -> Request:
    url = f"{base}/v3/carbon-intensity/forecast"
    return Request(url, {"zone": spec.zone}, {"auth-token": token or ""})


def read_electricity_maps(document: Any) -> Series:
    entries = [entry for entry in document["forecast"] if entry["carbonIntensity"] is not None]
    starts = [seconds(entry["datetime"], UTC) for entry in entries]
    return curves.from_starts(starts, [number(entry["carbonIntensity"]) for entry in entries])
