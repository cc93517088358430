"""What is done during each step, and what that finds out for the table."""

import time
from dataclasses import replace

from controller.drivers.base import DriverError, PowerStatus, Refused
from controller.errors import UserError
from controller.kube.client import WritesStopped
from controller.kube.resources import LEASES, NODES
from controller.power.machine import read_machine
from controller.power.record import Step
from controller.power.steps.drain import Blocked, Drain, guests
from controller.power.steps.switch import Switch, why_not_this_machine
from controller.power.steps.table import Cause, Facts
from controller.power.steps.tracked import Site, Tracked
from policies.guard.refusals import STALE
from policies.model.actions import PowerOff, PowerOn
from policies.model.wording import span

# After this many failed calls in a row a boot is given up, so that another node is woken soon.
MAX_ERRORS = 3
# Magic packets get lost, and some BMCs ignore a power-on that comes soon after a power-off.
REPEAT_POWER_ON_SECONDS = 15.0


class Work:
    """One attempt at one step, which starts from nothing after a restart. This is all of ON's."""

    def __init__(self, site: Site, tracked: Tracked, resumed: bool) -> None:
        self.record, self.spec = tracked.machine.record, tracked.spec
        self._site, self._tracked, self._resumed = site, tracked, resumed
        self._name = tracked.machine.name
        self._switch: Switch | None = None
        self._tried = False
        self._errors = 0
        self._waiting_for = "nothing has been tried"
        self._objection: str | None = None
        self._powered: bool | None = None
        self._lease: str | None = None
        self._lease_renewed = False

    def facts(self, now: float) -> Facts:
        tracked, machine, record = self._tracked, self._tracked.machine, self.record
        request = tracked.request
        may_drain = isinstance(request, PowerOff) and tracked.may_drain
        gave_up = record.cause == Cause.SHUTDOWN_FAILED and now < record.retry_at
        rebooted = machine.ready and machine.boot_id != record.boot_id
        heard = rebooted or machine.heartbeat != record.heartbeat or self._lease_renewed
        running = self._tried and self._powered is not False
        return Facts(
            off_wanted=request.reason or "it is not needed" if request and may_drain else None,
            on_wanted=request.reason or "it is needed" if isinstance(request, PowerOn) else None,
            uncordoned=not machine.cordoned,
            ready=machine.ready,
            alive=running and machine.ready and heard,
            rebooted=running and rebooted,
            powered=self._powered,
            stopped_late=gave_up and not machine.ready and not machine.cordoned,
            objection=self._objection,
        )

    async def advance(self) -> None:
        try:
            await self._do()
            self._errors = 0
        except Blocked as error:
            self._objection = str(error)
        except WritesStopped:
            raise
        except UserError as error:
            self._errors += 1
            self._site.driver_errors[self._name] += isinstance(error, DriverError)
            self._waiting_for = str(error)
            self._failed(error)
        self._tried = True

    def doubt(self) -> None:
        """Forget a finding that only held for the moment, as its move could not be written."""

    async def finish(self) -> None:
        """Runs before the step is left."""

    async def _do(self) -> None:
        """One round of the step's work."""

    def _failed(self, error: UserError) -> None:
        """Decides whether a failed round is the last."""

    def _overdue(self, now: float, start: float, timeout: float) -> str | None:
        # A start in the future is a wrong clock or a forged record, and must time out as well.
        late = self._tried and abs(now - start) >= timeout
        return f"after {span(timeout)}, {self._waiting_for}" if late else None

    def _connected(self) -> Switch:
        self.spec = self._tracked.spec
        if self.spec.driver is None:
            raise Refused(f"it {self._tracked.assignment.stays_on}")
        if self._switch is None or self._switch.spec is not self.spec.driver:
            site = self._site
            self._switch = Switch(site.api, site.secrets, self.spec.driver, self._tracked.machine)
        return self._switch

    async def _read(self) -> PowerStatus:
        try:
            status = await self._connected().read()
        except UserError:
            self._powered = None
            raise
        self._powered = self._tracked.machine.ready if status.powered is None else status.powered
        return status

    def _why_not_this_machine(self, status: PowerStatus) -> str | None:
        machine = self._tracked.machine
        twin = self._site.twin_of(machine)
        return why_not_this_machine(self._connected().spec, status, machine, twin)

    async def _listen(self) -> None:
        """A kubelet that never stopped posts its status every five minutes, its Lease in ten s."""
        if self._tracked.machine.ready and not self._lease_renewed:
            lease = await self._site.api.find(LEASES.path(f"kube-node-lease/{self._name}"))
            renewed = str(lease and lease["spec"].get("renewTime"))
            self._lease_renewed = self._lease not in (None, renewed)
            self._lease = renewed


