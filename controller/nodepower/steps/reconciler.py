"""Takes one node through the table. Each has a task of its own, so a hung BMC delays no other."""

import asyncio
import contextlib
import logging
import random
import time

from controller.background import contained
from controller.kube.client import ApiError
from controller.kube.events import Subject
from controller.kube.resources import NODES, Raw
from controller.nodepower.machine import read_machine
from controller.nodepower.record import RECORD_ANNOTATION, Record, Step
from controller.nodepower.steps.boot import Booting, Resting
from controller.nodepower.steps.handler import StepHandler
from controller.nodepower.steps.managed import ManagedNode, PowerContext
from controller.nodepower.steps.shutdown import Draining, Stopping
from controller.nodepower.steps.table import Cause, Move, Pause, next_move, record_after
from policies.model.wording import clock

log = logging.getLogger(__name__)

# A step is looked at often while it is young, so that a quick one is not kept waiting.
SHORTEST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 5.0
POLL_SHARE_OF_AGE = 0.2
STUCK_POLL_SECONDS = 30.0
# A node that is powered on by hand shows itself by becoming Ready. This finds those that do not.
OFF_POLL_SECONDS = 600.0
RETRY_SECONDS = 2.0

HANDLERS: dict[Step, type[StepHandler]] = {
    Step.ON: Resting,
    Step.DRAINING: Draining,
    Step.STOPPING: Stopping,
    Step.FORCING: Stopping,
    Step.OFF: Resting,
    Step.BOOTING: Booting,
    Step.STUCK: Resting,
}


class NodeReconciler:
    def __init__(self, context: PowerContext, managed: ManagedNode) -> None:
        self._context, self._managed = context, managed
        self._name = managed.machine.name
        self._handler = HANDLERS[managed.machine.record.step](context, managed, True)

    async def run(self) -> None:
        """Returns once the node is on and nothing is asked of it, or is under maintenance."""
        while True:
            with contained("node power", self._name):
                while await self._reconcile():
                    pass
                return
            await asyncio.sleep(RETRY_SECONDS)

    async def _reconcile(self) -> bool:
        managed = self._managed
        managed.changed.clear()
        if await self._move():
            return True
        self._drop_request()
        record = managed.machine.record
        if managed.machine.hands_off or (record.step is Step.ON and not record.driver_failing):
            return False
        # An off node is asked only once there is news or in its turn: after a restart, all of
        # them at once would be a storm of logins.
        resting = record.step is Step.OFF and not managed.machine.ready
        if resting:
            await self._wait()
        if not managed.request:
            await self._handler.advance()
        if not await self._move() and not resting:
            await self._wait()
        return True

    async def _move(self) -> bool:
        """Take an edge of the table, if one holds."""
        managed, now = self._managed, time.time()
        machine, record = managed.machine, managed.machine.record
        if machine.hands_off:
            return False
        if record != self._handler.record:  # someone else wrote it
            self._handler = HANDLERS[record.step](self._context, managed, True)
        if move := next_move(record.step, self._handler.facts(now)):
            await self._take(move, now)
        elif record.cordoned and not machine.cordoned:
            # Whatever cordon comes next is not ours to lift.
            await self._write(record.model_copy(update={"cordoned": False}))
        elif managed.is_misdated(now):
            await self._write(record.redated(now))
        else:
            return False
        return True

    async def _take(self, move: Move, now: float) -> None:
        managed, request = self._managed, self._managed.request
        spec = managed.spec
        record = record_after(move, managed.machine, spec.timeouts, now, spec.startup_taints)
        if record.step is Step.DRAINING:
            limit = self._context.snapshot_of(self._name).envelope.node_power.max_booting
            record = record.model_copy(update={"max_booting": int(min(max(limit, 1), 10_000))})
        if await self._write(record):
            if managed.request is request:
                managed.request = None
            self._handler = HANDLERS[record.step](self._context, managed, False)
            self._context.publish(managed)
            self._announce(move, record)

    async def _write(self, record: Record) -> bool:
        """False if the Node has changed since the decision, which is then made again."""
        context, managed, path = self._context, self._managed, NODES.path(self._name)
        patch = self._patch(record)
        # Policies see the new step at once, so none calls off a drain that has just ended.
        managed.writing = record if record.step is not Step.ON else None
        context.publish(managed)
        try:
            if record.step is not managed.machine.record.step:
                await self._handler.finish()
            managed.fetched(read_machine(await context.api.patch(path, patch)))
            return True
        except ApiError as error:
            self._handler.doubt()
            if not error.conflict:
                raise
            managed.fetched(read_machine(await context.api.get(path)))
            return False
        finally:
            managed.writing = None
            context.publish(managed)

    def _patch(self, record: Record) -> Raw:
        machine = self._managed.machine
        metadata = {
            "resourceVersion": machine.resource_version,
            "annotations": {RECORD_ANNOTATION: record.annotation()},
            "labels": machine.marks.label_patch(record.step),
        }
        leaves_on = machine.record.step is Step.ON and record.step is not Step.ON
        # system-upgrade-controller lifts the cordon itself when its Job is complete.
        handed_over = self._managed.cordoned_by_upgrade and not record.cordoned
        if handed_over or (record.cordoned == machine.record.cordoned and not leaves_on):
            return {"metadata": metadata}
        return {"metadata": metadata, "spec": {"unschedulable": record.cordoned or None}}

    def _announce(self, move: Move, record: Record) -> None:
        context, edge, message = self._context, move.edge, move.reason
        if edge.pause and edge.to is not Step.STUCK:
            left = "off" if edge.to is Step.OFF else "on"
            message += f"; it is left {left} until {clock(record.retry_at, record.since)}"
            message += ", or until its driver works" if record.driver_failing else ""
        context.causes[edge.cause][self._name] += 1
        log.info("node %s: %s: %s", self._name, edge.cause, message)
        bad = edge.pause in (Pause.BACK_OFF, Pause.FOR_DRIVER) or edge.cause is Cause.FORCING_OFF
        report = context.events.warning if bad else context.events.normal
        report(Subject(NODES, self._name, self._managed.machine.uid), edge.cause, message)

    def _drop_request(self) -> None:
        if self._managed.request:
            self._managed.request = None
            self._context.publish(self._managed)

    async def _wait(self) -> None:
        await asyncio.sleep(0)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_poll_seconds(self._handler)):
                await self._managed.changed.wait()


def _poll_seconds(handler: StepHandler) -> float:
    step, age = handler.record.step, handler.age
    if handler.record.driver_failing:  # pods may be waiting for a node that is off
        longest = STUCK_POLL_SECONDS if step is Step.OFF else OFF_POLL_SECONDS
        return min(max(age * POLL_SHARE_OF_AGE, RETRY_SECONDS), longest)
    if step is Step.OFF:
        return OFF_POLL_SECONDS * random.uniform(0.5, 1.5)
    longest = STUCK_POLL_SECONDS if step is Step.STUCK else LONGEST_POLL_SECONDS
    seconds = min(max(age * POLL_SHARE_OF_AGE, SHORTEST_POLL_SECONDS), longest)
    until_stopped = handler.spec.power_profile().shutdown_seconds - age
    return min(seconds, until_stopped) if step is Step.STOPPING and until_stopped > 0 else seconds
