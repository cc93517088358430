"""Shows one site's present figures as gauges. `name` is its label."""

import numpy as np

from controller import metrics
from controller.scheduler.sites.site import Site
from controller.status.balance import Balance
from controller.status.survey import Survey
from policies.estimate.score import Report
from policies.model.actions import Wait
from policies.model.node import NodeState
from policies.model.series import Series
from policies.model.snapshot import Snapshot


def show_site(name: str, site: Site, snapshot: Snapshot, power: Balance, survey: Survey) -> None:
    _show_power(name, snapshot, power)
    _show_work(name, site, snapshot, survey)
    _show_forecasts(name, site, snapshot.now)


def show_models(name: str, reports: list[Report]) -> None:
    for report in reports:
        labels = name, report.model
        metrics.set_or_drop(metrics.MODEL_ERROR, report.error, *labels, report.unit)
        metrics.set_or_drop(metrics.DECLARED_ERROR, report.declared_error, *labels, report.unit)
        metrics.set_or_drop(metrics.MODEL_COVERAGE, report.coverage, *labels)
        metrics.MODEL_IN_USE.labels(*labels).set(report.in_use)


def _show_power(name: str, snapshot: Snapshot, power: Balance) -> None:
    envelope, readings, now = snapshot.envelope, snapshot.readings, snapshot.now
    charge = readings.battery_wh
    for gauge, amount in (
        (metrics.POWER, power.draw),
        (metrics.MEASURED, power.measured / power.draw if power.draw else 0.0),
        (metrics.MODELLED, power.modelled),
        (metrics.BASELINE, power.baseline),
        (metrics.RENEWABLE, power.renewable),
        (metrics.RENEWABLE_MEASURED, readings.renewable_watts is not None),
        (metrics.RENEWABLE_FORECAST, present(envelope.renewable, now)),
        (metrics.GRID, power.grid),
        (metrics.GRID_LIMIT, power.grid_limit),
        (metrics.ENVELOPE, power.allowed),
        (metrics.OVER_ENVELOPE, power.excess),
        (metrics.BATTERY, None if charge is None else charge * 3600),
        (metrics.GREEN_SHARE, power.green_share),
        (metrics.CARBON_INTENSITY, present(envelope.carbon, now)),
        (metrics.PRICE, present(envelope.price, now)),
    ):
        metrics.set_or_drop(gauge, amount, name)


def _show_work(name: str, site: Site, snapshot: Snapshot, survey: Survey) -> None:
    for state, number in node_counts(snapshot).items():
        metrics.NODES.labels(name, state).set(number)
    for cause in Wait:
        others = len(site.findings.unpowered) if cause is Wait.ENVELOPE else 0
        metrics.WAITING.labels(name, cause).set(survey.waiting[cause] + others)
    metrics.CAPPED_NODES.labels(name).set(survey.capped)
    metrics.UNCAPPABLE_NODES.labels(name).set(survey.uncappable)
    metrics.CAP_WITHHELD.labels(name).set(survey.capped_watts)
    metrics.THROTTLED.labels(name).set(survey.throttled)
    metrics.RELEASED_CORES.labels(name).set(survey.released_cores)
    metrics.AT_RISK.labels(name).set(len(site.findings.at_risk))
    if (standing := survey.standing) is not None:
        metrics.QOS.labels(name).set(standing.service_qos)
        metrics.EXPECTED_HEALTH.labels(name).set(standing.job_health)


def _show_forecasts(name: str, site: Site, now: float) -> None:
    forecasts = site.forecasts
    for kind, forecast in (
        ("renewable", forecasts.renewable),
        ("carbon", forecasts.carbon),
        ("price", forecasts.price),
    ):
        fault, series = forecast.fault(now), forecast.series
        stale = None if fault and fault[0] == "Missing" else float(fault is not None)
        metrics.set_or_drop(metrics.FORECAST_STALE, stale, name, kind)
        end = None if series is None else series.end
        metrics.set_or_drop(metrics.FORECAST_END, end, name, kind)


def node_counts(snapshot: Snapshot) -> dict[NodeState, int]:
    in_state = snapshot.cluster.in_state.items()
    return {state: int(np.count_nonzero(mask & snapshot.members)) for state, mask in in_state}


def present(series: Series | None, now: float) -> float | None:
    return series.at(now) if series is not None and series.covers(now) else None