class Draining(Work):
    def __init__(self, site: Site, tracked: Tracked, resumed: bool) -> None:
        super().__init__(site, tracked, resumed)
        self._drain = Drain(site.api, self._name, site.snapshot_of)
        self._identified = self._drained = False
        self._empty_since: float | None = None

    def facts(self, now: float) -> Facts:
        facts, timeouts = super().facts(now), self.spec.timeouts
        if self._empty_since is None:
            overdue = self._overdue(now, self.record.since, timeouts.drain)
        else:
            overdue = self._overdue(now, self._empty_since, timeouts.volume_detach)
        on_wanted = facts.on_wanted or self._tracked.must_run
        return replace(facts, on_wanted=on_wanted, drained=self._drained, overdue=overdue)

    def doubt(self) -> None:
        self._drained = False

    async def _do(self) -> None:
        self._drained = False
        if not self._identified:  # first, so that no pod is evicted from a node that cannot go off
            await self._identify()
            if self._tracked.request or self._tracked.machine.record != self.record:
                return
        if self._tracked.must_run or self._tracked.machine.hands_off:
            return
        if obstacle := await self._drain.evict():
            self._waiting_for, self._empty_since = obstacle, None
            return
        self._empty_since = self._empty_since or time.time()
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

    def _failed(self, error: UserError) -> None:
        if isinstance(error, Refused) or (not self._identified and self._errors >= MAX_ERRORS):
            self._objection = str(error)


class Stopping(Work):
    def __init__(self, site: Site, tracked: Tracked, resumed: bool) -> None:
        super().__init__(site, tracked, resumed)
        self._may_be_stopping = resumed  # an earlier command may have reached the machine
        self._sent = False
        self._started_at = self.record.since

    def facts(self, now: float) -> Facts:
        driver = self.spec.driver
        usual = self.spec.shutdown.seconds if self.spec.shutdown else 0.0
        had_time = self.record.step is Step.FORCING or abs(now - self.record.since) >= usual
        overdue = self._overdue(now, self._started_at, self.spec.shutdown_timeout)
        return replace(
            super().facts(now),
            stopped=self._powered is False and had_time,
            overdue=None if self._powered is False else overdue,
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
            if time.time() - self.record.since > self.spec.power_profile().shutdown_seconds:
                await self._listen()
            if not self._lease_renewed:
                return
        raise Blocked(reason)

    async def _why_not_now(self) -> str | None:
        """The last checks, with the API server, since a record is no proof of a drain."""
        site, tracked = self._site, self._tracked
        present = await Drain(site.api, self._name, site.snapshot_of).occupants()
        tracked.fetched(read_machine(await site.api.get(NODES.path(self._name))))
        machine, snapshot = tracked.machine, site.snapshot_of(self._name)
        if machine.hands_off:
            return f"it {machine.hands_off}"
        if machine.record != self.record or machine.boot_id != self.record.boot_id:
            return "it has changed since it was drained"
        if tracked.must_run or snapshot.stale:
            return tracked.must_run or STALE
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
        self._sent, self._started_at = True, time.time()
        self._waiting_for = "it has not shut down"

    def _failed(self, error: UserError) -> None:
        if not self._may_be_stopping and self._errors >= MAX_ERRORS:
            self._objection = str(error)


class Booting(Work):
    def __init__(self, site: Site, tracked: Tracked, resumed: bool) -> None:
        super().__init__(site, tracked, resumed)
        self._started_at = self.record.since
        self._sent_at: float | None = None
        self._may_be_booting = False

    def facts(self, now: float) -> Facts:
        return replace(
            super().facts(now),
            settled=self._unsettled() is None,
            overdue=self._overdue(now, self._started_at, self.spec.boot_timeout),
        )

    async def _do(self) -> None:
        await self._listen()
        await self._read()
        if self._powered:
            self._may_be_booting = True
            self._waiting_for = self._unsettled() or "its kubelet has not been heard"
            return
        now = time.time()
        if self._sent_at is None or now - self._sent_at >= REPEAT_POWER_ON_SECONDS:
            await self._connected().power_on()
            if self._sent_at is None:
                self._started_at = now
            self._sent_at, self._may_be_booting = now, True
        self._waiting_for = "it has not come on"

    def _unsettled(self) -> str | None:
        machine = self._tracked.machine
        if not machine.ready:
            return "it is powered but not Ready"
        if machine.down_taints:
            return f"it still has the taint {min(machine.down_taints)}"
        missing = self.record.devices.keys() - machine.devices.keys()
        return f"it has no {min(missing)}" if missing else None

    def _failed(self, error: UserError) -> None:
        if not self._may_be_booting and self._errors >= MAX_ERRORS:
            self._objection = f"it cannot be powered on: {error}"


class Watching(Work):
    """OFF and STUCK only look for a change that someone else has made."""

    async def _do(self) -> None:
        await self._read()
        if self.record.step is Step.STUCK:
            await self._listen()


WORK: dict[Step, type[Work]] = {
    Step.ON: Work,
    Step.DRAINING: Draining,
    Step.STOPPING: Stopping,
    Step.FORCING: Stopping,
    Step.OFF: Watching,
    Step.BOOTING: Booting,
    Step.STUCK: Watching,
}
