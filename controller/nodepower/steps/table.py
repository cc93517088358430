"""The whole of node power, as one table. Nothing here does I/O or reads a clock.

                 off wanted          drained           power is off
             ON ----------> DRAINING -------> STOPPING ------------> OFF
             ^ ^               |               |  |  (via FORCING)    |
             | +---------------+---------------+  v                   | on wanted, or
             |   called off, blocked or late    STUCK <--+            | on by hand
             |                                    |      | late       v
             +------------------------------------+------+-------- BOOTING
                              Ready

The rules:

1. A node is in the step that its record names. The first edge of that step whose condition holds
   is taken. If none holds, the step's work is done once more and the table is asked again.
2. A step is written to the Node before its work begins, and all work is safe to repeat. So a
   restart at any instant resumes correctly.
3. The record and the cordon change in one write. Only a cordon that the record owns is lifted.
4. A shutdown is sent only in STOPPING and FORCING, and only DRAINING with `drained` leads there.
5. Every step but ON, OFF and STUCK has a timeout, and every failure is followed by a pause.
6. After a failure of the driver, that pause ends as soon as the driver works again.
7. A node under maintenance takes no edge at all.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from controller.api.profile import Timeouts
from controller.nodepower import template
from controller.nodepower.machine import Machine
from controller.nodepower.record import (
    LATEST,
    MAX_FAILURES,
    MAX_POWER_OFFS,
    MAX_REASON_LENGTH,
    Record,
    Step,
)
from policies.model.estimator import DAY_SECONDS

MAX_DOUBLINGS = 5


@dataclass(frozen=True, slots=True)
class Facts:
    """What is known of a node. A text says why something holds, and None that it does not."""

    off_wanted: str | None = None
    on_wanted: str | None = None
    uncordoned: bool = False  # someone lifted Wattshed's cordon
    ready: bool = False  # as the Node says, which may be a minute out of date
    alive: bool = False  # Ready, and its kubelet has been heard since this step began
    rebooted: bool = False  # Ready, with another boot ID than when this step began
    settled: bool = False  # it matches its template, and its DaemonSets' pods have come
    started_up: bool = False  # it was uncordoned before it matched its template, and now does
    powered: bool | None = None  # as the driver said during this step
    stopped: bool = False  # not powered, and the usual time for a shutdown has passed
    stopped_late: bool = False  # no longer Ready, soon after a shutdown was given up on
    drained: bool = False  # empty, detached, and the machine that the driver would switch
    called_off: str | None = None  # why it must run, found before any shutdown was sent
    objection: str | None = None  # why the step's work was given up
    driver_error: str | None = None  # why the driver was given up on, with nothing switched
    driver_recovered: bool = False  # it has worked since
    overdue: str | None = None  # what the step was waiting for when its time ran out
    may_force: bool = False  # it ignored a shutdown, and the profile allows cutting the power


class Cause(StrEnum):
    """The reasons of a node's Events."""

    DRAINING = "Draining"
    CALLED_OFF = "DrainCalledOff"
    DRAIN_BLOCKED = "DrainBlocked"
    POWERING_OFF = "PoweringOff"
    FORCING_OFF = "ForcingOff"
    POWERED_OFF = "PoweredOff"
    SHUTDOWN_FAILED = "ShutdownFailed"
    POWERING_ON = "PoweringOn"
    POWERED_ON = "PoweredOn"
    STARTED_UP = "StartedUp"
    BY_HAND = "PoweredOnByHand"
    BOOT_FAILED = "BootFailed"
    DRIVER_RECOVERED = "DriverRecovered"


class Pause(Enum):
    """For how long policies then leave the node alone."""

    BACK_OFF = auto()
    FOR_DRIVER = auto()
    LEAVE_ON = auto()


@dataclass(frozen=True, slots=True)
class Edge:
    when: Callable[[Facts], object]  # true, or a text that fills the {} of `says`
    to: Step
    cause: Cause
    says: str
    pause: Pause | None = None


ON, DRAINING, STOPPING, FORCING = Step.ON, Step.DRAINING, Step.STOPPING, Step.FORCING
OFF, BOOTING, STUCK = Step.OFF, Step.BOOTING, Step.STUCK
BACK_OFF, FOR_DRIVER, LEAVE_ON = Pause.BACK_OFF, Pause.FOR_DRIVER, Pause.LEAVE_ON

