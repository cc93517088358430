"""The work of BOOTING, and the watch that is kept on OFF and STUCK."""

import time
from dataclasses import replace

from controller.errors import UserError
from controller.nodepower.record import Step
from controller.nodepower.steps.table import Facts
from controller.nodepower.steps.tracked import Site, Tracked
from controller.nodepower.steps.work import Work

# Magic packets get lost, and some BMCs ignore a power-on that comes soon after a power-off.
REPEAT_POWER_ON_SECONDS = 15.0


class Booting(Work):
    def __init__(self, site: Site, tracked: Tracked, resumed: bool) -> None:
        super().__init__(site, tracked, resumed)
        self._started_at = self._began
        self._sent_at: float | None = None
        self._may_be_booting = False

    def facts(self, now: float) -> Facts:
        return replace(
            super().facts(now),
            settled=self._unsettled() is None,
            overdue=self._overdue(self._started_at, self.spec.boot_timeout),
        )

    async def _do(self) -> None:
        await self._listen()
        await self._read()
        if self._powered:
            self._may_be_booting = True
            self._waiting_for = self._unsettled() or "its kubelet has not been heard"
            return
        now = time.monotonic()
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

    def _failed(self, error: UserError, for_long: bool) -> None:
        if not self._may_be_booting and for_long:
            self._objection = f"it cannot be powered on: {error}"


class Watching(Work):
    """OFF and STUCK only look for a change that someone else has made."""

    async def _do(self) -> None:
        if self.record.step is Step.STUCK:
            await self._listen()
        await self._read()
