"""The slot planner's Plan, which carries the timetable so that the next one can build on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from policies.model.actions import Wait
from policies.model.envelope import Envelope
from policies.model.plan import UNDECIDED, Plan, Start
from policies.model.pod import Pod
from policies.model.reasons import Reason, Why
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.timetable.slots import INSTANT, slots_between
from policies.published.rostirolla.timetable.table import Booking, Timetable
from policies.scheduling.queue import as_planned

NO_ROOM = Start(math.inf, Why.NO_TIME_IN_PLAN())


@dataclass(frozen=True, eq=False)
class Basis:
    """How things stood when the timetable was last laid out."""

    laid_at: float
    envelope: Envelope
    nodes: tuple[tuple[str, bool], ...]  # the name of each, and whether it takes pods
    unplanned_cores: float  # in use beyond the timetable's
    unplanned_watts: float  # of renewable power, beyond the timetable's
    rescued_at: float  # when every job was last booked again by due date


@dataclass(frozen=True, kw_only=True)
class SlotPlan(Plan):
    timetable: Timetable
    basis: Basis
    bookings: Mapping[str, Booking]
    # For each waiting job: how far the forecast reached when its start was chosen.
    looked_to: Mapping[str, float] = field(default_factory=dict)
    # The limits of jobs that are slowed to save energy, not for want of power.
    paced: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def queue(self) -> list[Booking]:
        """The jobs that would have started if there were room."""
        blocked = (key for key, start in self.starts.items() if start.cause is Wait.ENVELOPE)
        return [self.bookings[key] for key in blocked if key in self.bookings]


def as_booked(pod: Pod, snapshot: Snapshot) -> Start | None:
    """Follow the plan. A job with no due date waits only so as not to overtake one in the queue.

    Otherwise a stream of small jobs would take each core as it came free, and starve a large one.
    """
    plan, now = snapshot.plan, snapshot.now
    if not isinstance(plan, SlotPlan) or not pod.is_batch or pod.may_wait or pod.run_now:
        return as_planned(pod, snapshot)
    booking = plan.bookings.get(pod.key)
    until = now + booking.demand.seconds if booking else math.inf
    for ahead in plan.queue:
        older = (-ahead.pod.priority, ahead.pod.created_at) < (-pod.priority, pod.created_at)
        if older and ahead.start < until and ahead.pod.key in snapshot.cluster.pending:
            if pod.key not in plan.starts and now < plan.expires_at:
                return UNDECIDED
            if pod.key in plan.starts:
                reason = Why.OLDER_JOB()
                return replace(plan.starts[pod.key], reason=reason, cause=Wait.ENVELOPE)
    return as_planned(pod, snapshot)


def is_late(booking: Booking) -> bool:
    due_at = booking.pod.due_at
    return booking.pod.is_batch and due_at is not None and booking.end > due_at + INSTANT


def start_of(booking: Booking, timetable: Timetable, snapshot: Snapshot, by_choice: bool) -> Start:
    """`by_choice`: the method could have started it sooner, and saw a gain in waiting."""
    pod, demand, whole = booking.pod, booking.demand, booking.slowed_from
    request = limit = None
    if (floor := pod.least_cpu) is not None:
        request = float(demand.held[0])
        if whole is not None and demand.used[0] < min(whole.used[0], request + INSTANT):
            short_of_power = demand.used[0] < request - INSTANT or request >= whole.held[0]
            limit = max(float(demand.used[0]), floor) if short_of_power else None
    cause, reason = _why(booking, timetable, snapshot, by_choice)
    ends_at = booking.end if pod.is_batch else None
    node = timetable.fleet.nodes[booking.row].name
    return Start(booking.start, reason, ends_at, node, limit, request, cause)


def _why(
    booking: Booking, timetable: Timetable, snapshot: Snapshot, by_choice: bool
) -> tuple[Wait, Reason]:
    if booking.start <= booking.pod.not_before + snapshot.step_seconds:
        return Wait.RELEASE, Why.NOT_BEFORE()
    if booking.start <= timetable.fleet.ready_at[booking.row] + INSTANT:
        return Wait.NODE, Why.NODE_BOOT()
    renewable = timetable.supply.renewable
    run = slots_between(timetable.edges, booking.start, booking.end)
    greener = renewable[run].mean() > renewable[0] + 1
    if greener and (by_choice or timetable.supply.limited):
        return Wait.GREEN_POWER, Why.RENEWABLE_POWER()
    if by_choice and not is_late(booking):
        return Wait.GREEN_POWER, Why.QUIETER_TIME()
    return Wait.ENVELOPE, Why.BOOKED_BY_OTHERS()
