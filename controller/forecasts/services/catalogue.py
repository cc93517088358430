"""The services side by side: their addresses and limits, and which code asks and reads each."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from controller.api import sources as api
from controller.errors import UserError
from controller.forecasts import curves
from controller.forecasts.services import carbon, forecast_solar, open_meteo, solcast
from controller.forecasts.services.replies import expected_shape
from controller.forecasts.units import Quantity
from controller.outbound import Request
from policies.model.series import Series

HOUR, DAY = 3600, 86_400
# What is kept of a reply. Past hours let the forecast's recent error be measured.
KEEP_BEHIND, KEEP_AHEAD, KEEP_STEPS = 6 * HOUR, 4 * DAY, 420


@dataclass(frozen=True, slots=True)
class Terms:
    url: str
    limit: api.RateLimit
    needs_token: bool = False
    url_with_token: str | None = None


# The free plans' limits. Where a service's is far above any need or unpublished, it is ours.
TERMS: dict[type[api.Service], Terms] = {
    api.ForecastSolar: Terms("https://api.forecast.solar", api.RateLimit(calls=12, per=HOUR)),
    api.Solcast: Terms(
        "https://api.solcast.com.au", api.RateLimit(calls=10, per=DAY), needs_token=True
    ),
    api.OpenMeteo: Terms(
        "https://api.open-meteo.com",
        api.RateLimit(calls=120, per=HOUR),
        url_with_token="https://customer-api.open-meteo.com",
    ),
    api.CarbonIntensityUk: Terms(
        "https://api.carbonintensity.org.uk", api.RateLimit(calls=60, per=HOUR)
    ),
    api.ElectricityMaps: Terms(
        "https://api.electricitymaps.com", api.RateLimit(calls=30, per=HOUR), needs_token=True
    ),
}


def terms_of(source: api.Source) -> Terms:
    return TERMS[type(source.service)]


def address(source: api.Source) -> str:
    terms = terms_of(source)
    default = (terms.url_with_token if source.secret_ref else None) or terms.url
    return (source.url or default).rstrip("/")


def account_key(source: api.Source) -> str:
    """Shared by the sources that draw on one rate limit."""
    secret = source.secret_ref.name if source.secret_ref else ""
    return _digest(type(source.service).__name__, address(source), secret)


def record_key(source: api.Source) -> str:
    """Shared by the sources that ask the same question, whatever their names and envelopes."""
    return _digest(account_key(source), source.service.model_dump_json(exclude_defaults=True))


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]


def request(source: api.Source, token: str | None, now: float) -> Request:
    base = address(source)
    match source.service:
        case api.ForecastSolar() as spec:
            return forecast_solar.request(spec, base, token)
        case api.Solcast() as spec:
            return solcast.request(spec, base, token)
        case api.OpenMeteo() as spec:
            return open_meteo.request(spec, base, token)
        case api.CarbonIntensityUk() as spec:
            return carbon.request_uk(spec, base, now)
        case api.ElectricityMaps() as spec:
            return carbon.request_electricity_maps(spec, base, token)


def read(source: api.Source, document: Any, now: float) -> Series:
    """The part of a reply that is worth keeping. Raises UserError if the reply is odd."""
    quantity = Quantity.CARBON if isinstance(source, api.CarbonSource) else Quantity.POWER
    with expected_shape():
        series = curves.checked(_whole(source.service, document, now), quantity)
    if series.end <= now or series.start >= now + DAY:
        raise UserError("it says nothing about the next 24 hours")
    start, end = now // HOUR * HOUR - KEEP_BEHIND, now // HOUR * HOUR + KEEP_AHEAD
    series = series.between(start, end)
    series = Series(np.clip(series.edges, start, end), series.values)
    return series if len(series.values) <= KEEP_STEPS else curves.resampled(series, HOUR / 4)


def _whole(service: api.Service, document: Any, now: float) -> Series:
    match service:
        case api.ForecastSolar():
            return forecast_solar.from_now(forecast_solar.read(document), now)
        case api.Solcast():
            return solcast.read(document, solcast.ESTIMATES[service.estimate])
        case api.OpenMeteo():
            weather = open_meteo.Weather.from_reply(document)
            return open_meteo.power(weather, service.panels, service.turbine)
        case api.CarbonIntensityUk():
            return carbon.read_uk(document)
        case api.ElectricityMaps():
            return carbon.read_electricity_maps(document)
