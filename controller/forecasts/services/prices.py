"""Energy-Charts, ENTSO-E and Octopus Agile: the price of a kWh, before fees and tax."""

from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree

import numpy as np

from controller.api.sources import EnergyCharts, Entsoe, OctopusAgile
from controller.errors import UserError
from controller.files import LATEST
from controller.forecasts import curves
from controller.forecasts.services.replies import from_periods, iso_duration, number, seconds
from controller.kube.times import timestamp
from controller.outbound import Request
from policies.model.series import Series

KWH_IN_MWH, PENCE_IN_POUND = 1000, 100
DAY_AHEAD = "A01"  # ENTSO-E's code; some zones have intraday auctions too


def request_energy_charts(spec: EnergyCharts, base: str, start: float, end: float) -> Request:
    return Request(
        f"{base}/price", {"bzn": spec.zone, "start": f"{start:.0f}", "end": f"{end:.0f}"}
    )


def read_energy_charts(document: Any) -> Series:
    pairs = zip(document["unix_seconds"], document["price"], strict=True)
    known = [(number(time), number(price)) for time, price in pairs if price is not None]
    return curves.from_starts([t for t, _ in known], [price / KWH_IN_MWH for _, price in known])


def request_octopus(spec: OctopusAgile, base: str, start: float, end: float) -> Request:
    """Its largest page holds a month of half hours, so there is never a second."""
    tariff = f"{spec.product}/electricity-tariffs/E-1R-{spec.product}-{spec.region}"
    query = {"period_from": timestamp(start), "period_to": timestamp(end), "page_size": "1500"}
    return Request(f"{base}/v1/products/{tariff}/standard-unit-rates/", query)


def read_octopus(document: Any) -> Series:
    periods = [
        (
            seconds(rate["valid_from"], UTC),
            seconds(rate["valid_to"], UTC) if rate["valid_to"] else LATEST,
            number(rate["value_exc_vat"]) / PENCE_IN_POUND,
        )
        for rate in document["results"]
        if rate.get("payment_method") != "NON_DIRECT_DEBIT"
    ]
    return from_periods(periods, between=None)


def request_entsoe(spec: Entsoe, base: str, token: str | None, start: float, end: float) -> Request:
    query = {
        "securityToken": token or "",
        "documentType": "A44",
        "contract_MarketAgreement.type": DAY_AHEAD,
        "in_Domain": spec.area,
        "out_Domain": spec.area,
        "periodStart": f"{datetime.fromtimestamp(start, UTC):%Y%m%d%H%M}",
        "periodEnd": f"{datetime.fromtimestamp(end, UTC):%Y%m%d%H%M}",
    }
    return Request(f"{base}/api", query, {"Accept": "application/xml"})


def read_entsoe(text: str) -> Series:
    """Where a day is given twice, the finer steps count."""
    auctions = [
        each
        for each in _xml(text).iterfind("{*}TimeSeries")
        if each.findtext("{*}contract_MarketAgreement.type", DAY_AHEAD) == DAY_AHEAD
    ]
    if not auctions:
        raise UserError("it has no day-ahead prices for that area and time")
    main = min(map(_sequence, auctions))
    periods = [
        period
        for each in auctions
        if _sequence(each) == main
        for period in each.iterfind("{*}Period")
    ]
    if len(periods) > 1000:
        raise UserError("it has more than the limit of 1,000 periods")
    return curves.overlaid([_prices(period) for period in sorted(periods, key=_step)])


def _xml(text: str) -> ElementTree.Element:
    """Entities, which can fill the memory or name a file, need a DOCTYPE. A NUL would hide one."""
    if "<!DOCTYPE" in text or "\0" in text:
        raise UserError("it is not plain XML in UTF-8, with no DOCTYPE")
    try:
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError:
        raise UserError("it is not XML") from None


def _sequence(auction: ElementTree.Element) -> int:
    """Germany and Austria have a second auction beside the coupled market's."""
    return int(auction.findtext("{*}classificationSequence_AttributeInstanceComponent.position", 1))


def _step(period: ElementTree.Element) -> float:
    return iso_duration(period.findtext("{*}resolution", ""))


def _prices(period: ElementTree.Element) -> Series:
    """A price that equals the one before is left out, also at the period's end."""
    start = seconds(period.findtext("{*}timeInterval/{*}start", ""), UTC)
    end = seconds(period.findtext("{*}timeInterval/{*}end", ""), UTC)
    points = sorted(
        (int(point.findtext("{*}position", "")), float(point.findtext("{*}price.amount", "")))
        for point in period.iterfind("{*}Point")
    )
    positions, prices = np.array(points, dtype=float).T
    edges = np.append(start + (positions - 1) * _step(period), end)
    if not np.all(np.diff(edges) > 0) or edges[0] < start or np.isnan(prices).any():
        raise ValueError("a point is outside its period, is there twice, or is no number")
    return Series(edges, prices / KWH_IN_MWH)
