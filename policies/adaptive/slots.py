"""The planner's time slots, and the power that each has to offer."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from policies.adaptive.parameters import PARAMETERS
from policies.model.arrays import Floats, Ints
from policies.model.envelope import Battery, Curtailment, Objective
from policies.model.estimator import DAY_SECONDS
from policies.model.reasons import Reason, Why
from policies.model.series import Series
from policies.model.snapshot import Snapshot
from policies.power.curtailing import binding, return_seconds

# A slot lasts at least this many cycles, so that plans do not follow each other without a break.
LEAST_STEPS = 5
REASONS = {
    Objective.GRID_ENERGY: Why.RENEWABLE_POWER,
    Objective.CARBON: Why.CLEANER_POWER,
    Objective.COST: Why.CHEAPER_POWER,
}


@dataclass(frozen=True)
class Slots:
    """Watts are the site's, with PUE."""

    edges: Floats
    renewable_watts: Floats
    limit_watts: Floats  # of the grid
    tariff: Floats  # what grid energy costs, scaled so that its usual size is 1

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def seconds(self) -> Floats:
        return np.diff(self.edges)

    @cached_property
    def elapsed(self) -> Floats:
        """The edges, in seconds from the first."""
        elapsed: Floats = self.edges - self.edges[0]
        return elapsed

    @cached_property
    def shares(self) -> Floats:
        """Each slot's share of the horizon."""
        return self.seconds / float(self.elapsed[-1])

    @cached_property
    def limited(self) -> bool:
        return bool(np.isfinite(self.limit_watts).any())

    def with_tail(self) -> "Slots":
        """With one more slot for all that lies past the horizon, at the usual price."""
        return Slots(
            np.append(self.edges, self.edges[-1] + 2 * self.elapsed[-1]),
            np.append(self.renewable_watts, 0.0),
            np.append(self.limit_watts, np.inf),
            np.append(self.tariff, self.tariff @ self.shares),
        )

    def at(self, times: Floats) -> Ints:
        """The slot of each time; one past the last for those beyond the horizon."""
        return np.maximum(self.edges.searchsorted(times, "right") - 1, 0)

    def covered(self, seconds: Floats, delay: Floats | float = 0.0) -> Floats:
        """The share of each slot that runs of these lengths cover, along a new last axis."""
        ends = np.clip(self.elapsed - np.asarray(delay)[..., None], 0, seconds[..., None])
        shares: Floats = (ends[..., 1:] - ends[..., :-1]) / self.seconds
        return shares

    def battery_watts(self, battery: Battery, stored_wh: float, draw: Floats) -> Floats:
        """What the battery gives at this draw: a surplus charges it and a deficit drains it."""
        given, room_wh = [], battery.capacity_wh - battery.reserve_wh
        wanted = np.clip(draw - self.renewable_watts, -battery.max_watts, battery.max_watts)
        for watts, hours in zip(wanted.tolist(), (self.seconds / 3600).tolist(), strict=True):
            wh_per_watt = hours * (battery.efficiency if watts < 0 else 1.0)
            after = min(max(stored_wh - watts * wh_per_watt, 0.0), max(room_wh, stored_wh))
            given.append((stored_wh - after) / wh_per_watt)
            stored_wh = after
        return np.array(given)


def signals(snapshot: Snapshot) -> list[Series]:
    """The series that can make one time better than another."""
    return [series for series in (snapshot.envelope.renewable, _tariff(snapshot)) if series]


def why_prices_differ(snapshot: Snapshot) -> Reason:
    if signals(snapshot):
        return REASONS[snapshot.envelope.objective]()
    return Why.CURTAILMENT_AHEAD() if curtailed(snapshot) else Why.EVEN_LOAD()


def curtailed(snapshot: Snapshot) -> tuple[Curtailment, ...]:
    """The times of lowered power within the horizon. Half of the return counts as part of each."""
    return tuple(
        replace(each, end=each.end + return_seconds(each) / 2)
        for each in binding(snapshot)
        if each.start < snapshot.now + PARAMETERS.horizon_seconds
    )


