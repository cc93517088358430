"""One term as the leader. All is built afresh from the cluster, so nothing is handed over."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial

from controller.kube.client import Api, ApiError
from controller.kube.events import Events
from controller.kube.resources import Raw
from controller.kube.secrets import Secrets
from controller.operator.deciding.dispatch import Dispatcher
from controller.operator.deciding.loop import Loop
from controller.operator.deciding.slow import SlowPath
from controller.operator.inputs.feeds import Feeds
from controller.operator.inputs.memory import Memory
from controller.operator.reporting.desk import Desk
from controller.operator.reporting.reporter import Reporter
from controller.operator.sites.catalog import Sites
from controller.operator.view.changes import Changes
from controller.operator.view.declared import Declared
from controller.operator.view.nodes import NodeView
from controller.operator.view.pods import PodView
from controller.operator.view.watches import Watches
from controller.pods.actuator import PodActuator
from controller.pods.progress import hand_on_progress
from controller.power.control import PowerControl
from controller.read.pod.record import Outcome
from controller.read.reader import Reader
from policies.model.cluster import Cluster
from policies.model.pod import Pod

log = logging.getLogger(__name__)

FAREWELL_SECONDS = 3.0


class Term:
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
    ) -> None:
        self._api, self._tasks = api, tasks
        events, secrets = Events(api), Secrets(api, namespace)
        cluster, changes, reader = Cluster(), Changes(), Reader(resizable)
        cluster.disruptions_allowed = reader.disruptions_allowed

        nodes, pods = NodeView(cluster, changes), PodView(cluster, reader, changes, events)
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
        )
        self._events, self._sites, self._power = events, sites, power
        self._watches = Watches(api, reader, pods, nodes, power)
        self._declared = Declared(api, edited, self._take_envelopes, self._watches.take_profiles)
        self._feeds = Feeds(sites, changes, api, secrets, power.readings, tasks)
        self._memory = Memory(sites, api, namespace)
        sites.stale_kinds, sites.readings = self._stale_kinds, self._feeds.readings
        pods.ended = self._pod_ended

        actuator = PodActuator(api, events, reader)
        dispatcher = Dispatcher(cluster, pods, actuator, power, events, tasks)
        slow = SlowPath(sites, pods, changes, dispatcher, power, events, tasks)
        self._loop = Loop(sites, nodes, changes, dispatcher, slow, api.may_write)
        reporter_for = partial(
            Reporter,
            sites=sites,
            nodes=nodes,
            changes=changes,
            api=api,
            namespace=namespace,
            telemetry_condition=self._feeds.telemetry.condition,
        )
        self._desk = Desk(sites, power, api, reporter_for, tasks)

    async def serve(self, ready: Callable[[], None]) -> None:
        """Until cancelled. Nothing is decided before the whole cluster has been read."""
        start = self._tasks.create_task
        async with self._feeds.telemetry:
            start(self._events.run())
            start(self._declared.run())
            remembering = start(self._memory.load())
            await self._declared.synced.wait()
            await self._watches.start(self._tasks)
            await remembering
            start(self._power.run())
            start(self._memory.run(self._feeds.telemetry))
            cluster = self._sites.cluster
            log.info("scheduling, with %d nodes and %d pods", len(cluster.nodes), len(cluster.pods))
            ready()
            try:
                await self._loop.run(self._tick)
            finally:
                self._desk.close()
                await self._leave_in_order()

    def _tick(self) -> None:
        self._watches.expire()
        if self._feeds.tick():
            self._memory.sample_jobs()
        self._memory.observe()
        self._desk.tick()

    def _take_envelopes(self, envelopes: list[Raw]) -> None:
        self._sites.take(envelopes)
        self._feeds.follow_envelopes()

    def _pod_ended(self, pod: Pod, outcome: Outcome) -> None:
        self._desk.pod_ended(pod, outcome)
        self._memory.pod_ended(pod, outcome)

    def _stale_kinds(self) -> list[str]:
        return [*self._watches.stale_kinds(), *(["powerenvelopes"] if self._declared.stale else [])]

    async def _leave_in_order(self) -> None:
        if self._api.may_write():
            with contextlib.suppress(TimeoutError, ApiError):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    await asyncio.gather(self._memory.save(), self._events.flush())
