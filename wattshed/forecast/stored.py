"""The forecast that an envelope plans on: its spec's, its sources' and its tariff, put together."""

import logging
import time
from zoneinfo import ZoneInfo

from controller.errors import UserError
from controller.forecasts.units import Quantity
from controller.kube.client import Api
from controller.scheduler.sites.forecasts import Forecasts
from policies.model.series import Series
from wattshed.inspection.envelopes import list_envelopes

log = logging.getLogger(__name__)


async def stored_forecast(
    api: Api, name: str, quantity: Quantity, namespace: str
) -> tuple[Series, ZoneInfo]:
    """Returns it with the envelope's time zone."""
    (envelope,) = await list_envelopes(api, name)
    if (spec := envelope.spec) is None:
        raise UserError(f"PowerEnvelope {name!r} cannot be read: {envelope.problem}")
    forecasts, now = await Forecasts.stored(name, spec, api, namespace), time.time()
    forecasts.usable(now)
    forecast = {
        Quantity.POWER: forecasts.renewable,
        Quantity.CARBON: forecasts.carbon,
        Quantity.PRICE: forecasts.price,
    }[quantity]
    _, fault = forecast.fault(now) or ("", "")
    if forecast.series is None:
        raise UserError(f"PowerEnvelope {name!r}: {fault}; --series chooses another")
    if fault:
        log.warning("%s", fault)
    return forecast.series, spec.zone
