"""What makes a plan out of date: the thesis's five online events, and a change of supply."""

from enum import StrEnum
from functools import lru_cache

import numpy as np

from policies.model.envelope import Envelope
from policies.model.pod import Control, Pod
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.plan import Basis, SlotPlan
from policies.published.rostirolla.timetable.slots import INSTANT, slot_at
from policies.published.rostirolla.timetable.table import USED, Timetable

# Drift has the timetable laid out again at most once in this many steps, and once more for each
# so many pods that wait, since every one of them must then be booked again.
CALM_STEPS, PODS_PER_CALM_STEP = 3, 4
# Use and supply have departed from the plan when they are off by this share of it.
USE_DEPARTURE, SUPPLY_DEPARTURE = 0.2, 0.1


class Event(StrEnum):
    ARRIVAL = "arrival"
    EARLY_END = "early end"
    LATE_END = "late end"
    MORE_USE = "more use"
    LESS_USE = "less use"
    SUPPLY = "supply"  # what is measured has left the plan
    ENVELOPE = "envelope"  # the limit, the forecast or the nodes have changed
    DEPARTURE = "departure"  # a pod was paused or removed, or did not start as booked


def outdated(snapshot: Snapshot) -> bool:
    plan = snapshot.plan
    return not isinstance(plan, SlotPlan) or bool(events(plan, snapshot))


def plannable(snapshot: Snapshot) -> list[Pod]:
    waiting = snapshot.waiting()
    return [pod for pod in waiting if pod.control is not Control.NONE and not pod.terminating]


def events(plan: SlotPlan, snapshot: Snapshot) -> set[Event]:
    waiting = plannable(snapshot)
    found = set()
    for pod in waiting:
        booking = plan.bookings.get(pod.key)
        if pod.key not in plan.starts:
            found.add(Event.ARRIVAL)
        elif booking and booking.pod is not pod and terms(booking.pod) != terms(pod):
            found.add(Event.DEPARTURE)
    if _envelope_changed(plan.basis, snapshot.envelope) or nodes_of(snapshot) != plan.basis.nodes:
        found.add(Event.ENVELOPE)
    # Throttling looks after running pods by itself; drift matters to those that wait.
    if waiting and ended_early(plan, snapshot):
        found.add(Event.EARLY_END)
    calm = (CALM_STEPS + len(waiting) // PODS_PER_CALM_STEP) * snapshot.step_seconds
    if waiting and snapshot.now - plan.basis.laid_at >= calm:
        found |= _of_pods(plan, snapshot) | _of_levels(plan, snapshot)
    return found


def ended_early(plan: SlotPlan, snapshot: Snapshot) -> list[str]:
    """The pods that are gone, and still have room booked."""
    gone = plan.bookings.keys() - snapshot.cluster.pods.keys()
    return sorted(key for key in gone if plan.bookings[key].end > snapshot.now + INSTANT)


def nodes_of(snapshot: Snapshot) -> tuple[tuple[str, bool], ...]:
    return tuple((node.name, not node.unavailable) for node in snapshot.nodes(snapshot.members))


def unplanned_cores(timetable: Timetable, snapshot: Snapshot) -> float:
    booked = timetable.cells[USED, :, _present(timetable, snapshot)].sum()
    return float(snapshot.cluster.load[snapshot.members].sum() - booked)


def unplanned_watts(timetable: Timetable, snapshot: Snapshot) -> float:
    return snapshot.renewable_watts - float(
        timetable.supply.renewable[_present(timetable, snapshot)]
    )


def _present(timetable: Timetable, snapshot: Snapshot) -> int:
    return slot_at(timetable.edges, snapshot.now)


def terms(pod: Pod) -> tuple[object, ...]:
    """What a booking rests on. A job that was paused comes back with work behind it."""
    return (pod.node, pod.uid, pod.due_at, pod.not_before, pod.run_now, pod.work_seconds)


def _of_pods(plan: SlotPlan, snapshot: Snapshot) -> set[Event]:
    now, step, pods = snapshot.now, snapshot.step_seconds, snapshot.cluster.pods
    nodes = plan.timetable.fleet.nodes
    found = set()
    for key, booking in plan.bookings.items():
        pod = pods.get(key)
        if pod is None:
            continue
        if pod.node is None:
            if booking.start < now - step:
                found.add(Event.DEPARTURE)
        elif booking.end < now - step:
            found.add(Event.LATE_END)
        elif pod.node != nodes[booking.row].name or booking.start > now + step:
            found.add(Event.DEPARTURE)
    return found


def _of_levels(plan: SlotPlan, snapshot: Snapshot) -> set[Event]:
    timetable, basis = plan.timetable, plan.basis
    found = set()
    cores = unplanned_cores(timetable, snapshot) - basis.unplanned_cores
    if abs(cores) > USE_DEPARTURE * max(snapshot.cluster.load[snapshot.members].sum(), 1.0):
        found.add(Event.MORE_USE if cores > 0 else Event.LESS_USE)
    watts = unplanned_watts(timetable, snapshot) - basis.unplanned_watts
    if abs(watts) > SUPPLY_DEPARTURE * max(
        timetable.draw_watts[_present(timetable, snapshot)], 1.0
    ):
        found.add(Event.SUPPLY)
    return found


def _envelope_changed(basis: Basis, new: Envelope) -> bool:
    old = basis.envelope
    if new is old:
        return False
    rules = [
        (
            each.grid_limit_watts,
            each.curtailments,
            each.battery,
            each.pue,
            each.precedence,
            each.node_power,
        )
        for each in (old, new)
    ]
    return rules[0] != rules[1] or _revised(old.renewable, new.renewable, basis.laid_at)


@lru_cache(maxsize=16)
def _revised(old: Series | None, new: Series | None, now: float) -> bool:
    """Whether a forecast now says something else of a time that it had spoken of."""
    if old is None or new is None:
        return old is not new
    if np.array_equal(old.edges, new.edges) and np.array_equal(old.values, new.values):
        return False
    edges = np.union1d(np.append(old.edges, now), new.edges)
    edges = edges[(edges >= max(now, new.start)) & (edges <= min(old.end, new.end))]
    if len(edges) < 2:
        return True
    before, after = old.means(edges), new.means(edges)
    return bool(np.abs(after - before).max() > SUPPLY_DEPARTURE * max(before.max(), 1.0))
