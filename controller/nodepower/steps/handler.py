"""What the handlers of all steps share, and how their findings become the table's Facts."""

import contextlib
import time

from controller.drivers.base import CallRefused, DriverError, PowerStatus
from controller.drivers.client import DriverClient
from controller.errors import UserError
from controller.kube.client import ApiError, WritesStopped
from controller.kube.resources import LEASES
from controller.nodepower.identity import why_not_this_machine
from controller.nodepower.steps.drain import Blocked
from controller.nodepower.steps.managed import NO_ENVELOPE, ManagedNode, PowerContext
from controller.nodepower.steps.table import Cause, Facts
from policies.model.actions import PowerOff, PowerOn
from policies.model.wording import span

# A driver that fails for this long is given up on, so that another node can take the turn.
PATIENCE_SECONDS = 5.0


class StepHandler:
    """One attempt at one step, which starts from nothing after a restart."""

    def __init__(self, context: PowerContext, managed: ManagedNode, resumed: bool) -> None:
        self.record, self.spec = managed.machine.record, managed.spec
        self._context, self._managed = context, managed
        self._name = managed.machine.name
        # Timeouts run on the monotonic clock, so that a step of the wall clock cuts no power.
        # A start in the future is a wrong clock or a forged record, and must time out as well.
        self._began = time.monotonic() - abs(time.time() - self.record.since)
        self._client: DriverClient | None = None
        self._tried = False
        self._failing_since: float | None = None
        self._waiting_for = "nothing has been tried"
        self._objection: str | None = None
        self._driver_error: str | None = None
        self._powered: bool | None = None
        self._lease: str | None = None
        self._lease_renewed = False

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    def facts(self, now: float) -> Facts:
        managed, machine, record = self._managed, self._managed.machine, self.record
        request = managed.request
        may_drain = isinstance(request, PowerOff) and managed.may_drain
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
            driver_error=self._driver_error,
        )

    async def advance(self) -> None:
        began = time.monotonic()
        try:
            await self._sync()
            self._failing_since = None
        except Blocked as error:
            self._objection = str(error)
        except WritesStopped:
            raise
        except UserError as error:
            self._failing_since = self._failing_since or began
            self._context.driver_errors[self._name] += isinstance(error, DriverError)
            self._waiting_for = str(error)
            self._failed(error, time.monotonic() - self._failing_since >= PATIENCE_SECONDS)
        self._tried = True

    def doubt(self) -> None:
        """Forget a finding that only held for the moment, as its move could not be written."""

    async def finish(self) -> None:
        """Runs before the step is left."""

    async def _sync(self) -> None:
        """One round of the step's work."""

    def _failed(self, error: UserError, for_long: bool) -> None:
        """Decides whether a failed round is the last."""

    def _overdue(self, start: float, timeout: float) -> str | None:
        late = self._tried and time.monotonic() - start >= timeout
        return f"after {span(timeout)}, {self._waiting_for}" if late else None

    def _why_wanted(self) -> str | None:
        """The envelope is asked directly, since its nodes are only released at its next turn."""
        return self._managed.must_run or (
            None if self._context.enforced(self._name) else NO_ENVELOPE
        )

    def _driver(self) -> DriverClient:
        self.spec = self._managed.spec
        if self.spec.driver is None:
            raise CallRefused(f"it {self._managed.assignment.stays_on}")
        if self._client is None or self._client.spec is not self.spec.driver:
            boot_id = self.record.boot_id or self._managed.machine.boot_id
            self._client = DriverClient(
                self._context.drivers, self.spec.driver, self._name, boot_id
            )
        return self._client

    async def _read(self) -> PowerStatus:
        try:
            async with self._driver().reading() as driver:
                status = await driver.read()
        except UserError:
            self._powered = None
            raise
        self._powered = self._managed.machine.ready if status.powered is None else status.powered
        return status

    def _why_not_this_machine(self, status: PowerStatus) -> str | None:
        machine = self._managed.machine
        twin = self._context.twin_of(machine)
        return why_not_this_machine(self._driver().spec, status, machine, twin)

    async def _listen(self) -> None:
        """A kubelet that never stopped posts its status every five minutes, its Lease in ten s."""
        if self._managed.machine.ready and not self._lease_renewed:
            with contextlib.suppress(ApiError):  # its status will tell in the end
                lease = await self._context.api.find(LEASES.path(f"kube-node-lease/{self._name}"))
                renewed = str(lease and lease["spec"].get("renewTime"))
                self._lease_renewed = self._lease not in (None, renewed)
                self._lease = renewed
