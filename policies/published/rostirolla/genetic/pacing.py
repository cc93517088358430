"""Slowing a job to end with the others on its node, where the power curve makes that cheaper."""

import math
from dataclasses import replace

import numpy as np

from policies.published.rostirolla.planning import Planning
from policies.published.rostirolla.timetable.slots import edges_of, slots_between, widths
from policies.published.rostirolla.timetable.table import TENANTS, Booking, Timetable

# Pacing costs slack and a resize, so it must slow a job, and save its energy, by these shares.
LEAST_SLOWING, LEAST_SAVING = 0.1, 0.02


def pace(planning: Planning, booking: Booking) -> None:
    slower = _slower(planning, booking)
    if slower is None:
        return
    timetable = planning.timetable
    timetable.cancel(booking)
    # Where the curve is straight, work costs the same at any speed.
    cheaper = _joules(timetable, slower) < (1 - LEAST_SAVING) * _joules(timetable, booking)
    if cheaper and planning.hold(slower):
        planning.paced[booking.pod.key] = float(slower.demand.used[0])
    else:
        timetable.book(booking)


def _joules(timetable: Timetable, booking: Booking) -> float:
    slots, _, used = booking.demand.in_slots(booking.start, timetable.edges)
    watts = timetable.added_watts(booking.demand, np.array([booking.row]), slots, used)[0]
    return float(watts @ widths(edges_of(timetable.edges, slots).clip(booking.start, booking.end)))


def _slower(planning: Planning, booking: Booking) -> Booking | None:
    """Stretched for as long as its node is on anyway, and its due date is safe."""
    timetable, pod, demand = planning.timetable, booking.pod, booking.demand
    floor = pod.least_cpu
    if floor is None or len(demand.used) > 1 or not demand.used[0]:
        return None
    slack = planning.booker.last_easy_start(pod, demand) - booking.start
    safe_seconds = (pod.due_at or math.inf) - booking.start - slack
    slots = slots_between(timetable.edges, booking.end, booking.end + max(slack, 0.0))
    shared = np.logical_and.accumulate(timetable.cells[TENANTS, booking.row, slots] > 0.5)
    until = timetable.edges[slots.start + np.count_nonzero(shared)]
    if slack <= 0 or until <= booking.end:
        return None
    speed = max(demand.seconds / (until - booking.start), safe_seconds / (safe_seconds + slack))
    limit = max(math.ceil(demand.used[0] * speed * 1000) / 1000, floor)
    if limit > demand.used[0] * (1 - LEAST_SLOWING):
        return None
    offsets = demand.offsets * demand.used[0] / limit
    less = replace(demand, offsets=offsets, used=np.array([limit]))
    return replace(booking, demand=less, slowed_from=demand)
