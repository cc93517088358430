"""Cutting the horizon into slots.

The first cut follows the forecast and a round lattice. Each booking then splits slots where its
phases change, so that a due date in seconds and one in days are planned with the same precision.
"""

import math

import numpy as np

from policies.model.arrays import Floats, Ints
from policies.model.estimator import DAY_SECONDS
from policies.model.snapshot import Snapshot

# Times closer than this are the same time: far above the rounding of Unix seconds.
INSTANT = 1e-3
MIN_SPAN_SECONDS, MAX_SPAN_SECONDS = 60.0, 7 * DAY_SECONDS
ROUND_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900)
LATTICE_SLOTS = 96
# The horizon is twice the span, so that late work has somewhere to go; the tail is this coarse.
TAIL_STEPS = 8
# Bounds the planner's memory and time. Past it slots are not split, and hold their peak.
MAX_SLOTS, MIN_SLOTS, MAX_CELLS = 4000, 200, 1_000_000


def slot_budget(nodes: int) -> int:
    return min(max(MAX_CELLS // max(nodes, 1), MIN_SLOTS), MAX_SLOTS)


def lattice_step(span: float) -> float:
    return float(next((s for s in ROUND_STEPS if s * LATTICE_SLOTS >= span), ROUND_STEPS[-1]))


def first_cut(snapshot: Snapshot, until: float, budget: int) -> Floats:
    """Edges from now to well past both `until` and the forecast, in at most half the budget."""
    now, forecast = snapshot.now, snapshot.envelope.renewable
    end = max(until, forecast.end) if forecast else until
    span = min(max(end - now, MIN_SPAN_SECONDS), MAX_SPAN_SECONDS)
    step = lattice_step(span)
    parts = [
        _lattice(now, now + span, step),
        _lattice(now + span, now + 2 * span, step * TAIL_STEPS),
    ]
    if forecast is not None:
        parts.append(forecast.edges[forecast.edges < now + span + INSTANT])
    edges = distinct(np.concatenate(parts))
    edges = edges[edges > now + INSTANT]
    # Thinning spares the near future, which is what gets carried out before the next plan.
    near = budget // 4
    if len(edges) > 2 * near:
        far = edges[near:][::-1][:: math.ceil(len(edges) / near)]
        edges = np.append(edges[:near], far[::-1])
    return np.append(now, edges)


def fine_cut(now: float, until: float, least_step: float, room: int) -> tuple[float, Floats]:
    """The finest round lattice with at most `room` edges, and its step; 0 if there is none."""
    for step in ROUND_STEPS:
        if step >= least_step and step * (room - 2) >= until - now:
            return step, _lattice(now, until, step)
    return 0.0, np.zeros(0)


def distinct(times: Floats) -> Floats:
    ordered = np.sort(times)
    return np.concatenate([ordered[:1], ordered[1:][widths(ordered) > INSTANT]])


def slots_at(edges: Floats, times: Floats) -> Ints:
    """The slot in which something that begins at each time begins, or else the nearest."""
    return edges[1:-1].searchsorted(times + INSTANT, "right")


def slots_after(edges: Floats, times: Floats) -> Ints:
    """The first slot that something which ends at each time does not touch."""
    return edges[:-1].searchsorted(times - INSTANT, "left")


def slot_at(edges: Floats, time: float) -> int:
    return int(edges[1:-1].searchsorted(time + INSTANT, "right"))


def slots_between(edges: Floats, start: float, end: float) -> slice:
    """The slots that a span touches: one at the least."""
    first = slot_at(edges, start)
    return slice(first, max(int(edges[:-1].searchsorted(end - INSTANT, "left")), first + 1))


def edges_of(edges: Floats, slots: slice) -> Floats:
    return edges[slots.start : slots.stop + 1]


def widths(edges: Floats) -> Floats:
    return edges[1:] - edges[:-1]


def _lattice(start: float, end: float, step: float) -> Floats:
    times: Floats = np.arange(math.ceil(start / step), math.ceil(end / step) + 1, dtype=float)
    return times * step
