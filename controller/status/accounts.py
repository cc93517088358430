"""Integrates one site's present figures into counters and days."""

import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from controller import metrics
from controller.api.accounts import IDLE, OTHER, Curtailed, Day, Peak, Tenant, Usage
from controller.cache.pod.record import Outcome
from controller.saving.meter import JOULES_PER_KWH
from controller.scheduler.sites.site import Site
from controller.status.balance import Balance
from controller.status.books import Books
from controller.status.gauges import present
from controller.status.saving import SavingAccount
from controller.status.shares import Share
from controller.status.survey import Survey
from policies.model import value
from policies.model.estimator import DAY_SECONDS
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot

MAX_NAMESPACES = 500
# Each set of labels takes a row, so a namespace that changes them more often keeps the last.
MAX_LABEL_SETS_A_DAY = 10
# After a longer pause, such as a frozen process, nobody knows what was drawn. It is left a gap.
MAX_STEP_SECONDS = 60.0
OUTCOMES = ("on_time", "late", "no_due_date", "failed", "interrupted")
NODE_STEPS = ("boot", "drain", "shutdown", "cap", "driver")
EVICTED = "EvictionByEvictionAPI"


class Accounts:
    def __init__(self, site: Site, books: Books, labels: Mapping[str, Mapping[str, str]]) -> None:
        """`labels` follows those of every namespace."""
        self.name = name = metrics.label(site.name)
        self._site, self._books, self._labels = site, books, labels
        self.saving = SavingAccount(site)
        self._last: tuple[Snapshot, Balance, Survey] | None = None
        self._namespaces: set[str] = set()
        # By namespace: its labels as last seen, its Tenant, and how many it has had today.
        self._tenants: dict[str, tuple[object, Tenant, int]] = {}
        self._today = 0.0
        self._counted_at = time.monotonic()
        # A counter that appears with its first event hides that event from rate().
        metrics.POWER_OFFS.labels(name)
        for outcome in OUTCOMES:
            metrics.JOBS.labels(name, outcome)
        for step in NODE_STEPS:
            metrics.NODE_FAILURES.labels(name, step)
        for counter in (metrics.VALUE, metrics.CREDITS):
            counter.labels(name, "batch")

    def record(self, snapshot: Snapshot, power: Balance, survey: Survey) -> None:
        self._last = snapshot, power, survey
        self.count(snapshot, power, survey, self._elapsed())

    def count(self, snapshot: Snapshot, power: Balance, survey: Survey, seconds: float) -> None:
        """Count the seconds up to the snapshot's time, in the counters and in their day alike."""
        start = snapshot.now - seconds
        self._count_energy(power, seconds)
        self._count_value(survey, seconds)
        day = self._day(start)
        day.cover(start, snapshot.now)
        day.uncounted_nodes = max(day.uncounted_nodes, power.uncounted_nodes)
        if start // DAY_SECONDS != self._today:
            self._today, self._tenants = start // DAY_SECONDS, {}
        self._share_out(day, _usage(snapshot, power, seconds), survey.namespaces)
        day.add_saving(self.saving.amounts(survey.sample, snapshot, seconds))

    def close(self) -> None:
        """Count the time since the last record."""
        if self._last:
            snapshot, power, survey = self._last
            self.count(replace(snapshot, now=time.time()), power, survey, self._elapsed())

    def quarter_hour_ended(self, start: float, watts: float) -> None:
        self._day(start).reach(Peak(watts, start))

    def curtailment_ended(self, name: str, met: bool | None, over_joules: float) -> None:
        self._day(time.time()).curtailments.append(
            Curtailed(name, met, over_joules / JOULES_PER_KWH)
        )

    def job_ended(self, pod: Pod, outcome: Outcome) -> None:
        name, site, ended_at = self.name, self._site, outcome.at or time.time()
        ending = _outcome(pod, outcome, ended_at)
        metrics.JOBS.labels(name, ending).inc()
        overdue = pod.final_due_at is not None and ended_at > pod.final_due_at
        if ending == "on_time" or (overdue and ending != "interrupted"):
            ended = Usage(on_time=int(not overdue), late=int(overdue))
            self._day(ended_at).row(self._tenant(pod.namespace)).add(ended)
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

    def _count_energy(self, power: Balance, seconds: float) -> None:
        name, site = self.name, self._site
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

    def _count_value(self, survey: Survey, seconds: float) -> None:
        if (standing := survey.standing) is not None:
            earned = standing.service_value_per_second * seconds
            metrics.VALUE.labels(self.name, "service").inc(earned)
            owed = max(standing.service_credit_per_second, 0.0) * seconds
            metrics.CREDITS.labels(self.name, "service").inc(owed)

    def _share_out(self, day: Day, used: Usage, shares: Mapping[str, Share]) -> None:
        name, envelope = self.name, self._site.envelope
        rated = envelope.carbon is not None
        if rated:
            metrics.CARBON.labels(name).inc(used.carbon_kg * 1000)
        if envelope.price is not None:
            metrics.COST.labels(name, "paid").inc(max(used.cost, 0.0))
            metrics.COST.labels(name, "earned").inc(max(-used.cost, 0.0))
        for namespace, share in (shares or {IDLE: Share(1.0)}).items():
            row = day.row(self._tenant(namespace))
            row.add(used, share.drawn)
            row.measured_kwh += share.measured * used.energy_kwh
            if len(self._namespaces) < MAX_NAMESPACES:
                self._namespaces.add(namespace)
            labels = name, namespace if namespace in self._namespaces else OTHER
            joules = share.drawn * used.energy_kwh * JOULES_PER_KWH
            metrics.NAMESPACE_ENERGY.labels(*labels).inc(joules)
            if rated:
                metrics.NAMESPACE_CARBON.labels(*labels).inc(share.drawn * used.carbon_kg * 1000)

    def _elapsed(self) -> float:
        """By the monotonic clock, so that a step of the other neither makes nor loses energy."""
        before, self._counted_at = self._counted_at, time.monotonic()
        seconds = self._counted_at - before
        return seconds if seconds <= MAX_STEP_SECONDS else 0.0

    def _day(self, moment: float) -> Day:
        """Nodes that no envelope selects have no zone and no price, and their days are not kept."""
        site = self._site
        if site.name is None or site.spec is None:
            return Day()
        day = self._books.day(site.name, datetime.fromtimestamp(moment, site.spec.zone).date())
        day.time_zone, day.currency = site.spec.time_zone, site.spec.grid.price.currency or ""
        day.demand_charge_per_kw = site.envelope.demand_charge_per_kw
        return day

    def _tenant(self, namespace: str) -> Tenant:
        labels = self._labels.get(namespace)
        seen, tenant, sets = self._tenants.get(namespace) or (None, Tenant(namespace), 0)
        if labels is not seen and sets < MAX_LABEL_SETS_A_DAY:
            before, tenant = tenant, Tenant.of(namespace, labels or {})
            self._tenants[namespace] = labels, tenant, sets + (tenant != before)
        return tenant


def _usage(snapshot: Snapshot, power: Balance, seconds: float) -> Usage:
    kwh_per_watt, envelope = seconds / JOULES_PER_KWH, snapshot.envelope
    grid_kwh, midway = power.grid * kwh_per_watt, snapshot.now - seconds / 2
    price, intensity = present(envelope.price, midway), present(envelope.carbon, midway)
    return Usage(
        energy_kwh=power.draw * kwh_per_watt,
        battery_kwh=power.battery * kwh_per_watt,
        grid_kwh=grid_kwh,
        cost=grid_kwh * (price or 0.0),
        unpriced_kwh=grid_kwh if price is None else 0.0,
        carbon_kg=grid_kwh * (intensity or 0.0) / 1000,
        unrated_kwh=grid_kwh if intensity is None else 0.0,
    )


def _outcome(pod: Pod, outcome: Outcome, ended_at: float) -> str:
    if not outcome.succeeded:
        return "interrupted" if outcome.reason == EVICTED else "failed"
    if pod.final_due_at is None:
        return "no_due_date"
    return "on_time" if ended_at <= pod.final_due_at else "late"
