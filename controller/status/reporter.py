"""Keeps one site's metrics, status and published decisions current, with few writes."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from controller import metrics
from controller.api import decisions
from controller.api.base import Condition, stamped
from controller.api.status import PowerEnvelopeStatus
from controller.background import REPORTING, Pace, repeat
from controller.cache.changes import Changes
from controller.cache.node_cache import NodeCache
from controller.health import SEE_LOG
from controller.kube.client import Api, ApiError, WritesStopped
from controller.kube.events import Events
from controller.kube.resources import CONFIG_MAPS, ENVELOPES
from controller.kube.times import timestamp
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.site import TICK_SECONDS, Site
from controller.status import conditions
from controller.status.accounts import Accounts
from controller.status.balance import Balance, balance
from controller.status.curtailments import CurtailmentRecords
from controller.status.documents import decisions_json, status_of
from controller.status.gauges import show_models, show_site
from controller.status.peak import PeakRecord
from controller.status.survey import Survey, survey
from policies.estimate.learned import Learned
from policies.model.snapshot import Snapshot

# A change of state is written within a second. Figures that merely drift wait this long, since
# every write sends the whole envelope to all who watch it.
FIGURES_SECONDS = 10.0
DECISIONS_SECONDS = 2.0
DECISIONS_BYTES_PER_SECOND = 20_000
MOST_BETWEEN_SAMPLES = 30.0
NODES_PER_SECOND = 1000  # a larger cluster is measured less often, so that it costs no more
FAILED = f"working out the status {SEE_LOG}"


class Reporter:
    def __init__(
        self,
        site: Site,
        accounts_for: Callable[[Site], Accounts],
        sites: Sites,
        nodes: NodeCache,
        changes: Changes,
        api: Api,
        events: Events,
        namespace: str,
        telemetry_condition: Callable[[str], Condition | None],
    ) -> None:
        self.accounts = accounts_for(site)
        self._site, self._sites, self._nodes, self._changes = site, sites, nodes, changes
        self._api, self._namespace, self._telemetry = api, namespace, telemetry_condition
        self._survey, self._surveying = Survey(), Pace(REPORTING)
        self._stored, self._stored_at = site.stored_status, -math.inf
        self._status, self._followed_at = self._stored, math.inf
        self._peak = PeakRecord(site, self._stored.peak, self.accounts.quarter_hour_ended)
        self._curtailments = CurtailmentRecords(
            site, self._stored.curtailments or (), events, self.accounts.curtailment_ended
        )
        self._decisions, self._publishing = "", Pace(REPORTING)

    async def run(self) -> None:
        """Measure and write in separate loops, so that metrics outlast an API server outage."""
        steps: list[Callable[[], Awaitable[None]]] = [self._measure_or_doubt]
        if self._site.name is not None:
            steps += [partial(_while_wanted, self.write_status)]
            steps += [partial(_while_wanted, self._write_decisions)]
        async with asyncio.TaskGroup() as tasks:
            for step in steps:
                tasks.create_task(repeat("report", step, TICK_SECONDS, self.accounts.name))

    def close(self) -> None:
        """Count what is left, once `run` has been cancelled."""
        self.accounts.close()
        self._peak.close()
        self._status = self._with_records(self._status)

    async def _measure_or_doubt(self) -> None:
        """Measure, or else turn every condition Unknown: an old status would pass for health."""
        try:
            await self._measure()
        except Exception:
            kinds = dict.fromkeys(["Ready", *(each.type for each in self._status.conditions)])
            doubt = partial(Condition, status="Unknown", reason="ReportFailed", message=FAILED)
            unknown = self._dated([doubt(type=kind) for kind in kinds])
            generation = self._site.generation
            status = PowerEnvelopeStatus(observed_generation=generation, conditions=unknown)
            self._status = self._with_records(status)
            raise
        await self._rest_if_large()

    async def _rest_if_large(self) -> None:
        await asyncio.sleep(len(self._sites.cluster.nodes) / NODES_PER_SECOND - TICK_SECONDS)

    async def _measure(self) -> None:
        site, name = self._site, self.accounts.name
        if self._surveying.due(self._changes.count):
            snapshot = self._sites.snapshot(site)
            copy = replace(snapshot, cluster=snapshot.cluster.copy())
            work = partial(survey, copy, self.accounts.saving.sample)
            self._survey = await self._surveying.in_thread(work)
        snapshot = self._sites.snapshot(site, ())
        power = balance(snapshot)
        site.surplus_watts = power.renewable - power.draw
        show_site(name, site, snapshot, power, self._survey)
        self.accounts.record(snapshot, power, self._survey)
        if isinstance(self._sites.learned, Learned):
            show_models(name, self._sites.learned.scores(site.name))
        show_models(name, site.thermometry.reports())
        if site.name is not None:
            self._follow_contract(snapshot, power)
            dated = self._dated(self._conditions(snapshot, power))
            self._status = self._with_records(status_of(site, snapshot, power, self._survey, dated))

    def _follow_contract(self, snapshot: Snapshot, power: Balance) -> None:
        """Time in which the spec, the meters or the nodes were not known is left out."""
        now, since, self._followed_at = snapshot.now, self._followed_at, math.inf
        if self._site.spec is None or self._site.warming_up or snapshot.stale:
            return
        self._followed_at = now
        since = since if 0 <= now - since <= MOST_BETWEEN_SAMPLES else now
        self._peak.follow(since, now, power)
        self._curtailments.follow(since, now, power)

    def _with_records(self, status: PowerEnvelopeStatus) -> PowerEnvelopeStatus:
        records = {"curtailments": self._curtailments.status() or None, "peak": self._peak.status}
        return status.model_copy(update=records)

    def _dated(self, found: list[Condition]) -> tuple[Condition, ...]:
        """Export the conditions as metrics, and return them ready to be stored."""
        holds = {each.type: float(each.status == "True") for each in found}
        for kind in holds.keys() | {each.type for each in self._status.conditions}:
            metrics.set_or_drop(metrics.CONDITION, holds.get(kind), self.accounts.name, kind)
        now = timestamp(time.time())
        return stamped(found, self._status.conditions, now, self._site.generation)

    def _conditions(self, snapshot: Snapshot, power: Balance) -> list[Condition]:
        site = self._site
        found = [
            conditions.ready(site, snapshot, self._sites.stale_kinds()),
            site.forecasts.condition(site.spec, snapshot.now) if site.spec else None,
            site.forecasts.events_condition(),
            conditions.within_envelope(site, power),
            conditions.within_temperature(site, snapshot),
            conditions.due_dates_met(site),
            conditions.needed_nodes_on(site),
            conditions.overlapping(site, self._nodes.contested),
            conditions.policy_healthy(site),
            self._telemetry(site.name or ""),
        ]
        return [each for each in found if each is not None]

    async def write_status(self) -> None:
        """If it has changed enough."""
        status, now = self._status, time.monotonic()
        drifted = status != self._stored and now - self._stored_at >= FIGURES_SECONDS
        if drifted or _state(status) != _state(self._stored):
            # In a merge patch, the nulls remove what no longer applies.
            patch = {"metadata": {"uid": self._site.uid}, "status": status.model_dump(mode="json")}
            await self._api.patch(ENVELOPES.path(self._site.name or "", "status"), patch)
            self._stored, self._stored_at = status, now

    async def _write_decisions(self) -> None:
        site = self._site
        inputs = self._changes.count, site.findings
        if site.name is None or not self._publishing.due(inputs):
            return
        work = partial(decisions_json, site, self._sites.cluster.pods)
        text = await self._publishing.in_thread(work)
        if text == self._decisions:
            await self._rest_if_large()
            return
        name = decisions.config_map_name(site.name)
        owner = {"apiVersion": ENVELOPES.api_version, "kind": ENVELOPES.kind}
        owner |= {"name": site.name, "uid": site.uid}
        await self._api.store(
            CONFIG_MAPS.path(f"{self._namespace}/{name}"),
            {"metadata": {"name": name, "ownerReferences": [owner]}, "data": {decisions.KEY: text}},
        )
        self._decisions = text
        await asyncio.sleep(max(DECISIONS_SECONDS, len(text) / DECISIONS_BYTES_PER_SECOND))


async def _while_wanted(write: Callable[[], Awaitable[None]]) -> None:
    """Write, but take it for no failure if the envelope or the Lease has gone meanwhile."""
    try:
        await write()
    except ApiError as error:
        if not (error.not_found or isinstance(error, WritesStopped)):
            raise


def _state(status: PowerEnvelopeStatus) -> object:
    reasons = [(each.type, each.status, each.reason) for each in status.conditions]
    counts = status.nodes, status.pods, status.planned_demand is None, status.observation is None
    outcomes = [(each.name, each.until, each.outcome) for each in status.curtailments or ()]
    return status.observed_generation, reasons, counts, outcomes, status.peak
