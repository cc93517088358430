"""Making a plan from the last one. A booking is a reservation, and stands while it still fits.

Arrivals and early ends are dealt with on the old table. After any other event the timetable is laid
out again: first what runs, then the old bookings in order of start, and only then what is new.
So a small job may slip into a gap, but never pushes back a large one that was booked before it.
"""

import math
from dataclasses import dataclass, replace

from policies.estimate.slack import boot_seconds, latest_start
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.online.events import (
    Event,
    events,
    plannable,
    terms,
)
from policies.published.rostirolla.online.layout import continued, laid_out
from policies.published.rostirolla.plan import NO_ROOM, SlotPlan, is_late
from policies.published.rostirolla.planning import Fill, Planning, one_by_one
from policies.published.rostirolla.search.methods import Method, earliest
from policies.published.rostirolla.timetable.demand import Demand
from policies.scheduling.fair_sharing import as_if_all_fit

# A start is chosen again once the forecast shows this share more of the job's window.
NEWLY_SEEN = 0.25
# Moving jobs forward into freed room stops after this many have not fitted.
MAX_MISFITS = 4
# Booking every job again by due date is dear: a plan's life must pass for each so many jobs.
RESCUED_JOBS_PER_LIFE = 24


@dataclass(frozen=True)
class SlotPlanner:
    method: Method
    fill: Fill = one_by_one

    def __call__(self, snapshot: Snapshot) -> SlotPlan:
        old = snapshot.plan if isinstance(snapshot.plan, SlotPlan) else None
        waiting = plannable(snapshot)
        if old is None:
            planning = laid_out(snapshot, self.method, None)
            held = [pod for pod in waiting if pod.is_batch and pod.hold is not None]
            if overdue := _overdue(held, snapshot):
                planning = one_by_one(planning, [pod for pod in waiting if not pod.is_batch])
                for pod in overdue:
                    planning.search(pod)
            unbooked = [pod for pod in waiting if pod.key not in planning.starts]
            return self.fill(planning, unbooked).finished()
        happened = events(old, snapshot)
        arrived = [pod for pod in waiting if pod.key not in old.starts]
        if happened <= {Event.ARRIVAL, Event.EARLY_END} and _takes(old, arrived, snapshot):
            planning = continued(snapshot, self.method, old)
            if Event.EARLY_END in happened:
                _bring_forward(planning, waiting)
            planning = self.fill(planning, arrived)
        else:
            planning = laid_out(snapshot, self.method, old)
            planning = one_by_one(planning, [pod for pod in waiting if not pod.is_batch])
            _rebook(planning, waiting, old, afresh=Event.ENVELOPE in happened)
            _bring_forward(planning, waiting)
            unbooked = [pod for pod in waiting if pod.key not in planning.starts]
            planning = self.fill(planning, unbooked)
        return _rescued(planning, waiting, old).finished()


def _takes(old: SlotPlan, arrived: list[Pod], snapshot: Snapshot) -> bool:
    """Whether the old timetable will do for these arrivals."""
    end = old.timetable.edges[-1]
    within = all(pod.is_batch and max(pod.due_at or 0.0, pod.not_before) < end for pod in arrived)
    within = within and all(each.end < end for each in old.bookings.values() if each.pod.is_batch)
    return within and snapshot.now < min(old.expires_at, end - snapshot.step_seconds)


def _rebook(planning: Planning, waiting: list[Pod], old: SlotPlan, afresh: bool) -> None:
    """Renew old bookings; or, `afresh`, leave all but the overdue to be booked as if new."""
    snapshot = planning.snapshot
    known = [pod for pod in waiting if pod.is_batch and pod.key in old.starts]
    placeless = [pod for pod in known if afresh or old.starts[pod.key] == NO_ROOM]
    for pod in _overdue(placeless, snapshot):
        planning.search(pod)
    if afresh:
        return
    standing = [pod for pod in known if pod.key not in planning.starts and _stands(pod, old)]
    standing.sort(key=lambda pod: (-pod.priority, old.starts[pod.key].at))
    for pod in standing:
        planning.looked_to[pod.key] = old.looked_to.get(pod.key, math.inf)
        if not _renewed(planning, pod, old):
            planning.search(pod)
    for pod in standing:
        if _sees_further(planning, pod):
            planning.drop(pod.key)
            planning.search(pod)


