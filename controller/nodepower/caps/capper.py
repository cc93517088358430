"""Brings one node's BMC to the cap that is asked for, and back to its earlier setting.

Every pass reads first, so it is safe to repeat, and a new leader or `restore` makes the same one.
"""

import asyncio
import contextlib
import math
import time

from controller.drivers.base import CallRefused, CapUnsupported, DriverError, PowerCap, PowersOff
from controller.drivers.client import DriverClient
from controller.errors import UserError
from controller.kube.client import ApiError, WritesStopped
from controller.kube.events import Subject
from controller.kube.resources import NODES
from controller.nodepower.cap_record import (
    CAP_ANNOTATION,
    CAPPED_LABEL,
    NEVER_CAPPED,
    ROUNDING_WATTS,
    CapRecord,
)
from controller.nodepower.identity import why_not_this_machine
from controller.nodepower.record import MAX_REASON_LENGTH, Step
from controller.nodepower.steps.managed import ManagedNode, PowerContext
from policies.model.reasons import Why

# Between two changes of one BMC's cap.
WRITE_SECONDS = 10.0
# Between reads, which find a cap that a BMC has lost or that an admin has set.
CAPPED_READ_SECONDS, IDLE_READ_SECONDS = 60.0, 600.0
# Some BMCs show a new cap only after a moment.
READ_BACK_PAUSES = (1.0, 3.0)
LONGEST_REST_SECONDS = 900.0
# A BMC that lacks the feature or ignores a cap is asked again after this, or a profile's edit.
UNSUPPORTED_SECONDS = 3600.0
# A cap does not hold if the meters stay above it by this share, for this long.
TOLERANCE, OVER_SECONDS = 0.1, 180.0
CAP_WRITTEN, CAP_FAILED = "CapWritten", "CapFailed"


