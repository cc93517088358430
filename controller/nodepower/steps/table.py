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

1. A node is in the step that its record names. The first row of that step whose condition holds
   is taken. If none holds, the step's work is done once more and the table is asked again.
2. A step is written to the Node before its work begins, and all work is safe to repeat. So a
   restart at any instant resumes correctly.
3. The record and the cordon change in one write. Only a cordon that the record owns is lifted.
4. A shutdown is sent only in STOPPING and FORCING, and only DRAINING with `drained` leads there.
5. Every step but ON, OFF and STUCK has a timeout, and every failure is followed by a pause.
6. A node under maintenance takes no row at all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from controller.api.profile import Timeouts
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
    settled: bool = False  # its devices are back, and the taints of a node that is down are gone
    powered: bool | None = None  # as the driver said during this step
    stopped: bool = False  # not powered, and the usual time for a shutdown has passed
    stopped_late: bool = False  # no longer Ready, soon after a shutdown was given up on
    drained: bool = False  # empty, detached, and the machine that the driver would switch
    called_off: str | None = None  # why it must run, found before any shutdown was sent
    objection: str | None = None  # why the step's work was given up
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
    BY_HAND = "PoweredOnByHand"
    BOOT_FAILED = "BootFailed"


class Pause(Enum):
    """For how long policies then leave the node alone."""

    BACK_OFF = auto()
    LEAVE_ON = auto()


@dataclass(frozen=True, slots=True)
class Row:
    when: Callable[[Facts], object]  # true, or a text that fills the {} of `says`
    to: Step
    cause: Cause
    says: str
    pause: Pause | None = None


ON, DRAINING, STOPPING, FORCING = Step.ON, Step.DRAINING, Step.STOPPING, Step.FORCING
OFF, BOOTING, STUCK = Step.OFF, Step.BOOTING, Step.STUCK
BACK_OFF, LEAVE_ON = Pause.BACK_OFF, Pause.LEAVE_ON

# fmt: off
TABLE: dict[Step, tuple[Row, ...]] = {
    ON: (
        Row(lambda f: f.stopped_late, STUCK, Cause.POWERING_OFF, "it seems to be stopping late"),
        Row(lambda f: f.off_wanted, DRAINING, Cause.DRAINING, "{}"),
    ),
    DRAINING: (
        Row(lambda f: f.uncordoned, ON, Cause.CALLED_OFF, "it was uncordoned by hand", LEAVE_ON),
        Row(lambda f: f.on_wanted, ON, Cause.CALLED_OFF, "{}"),
        Row(lambda f: not f.ready, ON, Cause.DRAIN_BLOCKED, "it stopped being Ready", BACK_OFF),
        Row(lambda f: f.objection, ON, Cause.DRAIN_BLOCKED, "{}", BACK_OFF),
        Row(lambda f: f.drained, STOPPING, Cause.POWERING_OFF, "it is empty"),
        Row(lambda f: f.overdue, ON, Cause.DRAIN_BLOCKED, "{}", BACK_OFF),
    ),
    STOPPING: (
        Row(lambda f: f.stopped, OFF, Cause.POWERED_OFF, "it is off until it is needed"),
        Row(lambda f: f.rebooted, BOOTING, Cause.BY_HAND, "it has booted again", LEAVE_ON),
        Row(lambda f: f.uncordoned and f.called_off, ON, Cause.CALLED_OFF, "{}", LEAVE_ON),
        Row(lambda f: f.called_off, ON, Cause.CALLED_OFF, "{}"),
        Row(lambda f: f.objection, ON, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
        Row(lambda f: f.may_force and f.overdue, FORCING, Cause.FORCING_OFF, "{}"),
        Row(lambda f: f.ready and f.overdue, ON, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
        Row(lambda f: f.overdue, STUCK, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
    ),
    FORCING: (
        Row(lambda f: f.stopped, OFF, Cause.POWERED_OFF, "its power was cut"),
        Row(lambda f: f.rebooted, BOOTING, Cause.BY_HAND, "it has booted again", LEAVE_ON),
        Row(lambda f: f.objection or f.overdue, STUCK, Cause.SHUTDOWN_FAILED, "{}", BACK_OFF),
    ),
    OFF: (
        Row(lambda f: f.powered, BOOTING, Cause.BY_HAND, "it was powered on by hand", LEAVE_ON),
        Row(lambda f: f.rebooted, BOOTING, Cause.BY_HAND, "it was powered on by hand", LEAVE_ON),
        Row(lambda f: f.uncordoned and f.on_wanted, BOOTING, Cause.POWERING_ON, "{}", LEAVE_ON),
        Row(lambda f: f.on_wanted, BOOTING, Cause.POWERING_ON, "{}"),
    ),
    BOOTING: (
        Row(lambda f: f.alive and f.settled, ON, Cause.POWERED_ON, "it is Ready"),
        Row(lambda f: f.alive and f.overdue, ON, Cause.POWERED_ON, "it is Ready, but {}"),
        Row(lambda f: not f.alive and f.objection, OFF, Cause.BOOT_FAILED, "{}", BACK_OFF),
        Row(lambda f: f.powered and f.overdue, STUCK, Cause.BOOT_FAILED, "{}", BACK_OFF),
        Row(lambda f: f.overdue, OFF, Cause.BOOT_FAILED, "{}", BACK_OFF),
    ),
    STUCK: (
        Row(lambda f: f.alive, ON, Cause.POWERED_ON, "it is Ready again"),
        Row(lambda f: f.powered is False, OFF, Cause.POWERED_OFF, "it is off now"),
    ),
}
# fmt: on


@dataclass(frozen=True, slots=True)
class Move:
    row: Row
    reason: str


def next_move(step: Step, facts: Facts) -> Move | None:
    for row in TABLE[step]:
        if why := row.when(facts):
            return Move(row, row.says.format(why)[:MAX_REASON_LENGTH])
    return None


def record_after(move: Move, machine: Machine, timeouts: Timeouts, now: float) -> Record:
    old, row = machine.record.redated(now), move.row
    new = old.model_dump() | {"step": row.to, "since": now}
    new |= {"cause": row.cause.value, "reason": move.reason}
    new |= _pause(row, old, timeouts, now)
    recent = [min(time, now) for time in old.powered_off_at if now - time < DAY_SECONDS]
    if row.to is STOPPING:
        recent.append(int(now))
    new["powered_off_at"] = recent[-MAX_POWER_OFFS:]
    if row.to is ON:
        new |= {"cordoned": False, "boot_id": "", "heartbeat": "", "devices": {}}
    elif row.cause is not Cause.BY_HAND:  # such a node may have been heard already
        new |= {"boot_id": machine.boot_id, "heartbeat": machine.heartbeat}
    if old.step is ON:
        new |= {"cordoned": not machine.cordoned, "devices": machine.devices}
    return Record.model_validate(new)


def _pause(row: Row, old: Record, timeouts: Timeouts, now: float) -> dict[str, float]:
    if row.pause is LEAVE_ON:
        return {"retry_at": min(now + timeouts.leave_on, LATEST)}
    if row.pause is BACK_OFF:
        seconds = timeouts.back_off * 2 ** min(old.failures, MAX_DOUBLINGS)
        failures = min(old.failures + 1, MAX_FAILURES)
        return {"retry_at": min(now + seconds, LATEST), "failures": failures}
    # Only a step that ends as it should clears the count, not a way out of STUCK.
    succeeded = (old.step, row.to) in ((STOPPING, OFF), (BOOTING, ON))
    return {"failures": 0} if succeeded else {}
