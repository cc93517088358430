"""Values a site's Samples over time: energy, grid energy, cost and carbon, for each lever.

A held job saves nothing until it runs, since only then is its work known. That work is then put
into the baseline's past, where it would have run, and the whole record is valued again. So only
work that was seen is credited, and a new Meter, which has no past, credits no earlier wait.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from controller.api.accounts import LEVERS, QUANTITIES
from controller.saving.sample import LOADS, Draws, Sample
from policies.model.arrays import Floats
from policies.model.envelope import Battery, Objective
from policies.model.snapshot import Snapshot

JOULES_PER_KWH = 3.6e6
REMEMBERED_SECONDS = 7 * 86_400.0
# Past this many slots they are merged, each to about a hundredth of its age.
MAX_SLOTS, SLOTS_PER_AGE = 1500, 100

RANKED_BY = dict(
    zip((Objective.GRID_ENERGY, Objective.COST, Objective.CARBON), QUANTITIES[1:], strict=True)
)

# A slot's columns. Each is a rate times the slot's seconds, so slots merge by adding.
SECONDS, RENEWABLE, PRICE, CARBON, CHARGE, LOAD, ROOM = range(7)
DRAWS = slice(7, 7 + len(Draws._fields))
RAN = slice(DRAWS.stop, DRAWS.stop + 3)  # the jobs that ran in it, as in `Sample.jobs`
ARRIVED = slice(RAN.stop, RAN.stop + 3)  # and those that would have, with no wait


@dataclass(frozen=True)
class Saved:
    """Any figure may be negative."""

    parts: Floats  # by LEVERS, then by QUANTITIES
    by_drivers: Floats  # by QUANTITIES: how much of the whole needs drivers that are missing
    # By namespace, in the figure that the envelope's objective names.
    shifting: Mapping[str, float]
    sizing: Mapping[str, float]


class Meter:
    """Its memory and the cost of a reading do not grow with the cluster."""

    def __init__(self) -> None:
        self._slots = np.zeros((0, ARRIVED.stop))
        self._curve = np.zeros(len(LOADS))  # above idle
        self._battery: Battery | None = None
        self._valued = np.zeros((len(LEVERS) + 1, len(QUANTITIES)))
        self._withheld = np.zeros_like(self._valued)

    def read(self, sample: Sample, snapshot: Snapshot, seconds: float) -> Saved:
        """Take in `seconds` during which the Sample held, and return what that adds."""
        battery = None if snapshot.readings.battery_wh is None else snapshot.envelope.battery
        curve, full = sample.curve - sample.curve[0], len(self._slots) >= MAX_SLOTS
        if full or battery != self._battery or not np.allclose(curve, self._curve):
            # What the past is worth on other terms is no saving, so the difference is not booked.
            self._slots = _merged(self._slots) if full else self._slots
            self._curve, self._battery = curve, battery
            self._valued = self._value()
        before = self._valued - self._withheld
        price, carbon = _present(snapshot)
        self._append(sample, snapshot, max(seconds, 1e-6))
        self._valued = self._value()
        # A restart forgets the shadow's held jobs, so the nodes that they need are paid for ahead.
        owed = sample.owed_joules / JOULES_PER_KWH * np.array([1.0, 1.0, price, carbon])
        for row in (LEVERS.index("power_off"), -1):
            self._withheld[row] = np.maximum(np.minimum(owed, self._valued[row]), 0.0)
        added = self._valued - self._withheld - before
        ranked = added[:, QUANTITIES.index(RANKED_BY[snapshot.envelope.objective])]
        return Saved(
            parts=added[:-1],
            by_drivers=added[-1],
            shifting=_shared(ranked[LEVERS.index("shifting")], sample.delayed),
            sizing=_shared(ranked[LEVERS.index("sizing")], sample.released),
        )

    def _append(self, sample: Sample, snapshot: Snapshot, seconds: float) -> None:
        delays, rates = sample.jobs[:, 0], sample.jobs[:, 1:]
        ran, slot = rates.sum(axis=0), np.zeros(ARRIVED.stop)
        slot[[SECONDS, RENEWABLE, LOAD]] = 1.0, snapshot.renewable_watts, sample.load
        slot[[PRICE, CARBON]], slot[CHARGE] = _present(snapshot), snapshot.readings.battery_wh or 0
        slot[ROOM], slot[DRAWS], slot[RAN] = max(sample.room, ran[0]), sample.draws, ran
        began = self._slots[:, SECONDS].sum()
        self._slots = np.vstack([self._slots, slot * seconds])
        if not len(delays):
            return
        # Each row of jobs runs in the baseline for `seconds` too, from its own start.
        starts = np.where(delays <= began, began - delays, began)
        knots = np.concatenate([starts, starts + seconds])
        order = knots.argsort()
        knots, slopes = knots[order], np.vstack([rates, -rates])[order].cumsum(axis=0)
        done = np.vstack([np.zeros(3), (slopes[:-1] * np.diff(knots)[:, None]).cumsum(axis=0)])
        edges = np.append(0.0, self._slots[:, SECONDS].cumsum())
        added = [np.diff(np.interp(edges, knots, column)) for column in done.T]
        self._slots[:, ARRIVED] += np.maximum(np.column_stack(added), 0.0)

    def _value(self) -> Floats:
        """Each of LEVERS, and then what drivers would add, over the whole record."""
        slots = self._slots
        if not len(slots):
            return np.zeros_like(self._valued)
        seconds, load = slots[:, SECONDS], slots[:, LOAD]
        _, cores, device_joules = (_queued(slots[:, ARRIVED], slots[:, ROOM]) - slots[:, RAN]).T
        less, more = np.interp([load / seconds, (load + cores) / seconds], LOADS, self._curve)
        moved = (more - less) * seconds + device_joules
        actual, unsized, all_on, driverless = slots[:, DRAWS].T
        # From the baseline to the actual draw, one lever at a time.
        steps = all_on + moved, unsized + moved, actual + moved, actual
        *figures, driverless = map(self._figures, (*steps, driverless + moved))
        return np.vstack([-np.diff(figures, axis=0), driverless - figures[-2]])

    def _figures(self, joules: Floats) -> Floats:
        """QUANTITIES for a draw: renewable power first, then the battery, then the grid."""
        slots, battery = self._slots, self._battery
        seconds, deficit = slots[:, SECONDS], joules - slots[:, RENEWABLE]
        grid = np.maximum(deficit, 0.0)
        if battery is not None:
            flow = np.clip(-deficit, -battery.max_watts * seconds, battery.max_watts * seconds)
            flow, full = np.where(flow > 0, flow * battery.efficiency, flow), battery.capacity_wh
            charges = accumulate(
                (flow / 3600).tolist(),
                lambda charge, change: min(max(charge + change, 0.0), full),
                initial=min(float(slots[0, CHARGE] / seconds[0]), full),
            )
            grid += np.minimum(np.diff(list(charges)), 0.0) * 3600
        priced = grid @ (slots[:, [PRICE, CARBON]] / seconds[:, None])
        return np.array([each / JOULES_PER_KWH for each in (joules.sum(), grid.sum(), *priced)])


def _queued(arrived: Floats, room: Floats) -> Floats:
    """The work that runs in each slot: jobs start in order of arrival, as the site has room."""
    asked, offered = np.vstack([np.zeros(3), arrived]).cumsum(axis=0), np.append(0.0, room.cumsum())
    served = offered + np.minimum.accumulate(asked[:, 0] - offered)
    return np.column_stack([np.diff(np.interp(served, asked[:, 0], each)) for each in asked.T])


def _merged(slots: Floats) -> Floats:
    ages = slots[::-1, SECONDS].cumsum()[::-1]
    kept = ages - slots[:, SECONDS] < REMEMBERED_SECONDS
    bins = np.floor(SLOTS_PER_AGE * np.log1p(ages[kept]))
    return np.add.reduceat(slots[kept], np.flatnonzero(np.diff(bins, prepend=np.inf)))


def _present(snapshot: Snapshot) -> tuple[float, float]:
    """A grid kWh's price and kilograms of CO2, each zero while it is unknown."""
    price, carbon, now = snapshot.envelope.price, snapshot.envelope.carbon, snapshot.now
    return price.at(now) if price else 0.0, carbon.at(now) / 1000 if carbon else 0.0


def _shared(amount: float, weights: Mapping[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {name: float(amount * each / total) for name, each in weights.items() if each > 0}
