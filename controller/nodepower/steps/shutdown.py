"""The handlers of DRAINING, STOPPING and FORCING."""

import time
from dataclasses import replace

from controller.api.driver import DriverType
from controller.drivers.base import CallRefused
from controller.errors import UserError
from controller.kube.resources import NODES
from controller.nodepower.machine import read_machine
from controller.nodepower.record import Step
from controller.nodepower.steps.drain import Blocked, Drain, workload_pods
from controller.nodepower.steps.handler import StepHandler
from controller.nodepower.steps.managed import ManagedNode, PowerContext
from controller.nodepower.steps.table import Facts
from policies.model.reasons import Why

# These drivers shut a node down by leaving an object in the cluster.
STANDING_ORDERS = (DriverType.WAKE_ON_LAN, DriverType.METAL3)


class Draining(StepHandler):
    def __init__(self, context: PowerContext, managed: ManagedNode, resumed: bool) -> None:
        super().__init__(context, managed, resumed)
        self._drain = Drain(context, self._name)
        self._identified = self._drained = False
        self._empty_since: float | None = None

    def facts(self, now: float) -> Facts:
        facts, timeouts = super().facts(now), self.spec.timeouts
        if self._empty_since is None:
            overdue = self._overdue(self._drain.evicted_at or self._began, timeouts.drain)
        else:
            overdue = self._overdue(self._empty_since, timeouts.volume_detach)
        on_wanted = facts.on_wanted or self._why_wanted()
        return replace(facts, on_wanted=on_wanted, drained=self._drained, overdue=overdue)

    def doubt(self) -> None:
        self._drained = False

    async def _sync(self) -> None:
        self._drained = False
        if not self._identified:  # first, so that no pod is evicted from a node that cannot go off
            await self._identify()
            if self._managed.request or self._managed.machine.record != self.record:
                return
        if self._why_wanted() or self._managed.machine.hands_off:
            return
        if obstacle := await self._drain.evict():
            self._waiting_for, self._empty_since = obstacle, None
            return
        self._empty_since = self._empty_since or time.monotonic()
        if volume := await self._drain.attached_volume(self._managed.machine):
            self._waiting_for = f"volume {volume} is still attached"
            return
        self._drained = True

    async def _identify(self) -> None:
        async with self._driver().reading() as driver:
            status = await driver.check()
        if status.powered is False:
            raise Blocked("its driver says that it is off while it is running; check the address")
        if reason := self._why_not_this_machine(status):
            raise Blocked(reason)
        self._identified = True

    def _failed(self, error: UserError, for_long: bool) -> None:
        if isinstance(error, CallRefused) or (not self._identified and for_long):
            self._driver_error = str(error)


class Stopping(StepHandler):
    def __init__(self, context: PowerContext, managed: ManagedNode, resumed: bool) -> None:
        super().__init__(context, managed, resumed)
        self._may_be_stopping = resumed  # an earlier command may have reached the machine
        self._sent = False
        self._called_off: str | None = None
        self._started_at = self._began

    def facts(self, now: float) -> Facts:
        driver = self.spec.driver
        usual = self.spec.shutdown.seconds if self.spec.shutdown else 0.0
        had_time = self.record.step is Step.FORCING or self.age >= usual
        overdue = self._overdue(self._started_at, self.spec.shutdown_timeout)
        return replace(
            super().facts(now),
            stopped=self._powered is False and had_time,
            overdue=None if self._powered is False else overdue,
            called_off=self._called_off,
            may_force=self._sent and driver is not None and driver.force_off,
        )

    async def finish(self) -> None:
        """The node stays cordoned for as long as an order to stop cannot be withdrawn."""
        spec = self._managed.spec.driver
        if self._may_be_stopping and spec and spec.type in STANDING_ORDERS:
            async with self._driver().switching() as driver:
                await driver.withdraw()

    async def _sync(self) -> None:
        status = await self._read()
        if self._sent or not self._powered:
            self._waiting_for = "it has not shut down"
            return
        reason = self._why_not_this_machine(status) or await self._why_not_now()
        if reason is None:
            await self._send()
            return
        self._waiting_for = reason
        if self._may_be_stopping:
            # Only a kubelet that outlives the usual shutdown shows that none is under way.
            if self.age > self.spec.power_profile().shutdown_seconds:
                await self._listen()
            if not self._lease_renewed:
                return
        else:
            self._called_off = self._why_wanted()
        raise Blocked(reason)

    async def _why_not_now(self) -> str | None:
        """The last checks, with the API server, since a record is no proof of a drain."""
        context, managed = self._context, self._managed
        present = await Drain(context, self._name).occupants()
        managed.fetched(read_machine(await context.api.get(NODES.path(self._name))))
        machine, snapshot = managed.machine, context.snapshot_of(self._name)
        if machine.hands_off:
            return f"it {machine.hands_off}"
        if machine.record != self.record or machine.boot_id != self.record.boot_id:
            return "it has changed since it was drained"
        if (wanted := self._why_wanted()) or snapshot.stale:
            return wanted or Why.STALE()
        if not self.record.cordoned:
            return "it was not drained for a PowerEnvelope"
        if present or workload_pods(snapshot.cluster, self._name):
            return "a pod was placed on it after the drain"
        return None

    async def _send(self) -> None:
        client, before = self._driver(), self._may_be_stopping
        self._may_be_stopping = True
        try:
            async with client.switching() as driver:
                if self.record.step is Step.FORCING and client.spec.force_off:
                    await driver.force_off()
                else:
                    await driver.shut_down()
        except CallRefused:
            self._may_be_stopping = before
            raise
        self._sent, self._started_at = True, time.monotonic()
        self._waiting_for = "it has not shut down"

    def _failed(self, error: UserError, for_long: bool) -> None:
        if not self._may_be_stopping and for_long:
            self._objection = str(error)
