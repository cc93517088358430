"""The handler of BOOTING, and that of the steps in which a node rests."""

import time
from dataclasses import replace

from controller.errors import UserError
from controller.nodepower import template
from controller.nodepower.record import Step
from controller.nodepower.steps.handler import StepHandler
from controller.nodepower.steps.managed import ManagedNode, PowerContext
from controller.nodepower.steps.table import MAX_DOUBLINGS, Facts

# Magic packets get lost, and some BMCs ignore a power-on that comes soon after a power-off.
REPEAT_POWER_ON_SECONDS = 15.0
# The shortest pause after a failure of the driver. It doubles with each one in a row, since a
# driver that answers a probe may still fail every command.
DRIVER_RETRY_SECONDS = 5.0
# The cordon stays this much longer for DaemonSets' pods, so that no other pod takes their room.
DAEMONS_SECONDS = 5.0


class Booting(StepHandler):
    def __init__(self, context: PowerContext, managed: ManagedNode, resumed: bool) -> None:
        super().__init__(context, managed, resumed)
        self._started_at = self._began
        self._sent_at: float | None = None
        self._may_be_booting = False
        self._started_up_at: float | None = None

    def facts(self, now: float) -> Facts:
        return replace(
            super().facts(now),
            settled=self._unsettled() is None,
            overdue=self._overdue(self._started_at, self.spec.boot_timeout),
        )

    async def _sync(self) -> None:
        await self._listen()
        status = await self._read()
        if self._powered and not status.off_pending:
            self._may_be_booting = True
            self._waiting_for = self._unsettled() or "its kubelet has not been heard"
            return
        if self._sent_at is None or time.monotonic() - self._sent_at >= REPEAT_POWER_ON_SECONDS:
            async with self._driver().switching() as driver:
                await driver.power_on()
            if self._sent_at is None:
                self._started_at = time.monotonic()
            self._sent_at, self._may_be_booting = time.monotonic(), True
        self._waiting_for = "it has not come on"

    def _unsettled(self) -> str | None:
        machine = self._managed.machine
        if not machine.ready:
            return "it is powered but not Ready"
        if reason := template.why_unmatched(machine):
            self._started_up_at = None
            return f"it {reason}"
        self._started_up_at = self._started_up_at or time.monotonic()
        if time.monotonic() - self._started_up_at >= DAEMONS_SECONDS:
            return None
        cluster = self._context.snapshot_of(self._name).cluster
        missing = cluster.daemons.missing_from(self._name, cluster)
        return f"it has no pod of DaemonSet {missing[0]}" if missing else None

    def _failed(self, error: UserError, for_long: bool) -> None:
        if not self._may_be_booting and for_long:
            self._driver_error = f"it cannot be powered on: {error}"


class Resting(StepHandler):
    """ON, OFF and STUCK look for a change made by someone else, or for the driver's return."""

    _driver_works = False

    def facts(self, now: float) -> Facts:
        pause = DRIVER_RETRY_SECONDS * 2 ** min(self.record.driver_failures - 1, MAX_DOUBLINGS)
        recovered = self.record.driver_failing and self._driver_works and self.age >= pause
        started_up = self.record.has_template and not template.why_unmatched(self._managed.machine)
        return replace(super().facts(now), driver_recovered=recovered, started_up=started_up)

    async def _sync(self) -> None:
        self._driver_works = False
        if self.record.step is Step.STUCK:
            await self._listen()
        if self.record.step is not Step.ON:
            await self._read()
        elif self._managed.spec.driver:
            async with self._driver().reading() as driver:
                await driver.check()
        self._driver_works = True
