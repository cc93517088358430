"""Takes one node through the table. Each has a task of its own, so a hung BMC delays no other."""

import asyncio
import contextlib
import logging
import random
import time

from controller.kube.client import ApiError
from controller.kube.events import Subject
from controller.kube.resources import NODES, Raw
from controller.nodepower.machine import read_machine
from controller.nodepower.record import RECORD_ANNOTATION, Record, Step
from controller.nodepower.steps.coming_up import Booting, Watching
from controller.nodepower.steps.going_down import Draining, Stopping
from controller.nodepower.steps.table import Cause, Move, Pause, next_move, record_after
from controller.nodepower.steps.tracked import Site, Tracked
from controller.nodepower.steps.work import Work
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

WORK: dict[Step, type[Work]] = {
    Step.ON: Work,
    Step.DRAINING: Draining,
    Step.STOPPING: Stopping,
    Step.FORCING: Stopping,
    Step.OFF: Watching,
    Step.BOOTING: Booting,
    Step.STUCK: Watching,
}


class Sequencer:
    def __init__(self, site: Site, tracked: Tracked) -> None:
        self._site, self._tracked = site, tracked
        self._name = tracked.machine.name
        self._work = WORK[tracked.machine.record.step](site, tracked, True)

    async def run(self) -> None:
        """Returns once the node is on and nothing is asked of it, or is under maintenance."""
        while True:
            try:
                if not await self._turn():
                    return
            except ApiError as error:
                log.warning("cannot switch node %s yet: %s", self._name, error)
                await asyncio.sleep(RETRY_SECONDS)
            except Exception:
                log.exception("cannot switch node %s", self._name)
                await asyncio.sleep(RETRY_SECONDS)

    async def _turn(self) -> bool:
        tracked = self._tracked
        tracked.news.clear()
        if await self._move():
            return True
        self._drop_request()
        if tracked.machine.hands_off or tracked.machine.record.step is Step.ON:
            return False
        # An off node is asked only once there is news or in its turn: after a restart, all of
        # them at once would be a storm of logins.
        resting = tracked.machine.record.step is Step.OFF and not tracked.machine.ready
        if resting:
            await self._wait()
        if not tracked.request:
            await self._work.advance()
        if not await self._move() and not resting:
            await self._wait()
        return True

    async def _move(self) -> bool:
        """Take a row of the table, if one holds."""
        tracked, now = self._tracked, time.time()
        machine, record = tracked.machine, tracked.machine.record
        if machine.hands_off:
            return False
        if record != self._work.record:  # someone else wrote it
            self._work = WORK[record.step](self._site, tracked, True)
        if move := next_move(record.step, self._work.facts(now)):
            await self._take(move, now)
        elif record.cordoned and not machine.cordoned:
            # Whatever cordon comes next is not ours to lift.
            await self._write(record.model_copy(update={"cordoned": False}))
        elif tracked.is_misdated(now):
            await self._write(record.redated(now))
        else:
            return False
        return True

    async def _take(self, move: Move, now: float) -> None:
        tracked, request = self._tracked, self._tracked.request
        record = record_after(move, tracked.machine, tracked.spec.timeouts, now)
        if record.step is Step.DRAINING:
            limit = self._site.snapshot_of(self._name).envelope.node_power.max_booting
            record = record.model_copy(update={"max_booting": int(min(max(limit, 1), 10_000))})
        if await self._write(record):
            if tracked.request is request:
                tracked.request = None
            self._work = WORK[record.step](self._site, tracked, False)
            self._site.publish(tracked)
            self._announce(move, record)

    async def _write(self, record: Record) -> bool:
        """False if the Node has changed since the decision, which is then made again."""
        site, tracked, path = self._site, self._tracked, NODES.path(self._name)
        patch = self._patch(record)
        # Policies see the new step at once, so none calls off a drain that has just ended.
        tracked.writing = record if record.step is not Step.ON else None
        site.publish(tracked)
        try:
            if record.step is not tracked.machine.record.step:
                await self._work.finish()
            tracked.fetched(read_machine(await site.api.patch(path, patch)))
            return True
        except ApiError as error:
            self._work.doubt()
            if not error.conflict:
                raise
            tracked.fetched(read_machine(await site.api.get(path)))
            return False
        finally:
            tracked.writing = None
            site.publish(tracked)

    def _patch(self, record: Record) -> Raw:
        machine = self._tracked.machine
        metadata = {
            "resourceVersion": machine.resource_version,
            "annotations": {RECORD_ANNOTATION: record.annotation()},
        }
        leaves_on = machine.record.step is Step.ON and record.step is not Step.ON
        if record.cordoned == machine.record.cordoned and not leaves_on:
            return {"metadata": metadata}
        return {"metadata": metadata, "spec": {"unschedulable": record.cordoned or None}}

    def _announce(self, move: Move, record: Record) -> None:
        site, row, message = self._site, move.row, move.reason
        if row.pause and row.to is not Step.STUCK:
            left = "off" if row.to is Step.OFF else "on"
            message += f"; it is left {left} until {clock(record.retry_at, record.since)}"
        site.causes[row.cause][self._name] += 1
        log.info("node %s: %s: %s", self._name, row.cause, message)
        bad = row.pause is Pause.BACK_OFF or row.cause is Cause.FORCING_OFF
        report = site.events.warning if bad else site.events.normal
        report(Subject(NODES, self._name, self._tracked.machine.uid), row.cause, message)

    def _drop_request(self) -> None:
        if self._tracked.request:
            self._tracked.request = None
            self._site.publish(self._tracked)

    async def _wait(self) -> None:
        await asyncio.sleep(0)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_poll_seconds(self._work)):
                await self._tracked.news.wait()


def _poll_seconds(work: Work) -> float:
    step, age = work.record.step, work.age
    if step is Step.OFF:
        return OFF_POLL_SECONDS * random.uniform(0.5, 1.5)
    longest = STUCK_POLL_SECONDS if step is Step.STUCK else LONGEST_POLL_SECONDS
    seconds = min(max(age * POLL_SHARE_OF_AGE, SHORTEST_POLL_SECONDS), longest)
    until_stopped = work.spec.power_profile().shutdown_seconds - age
    return min(seconds, until_stopped) if step is Step.STOPPING and until_stopped > 0 else seconds
