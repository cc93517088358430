"""Turns one site's present figures into gauges, and integrates them into counters."""

import time

import numpy as np

from controller import metrics
from controller.cache.pod.record import Outcome
from controller.scheduler.sites.site import Site
from controller.status.balance import Balance
from controller.status.survey import Survey
from policies.estimate.score import Report
from policies.model import value
from policies.model.actions import Wait
from policies.model.node import NodeState
from policies.model.pod import Pod
from policies.model.series import Series
from policies.model.snapshot import Snapshot

JOULES_PER_KWH = 3.6e6
MAX_NAMESPACES, OTHER = 500, "(other)"
OUTCOMES = ("on_time", "late", "no_due_date", "failed", "interrupted")
NODE_STEPS = ("boot", "drain", "shutdown", "driver")
EVICTED = "EvictionByEvictionAPI"


class Accounts:
    def __init__(self, name: str) -> None:
        self.name = name
        self._namespaces: set[str] = set()
        self._counted_at = time.monotonic()
        # A counter that appears with its first event hides that event from rate().
        metrics.POWER_OFFS.labels(name)
        for outcome in OUTCOMES:
            metrics.JOBS.labels(name, outcome)
        for step in NODE_STEPS:
            metrics.NODE_FAILURES.labels(name, step)
        for counter in (metrics.VALUE, metrics.CREDITS):
            counter.labels(name, "batch")

    def record(self, site: Site, snapshot: Snapshot, power: Balance, survey: Survey) -> None:
        now = time.monotonic()
        seconds, self._counted_at = now - self._counted_at, now
        self._show_power(snapshot, power)
        self._show_work(site, snapshot, survey, seconds)
        self._show_forecasts(site, snapshot.now)
        self._count_energy(site, snapshot, power, seconds)
        self._count_grid(snapshot, power, survey, seconds)

    def job_ended(self, site: Site, pod: Pod, outcome: Outcome) -> None:
        name, ended_at = self.name, outcome.at or time.time()
        metrics.JOBS.labels(name, _outcome(pod, outcome, ended_at)).inc()
        if not outcome.succeeded:
            return
        run_seconds, prices = pod.work_done(ended_at), site.envelope.prices
        earned = value.job_value(pod, run_seconds, ended_at, prices)
        metrics.VALUE.labels(name, "batch").inc(earned)
        metrics.CREDITS.labels(name, "batch").inc(value.price(pod, run_seconds, prices) - earned)
        metrics.JOB_HEALTH.labels(name).observe(value.health(pod, ended_at))
        metrics.JOB_SATISFACTION.labels(name).observe(value.satisfaction(pod, ended_at))
        waited = (pod.started_at or ended_at) - value.released_at(pod)
        metrics.JOB_WAIT.labels(name).observe(max(waited, 0.0))

    def show_models(self, reports: list[Report]) -> None:
        for report in reports:
            labels = self.name, report.model
            metrics.set_or_drop(metrics.MODEL_ERROR, report.error, *labels, report.unit)
            metrics.set_or_drop(metrics.DECLARED_ERROR, report.declared_error, *labels, report.unit)
            metrics.set_or_drop(metrics.MODEL_COVERAGE, report.coverage, *labels)
            metrics.MODEL_IN_USE.labels(*labels).set(report.in_use)

    def _show_power(self, snapshot: Snapshot, power: Balance) -> None:
        envelope, readings, now = snapshot.envelope, snapshot.readings, snapshot.now
        charge = readings.battery_wh
        for gauge, amount in (
            (metrics.POWER, power.draw),
            (metrics.MEASURED, power.measured / power.draw if power.draw else 0.0),
            (metrics.MODELLED, power.modelled),
            (metrics.BASELINE, power.baseline),
            (metrics.RENEWABLE, power.renewable),
            (metrics.RENEWABLE_MEASURED, readings.renewable_watts is not None),
            (metrics.RENEWABLE_FORECAST, _present(envelope.renewable, now)),
            (metrics.GRID, power.grid),
            (metrics.GRID_LIMIT, power.grid_limit),
            (metrics.ENVELOPE, power.allowed),
            (metrics.OVER_ENVELOPE, power.excess),
            (metrics.BATTERY, None if charge is None else charge * 3600),
            (metrics.GREEN_SHARE, power.green_share),
            (metrics.CARBON_INTENSITY, _present(envelope.carbon, now)),
            (metrics.PRICE, _present(envelope.price, now)),
        ):
            metrics.set_or_drop(gauge, amount, self.name)

    def _show_work(self, site: Site, snapshot: Snapshot, survey: Survey, seconds: float) -> None:
        name = self.name
        for state, number in node_counts(snapshot).items():
            metrics.NODES.labels(name, state).set(number)
        for cause in Wait:
            others = len(site.findings.unpowered) if cause is Wait.ENVELOPE else 0
            metrics.WAITING.labels(name, cause).set(survey.waiting[cause] + others)
        metrics.THROTTLED.labels(name).set(survey.throttled)
        metrics.RELEASED_CORES.labels(name).set(survey.released_cores)
        metrics.AT_RISK.labels(name).set(len(site.findings.at_risk))
        if (standing := survey.standing) is not None:
            metrics.QOS.labels(name).set(standing.service_qos)
            metrics.EXPECTED_HEALTH.labels(name).set(standing.job_health)
            metrics.VALUE.labels(name, "service").inc(standing.service_value_per_second * seconds)
            owed = max(standing.service_credit_per_second, 0.0) * seconds
            metrics.CREDITS.labels(name, "service").inc(owed)

    def _show_forecasts(self, site: Site, now: float) -> None:
        forecasts = site.forecasts
        for kind, forecast in (
            ("renewable", forecasts.renewable),
            ("carbon", forecasts.carbon),
            ("price", forecasts.price),
        ):
            fault, series = forecast.fault(now), forecast.series
            stale = None if fault and fault[0] == "Missing" else float(fault is not None)
            metrics.set_or_drop(metrics.FORECAST_STALE, stale, self.name, kind)
            end = None if series is None else series.end
            metrics.set_or_drop(metrics.FORECAST_END, end, self.name, kind)

    def _count_energy(self, site: Site, snapshot: Snapshot, power: Balance, seconds: float) -> None:
        name = self.name
        for source, watts in power.sources.items():
            metrics.ENERGY.labels(name, source).inc(watts * seconds)
        over = max(power.grid - power.grid_limit, 0.0)
        metrics.OVER_ENERGY.labels(name).inc(over * seconds)
        metrics.BASELINE_ENERGY.labels(name).inc(power.baseline * seconds)
        metrics.MODELLED_ENERGY.labels(name).inc(power.modelled * seconds)
        observation = site.shadow.observation if site.shadow else None
        would_save = observation.saved_watts if observation else None
        metrics.set_or_drop(metrics.WOULD_SAVE, would_save, name)
        if would_save is not None:
            metrics.WOULD_SAVE_ENERGY.labels(name).inc(max(would_save, 0.0) * seconds)

    def _count_grid(
        self, snapshot: Snapshot, power: Balance, survey: Survey, seconds: float
    ) -> None:
        name, envelope = self.name, snapshot.envelope
        kwh = power.grid * seconds / JOULES_PER_KWH
        intensity = _present(envelope.carbon, snapshot.now)
        if intensity is not None:
            metrics.CARBON.labels(name).inc(kwh * intensity)
        if (price := _present(envelope.price, snapshot.now)) is not None:
            metrics.COST.labels(name, "paid").inc(kwh * max(price, 0.0))
            metrics.COST.labels(name, "earned").inc(kwh * max(-price, 0.0))
        for namespace, share in survey.namespaces.items():
            if len(self._namespaces) < MAX_NAMESPACES:
                self._namespaces.add(namespace)
            labels = name, namespace if namespace in self._namespaces else OTHER
            metrics.NAMESPACE_ENERGY.labels(*labels).inc(share * power.draw * seconds)
            if intensity is not None:
                metrics.NAMESPACE_CARBON.labels(*labels).inc(share * kwh * intensity)


def node_counts(snapshot: Snapshot) -> dict[NodeState, int]:
    in_state = snapshot.cluster.in_state.items()
    return {state: int(np.count_nonzero(mask & snapshot.members)) for state, mask in in_state}


def _present(series: Series | None, now: float) -> float | None:
    return series.at(now) if series is not None and series.covers(now) else None


def _outcome(pod: Pod, outcome: Outcome, ended_at: float) -> str:
    if not outcome.succeeded:
        return "interrupted" if outcome.reason == EVICTED else "failed"
    if pod.final_due_at is None:
        return "no_due_date"
    return "on_time" if ended_at <= pod.final_due_at else "late"
