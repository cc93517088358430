"""The work of DRAINING, STOPPING and FORCING."""

import time
from dataclasses import replace

from controller.drivers.base import Refused
from controller.errors import UserError
from controller.kube.resources import NODES
from controller.nodepower.machine import read_machine
from controller.nodepower.record import Step
from controller.nodepower.steps.drain import Blocked, Drain, guests
from controller.nodepower.steps.table import Facts
from controller.nodepower.steps.tracked import Site, Tracked
from controller.nodepower.steps.work import Work
from policies.framework.guard import STALE


class Draining(Work):
    def __init__(self, site: Site, tracked: Tracked, resumed: bool) -> None:
        super().__init__(site, tracked, resumed)
        self._drain = Drain(site, self._name)
        self._identified = self._drained = False
        self._empty_since: float | None = None

    def facts(self, now: float) -> Facts:
        facts, timeouts = super().facts(now), self.spec.timeouts
        if self._empty_since is None:
            overdue = self._overdue(self._began, timeouts.drain)
        else:
            overdue = self._overdue(self._empty_since, timeouts.volume_detach)
        on_wanted = facts.on_wanted or self._why_wanted()
        return replace(facts, on_wanted=on_wanted, drained=self._drained, overdue=overdue)

    def doubt(self) -> None:
        self._drained = False

    async def _do(self) -> None:
        self._drained = False
        if not self._identified:  # first, so that no pod is evicted from a node that cannot go off
            await self._identify()
            if self._tracked.request or self._tracked.machine.record != self.record:
                return
        if self._why_wanted() or self._tracked.machine.hands_off:
            return
        if obstacle := await self._drain.evict():
            self._waiting_for, self._empty_since = obstacle, None
            return
        self._empty_since = self._empty_since or time.monotonic()
        if volume := await self._drain.attached_volume(self._tracked.machine):
            self._waiting_for = f"volume {volume} is still attached"
            return
        self._drained = True

    async def _identify(self) -> None:
        status = await self._connected().check()
        if status.powered is False:
            raise Blocked("its driver says that it is off while it is running; check the address")
        if reason := self._why_not_this_machine(status):
            raise Blocked(reason)
        self._identified = True

    def _failed(self, error: UserError, for_long: bool) -> None:
        if isinstance(error, Refused) or (not self._identified and for_long):
            self._objection = str(error)


class Stopping(Work):
    def __init__(self, site: Site, tracked: Tracked, resumed: bool) -> None:
        super().__init__(site, tracked, resumed)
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
        try:
            await self._connected().withdraw()
        except UserError:  # a shutdown pod expires by itself, and acts during one boot only
            self._site.driver_errors[self._name] += 1

    async def _do(self) -> None:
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
        site, tracked = self._site, self._tracked
        present = await Drain(site, self._name).occupants()
        tracked.fetched(read_machine(await site.api.get(NODES.path(self._name))))
        machine, snapshot = tracked.machine, site.snapshot_of(self._name)
        if machine.hands_off:
            return f"it {machine.hands_off}"
        if machine.record != self.record or machine.boot_id != self.record.boot_id:
            return "it has changed since it was drained"
        if (wanted := self._why_wanted()) or snapshot.stale:
            return wanted or STALE
        if not self.record.cordoned:
            return "it was not drained for a PowerEnvelope"
        if present or guests(snapshot.cluster, self._name):
            return "a pod was placed on it after the drain"
        return None

    async def _send(self) -> None:
        switch, before = self._connected(), self._may_be_stopping
        self._may_be_stopping = True
        try:
            if self.record.step is Step.FORCING and switch.spec.force_off:
                await switch.force_off()
            else:
                await switch.shut_down()
        except Refused:
            self._may_be_stopping = before
            raise
        self._sent, self._started_at = True, time.monotonic()
        self._waiting_for = "it has not shut down"

    def _failed(self, error: UserError, for_long: bool) -> None:
        if not self._may_be_stopping and for_long:
            self._objection = str(error)