class Capper:
    def __init__(self, context: PowerContext, managed: ManagedNode) -> None:
        self.managed, self.gone = managed, False  # its Node has been deleted
        self.failures = 0  # in a row
        self._context, self._name = context, managed.node.name
        self._stored = managed.cap_record.annotation()
        self._client: DriverClient | None = None
        self._spec, self._identified = managed.spec, False
        self._over_since = math.inf
        self._read_at = self._written_at = -math.inf
        self._rest_until = self._refused_until = -math.inf

    @property
    def wanted(self) -> bool:
        """Whether the node may have a cap of Wattshed's."""
        managed = self.managed
        leaving = self.gone or managed.machine.hands_off == Why.BEING_DELETED()
        return (
            managed.why_never_capped is None and not leaving and self._context.enforced(self._name)
        )

    @property
    def urgent(self) -> bool:
        """Whether a change is waiting, and not just a read."""
        record = self.managed.cap_record
        if not self.wanted:
            return record.annotation() is not None or self._stored is not None
        unsettled = record.writing or (record.taken and record.watts is None)
        too_low = record.watts and record.watts < self._least_watts - ROUNDING_WATTS
        return bool(self.managed.cap_request or unsettled or too_low)

    def is_due(self) -> bool:
        managed, now = self.managed, time.monotonic()
        if managed.spec is not self._spec:
            self._spec, self._identified = managed.spec, False
            self._read_at = self._rest_until = self._refused_until = -math.inf
        left_alone = managed.machine.hands_off not in (None, Why.BEING_DELETED()) and not self.gone
        if left_alone or not self.wanted:
            managed.cap_request = None
        if left_alone or managed.machine.cap is None or now < self._rest_until:
            return False
        if self.urgent:
            return now >= self._written_at + WRITE_SECONDS
        record = managed.cap_record
        every = CAPPED_READ_SECONDS if record.taken else IDLE_READ_SECONDS
        again = bool(record.problem) and self._read_at < self._refused_until <= now
        unsaved = record.annotation() != self._stored
        running = managed.step in (Step.ON, Step.DRAINING)  # not every BMC answers otherwise
        return self.wanted and running and (now >= self._read_at + every or again or unsaved)

    async def settle(self) -> None:
        """One pass. A failure goes into the record, and the next pass waits."""
        self._rest_until = time.monotonic() + WRITE_SECONDS  # however it fails
        try:
            await self._settle()
            await self._save()
            self.failures, self._rest_until = 0, -math.inf
        except WritesStopped:
            return
        except UserError as error:
            self._failed(error)
            with contextlib.suppress(ApiError):
                await self._save()

    def compare(self, measured: float | None) -> None:
        """Count a cap only as far as the meters bear it out."""
        record, now = self.managed.cap_record, time.monotonic()
        if not (record.watts and measured and measured > record.watts * (1 + TOLERANCE)):
            self._over_since = math.inf
            return
        self._over_since = max(min(self._over_since, now), self._written_at)
        if now - self._over_since >= OVER_SECONDS and measured > (record.drawn or 0) * 1.02:
            problem = f"it draws {measured:.0f} W under a cap of {record.watts:.0f} W"
            self._refuse(problem, UNSUPPORTED_SECONDS)
            self._note(drawn=math.ceil(measured))

    @property
    def _least_watts(self) -> float:
        cap = self.managed.cap
        return cap.least_watts if cap else 0.0

    async def _settle(self) -> None:
        managed = self.managed
        if not (self.wanted or managed.cap_record.taken):
            managed.cap_record = CapRecord()
            self._context.publish(managed)
            return
        present = await self._read()
        request, record = managed.cap_request, managed.cap_record
        watts = request.action.watts if request else record.watts or math.inf
        if self.wanted and watts < math.inf:
            if (most := present.max_watts) and most < self._least_watts:
                await self._put_back(present, Why.CAP_LIFTED(cause="as it is under minWatts"))
                raise CapUnsupported(f"its BMC allows no cap above {most:g} W, under minWatts")
            watts = math.ceil(min(max(watts, self._least_watts), present.max_watts or math.inf))
        reason = request.action.reason if request else Why.CAP_LIFTED(cause=self._why_lifted())
        if not self.wanted or watts >= (record.own_watts or math.inf):
            await self._put_back(present, reason)
        elif abs(watts - (record.watts or math.inf)) > ROUNDING_WATTS:
            await self._set(int(watts), present, reason if request else record.reason)
        if request and managed.cap_request is request:
            managed.cap_request = None
            self._note(since=request.at)
        elif request and (later := managed.cap_request):
            managed.cap_request = later._replace(waiting_since=time.time())
        if time.monotonic() >= self._refused_until and not managed.cap_record.drawn:
            self._note(problem="")

    async def _read(self) -> PowerCap:
        """Read the BMC, and bring the record into line with it."""
        client = self._driver()
        if self.wanted and not self._identified:
            async with client.reading() as driver:
                status = await driver.read()
            machine = self.managed.machine
            twin = self._context.twin_of(machine)
            if reason := why_not_this_machine(client.spec, status, machine, twin):
                raise CallRefused(reason)
            self._identified = True
        present, record = await self._read_harmless(client), self.managed.cap_record
        self._read_at = time.monotonic()
        self._note(least_watts=present.min_watts or record.least_watts)
        if record.wrote(present.watts):
            self._note(watts=present.watts, writing=None)
        elif record.earlier and present.watts == record.own_watts == record.earlier.get("watts"):
            self._note(watts=None, drawn=None)  # it is lost, or never came
        else:  # an admin's, which from now on is the one to go back to
            self._forget(present.watts)
        return present

    async def _read_harmless(self, client: DriverClient) -> PowerCap:
        """If a power-off has been attached to Wattshed's cap since, that cap is taken back."""
        try:
            return await client.read_cap()
        except PowersOff as error:
            record = self.managed.cap_record
            if record.earlier is not None and record.wrote(error.watts):
                self._note(watts=None, drawn=None, writing=error.watts)
                await client.write_cap(record.earlier)  # the next pass reads it back
                self._context.causes[CAP_WRITTEN][self._name] += 1
            else:
                self._forget(error.watts)
            raise

    async def _set(self, watts: int, present: PowerCap, reason: str) -> None:
        record, cap = self.managed.cap_record, self.managed.cap
        self._note(earlier=record.earlier if record.taken else present.setting, writing=watts)
        await self._save()
        after = await self._write(watts, present)
        if after.watts == present.watts or not self.managed.cap_record.wrote(after.watts):
            if after.watts not in (None, present.watts, record.own_watts):
                # It went lower than asked. Left there, that would pass for an admin's cap.
                self._note(watts=after.watts, writing=None)
                await self._put_back(after, Why.CAP_LIFTED(cause="as its BMC set it too low"))
            shown = f"{after.watts:g} W" if after.watts else "none"
            raise CapUnsupported(f"its BMC accepted a cap of {watts} W, but reports {shown}")
        floor = after.watts if (after.watts or 0) > watts + ROUNDING_WATTS else record.least_watts
        self._note(watts=after.watts, writing=None, drawn=None, least_watts=floor)
        self._note(reason=reason[:MAX_REASON_LENGTH], for_heat=bool(cap and cap.for_heat))
        self._context.events.normal(self._subject, "Capped", reason)

    async def _put_back(self, present: PowerCap, reason: str) -> None:
        record = self.managed.cap_record
        if record.earlier is None:
            return
        try:
            if present.setting != record.earlier or record.writing:
                present = await self._write(record.earlier, present)
        except CallRefused:
            if record.watts:  # otherwise it refused the cap too, and has nothing to put back
                raise
        if record.watts and present.watts == record.watts:
            raise DriverError(f"its BMC keeps the cap of {record.watts:g} W")
        self._forget(present.watts)
        if record.watts:
            self._context.events.normal(self._subject, "CapLifted", reason)

    async def _write(self, cap: int | dict[str, object], before: PowerCap) -> PowerCap:
        """Returns what is read back."""
        client = self._driver()
        try:
            await client.write_cap(cap)
        finally:
            self._written_at = time.monotonic()
        self._context.causes[CAP_WRITTEN][self._name] += 1
        lifted_already = isinstance(cap, dict) and self.managed.cap_record.watts is None
        for pause in () if lifted_already else READ_BACK_PAUSES:
            if (after := await client.read_cap()).watts != before.watts:
                return after
            await asyncio.sleep(pause)
        return await client.read_cap()

    def _driver(self) -> DriverClient:
        """A cap is put back through the driver that set it, even if the profile has a new one."""
        spec, client = self.managed.spec.driver, self._client
        free = self.failures or not self.managed.cap_record.taken
        if spec and (client is None or (client.spec != spec and free)):
            client = self._client = DriverClient(self._context.drivers, spec, self._name)
            self._identified = False
        if client is None:
            raise CallRefused(f"it {self.managed.assignment.stays_on}")
        return client

    def _failed(self, error: UserError) -> None:
        managed = self.managed
        self.failures += 1
        rest = min(WRITE_SECONDS * 2 ** min(self.failures - 1, 10), LONGEST_REST_SECONDS)
        lasting = isinstance(error, CapUnsupported)
        waits = UNSUPPORTED_SECONDS if lasting and not managed.cap_record.taken else rest
        self._rest_until = time.monotonic() + waits
        request = managed.cap_request
        if request and request.action.watts < (managed.cap_record.watts or math.inf):
            managed.cap_request = None  # so that the policy turns to another node
        self._context.causes[CAP_FAILED][self._name] += 1
        self._refuse(str(error), UNSUPPORTED_SECONDS if lasting else rest)

    def _refuse(self, problem: str, seconds: float) -> None:
        self._refused_until = time.monotonic() + seconds
        self._context.events.warning(self._subject, CAP_FAILED, problem)
        self._note(problem=problem[:MAX_REASON_LENGTH])

    def _forget(self, own_watts: float | None) -> None:
        self._note(earlier=None, writing=None, watts=None, drawn=None, own_watts=own_watts)

    def _note(self, **changes: object) -> None:
        self.managed.cap_record = self.managed.cap_record.model_copy(update=changes)
        self._context.publish(self.managed)

    async def _save(self) -> None:
        annotation = self.managed.cap_record.annotation()
        removed = annotation and self.managed.machine.cap == NEVER_CAPPED  # by somebody else
        if (annotation != self._stored or removed) and not self.gone:
            metadata = {
                "uid": self.managed.machine.uid,
                "annotations": {CAP_ANNOTATION: annotation},
                "labels": {CAPPED_LABEL: "true" if self.managed.cap_record.taken else None},
            }
            await self._context.api.patch(NODES.path(self._name), {"metadata": metadata})
        self._stored = annotation

    def _why_lifted(self) -> str:
        return f"as {self.managed.why_never_capped or Why.NO_ENVELOPE()}"

    @property
    def _subject(self) -> Subject:
        return Subject(NODES, self._name, self.managed.machine.uid)
