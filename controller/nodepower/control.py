"""The operator's one way to node power: it is told of nodes, profiles and decisions."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from controller.api.driver import DriverSpec
from controller.drivers.redfish.polling import SensorPolling
from controller.kube.client import Api
from controller.kube.events import Events, Subject
from controller.kube.resources import NODES, Raw
from controller.kube.secrets import Secrets
from controller.nodepower.fields import why_unavailable
from controller.nodepower.machine import Machine, read_machine, twin_of
from controller.nodepower.profiles import Profiles
from controller.nodepower.record import Step
from controller.nodepower.steps.drain import guests
from controller.nodepower.steps.sequencer import Sequencer
from controller.nodepower.steps.table import Cause
from controller.nodepower.steps.tracked import Site, Tracked
from policies.model.actions import PowerOff, PowerOn
from policies.model.cluster import Cluster
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.snapshot import Readings, Snapshot

SWEEP_SECONDS = 1.0
SWEPT_PER_SECOND = 300  # nodes, so that a large cluster at rest costs little


class PowerControl:
    """Calls `changed` with a node, its power fields filled, whenever they may have changed.

    Only `run` writes or switches anything, so a replica that is not the leader just watches.
    """

    def __init__(
        self,
        api: Api,
        events: Events,
        secrets: Secrets,
        *,
        changed: Callable[[Node], None],
        snapshot_of: Callable[[str], Snapshot],
        enforced: Callable[[str], bool],
        own_node: str | None = None,
        before_evict: Callable[[Pod], Awaitable[object]] = lambda pod: asyncio.sleep(0),
    ) -> None:
        self.nodes: dict[str, Tracked] = {}
        causes: dict[str, Counter[str]] = defaultdict(Counter)
        # For the metrics, by node name.
        self.power_offs = causes[Cause.POWERED_OFF]
        self.boot_failures = causes[Cause.BOOT_FAILED]
        self.drain_failures = causes[Cause.DRAIN_BLOCKED]
        self.shutdown_failures = causes[Cause.SHUTDOWN_FAILED]
        self.driver_errors: Counter[str] = Counter()
        self._changed, self._own_node = changed, own_node
        self._site = Site(
            api=api,
            events=events,
            secrets=secrets,
            snapshot_of=snapshot_of,
            enforced=enforced,
            before_evict=before_evict,
            publish=self._publish,
            twin_of=self._twin,
            causes=causes,
            driver_errors=self.driver_errors,
        )
        self._sensors = SensorPolling(secrets, self._redfish_nodes)
        self._profiles = Profiles()
        self._status_due = True
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None

    def put_node(self, raw: Raw, node: Node) -> None:
        machine = read_machine(raw)
        tracked = self.nodes.get(node.name)
        relabelled = tracked is None or tracked.node.labels != node.labels
        if tracked is None:
            tracked = self.nodes[node.name] = Tracked(machine, node, node.name == self._own_node)
        tracked.node = node
        tracked.watched(machine)
        if relabelled:
            tracked.assign(self._profiles.assignments.of(node.name, machine.labels))
            self._status_due = True
        self._publish(tracked)
        self._attend(tracked)

    def remove_node(self, name: str) -> None:
        self.nodes.pop(name, None)
        self._status_due = True
        if task := self._tasks.pop(name, None):
            task.cancel()

    def put_profile(self, raw: Raw) -> None:
        self._status_due = True
        if self._profiles.put(raw):
            self._reassign()

    def remove_profile(self, name: str) -> None:
        self._profiles.remove(name)
        self._reassign()

    def carry_out(self, action: PowerOn | PowerOff) -> None:
        """Returns at once. If the action is dropped, `changed` is called with the truth."""
        if tracked := self.nodes.get(action.node):
            tracked.released_at = None
            self._ask(tracked, action)

    def release(self, name: str) -> None:
        """Power a node on and uncordon it, if it was Wattshed that took it out of service."""
        tracked = self.nodes.get(name)
        if tracked and tracked.step is not Step.ON and tracked.released_at is None:
            tracked.released_at = time.time()
            tracked.news.set()

    def readings(self) -> Readings:
        """Recent watts and temperatures from the BMCs of nodes that are running."""
        return self._sensors.readings

    async def run(self) -> None:
        """Switch nodes, read their sensors and keep the profiles' status, until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.switch())
            group.create_task(self._keep_status())
            group.create_task(self._sensors.run())

    async def switch(self) -> None:
        """Resume every node at its recorded step, and go on until cancelled."""
        try:
            async with asyncio.TaskGroup() as self._group:
                for tracked in self.nodes.values():
                    self._attend(tracked)
                while True:
                    self._redate_records()
                    self._wake_those_that_must_run()
                    await asyncio.sleep(max(SWEEP_SECONDS, len(self.nodes) / SWEPT_PER_SECOND))
        finally:
            self._group = None
            self._tasks.clear()

    async def _keep_status(self) -> None:
        while True:
            if self._status_due:
                self._status_due = False
                labels = {name: each.machine.labels for name, each in self.nodes.items()}
                if not await self._profiles.write_status(self._site.api, labels):
                    self._status_due = True
            await asyncio.sleep(SWEEP_SECONDS)

    def _redate_records(self) -> None:
        now = time.time()
        for tracked in self.nodes.values():
            if tracked.is_misdated(now):
                tracked.news.set()
                self._start(tracked)

    def _wake_those_that_must_run(self) -> None:
        """No policy asks for these, so their boots are staggered here."""
        steps = [(each, each.step) for each in self.nodes.values() if not each.machine.hands_off]
        booting = sum(step is Step.BOOTING for _, step in steps)
        off = [each for each, step in steps if step is Step.OFF]
        if not off:
            return
        cluster = self._site.snapshot_of(off[0].node.name).cluster
        for tracked in off:
            name, machine = tracked.node.name, tracked.machine
            reason = _why_wake(tracked, cluster)
            if reason and tracked.spec.driver is None:
                message = f"it cannot be powered on, as it {tracked.assignment.stays_on}"
                self._site.events.warning(Subject(NODES, name, machine.uid), "Stranded", message)
            elif reason and booting < machine.record.max_booting:
                booting += 1
                self._ask(tracked, PowerOn(name, reason))

    def _ask(self, tracked: Tracked, action: PowerOn | PowerOff) -> None:
        tracked.request = action
        tracked.news.set()
        self._publish(tracked)
        self._attend(tracked)

    def _attend(self, tracked: Tracked) -> None:
        record = tracked.machine.record
        if tracked.request or record.step is not Step.ON or record.cause == Cause.SHUTDOWN_FAILED:
            self._start(tracked)

    def _start(self, tracked: Tracked) -> None:
        name = tracked.node.name
        task = self._tasks.get(name)
        if self._group is None or (task and not task.done()):
            return
        try:
            self._tasks[name] = self._group.create_task(Sequencer(self._site, tracked).run())
        except RuntimeError:  # the group is shutting down
            self._group = None

    def _reassign(self) -> None:
        self._status_due = True
        for name, tracked in self.nodes.items():
            tracked.assign(self._profiles.assignments.of(name, tracked.machine.labels))
            self._publish(tracked)

    def _publish(self, tracked: Tracked) -> None:
        if tracked.machine.record.step is Step.ON and not (tracked.request or tracked.writing):
            tracked.released_at = None
        if self.nodes.get(tracked.node.name) is tracked:
            self._changed(tracked.described())

    def _redfish_nodes(self) -> dict[str, DriverSpec]:
        drivers = (spec.driver for spec in self._profiles.assignments.specs.values())
        if not any(driver and driver.read_every is not None for driver in drivers):
            return {}
        return {
            name: driver
            for name, each in self.nodes.items()
            if (driver := each.spec.driver) and driver.read_every is not None
            if each.assignment.reachable
            if each.machine.record.step in (Step.ON, Step.DRAINING) and not each.machine.hands_off
        }

    def _twin(self, machine: Machine) -> str | None:
        return twin_of(machine, (each.machine for each in self.nodes.values()))


def _why_wake(tracked: Tracked, cluster: Cluster) -> str | None:
    record = tracked.machine.record
    # A release earns one attempt in spite of the back-off from an earlier failure.
    earned = tracked.released_at is not None and record.since < tracked.released_at
    if why_unavailable(tracked.machine) or (time.time() < record.retry_at and not earned):
        return None
    stranded = guests(cluster, tracked.node.name)
    return tracked.must_run or (f"{stranded[0].key} is bound to it" if stranded else None)
