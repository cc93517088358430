"""The services side by side: their addresses and limits, and which code asks and reads each."""

import hashlib
from dataclasses import dataclass

import numpy as np

from controller.api import sources as api
from controller.errors import UserError
from controller.forecasts import curves
from controller.forecasts.services import carbon, forecast_solar, open_meteo, prices, solcast
from controller.forecasts.services.replies import expected_shape
from controller.forecasts.units import Quantity
from controller.outbound import Reply, Request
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
    pause_seconds: float = HOUR  # after a 429 that does not say how long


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
    api.EnergyCharts: Terms("https://api.energy-charts.info", api.RateLimit(calls=30, per=HOUR)),
    api.Entsoe: Terms(
        "https://web-api.tp.entsoe.eu", api.RateLimit(calls=30, per=HOUR), needs_token=True
    ),
    api.OctopusAgile: Terms("https://api.octopus.energy", api.RateLimit(calls=30, per=HOUR)),
    api.File: Terms("", api.RateLimit(calls=60, per=HOUR)),
    api.OpenAdr: Terms("", api.RateLimit(calls=720, per=HOUR), pause_seconds=60),
}


def terms_of(source: api.Source) -> Terms:
    return TERMS[type(source.service)]


def quantity_of(source: api.Source) -> Quantity:
    if isinstance(source, api.PriceSource):
        return Quantity.PRICE
    return Quantity.CARBON if isinstance(source, api.CarbonSource) else Quantity.POWER


def address(source: api.Source) -> str:
    if isinstance(source.service, api.File):
        return source.service.url.partition("?")[0].rstrip("/")
    terms = terms_of(source)
    default = (terms.url_with_token if source.secret_ref else None) or terms.url
    return (source.url or default).rstrip("/")


def account_key(source: api.Source) -> str:
    """Shared by the sources that draw on one rate limit."""
    secret = source.secret_ref.name if source.secret_ref else ""
    return _digest(type(source.service).__name__, address(source), secret)


def record_key(source: api.Source) -> str:
    """Shared by the sources that ask the same question, whatever their names and envelopes."""
    question = source.service.model_dump_json(exclude_defaults=True)
    if isinstance(source.service, api.File):  # one file may hold both prices and carbon
        question += quantity_of(source)
    return _digest(account_key(source), question)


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
        case api.EnergyCharts() as spec:
            return prices.request_energy_charts(spec, base, *kept_span(now))
        case api.Entsoe() as spec:
            return prices.request_entsoe(spec, base, token, *kept_span(now))
        case api.OctopusAgile() as spec:
            return prices.request_octopus(spec, base, *kept_span(now))
    raise TypeError("not a forecast service")


def read(source: api.Source, reply: Reply, now: float) -> Series:
    """Raises UserError if the reply is odd."""
    with expected_shape():
        return curves.checked(_whole(source.service, reply, now), quantity_of(source))


def kept_span(now: float) -> tuple[float, float]:
    return now // HOUR * HOUR - KEEP_BEHIND, now // HOUR * HOUR + KEEP_AHEAD


def worth_keeping(series: Series, now: float) -> Series:
    if series.end <= now or series.start >= now + DAY:
        raise UserError("it says nothing about the next 24 hours")
    start, end = kept_span(now)
    series = series.between(start, end)
    series = Series(np.clip(series.edges, start, end), series.values)
    return series if len(series.values) <= KEEP_STEPS else curves.resampled(series, HOUR / 4)


def _whole(service: api.Service, reply: Reply, now: float) -> Series:
    document = reply.document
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
        case api.EnergyCharts():
            return prices.read_energy_charts(document)
        case api.Entsoe():
            return prices.read_entsoe(reply.body.decode("utf-8-sig"))
        case api.OctopusAgile():
            return prices.read_octopus(document)
    raise TypeError("not a forecast service")
