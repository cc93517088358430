"""Solcast: mean kilowatts over periods that are named by their end."""

from datetime import UTC
from typing import Any

from controller.api.sources import Solcast
from controller.forecasts.services.replies import from_periods, iso_duration, number, seconds
from controller.outbound import Reply, Request, bearer
from policies.model.series import Series

ESTIMATES = {"P10": "pv_estimate10", "P50": "pv_estimate", "P90": "pv_estimate90"}


def request(spec: Solcast, base: str, token: str | None) -> Request:
    url = f"{base}/rooftop_sites/{spec.site}/forecasts"
    return Request(url, {"format": "json", "hours": "72"}, bearer(token))


def is_merely_busy(reply: Reply) -> bool:
    """Whether a 429 is about its own load, as is common on the hour, and not about the quota."""
    match reply.document:
        case {"response_status": {"error_code": "TooManyRequests"}}:
            return False
    return "Retry-After" not in reply.headers


def fields(document: Any) -> list[str]:
    """The estimates in a reply, the central one first."""
    return sorted(name for name in _periods(document)[0] if name.startswith("pv_"))


def read(document: Any, field: str) -> Series:
    periods = []
    for period in _periods(document):
        end = seconds(period["period_end"], UTC)
        periods.append((end - iso_duration(period["period"]), end, 1000 * number(period[field])))
    return from_periods(periods, between=0.0)


def _periods(document: Any) -> Any:
    return document["forecasts"] if "forecasts" in document else document["estimated_actuals"]
