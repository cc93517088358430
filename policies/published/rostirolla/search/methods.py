"""The three choices that make one of the thesis's heuristics: an order, a start and a node."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from policies.estimate.slack import seconds_left
from policies.model.arrays import Floats, Ints, Mask
from policies.model.pod import Pod
from policies.model.snapshot import Snapshot
from policies.model.value import MAX_CLAIM_SECONDS, claimed_value
from policies.policy import Order
from policies.published.rostirolla.timetable.demand import (
    BOOKED_QUANTILE,
    UNKNOWN_SECONDS,
    USE_QUANTILE,
    Demand,
)
from policies.published.rostirolla.timetable.lags import (
    correlations,
    integrals,
    reach,
    waking_joules,
)
from policies.published.rostirolla.timetable.slots import edges_of, slot_at, widths
from policies.published.rostirolla.timetable.table import HELD, USED, Timetable

# A start that is a day away must promise this share of the peak supply more than one now,
# since forecasts err and pods that have not arrived yet will want the power too.
# Under a grid limit, power that goes unused now is lost, and what that costs is due dates.
PATIENCE_PER_DAY, LIMITED_PATIENCE_PER_DAY = 0.25, 1.5


@dataclass(frozen=True, slots=True)
class Options:
    """Where and when a pod fits."""

    timetable: Timetable
    demand: Demand
    rows: Ints
    starts: Floats
    clear: Mask  # by row and start


# A cost for each start; the cheapest wins, and of equals the earliest.
StartChoice = Callable[[Options], Floats]
# The rows in order of preference, for a pod that starts at the given time.
RowChoice = Callable[[Timetable, Demand, Ints, float], Ints]


@dataclass(frozen=True, slots=True)
class Method:
    order: Order
    start: StartChoice
    node: RowChoice
    degrades: bool = True


def by_value(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    return (-claimed_value(pod, _seconds(pod, snapshot), snapshot.envelope.prices), pod.created_at)


def batch_first(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    return (not pod.is_batch, *by_value(pod, snapshot))


def service_first(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    return (pod.is_batch, *by_value(pod, snapshot))


def most_power(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    """Cores stand for watts, which depend on a node that is not chosen yet."""
    return (-min(pod.peak_cpu, pod.cpu), pod.created_at)


def longest(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    return (-_seconds(pod, snapshot), pod.created_at)


def shortest(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    return (_seconds(pod, snapshot), pod.created_at)


def most_energy(pod: Pod, snapshot: Snapshot) -> tuple[float, ...]:
    cores = min(snapshot.estimator.mean_cpu(pod, USE_QUANTILE), pod.cpu)
    return (-cores * _seconds(pod, snapshot), pod.created_at)


def _seconds(pod: Pod, snapshot: Snapshot) -> float:
    if not pod.is_batch:
        return MAX_CLAIM_SECONDS
    return min(seconds_left(pod, snapshot, BOOKED_QUANTILE) or UNKNOWN_SECONDS, MAX_CLAIM_SECONDS)


def earliest(options: Options) -> Floats:
    return options.starts


def most_spare_energy(options: Options) -> Floats:
    """The mean watts that are unclaimed over the run, less those of waking a node for it."""
    timetable, starts, seconds = options.timetable, options.starts, options.demand.seconds
    spare, edges = _spare(options)
    areas = integrals(spare, edges, starts + np.array([[0.0], [seconds]]))[0]
    mean = (areas[1] - areas[0]) / seconds
    if timetable.supply.limited or mean.max() > 0:
        mean = mean - least_waking(options) * timetable.pue / seconds
    days = (starts - starts[0]) / 86_400
    patience = LIMITED_PATIENCE_PER_DAY if timetable.supply.limited else PATIENCE_PER_DAY
    costs: Floats = days * patience * timetable.supply.renewable.max() - mean
    return costs.round(3)


def likest_shape(options: Options) -> Floats:
    """The start at which the unclaimed watts rise and fall most as the pod's use does."""
    spare, edges = _spare(options)
    likeness = correlations(spare, edges, options.demand, options.starts)[0].round(3)
    # Among equals, as all starts are for a flat pod, spare energy decides.
    ranks = np.lexsort((most_spare_energy(options), -likeness)).argsort()
    return ranks.astype(float)


def least_waking(options: Options) -> Floats:
    """The start that most overlaps work on a node that is on anyway."""
    joules = waking_joules(options.timetable, options.demand.seconds, options.rows, options.starts)
    least: Floats = np.where(options.clear, joules, math.inf).min(axis=0).round()
    return least


def _spare(options: Options) -> tuple[Floats, Floats]:
    """What the envelope has left; with no grid limit, what renewable power has."""
    timetable = options.timetable
    slots = reach(timetable, options.starts, 0.0, options.demand.seconds)
    supply = timetable.allowed_watts if timetable.supply.limited else timetable.supply.renewable
    spare = np.maximum(supply[slots] - timetable.draw_watts[slots], 0.0)
    return spare[None], edges_of(timetable.edges, slots)


def first_node(timetable: Timetable, demand: Demand, rows: Ints, start: float) -> Ints:
    """The first of those that are on anyway, else the first."""
    idle = timetable.cells[HELD, rows, slot_at(timetable.edges, start)] < 1e-6
    return rows[np.argsort(idle & ~timetable.fleet.always_on[rows], kind="stable")]


def least_power(timetable: Timetable, demand: Demand, rows: Ints, start: float) -> Ints:
    """The least added energy; of equals, the fullest."""
    waking, working, free = _prospects(timetable, demand, rows, start)
    return rows[np.lexsort((free, (waking + working).round()))]


def least_correlated(timetable: Timetable, demand: Demand, rows: Ints, start: float) -> Ints:
    """Of the nodes that are on anyway, the one whose load is least like the pod's.

    Failing that, the one that is cheapest to have on. Ties go to the fullest.
    """
    waking, working, free = _prospects(timetable, demand, rows, start)
    extra = np.where(waking > 0.5, (waking + working).round(), 0.0)
    if len(demand.used) == 1:
        return rows[np.lexsort((free, extra))]
    starts = np.array([start])
    slots = reach(timetable, starts, 0.0, demand.seconds)
    load, edges = timetable.cells[USED, rows, slots], edges_of(timetable.edges, slots)
    likeness = correlations(load, edges, demand, starts)[:, 0].round(3)
    return rows[np.lexsort((free, likeness, extra))]


def _prospects(
    timetable: Timetable, demand: Demand, rows: Ints, start: float
) -> tuple[Floats, Floats, Floats]:
    """For each row: the joules of having it on, those of the work, and its least free cores."""
    slots, _, used = demand.in_slots(start, timetable.edges)
    load = timetable.cells[USED, rows, slots]
    extra = timetable.fleet.watts_on(rows, load + used) - timetable.fleet.watts_on(rows, load)
    working = extra @ widths(edges_of(timetable.edges, slots))
    waking = waking_joules(timetable, demand.seconds, rows, np.array([start]))[:, 0]
    return waking, working, timetable.free_cores(rows, slots).min(axis=1).round(3)