def _overdue(jobs: list[Pod], snapshot: Snapshot) -> list[Pod]:
    """Those that have waited as long as they can, and are passed over no more."""
    overdue = [
        pod for pod in jobs if pod.due_at is None or latest_start(pod, snapshot) <= snapshot.now
    ]
    overdue.sort(key=lambda pod: (-pod.priority, pod.due_at or pod.created_at))
    return as_if_all_fit(overdue, snapshot.cluster)


def _stands(pod: Pod, old: SlotPlan) -> bool:
    booking = old.bookings.get(pod.key)
    return booking is not None and terms(booking.pod) == terms(pod)


def _renewed(planning: Planning, pod: Pod, old: SlotPlan) -> bool:
    booking = replace(old.bookings[pod.key], pod=pod)
    if pod.key in old.paced and planning.hold(booking):
        planning.paced[pod.key] = old.paced[pod.key]
        return True
    if planning.keep(pod, booking.row, booking.start):
        return True
    return booking.slowed_from is not None and planning.hold(booking)


def _sees_further(planning: Planning, pod: Pod) -> bool:
    forecast = planning.snapshot.envelope.renewable
    if forecast is None or pod.due_at is None:
        return False
    seen = min(forecast.end, pod.due_at) - planning.looked_to[pod.key]
    return seen > max(NEWLY_SEEN * (pod.due_at - planning.snapshot.now), 0.0)


def _bring_forward(planning: Planning, waiting: list[Pod]) -> None:
    """Give room that has come free to the jobs that wait for want of it, the most pressed first.

    While any job is late that is all of them, as power that goes unused now is lost.
    """
    soon = planning.snapshot.now + 2 * boot_seconds(planning.snapshot)
    booked = [planning.bookings.get(pod.key) for pod in waiting if pod.is_batch]
    held = [each for each in booked if each and each.pod.not_before <= soon]
    chosen = planning.method.start is not earliest and planning.snapshot.envelope.renewable
    if chosen and not planning.missed():
        held = [each for each in held if each.slowed_from and each.pod.key not in planning.paced]
    held.sort(key=lambda each: (-each.pod.priority, (each.pod.due_at or 0.0) - each.demand.seconds))
    misfits: list[Demand] = []
    for booking in held:
        demand = booking.slowed_from or booking.demand
        if booking.start <= planning.snapshot.now or any(_covers(demand, m) for m in misfits):
            continue
        if sooner := planning.booker.book_sooner(booking):
            planning.paced.pop(booking.pod.key, None)
            planning.note(sooner)
        else:
            misfits.append(demand)
            if len(misfits) >= MAX_MISFITS:
                return


def _covers(demand: Demand, other: Demand) -> bool:
    return demand.seconds >= other.seconds and bool(demand.used[0] >= other.used[0])


def _rescued(planning: Planning, waiting: list[Pod], old: SlotPlan) -> Planning:
    """If a job has newly become late, see whether going by due date saves it and harms none."""
    snapshot, missed = planning.snapshot, planning.missed()
    savable = any(
        pod.key in missed
        and not _was_missed(pod.key, old)
        and snapshot.now + planning.demand(pod).seconds < (pod.due_at or 0.0)
        for pod in waiting
    )
    rest = len(waiting) // RESCUED_JOBS_PER_LIFE * planning.life_seconds
    if not savable or snapshot.now < planning.basis.rescued_at + rest:
        return planning
    other = laid_out(snapshot, replace(planning.method, start=earliest), old)
    other = one_by_one(other, [pod for pod in waiting if not pod.is_batch])

    def turn(pod: Pod) -> tuple[float, ...]:
        if _was_missed(pod.key, old) or pod.due_at is None:  # it keeps its place in the queue
            return (-pod.priority, planning.starts[pod.key].at)
        return (-pod.priority, pod.due_at - other.demand(pod).seconds)

    for pod in sorted((pod for pod in waiting if pod.is_batch), key=turn):
        other.search(pod)
    better = other if other.missed() < missed else planning
    better.basis = replace(better.basis, rescued_at=snapshot.now)
    return better


def _was_missed(key: str, old: SlotPlan) -> bool:
    booking = old.bookings.get(key)
    return old.starts.get(key) == NO_ROOM or (booking is not None and is_late(booking))