def peak_price(snapshot: Snapshot, slots: Slots) -> float:
    """Of a watt more on the peak, in watts at the usual price that are held for the horizon.

    A higher peak is of use until the billing period ends, so the horizon bears only its share.
    Without a demand charge it has a price only from a curtailment's start until load is back.
    """
    envelope, most = snapshot.envelope, PARAMETERS.breach_price
    if not envelope.demand_charge_per_kw:
        begun = (each for each in envelope.curtailments if each.start <= snapshot.now)
        return float(any(snapshot.now < each.end + return_seconds(each) for each in begun))
    hours = max(snapshot.peak.period_end - snapshot.now, float(slots.elapsed[-1])) / 3600
    usual = float(np.abs(envelope.price.values).mean()) if envelope.price else 0.0
    return min(envelope.demand_charge_per_kw / hours / usual, most) if usual else most


def slots_until(until: float, snapshot: Snapshot) -> Slots:
    edges = _edges(until, snapshot)
    limits = replace(snapshot.envelope, curtailments=curtailed(snapshot)).grid_limits(edges)
    return Slots(edges, _renewable_watts(snapshot, edges), limits, _scaled_tariff(snapshot, edges))


def _edges(until: float, snapshot: Snapshot) -> Floats:
    """Edges from now on. One moves to a nearby step of the data, so that starts fall on those,
    and each curtailment has slots of its own."""
    now = snapshot.now
    horizon = min(max(until - now, LEAST_STEPS * snapshot.step_seconds), PARAMETERS.horizon_seconds)
    first = max(horizon * PARAMETERS.first_slot, LEAST_STEPS * snapshot.step_seconds)
    steps = np.unique(np.concatenate([[np.inf], *map(_changes, signals(snapshot))]))
    bounds = [time for each in curtailed(snapshot) for time in (each.start, each.end)]
    edges = [now]
    while edges[-1] < now + horizon:
        last = edges[-1]
        width = first + PARAMETERS.slot_growth * (last - now)
        near = steps[steps.searchsorted(last + width / 4) : steps.searchsorted(last + 1.5 * width)]
        if not len(near) and last == now:  # or a job would start just before the sun is up
            near = steps[steps.searchsorted(now, "right") : steps.searchsorted(now + width)]
        edge = near[np.abs(near - last - width).argmin()] if len(near) else last + width
        edges.append(min((at for at in bounds if last + 1 < at < edge + width / 4), default=edge))
    return np.array(edges)


def _renewable_watts(snapshot: Snapshot, edges: Floats) -> Floats:
    """The expected supply. Past the forecast's end, each hour is taken to repeat the day before."""
    envelope = snapshot.envelope
    watts = snapshot.estimator.renewable_ahead(envelope, snapshot.readings.renewable_watts, edges)
    if envelope.renewable is None:
        return watts
    beyond = edges[1:] > envelope.renewable.end
    return np.where(beyond, _repeated(envelope.renewable, edges, 0), watts)


def _scaled_tariff(snapshot: Snapshot, edges: Floats) -> Floats:
    """Prices are raised until none is negative: cheap hours are for work, not for idle nodes."""
    tariff = _tariff(snapshot)
    if tariff is None or not tariff.values.any():
        return np.ones(len(edges) - 1)
    prices = _repeated(tariff, edges, float(tariff.values.mean()))
    raised: Floats = prices - min(prices.min(), 0.0)
    return raised / float(np.abs(tariff.values).mean())


def _tariff(snapshot: Snapshot) -> Series | None:
    envelope = snapshot.envelope
    by_objective = {Objective.CARBON: envelope.carbon, Objective.COST: envelope.price}
    return by_objective.get(envelope.objective)


def _changes(series: Series) -> Floats:
    changes: Floats = series.edges[1:-1][np.diff(series.values) != 0]
    return changes


def _repeated(series: Series, edges: Floats, otherwise: float) -> Floats:
    """Past its end, the day before stands in, and before its start, the day after."""
    late = np.clip((edges[1:] - series.end) / np.diff(edges), 0, 1)
    early = np.clip((series.start - edges[:-1]) / np.diff(edges), 0, 1)
    before, after = (series.means(edges + days * DAY_SECONDS, otherwise) for days in (-1, 1))
    return series.means(edges) + late * before + early * after