# fmt: off
TABLE: dict[Step, tuple[Edge, ...]] = {
    ON: (
        Edge(lambda f: f.stopped_late, STUCK, Cause.POWERING_OFF, "it seems to be stopping late"),
        Edge(lambda f: f.off_wanted, DRAINING, Cause.DRAINING, "{}"),
        Edge(lambda f: f.started_up, ON, Cause.STARTED_UP, "it is as it was before it was off"),
        Edge(lambda f: f.driver_recovered, ON, Cause.DRIVER_RECOVERED, "it may be switched again"),
    ),
    DRAINING: (
        Edge(lambda f: f.uncordoned, ON, Cause.CALLED_OFF, "it was uncordoned by hand", LEAVE_ON),
        Edge(lambda f: f.on_wanted, ON, Cause.CALLED_OFF, "{}"),
        Edge(lambda f: not f.ready, ON, Cause.DRAIN_BLOCKED, "it stopped being Ready", BACK_OFF),
        Edge(lambda f: f.objection, ON, Cause.DRAIN_BLOCKED, "{}", BACK_OFF),
        Edge(lambda f: f.driver_error, ON, Cause.DRAIN_BLOCKED, "{}", FOR_DRIVER),
        Edge(lambda f: f.drained, STOPPING, Cause.POWERING_OFF, "it is empty"),
        Edge(lambda f: f.overdue, ON, Cause.DRAIN_BLOCKED, "{}", BACK_OFF),
    ),
    STOPPING: (
        Edge(lambda f: f.stopped, OFF, Cause.POWERED_OFF, "it is off until it is needed"),
        Edge(lambda f: f.rebooted, BOOTING, Cause.BY_HAND, "it has booted again", LEAVE_ON),
        Edge(lambda f: f.uncordoned and f.called_off, ON, Cause.CALLED_OFF, "{}", LEAVE_ON),
        Edge(lambda f: f.called_off, ON, Cause.CALLED_OFF, "{}"),
        Edge(lambda f: f.objection, ON, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
        Edge(lambda f: f.may_force and f.overdue, FORCING, Cause.FORCING_OFF, "{}"),
        Edge(lambda f: f.ready and f.overdue, ON, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
        Edge(lambda f: f.overdue, STUCK, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
    ),
    FORCING: (
        Edge(lambda f: f.stopped, OFF, Cause.POWERED_OFF, "its power was cut"),
        Edge(lambda f: f.rebooted, BOOTING, Cause.BY_HAND, "it has booted again", LEAVE_ON),
        Edge(lambda f: f.objection or f.overdue, STUCK, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
    ),
    OFF: (
        Edge(lambda f: f.powered, BOOTING, Cause.BY_HAND, "it was powered on by hand", LEAVE_ON),
        Edge(lambda f: f.rebooted, BOOTING, Cause.BY_HAND, "it was powered on by hand", LEAVE_ON),
        Edge(lambda f: f.uncordoned and f.on_wanted, BOOTING, Cause.POWERING_ON, "{}", LEAVE_ON),
        Edge(lambda f: f.on_wanted, BOOTING, Cause.POWERING_ON, "{}"),
        Edge(lambda f: f.driver_recovered, OFF, Cause.DRIVER_RECOVERED, "it may be switched again"),
    ),
    BOOTING: (
        Edge(lambda f: f.alive and f.settled, ON, Cause.POWERED_ON, "it is Ready"),
        Edge(lambda f: f.alive and f.overdue, ON, Cause.POWERED_ON, "it is Ready, but {}"),
        Edge(lambda f: not f.alive and f.driver_error, OFF, Cause.BOOT_FAILED, "{}", FOR_DRIVER),
        Edge(lambda f: f.powered and f.overdue, STUCK, Cause.BOOT_FAILED, "{}", BACK_OFF),
        Edge(lambda f: f.overdue, OFF, Cause.BOOT_FAILED, "{}", BACK_OFF),
    ),
    STUCK: (
        Edge(lambda f: f.alive, ON, Cause.POWERED_ON, "it is Ready again"),
        Edge(lambda f: f.powered is False, OFF, Cause.POWERED_OFF, "it is off now"),
    ),
}
# fmt: on


@dataclass(frozen=True, slots=True)
class Move:
    edge: Edge
    reason: str


def next_move(step: Step, facts: Facts) -> Move | None:
    for edge in TABLE[step]:
        if why := edge.when(facts):
            return Move(edge, edge.says.format(why)[:MAX_REASON_LENGTH])
    return None


def record_after(
    move: Move, machine: Machine, timeouts: Timeouts, now: float, startup_taints: Iterable[str] = ()
) -> Record:
    old, edge = machine.record.redated(now), move.edge
    new = old.model_dump() | {"step": edge.to, "since": now}
    new |= {"cause": edge.cause.value, "reason": move.reason}
    new["driver_failing"] = edge.pause is FOR_DRIVER
    new |= _pause(edge, old, timeouts, now)
    recent = [min(time, now) for time in old.powered_off_at if now - time < DAY_SECONDS]
    if edge.to is STOPPING:
        recent.append(int(now))
    new["powered_off_at"] = recent[-MAX_POWER_OFFS:]
    if edge.to is ON:
        new |= {"cordoned": False, "boot_id": "", "heartbeat": ""}
        if old.step not in (BOOTING, STUCK) or not template.why_unmatched(machine):
            new |= {"devices": {}, "taints": None}
    elif edge.cause is not Cause.BY_HAND:  # such a node may have been heard already
        new |= {"boot_id": machine.boot_id, "heartbeat": machine.heartbeat}
    if old.step is ON and edge.to is not ON:
        new |= {"cordoned": not machine.cordoned} | template.taken(machine, startup_taints, now)
    return Record.model_validate(new)


def _pause(edge: Edge, old: Record, timeouts: Timeouts, now: float) -> dict[str, float]:
    if edge.pause is LEAVE_ON:
        return {"retry_at": min(now + timeouts.leave_on, LATEST)}
    if edge.pause:
        counter = "failures" if edge.pause is BACK_OFF else "driver_failures"
        before = getattr(old, counter)
        seconds = timeouts.back_off * 2 ** min(before, MAX_DOUBLINGS)
        return {"retry_at": min(now + seconds, LATEST), counter: min(before + 1, MAX_FAILURES)}
    if edge.cause is Cause.DRIVER_RECOVERED:
        return {"retry_at": 0.0}
    # Only a step that ends as it should clears the count, not a way out of STUCK.
    succeeded = (old.step, edge.to) in ((STOPPING, OFF), (BOOTING, ON))
    return {"failures": 0, "driver_failures": 0} if succeeded else {}
