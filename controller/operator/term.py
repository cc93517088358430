"""One term as the leader. All is built afresh from the cluster, so nothing is handed over."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial

from controller.api.base import Condition
from controller.background import contained, repeat
from controller.cache.assumed import Assumed
from controller.cache.changes import Changes
from controller.cache.custom_resources import CustomResources
from controller.cache.node_cache import NodeCache
from controller.cache.pod.record import Outcome
from controller.cache.pod_cache import PodCache
from controller.cache.reader import Reader
from controller.kube.client import Api
from controller.kube.events import Events
from controller.kube.resources import Raw
from controller.kube.secrets import Secrets
from controller.nodepower.control import PowerControl
from controller.operator.watches import Watches
from controller.scheduler.dispatch import Dispatcher
from controller.scheduler.feeds import Feeds
from controller.scheduler.loop import SchedulingLoop
from controller.scheduler.model_store import ModelStore
from controller.scheduler.sites.catalog import Sites
from controller.scheduler.sites.site import TICK_SECONDS
from controller.scheduler.slow import SlowPath, load_solver
from controller.status.accounts import Accounts
from controller.status.books import Books
from controller.status.policies import PolicyReporter
from controller.status.reporter import Reporter
from controller.status.reporters import Reporters
from controller.workloads.actuator import PodActuator
from controller.workloads.admission.registration import NO_WEBHOOK, Registration
from controller.workloads.admission.releasing import release_unselected
from controller.workloads.admission.server import Webhook
from controller.workloads.kueue import answer_kueue
from controller.workloads.progress import SlowedJobs, hand_on_progress
from policies.model.cluster import Cluster
from policies.model.pod import Pod

log = logging.getLogger(__name__)

FAREWELL_SECONDS = 3.0


class LeaderTerm:
    """Joins the parts. Every task belongs to one group, so they all end with the term."""

    def __init__(
        self,
        api: Api,
        tasks: asyncio.TaskGroup,
        edited: asyncio.Event,
        *,
        namespace: str,
        own_node: str | None,
        resizable: bool,
        webhook: Webhook | None,
    ) -> None:
        self._api, self._tasks = api, tasks
        events, secrets = Events(api), Secrets(api, namespace)
        cluster, changes = Cluster(), Changes()
        self._reader = reader = Reader(resizable, operator_namespace=namespace)
        reader.feed(cluster)
        events.audience = reader.audience

        nodes, pods = NodeCache(cluster, changes), PodCache(cluster, reader, changes, events)
        sites = Sites(cluster, nodes, changes)
        power = PowerControl(
            api,
            events,
            secrets,
            changed=nodes.put,
            snapshot_of=lambda node: sites.snapshot(sites.of_node(node)),
            enforced=lambda node: sites.of_node(node).enforced,
            own_node=own_node,
            before_evict=partial(hand_on_progress, api, reader),
            evicting=pods.evicting,
        )
        self._events, self._sites, self._power = events, sites, power
        self._watches = Watches(api, reader, pods, nodes, power, events)
        self._custom = CustomResources(
            api, edited, self._take_envelopes, self._watches.take_profiles
        )
        self._feeds = Feeds(sites, changes, api, secrets, power.readings, tasks)
        self._models = ModelStore(sites, api, namespace)
        sites.stale_kinds, sites.readings = self._stale_kinds, self._feeds.readings
        pods.ended, sites.assumed = self._pod_ended, Assumed(reader)

        actuator = PodActuator(api, events, reader)
        dispatcher = Dispatcher(cluster, pods, actuator, power, events, tasks)
        slow = SlowPath(sites, changes, dispatcher, power, events, tasks)
        self._loop = SchedulingLoop(sites, nodes, changes, dispatcher, slow, api, tasks)
        self._books = Books(api, namespace)
        reporter_for = partial(
            Reporter,
            accounts_for=partial(Accounts, books=self._books, labels=reader.related.namespaces),
            sites=sites,
            nodes=nodes,
            changes=changes,
            api=api,
            events=events,
            namespace=namespace,
            telemetry_condition=self._feeds.telemetry.condition,
        )
        self._reporters = Reporters(sites, power, api, reporter_for, tasks)
        self._webhook, self._slowed = webhook, SlowedJobs(api, reader, pods)
        self._registration = webhook and Registration(api, webhook, lambda: sites.enforcing)
        self._policies = PolicyReporter(api, reader, changes, self._gating)

    async def serve(self, ready: Callable[[], None]) -> None:
        """Read the whole cluster, and then schedule until cancelled."""
        start = self._tasks.create_task
        async with self._feeds.telemetry:
            start(self._events.run())
            await self._feeds.load()
            start(self._custom.run())
            remembering = start(self._models.load())
            await self._custom.synced.wait()
            if any(site.policy.planner for site in self._sites):
                start(load_solver())  # while the API server lists the rest
            if self._registration:
                start(self._registration.run())
            await self._watches.start(self._tasks)
            await remembering
            start(repeat("nodepower", self._power.run, TICK_SECONDS))
            start(repeat("power caps", self._slowed.follow, TICK_SECONDS))
            start(repeat("admit", self._release_unselected, TICK_SECONDS))
            start(repeat("report", self._policies.report, TICK_SECONDS))
            start(repeat("report", self._books.save_if_due, TICK_SECONDS))
            answer = partial(answer_kueue, self._api, self._reader.kueue)
            start(repeat("kueue", answer, TICK_SECONDS))
            start(self._models.run(self._feeds.telemetry))
            cluster = self._sites.cluster
            log.info("scheduling, with %d nodes and %d pods", len(cluster.nodes), len(cluster.pods))
            ready()
            try:
                await self._loop.run(self._tick)
            finally:
                await self._leave_in_order(self._reporters.close())

    def _tick(self) -> None:
        with contained("expire"):
            self._watches.expire()
        with contained("feeds"):
            if self._feeds.tick():
                self._models.sample_jobs()
        with contained("learn"):
            self._models.observe()
        with contained("report"):
            self._reporters.tick()

    def _take_envelopes(self, envelopes: list[Raw]) -> None:
        was_enforcing = self._sites.enforcing
        self._sites.take(envelopes)
        if self._webhook and self._sites.enforcing != was_enforcing:
            self._webhook.changed.set()
        with contained("feeds"):
            self._feeds.follow_envelopes()

    def _gating(self) -> Condition | None:
        return self._registration.condition if self._registration else NO_WEBHOOK

    async def _release_unselected(self) -> None:
        await release_unselected(self._api, self._events, self._reader, self._sites.enforcing)

    def _pod_ended(self, pod: Pod, outcome: Outcome) -> None:
        with contained("report", pod.key):
            self._reporters.pod_ended(pod, outcome)
        with contained("learn", pod.key):
            self._models.pod_ended(pod, outcome, self._reader.submitted_at(pod.key))

    def _stale_kinds(self) -> list[str]:
        return [*self._watches.stale_kinds(), *(["powerenvelopes"] if self._custom.stale else [])]

    async def _leave_in_order(self, reporters: list[Reporter]) -> None:
        if self._api.may_write():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    leaving = [self._registration.leave()] if self._registration else []
                    leaving += [each.write_status() for each in reporters]
                    saving = self._books.save(), self._models.save(), self._events.flush()
                    await asyncio.gather(*saving, *leaving, return_exceptions=True)
