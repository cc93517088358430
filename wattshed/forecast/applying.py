"""Writes a forecast into an envelope's spec, and touches nothing else there."""

import logging

from controller.api.envelope import MAX_POINTS
from controller.errors import UserError
from controller.forecasts import curves
from controller.forecasts.units import Quantity
from controller.kube.client import Api, ApiError
from controller.kube.resources import ENVELOPES, Raw
from policies.model.series import Series
from wattshed.forecast.showing import ROUND_TO, stamp

log = logging.getLogger(__name__)

FIELDS = {
    Quantity.POWER: (("renewable",), "watts"),
    Quantity.CARBON: (("grid", "carbon"), "gramsPerKWh"),
    Quantity.PRICE: (("grid", "price"), "perKWh"),
}
MAX_STEPS = MAX_POINTS - 1  # the last step may take two points


def fitted(series: Series, now: float) -> Series:
    """As much as an envelope holds: a long forecast loses its past first, then its far end."""
    if len(series.values) <= MAX_STEPS:
        if series.end <= now:
            log.warning("The forecast ended at %s, so it will count as missing", stamp(series.end))
        return series
    ahead = series.between(now, series.end)
    if series.end <= now:
        raise UserError(
            f"the forecast ended at {stamp(series.end)}, and its {len(series.values):,} steps are "
            f"more than the {MAX_STEPS:,} that an envelope holds; --step would make them fewer"
        )
    kept = Series(ahead.edges[: MAX_STEPS + 1], ahead.values[:MAX_STEPS])
    note = "An envelope holds %d steps, so only %s to %s is used; --step would fit more"
    log.warning(note, MAX_STEPS, stamp(kept.start), stamp(kept.end))
    return kept


def patch_for(series: Series, quantity: Quantity) -> Raw:
    path, field = FIELDS[quantity]
    points = curves.points(series)
    patch: Raw = {"forecast": [{"time": stamp(t), field: round(v, ROUND_TO)} for t, v in points]}
    for key in reversed(("spec", *path)):
        patch = {key: patch}
    return patch


async def apply_forecast(api: Api, envelope: str, series: Series, quantity: Quantity) -> None:
    try:
        await api.patch(ENVELOPES.path(envelope), patch_for(series, quantity))
    except ApiError as error:
        if error.not_found:
            raise UserError(f"there is no PowerEnvelope named {envelope!r}") from error
        raise
