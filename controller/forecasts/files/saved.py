"""A forecast from a service's reply that was saved to a file."""

from typing import Any

from controller.errors import UserError
from controller.files import listed, quoted
from controller.forecasts.files.options import ReadOptions
from controller.forecasts.services import carbon, forecast_solar, open_meteo, prices, solcast
from controller.forecasts.services.replies import expected_shape
from controller.forecasts.units import Quantity
from policies.model.series import Series


def from_reply(document: Any, options: ReadOptions) -> Series:
    if options.where or options.cumulative:
        raise UserError("it is a service's reply, to which --where and --cumulative do not apply")
    with expected_shape():
        quantity, series = _recognised(document, options)
    if quantity != options.quantity:
        raise UserError(f"it is a forecast of {quantity}; give --series {quantity}")
    return series


def _recognised(document: Any, options: ReadOptions) -> tuple[Quantity, Series]:
    match document:
        case {"hourly": _} | {"minutely_15": _}:
            return Quantity.POWER, _weather(document, options)
        case {"message": {"type": "error", "text": str(text)}} | {"reason": str(text)}:
            raise UserError(f"it is an error from the service, not a forecast: {quoted(text)}")
        case {"result": _}:
            _choice(options, ["watts"])
            return Quantity.POWER, forecast_solar.read(document, options.zone())
        case {"forecasts": _} | {"estimated_actuals": _}:
            field = _choice(options, solcast.fields(document))
            return Quantity.POWER, solcast.read(document, field)
        case {"data": _}:
            field = _choice(options, ["forecast", "actual"])
            return Quantity.CARBON, carbon.read_uk(document, field)
        case {"forecast": _}:
            _choice(options, ["carbonIntensity"])
            return Quantity.CARBON, carbon.read_electricity_maps(document)
    return Quantity.PRICE, _prices(document, options)


def _prices(document: Any, options: ReadOptions) -> Series:
    match document:
        case {"unix_seconds": _, "price": _}:
            _choice(options, ["price"])
            return prices.read_energy_charts(document)
        case {"results": _}:
            _choice(options, ["value_exc_vat"])
            return prices.read_octopus(document)
        case str():
            _choice(options, ["price.amount"])
            return prices.read_entsoe(document)
    raise UserError(
        "it is not a reply from Forecast.Solar, Solcast, Open-Meteo, PVGIS, "
        "carbonintensity.org.uk, Electricity Maps, Energy-Charts, ENTSO-E or Octopus, "
        "nor a list of rows"
    )


def _choice(options: ReadOptions, fields: list[str]) -> str:
    """The field to read, by default the first."""
    if options.unit is not None:
        raise UserError("its service fixes the unit, so leave out --unit")
    if options.column is not None and options.column not in fields:
        raise UserError(f"it has no --column {quoted(options.column)}, only {listed(fields)}")
    return options.column or fields[0]


def _weather(document: Any, options: ReadOptions) -> Series:
    weather = open_meteo.Weather.from_reply(document)
    if options.panels or options.turbine:
        return open_meteo.power(weather, options.panels, options.turbine)
    names = weather.irradiances()
    if options.column is not None and options.column in names and options.scale:
        return weather.series(options.column)
    raise UserError(
        "it holds weather, not power; describe the plant with --panels or --turbine, or give "
        f"--scale (the watts that each W/m² yields) and --column, one of {listed(names)}"
    )
