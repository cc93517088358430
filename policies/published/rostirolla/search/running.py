"""Booking what already runs, slowed as throttling will slow it if power is short."""

import math
from dataclasses import replace

from policies.model.envelope import Precedence
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.search.degrading import slowed
from policies.published.rostirolla.search.methods import by_value
from policies.published.rostirolla.timetable.demand import Demand
from policies.published.rostirolla.timetable.table import WATT_ROUNDING, Booking, Timetable


def book_running(
    timetable: Timetable, snapshot: Snapshot, demands: dict[str, Demand], degrades: bool
) -> dict[str, Booking]:
    bookings = {
        pod.key: Booking(pod, timetable.rows[pod.node or ""], snapshot.now, demands[pod.key])
        for pod in snapshot.running()
    }
    for booking in bookings.values():
        timetable.enter(booking)
    timetable.recount()
    if degrades and timetable.supply.limited:
        bookings |= _within_envelope(timetable, snapshot, list(bookings.values()))
    return bookings


def _within_envelope(
    timetable: Timetable, snapshot: Snapshot, whole: list[Booking]
) -> dict[str, Booking]:
    """Take jobs to their floors, and services if need be; then give back, the dearest first."""
    lowered: list[tuple[Booking, Booking]] = []
    for jobs in (True, False):
        over = timetable.edges[:-1][timetable.excess_watts > WATT_ROUNDING]
        if not len(over):
            break
        for each in whole:
            if each.pod.is_batch is jobs and each.end > over[0] and _yields(each, snapshot):
                floor = each.pod.least_cpu or 0.0
                floored = replace(each.demand, used=each.demand.used.clip(max=floor))
                lowered.append((each, replace(each, demand=floored)))
                timetable.enter(each, -1)
                timetable.enter(lowered[-1][1])
        timetable.recount()

    def turn(pair: tuple[Booking, Booking]) -> tuple[float, ...]:
        pod = pair[0].pod
        return (pod.is_batch, -pod.priority, pod.due_at or math.inf, *by_value(pod, snapshot))

    changed = {}
    for each, least in sorted(lowered, key=turn):
        timetable.cancel(least)
        less = changed[each.pod.key] = slowed(timetable, each, forced=True) or each
        timetable.book(less)
    return changed


def _yields(booking: Booking, snapshot: Snapshot) -> bool:
    pod, floor = booking.pod, booking.pod.least_cpu
    if pod.terminating or (floor is None and not (pod.is_batch and pod.interruptible)):
        return False
    if snapshot.envelope.precedence is Precedence.DUE_DATE and pod.is_batch and pod.due_at:
        speed = min((floor or 0.0) / max(booking.demand.used.max(), 1e-9), 1.0)
        return booking.demand.seconds <= (pod.due_at - snapshot.now) * speed
    return bool(booking.demand.used.max() > (floor or 0.0))
