"""What is held in memory about one node. None of it is needed to resume after a restart."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from controller.api.profile import NodePowerProfileSpec
from controller.drivers.client import Drivers
from controller.kube.client import Api
from controller.kube.events import Events
from controller.nodepower.assignment import Assignment
from controller.nodepower.cap_record import CAP_ANNOTATION, NEVER_CAPPED, CapRecord
from controller.nodepower.fields import why_unavailable, with_power_fields
from controller.nodepower.machine import Machine
from controller.nodepower.record import Record, Step
from controller.nodepower.steps.room import SharedRoom
from policies.model.actions import PowerOff, PowerOn, SetCap
from policies.model.node import Cap, Node
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot

# How long after a write the watch may still deliver what came before it.
WATCH_LAG_SECONDS = 60.0
NO_ENVELOPE = Why.NO_ENVELOPE()
# Stands in for the timeouts of a node whose profile is gone.
NO_SPEC = NodePowerProfileSpec(watts=(0, 0))
# A lower cap counts as coming for this long. Then other nodes are capped around it.
CAP_OVERDUE_SECONDS = 25.0


class CapRequest(NamedTuple):
    action: SetCap
    at: float
    waiting_since: float  # a second request does not restart the clock of a first


@dataclass
class ManagedNode:
    machine: Machine
    node: Node  # as read from the API, without its power fields
    hosts_operator: bool = False
    assignment: Assignment = field(default_factory=Assignment)
    # The last profile that could reach it. Deleting a profile must not strand its nodes.
    spec: NodePowerProfileSpec = NO_SPEC
    need: Reason | None = None  # why it is to be on for a while
    storage: Reason | None = None  # how its pods show that it serves storage
    cordoned_by_upgrade: bool = False  # which leaves no trace on a node that was cordoned already
    request: PowerOn | PowerOff | None = None
    writing: Record | None = None
    released_at: float | None = None  # since when no envelope has had a say over it
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    cap_request: CapRequest | None = None
    # Read from the Node once. From then on this is the original, and the Node has a copy.
    cap_record: CapRecord = field(init=False)
    _ahead_until: float = 0.0

    def __post_init__(self) -> None:
        self.cap_record = self.machine.cap or NEVER_CAPPED

    def assign(self, assignment: Assignment) -> None:
        if assignment != self.assignment:
            self.changed.set()
        self.assignment = assignment
        if assignment.spec and (assignment.reachable or not self.needs_driver):
            self.spec = assignment.spec if assignment.reachable else NO_SPEC

    def watched(self, machine: Machine) -> None:
        behind = int(machine.resource_version) < int(self.machine.resource_version)
        if not behind or time.monotonic() > self._ahead_until:
            self._take(machine)

    def fetched(self, machine: Machine) -> None:
        """Take the answer to a request of our own, which may be ahead of the watch."""
        self.watched(machine)
        self._ahead_until = time.monotonic() + WATCH_LAG_SECONDS

    @property
    def needs_driver(self) -> bool:
        """Whether something must be given back through it."""
        return self.machine.record.step is not Step.ON or self.cap_record.taken

    @property
    def minds_cap(self) -> bool:
        consents = self.assignment.profile.min_cap_watts is not None
        return consents or self.cap_record.taken or bool(self.cap_record.problem)

    @property
    def why_never_capped(self) -> Reason | None:
        if self.assignment.profile.min_cap_watts is None:
            return Why.NO_CAP_CONSENT()
        unreadable = Why.UNREADABLE_RECORD(key=CAP_ANNOTATION) if self.machine.cap is None else None
        cause = self.assignment.stays_on or unreadable
        return cause and Why.ABOUT(subject="it", cause=cause)

    @property
    def cap(self) -> Cap | None:
        """Counting what has been asked for but not yet written."""
        if not self.minds_cap:
            return None
        hands_off = self.machine.hands_off and Why.ABOUT(subject="it", cause=self.machine.hands_off)
        least = self.assignment.profile.min_cap_watts or 0.0
        cap = self.cap_record.cap(least, self.why_never_capped or hands_off)
        if (request := self.cap_request) is None:
            return cap
        watts = max(request.action.watts, math.ceil(cap.least_watts))
        if watts < cap.watts and time.time() - request.waiting_since > CAP_OVERDUE_SECONDS:
            return replace(cap, refusal=cap.refusal or Why.CANNOT_CAP(error="its BMC is slow"))
        return cap.asked(watts, request.action.reason, request.at)

    def ask_for_cap(self, action: SetCap) -> None:
        now, earlier = time.time(), self.cap_request
        self.cap_request = CapRequest(action, now, earlier.waiting_since if earlier else now)

    @property
    def stays_on(self) -> Reason | None:
        own = Why.RUNS_OPERATOR() if self.hosts_operator else None
        return self.machine.stays_on or own or self.assignment.stays_on

    @property
    def relied_on(self) -> Reason | None:
        """Why the cluster would suffer if it went off, unless the admin says otherwise."""
        marks = self.machine.marks
        return None if marks.may_sleep else marks.relied_on or self.storage

    @property
    def must_run(self) -> Reason | None:
        """Why it has to be on, whatever a policy wants."""
        if self.stays_on:
            return Why.ABOUT(subject="it", cause=self.stays_on)
        # If it is off already, it is woken as a needed node, within the envelope.
        if self.relied_on and self.machine.record.step is not Step.OFF:
            return Why.ABOUT(subject="it", cause=self.relied_on)
        if self.released_at is not None:
            return NO_ENVELOPE
        machine = self.machine
        lifted = machine.record.step is not Step.ON and not machine.cordoned
        return Why.UNCORDONED() if lifted else None

    @property
    def may_drain(self) -> bool:
        return not (self.must_run or why_unavailable(self.machine))

    def is_misdated(self, now: float) -> bool:
        """Whether it rests under a record from the future. Other steps end by themselves."""
        record = self.machine.record
        return record.is_ahead_of(now) and record.step in (Step.ON, Step.OFF)

    @property
    def step(self) -> Step:
        """Its step, counting what has been decided but not yet written."""
        return self._assumed().record.step

    def described(self) -> Node:
        machine = self._assumed()
        node = with_power_fields(self.node, machine, self.spec.timeouts)
        unavailable = node.unavailable
        if machine.record.step is Step.OFF and self.spec.driver is None:
            unavailable = unavailable or Why.STRANDED(cause=self.assignment.stays_on)
        return replace(
            node,
            profile=self.assignment.profile,
            unavailable=unavailable,
            cap=self.cap,
            stays_on=self.stays_on or self.relied_on,
            needed=None if machine.hands_off else self.relied_on or self.need,
        )

    def _assumed(self) -> Machine:
        machine = self.machine
        record = self.writing or machine.record
        match self.request, record.step:
            case PowerOff(), Step.ON:
                record = record.model_copy(update={"step": Step.DRAINING, "since": time.time()})
            case PowerOn(), Step.DRAINING:
                record = record.model_copy(update={"step": Step.ON, "since": time.time()})
            case PowerOn(), Step.OFF:
                record = record.model_copy(update={"step": Step.BOOTING, "since": time.time()})
        if record is machine.record:
            return machine
        # The cordon is taken to change with the record, unless it is someone else's.
        foreign = machine.cordoned and not machine.record.cordoned
        return replace(machine, record=record, cordoned=foreign)

    def _take(self, machine: Machine) -> None:
        if replace(machine, resource_version=self.machine.resource_version) != self.machine:
            self.changed.set()
        self.machine = machine


@dataclass(frozen=True)
class PowerContext:
    """What the reconcilers of all nodes share."""

    api: Api
    events: Events
    drivers: Drivers
    snapshot_of: Callable[[str], Snapshot]
    enforced: Callable[[str], bool]  # whether a node is in an envelope in Enforce mode
    before_evict: Callable[[Pod], Awaitable[object]]
    evicting: Callable[[Pod], AbstractContextManager[object]]  # others see it as leaving at once
    may_evict: Callable[[], bool]  # the nodes that are next to go have been tainted
    publish: Callable[[ManagedNode], None]
    twin_of: Callable[[Machine], str | None]  # another node with the same system UUID
    causes: dict[str, Counter[str]]  # how often each node has taken an edge with each cause
    driver_errors: Counter[str]
    room: SharedRoom = field(default_factory=SharedRoom)
