"""The operator's one way to node power: it is told of nodes, profiles and decisions."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext

from controller.api.driver import DriverSpec
from controller.background import contained, repeat
from controller.drivers.client import Drivers
from controller.kube.client import Api, ApiError
from controller.kube.events import Events, Subject
from controller.kube.resources import NODES, Raw
from controller.kube.secrets import Secrets
from controller.nodepower.caps.capper import CAP_FAILED, CAP_WRITTEN
from controller.nodepower.caps.control import CapControl
from controller.nodepower.fields import why_unavailable
from controller.nodepower.machine import Machine, read_machine, twin_of
from controller.nodepower.memory import DamagedMemory, ProfileMemory
from controller.nodepower.needs.tracker import Needs
from controller.nodepower.polling import SensorPolling
from controller.nodepower.profiles import Profiles
from controller.nodepower.record import Step
from controller.nodepower.steering import Steering
from controller.nodepower.steps.drain import workload_pods
from controller.nodepower.steps.managed import ManagedNode, PowerContext
from controller.nodepower.steps.reconciler import NodeReconciler
from controller.nodepower.steps.table import Cause
from policies.model.actions import NodeAction, PowerOff, PowerOn, SetCap
from policies.model.cluster import Cluster
from policies.model.node import Node
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Readings, Snapshot

log = logging.getLogger(__name__)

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
        evicting: Callable[[Pod], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self.nodes: dict[str, ManagedNode] = {}
        causes: dict[str, Counter[str]] = defaultdict(Counter)
        # For the metrics, by node name.
        self.power_offs = causes[Cause.POWERED_OFF]
        self.boot_failures = causes[Cause.BOOT_FAILED]
        self.drain_failures = causes[Cause.DRAIN_BLOCKED]
        self.shutdown_failures = causes[Cause.SHUTDOWN_FAILED]
        self.cap_writes, self.cap_failures = causes[CAP_WRITTEN], causes[CAP_FAILED]
        self.driver_errors: Counter[str] = Counter()
        self._changed, self._own_node = changed, own_node
        self.steering = Steering(api, self.nodes, enforced)
        self._context = PowerContext(
            api=api,
            events=events,
            drivers=Drivers(api, secrets),
            snapshot_of=snapshot_of,
            enforced=enforced,
            before_evict=before_evict,
            evicting=evicting,
            may_evict=self.steering.is_settled,
            publish=self._publish,
            twin_of=self._twin,
            causes=causes,
            driver_errors=self.driver_errors,
        )
        self.needs = Needs(self._context, self.nodes)
        self.caps = CapControl(self._context, self.nodes)
        self._sensors = SensorPolling(self._context.drivers, self._redfish_nodes)
        self._profiles = Profiles()
        self._memory = ProfileMemory(api, secrets.namespace)
        self._status_due = self._memory_due = True
        self._recalled = False
        self._driver_failing: set[str] = set()
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._group: asyncio.TaskGroup | None = None

    def put_node(self, raw: Raw, node: Node) -> None:
        machine = read_machine(raw)
        managed = self.nodes.get(node.name)
        relabelled = managed is None or managed.node.labels != node.labels
        if managed is None:
            managed = self.nodes[node.name] = ManagedNode(
                machine, node, node.name == self._own_node
            )
        managed.node = node
        self._status_due |= machine.cap != managed.machine.cap
        managed.watched(machine)
        if relabelled:
            managed.assign(self._profiles.assignments.of(node.name, machine.labels))
            self._status_due = self._memory_due = True
        self._publish(managed)
        self._enqueue(managed)

    def remove_node(self, name: str) -> None:
        self.nodes.pop(name, None)
        self._driver_failing.discard(name)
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

    def carry_out(self, action: NodeAction) -> None:
        """Returns at once. If the action is dropped, `changed` is called with the truth."""
        if (managed := self.nodes.get(action.node)) is None:
            return
        if isinstance(action, SetCap):
            managed.ask_for_cap(action)
            self._publish(managed)
            self.caps.asked.set()
        else:
            managed.released_at = None
            self._ask(managed, action)

    def release(self, name: str) -> None:
        """Power a node on and uncordon it, if it was Wattshed that took it out of service."""
        managed = self.nodes.get(name)
        if managed and managed.step is not Step.ON and managed.released_at is None:
            managed.released_at = time.time()
            managed.changed.set()

    def readings(self) -> Readings:
        """Recent watts and temperatures from the BMCs of nodes that are running."""
        return self._sensors.readings

    async def run(self) -> None:
        """Switch and cap nodes, follow needs and sensors and write status, until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.needs.run())
            group.create_task(self.switch())
            group.create_task(self.caps.run())
            group.create_task(repeat("profile status", self._write_status, SWEEP_SECONDS))
            group.create_task(repeat("profile memory", self._remember, SWEEP_SECONDS))
            group.create_task(self._sensors.run())
            group.create_task(repeat("node power", self.steering.write, SWEEP_SECONDS))

    async def switch(self) -> None:
        """Resume every node at its recorded step, and go on until cancelled."""
        try:
            async with asyncio.TaskGroup() as self._group:
                for managed in self.nodes.values():
                    self._enqueue(managed)
                while True:
                    with contained("node power"):
                        self._redate_records()
                        self._wake_those_that_must_run()
                    await asyncio.sleep(max(SWEEP_SECONDS, len(self.nodes) / SWEPT_PER_SECOND))
        finally:
            self._group = None
            self._tasks.clear()

    async def recall_profiles(self) -> None:
        """Find the drivers of nodes whose profile was deleted or edited while they were off."""
        try:
            await self._memory.recall(self.nodes.values())
        except DamagedMemory as error:
            log.warning("%s", error)
        self._recalled = True
        for managed in self.nodes.values():
            self._publish(managed)

    async def _remember(self) -> None:
        if not self._recalled:  # first, or saving would forget those nodes
            await self.recall_profiles()
        if self._memory_due:
            self._memory_due = False
            try:
                await self._memory.save(self.nodes.values())
            except ApiError:
                self._memory_due = True
                raise

    async def _write_status(self) -> None:
        if self._status_due:
            self._status_due = False
            machines = [each.machine for each in self.nodes.values()]
            if not await self._profiles.write_status(self._context.api, machines):
                self._status_due = True

    def _redate_records(self) -> None:
        now = time.time()
        for managed in self.nodes.values():
            if managed.is_misdated(now):
                managed.changed.set()
                self._start(managed)

    def _wake_those_that_must_run(self) -> None:
        """No policy asks for these, so their boots are staggered here."""
        steps = [(each, each.step) for each in self.nodes.values() if not each.machine.hands_off]
        booting = sum(step is Step.BOOTING for _, step in steps)
        off = [each for each, step in steps if step is Step.OFF]
        if not off:
            return
        cluster = self._context.snapshot_of(off[0].node.name).cluster
        for managed in off:
            name, machine = managed.node.name, managed.machine
            reason = _why_wake(managed, cluster)
            if reason and managed.spec.driver is None and self._recalled:
                message = f"it cannot be powered on, as it {managed.assignment.stays_on}"
                self._context.events.warning(Subject(NODES, name, machine.uid), "Stranded", message)
            elif reason and managed.spec.driver and booting < machine.record.max_booting:
                booting += 1
                self._ask(managed, PowerOn(name, reason))

    def _ask(self, managed: ManagedNode, action: PowerOn | PowerOff) -> None:
        managed.request = action
        managed.changed.set()
        self._publish(managed)
        self._enqueue(managed)

    def _enqueue(self, managed: ManagedNode) -> None:
        record = managed.machine.record
        after_failure = record.cause == Cause.SHUTDOWN_FAILED or record.driver_failing
        if managed.request or record.step is not Step.ON or record.has_template or after_failure:
            self._start(managed)

    def _start(self, managed: ManagedNode) -> None:
        name = managed.node.name
        task = self._tasks.get(name)
        if self._group is None or (task and not task.done()):
            return
        try:
            self._tasks[name] = self._group.create_task(
                NodeReconciler(self._context, managed).run()
            )
        except RuntimeError:  # the group is shutting down
            self._group = None

    def _reassign(self) -> None:
        self._status_due = self._memory_due = True
        for name, managed in self.nodes.items():
            managed.assign(self._profiles.assignments.of(name, managed.machine.labels))
            self._publish(managed)

    def _publish(self, managed: ManagedNode) -> None:
        if managed.machine.record.step is Step.ON and not (managed.request or managed.writing):
            managed.released_at = None
        name = managed.node.name
        if self.nodes.get(name) is not managed:
            return
        self._changed(managed.described())
        if managed.machine.record.driver_failing != (name in self._driver_failing):
            self._driver_failing ^= {name}
            self._status_due = True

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


def _why_wake(managed: ManagedNode, cluster: Cluster) -> Reason | None:
    record = managed.machine.record
    # A release earns one attempt in spite of the back-off from an earlier failure.
    earned = managed.released_at is not None and record.since < managed.released_at
    if why_unavailable(managed.machine) or (time.time() < record.retry_at and not earned):
        return None
    stranded = workload_pods(cluster, managed.node.name)
    return managed.must_run or (Why.POD_IS_BOUND(pod=stranded[0].key) if stranded else None)
