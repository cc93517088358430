"""Slowing a job to end with the others on its node, where the power curve makes that cheaper."""

import math
from dataclasses import replace

import numpy as np

from policies.planner.board.board import TENANTS, Board, Booking
from policies.planner.board.slots import edges_of, slots_between, widths
from policies.planner.planning import Planning
from policies.throttling.costs import least_cpu

# Pacing costs slack and a resize, so it must slow a job, and save its energy, by these shares.
LEAST_SLOWING, LEAST_SAVING = 0.1, 0.02


def pace(planning: Planning, booking: Booking) -> None:
    slower = _slower(planning, booking)
    if slower is None:
        return
    board = planning.board
    board.cancel(booking)
    # Where the curve is straight, work costs the same at any speed.
    cheaper = _joules(board, slower) < (1 - LEAST_SAVING) * _joules(board, booking)
    if cheaper and planning.hold(slower):
        planning.paced[booking.pod.key] = float(slower.demand.used[0])
    else:
        board.book(booking)


def _joules(board: Board, booking: Booking) -> float:
    slots, _, used = booking.demand.in_slots(booking.start, board.edges)
    watts = board.added_watts(booking.demand, np.array([booking.row]), slots, used)[0]
    return float(watts @ widths(edges_of(board.edges, slots).clip(booking.start, booking.end)))


def _slower(planning: Planning, booking: Booking) -> Booking | None:
    """Stretched for as long as its node is on anyway, and its due date is safe."""
    board, pod, demand = planning.board, booking.pod, booking.demand
    floor = least_cpu(pod)
    if floor is None or len(demand.used) > 1 or not demand.used[0]:
        return None
    slack = planning.booker.last_easy_start(pod, demand) - booking.start
    safe_seconds = (pod.due_at or math.inf) - booking.start - slack
    slots = slots_between(board.edges, booking.end, booking.end + max(slack, 0.0))
    shared = np.logical_and.accumulate(board.cells[TENANTS, booking.row, slots] > 0.5)
    until = board.edges[slots.start + np.count_nonzero(shared)]
    if slack <= 0 or until <= booking.end:
        return None
    speed = max(demand.seconds / (until - booking.start), safe_seconds / (safe_seconds + slack))
    limit = max(math.ceil(demand.used[0] * speed * 1000) / 1000, floor)
    if limit > demand.used[0] * (1 - LEAST_SLOWING):
        return None
    offsets = demand.offsets * demand.used[0] / limit
    less = replace(demand, offsets=offsets, used=np.array([limit]))
    return replace(booking, demand=less, slowed_from=demand)
