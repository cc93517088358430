"""Questions about a pod on every node at every start, each answered by running sums."""

import numpy as np

from policies.model.arrays import Floats, Ints, Mask
from policies.published.rostirolla.timetable.demand import Demand
from policies.published.rostirolla.timetable.slots import (
    INSTANT,
    edges_of,
    slots_after,
    slots_at,
    slots_between,
    widths,
)
from policies.published.rostirolla.timetable.table import TENANTS, WATTS, Timetable

# A series whose standard deviation is under this is flat.
FLAT = 1e-4


def reach(timetable: Timetable, starts: Floats, before: float, after: float) -> slice:
    """The slots from `before` seconds ahead of the first start to `after` the last."""
    return slots_between(timetable.edges, starts[0] - before, starts[-1] + after)


def openings(
    timetable: Timetable, demand: Demand, rows: Ints, starts: Floats, powered: bool
) -> Mask:
    """By node and start: whether the pod fits, and if `powered`, within the envelope."""
    fleet = timetable.fleet
    powered = powered and timetable.supply.limited
    slots = reach(timetable, starts, fleet.longest_boot, demand.seconds + fleet.longest_shutdown)
    edges = edges_of(timetable.edges, slots)

    # By phase, node and slot.
    fits = timetable.has_room(demand, rows, slots)
    fits = fits & (demand.held[:, None, None] <= timetable.free_cores(rows, slots))
    if powered:
        spare = timetable.spare_watts(rows, slots)
        fits &= timetable.added_watts(demand, rows, slots, demand.used[:, None, None]) <= spare
    if not fits.any():
        return np.zeros((len(rows), len(starts)), dtype=bool)
    bounds = starts + demand.offsets[:, None]
    first, after = slots_at(edges, bounds[:-1]), slots_after(edges, bounds[1:])
    clear: Mask = starts >= fleet.ready_at[rows, None] - INSTANT
    for phase, misfits in enumerate(_running_sum(~fits)):
        clear &= misfits.take(after[phase], axis=1) <= misfits.take(first[phase], axis=1)
    if not (powered and clear.any()) or spare.min() >= fleet.most_switching_watts:
        return clear

    off = timetable.cells[TENANTS, rows, slots] < 0.5
    most = timetable.cells[WATTS, rows, slots] + spare
    each = np.arange(len(rows))[:, None]
    boot, shutdown = fleet.boot_seconds[rows], fleet.shutdown_seconds[rows]
    if (short := off & (fleet.boot_watts[rows, None] > most)).any():
        counts, began = _running_sum(short), slots_at(edges, edges[first[0]] - boot[:, None])
        clear &= counts[:, first[0]] == counts[each, began]
    if (short := off & (fleet.shutdown_watts[rows, None] > most)).any():
        counts, done = _running_sum(short), slots_after(edges, edges[after[-1]] + shutdown[:, None])
        clear &= counts[each, done] <= counts[:, after[-1]]
    return clear


def openings_now(
    timetable: Timetable, demand: Demand, rows: Ints, start: float, powered: bool
) -> Mask:
    """As `openings` for one start, at a cost that does not grow with the number of phases."""
    slots, held, used = demand.in_slots(start, timetable.edges)
    fits = timetable.has_room(demand, rows, slots) & (held <= timetable.free_cores(rows, slots))
    if powered and timetable.supply.limited:
        fits &= timetable.added_watts(demand, rows, slots, used) <= timetable.spare_watts(
            rows, slots
        )
    clear: Mask = fits.all(axis=1) & (start >= timetable.fleet.ready_at[rows] - INSTANT)
    return clear


def waking_joules(timetable: Timetable, seconds: float, rows: Ints, starts: Floats) -> Floats:
    """By node and start: what having the node on for the pod costs, before it uses any CPU."""
    fleet = timetable.fleet
    slots = reach(timetable, starts, 2 * INSTANT, seconds)
    edges = edges_of(timetable.edges, slots)
    off = timetable.cells[TENANTS, rows, slots] < 0.5
    areas = integrals(off.astype(float), edges, starts + np.array([[0.0], [seconds]]))
    idle = (areas[:, 1] - areas[:, 0]) * (fleet.idle_watts - fleet.off_watts)[rows, None]
    asleep = off.take(slots_at(edges, starts - np.array([[0.0], [2 * INSTANT]])), 1).all(axis=1)
    still_on = np.maximum(starts, fleet.ready_at[rows, None]) <= timetable.edges[0] + INSTANT
    joules: Floats = idle + (asleep & ~still_on) * fleet.cycle_joules[rows, None]
    return joules


def correlations(series: Floats, edges: Floats, demand: Demand, starts: Floats) -> Floats:
    """By row of `series` and start: Pearson's coefficient with the pod's use, weighted by time.

    It is 0 where either is flat: such a pair is neither alike nor complementary.
    """
    shares = widths(demand.offsets) / demand.seconds
    swing = demand.used - shares @ demand.used
    spread = float(np.sqrt(shares @ swing**2))
    if spread < FLAT:
        return np.zeros((len(series), len(starts)))
    series = series - series.mean(axis=1, keepdims=True)
    bounds = starts + demand.offsets[:, None]
    by_phase = np.diff(integrals(series, edges, bounds), axis=1) / demand.seconds
    squares = np.diff(integrals(series**2, edges, bounds[[0, -1]]), axis=1)[:, 0] / demand.seconds
    variance = squares - by_phase.sum(axis=1) ** 2
    covariance = (by_phase * swing[:, None]).sum(axis=1)
    varies = variance > FLAT**2 + 1e-9 * squares
    return np.where(varies, covariance / spread / np.sqrt(np.where(varies, variance, 1.0)), 0.0)


def integrals(series: Floats, edges: Floats, times: Floats) -> Floats:
    """The area under each row up to each of `times`. The last value holds beyond the edges."""
    areas = np.zeros((len(series), len(edges)))
    np.add.accumulate(series * widths(edges), axis=1, out=areas[:, 1:])
    slots = edges[1:-1].searchsorted(times, "right")
    total: Floats = areas.take(slots, 1) + series.take(slots, 1) * (times - edges[slots])
    return total


def _running_sum(flags: Mask) -> Ints:
    counts = np.zeros((*flags.shape[:-1], flags.shape[-1] + 1), dtype=np.intp)
    np.add.accumulate(flags, axis=-1, dtype=np.intp, out=counts[..., 1:])
    return counts
