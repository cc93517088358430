"""Writes a forecast into an envelope's spec, and touches nothing else there."""

import logging
import time
from datetime import datetime

import numpy as np

from controller.api.envelope import MAX_POINTS, series_of
from controller.errors import UserError
from controller.forecasts import curves
from controller.forecasts.units import Quantity
from controller.kube.client import Api
from controller.kube.resources import Raw
from policies.model.series import Series
from wattshed.editing import edit_envelope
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


def merged(new: Series, old: Series, quantity: Quantity) -> Series:
    """`new`, and `old` at other times. Between the two, power is 0 and a rate holds."""
    outside = (old.edges < new.start) | (old.edges > new.end)
    edges = np.union1d(old.edges[outside], new.edges)
    nothing = [Series(edges[[0, -1]], np.zeros(1))] if quantity is Quantity.POWER else []
    whole = curves.overlaid([new, old, *nothing])
    return Series(edges, whole.values[whole.edges.searchsorted(edges[:-1])])


async def apply_forecast(
    api: Api, envelope: str, series: Series, quantity: Quantity, merge: bool
) -> Series:
    """Returns the forecast that the envelope then holds."""
    now, old, written = time.time(), None, series

    def patch(stored: Raw) -> Raw:
        nonlocal old, written
        old = _stored_series(stored, quantity, merge)
        written = fitted(merged(series, old, quantity) if merge and old else series, now)
        return patch_for(written, quantity)

    await edit_envelope(api, envelope, patch)
    if old and old.covers(now) and not written.covers(now):
        log.warning("The old forecast covered the present and this does not; --merge keeps it")
    return written


def _stored_series(envelope: Raw, quantity: Quantity, needed: bool) -> Series | None:
    path, field = FIELDS[quantity]
    section = envelope
    for key in ("spec", *path):
        section = section.get(key) or {}
    points = section.get("forecast") or ()
    try:
        return series_of((datetime.fromisoformat(each["time"]), each[field]) for each in points)
    except ValueError as error:
        if needed:
            raise UserError(f"the envelope's forecast cannot be merged with: {error}") from error
        return None
