"""The timetable that a plan starts from: a new one with only what runs, or the last one."""

import math

import numpy as np

from policies.model.arrays import Floats
from policies.model.cluster import CPU
from policies.model.estimator import DAY_SECONDS
from policies.model.plan import Start
from policies.model.pod import Pod
from policies.model.reasons import Why
from policies.model.snapshot import Snapshot
from policies.published.rostirolla.online.events import (
    ended_early,
    nodes_of,
    plannable,
    unplanned_cores,
    unplanned_watts,
)
from policies.published.rostirolla.plan import Basis, SlotPlan
from policies.published.rostirolla.planning import Planning
from policies.published.rostirolla.search.methods import Method
from policies.published.rostirolla.search.running import book_running
from policies.published.rostirolla.timetable.demand import demand_of
from policies.published.rostirolla.timetable.slots import distinct, first_cut, slot_budget
from policies.published.rostirolla.timetable.table import Booking, Timetable


def laid_out(snapshot: Snapshot, method: Method, old: SlotPlan | None) -> Planning:
    now, running, waiting = snapshot.now, snapshot.running(), plannable(snapshot)
    jobs = [pod for pod in (*running, *waiting) if pod.is_batch]
    services = [pod for pod in (*running, *waiting) if not pod.is_batch]
    demands = {pod.key: demand_of(pod, snapshot, np.array([now])) for pod in jobs}
    ends = [max(now, pod.not_before) + demands[pod.key].seconds for pod in jobs]
    dues = [max(pod.due_at or now, pod.not_before) for pod in waiting]
    idle = not (jobs or snapshot.envelope.renewable)
    backlog = sum(pod.cpu * demands[pod.key].seconds for pod in jobs)
    cores = max(float(snapshot.cluster.allocatable[CPU][snapshot.members].sum()), 1.0)
    until = max([*ends, *dues, now + idle * DAY_SECONDS, now + backlog / cores])

    budget = slot_budget(int(np.count_nonzero(snapshot.members)))
    timetable = Timetable(snapshot, first_cut(snapshot, until, budget))
    timetable.split(_phase_changes(services, timetable.edges, budget // 8))
    cut = timetable.edges
    changes = [_booted_after_rises(timetable, snapshot.step_seconds)]
    changes += [now + demands[pod.key].offsets for pod in jobs if pod.node]
    booked = [old.bookings.get(pod.key) for pod in waiting if pod.is_batch] if old else []
    changes += [each.start + demands[each.pod.key].offsets for each in booked if each]
    timetable.split(np.concatenate(changes))
    demands |= {pod.key: demand_of(pod, snapshot, cut) for pod in services}
    bookings = book_running(timetable, snapshot, demands, method.degrades)

    cores, watts = unplanned_cores(timetable, snapshot), unplanned_watts(timetable, snapshot)
    rescued_at = old.basis.rescued_at if old else -math.inf
    basis = Basis(now, snapshot.envelope, nodes_of(snapshot), cores, watts, rescued_at)
    planning = Planning(snapshot, method, timetable, basis)
    planning.demands, planning.cut, planning.bookings = demands, cut, bookings
    planning.starts = {pod.key: _under_way(bookings[pod.key], snapshot) for pod in jobs if pod.node}
    if old is not None:
        planning.paced = {key: limit for key, limit in old.paced.items() if key in bookings}
    return planning


def continued(snapshot: Snapshot, method: Method, old: SlotPlan) -> Planning:
    planning = Planning(snapshot, method, old.timetable.from_now(snapshot), old.basis)
    planning.bookings, planning.starts = dict(old.bookings), dict(old.starts)
    planning.looked_to, planning.paced = dict(old.looked_to), dict(old.paced)
    for key in ended_early(old, snapshot):
        planning.drop(key)
    return planning


def _under_way(booking: Booking, snapshot: Snapshot) -> Start:
    whole = booking.slowed_from
    slow = whole is not None and booking.demand.seconds > whole.seconds + snapshot.step_seconds
    limit = max(float(booking.demand.used.min()), booking.pod.min_cpu or 0.0) if slow else None
    return Start(snapshot.now, Why.RUNNING(), booking.end, booking.pod.node, limit)


def _booted_after_rises(timetable: Timetable, step: float) -> Floats:
    """When a node would be up that was woken as soon as the supply had jumped enough for it."""
    fleet, supply = timetable.fleet, timetable.supply
    jumps = (np.diff(supply.renewable) > fleet.most_switching_watts) & supply.limited
    times: Floats = timetable.edges[1:-1][jumps] + math.ceil(fleet.longest_boot / step) * step
    return times


def _phase_changes(services: list[Pod], edges: Floats, most: int) -> Floats:
    """The first `most` times at which a service's declared phases change."""
    times = [np.zeros(0)]
    midnights = np.arange(edges[0] // DAY_SECONDS, edges[-1] // DAY_SECONDS + 1) * DAY_SECONDS
    for phases in {pod.phases for pod in services if len(pod.phases) > 1}:
        ends = np.cumsum([phase.seconds for phase in phases])
        for midnight in midnights.tolist():
            first = max(edges[0] - midnight, 0.0) // ends[-1]
            rounds = first + np.arange(min(most // len(ends) + 2, DAY_SECONDS // ends[-1] + 1))
            offsets = (rounds[:, None] * ends[-1] + ends).ravel()
            times.append(midnight + offsets[offsets <= DAY_SECONDS])
    changes = distinct(np.concatenate(times))
    ahead: Floats = changes[changes > edges[0]]
    return ahead[:most]
