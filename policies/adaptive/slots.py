"""The planner's time slots, and what power costs in each."""

import numpy as np

from policies.model.arrays import Floats
from policies.model.envelope import Objective
from policies.model.estimator import DAY_SECONDS
from policies.model.series import Series
from policies.model.snapshot import Snapshot

# A day of forecast, and half a day more for the jobs that start at its end to run into.
MAX_HORIZON_SECONDS = 1.5 * DAY_SECONDS
# Slots widen with distance, from 1/144 of the horizon, to give about 25 of them.
FIRST_SLOT_SHARE = 1 / 144
SLOT_GROWTH = 0.12


def signals(snapshot: Snapshot) -> list[Series]:
    """The series that can make one time better than another."""
    return [series for series in (snapshot.envelope.renewable, _tariff(snapshot)) if series]


def slot_edges(snapshot: Snapshot, until: float) -> Floats:
    """Edges from now on. One moves to a nearby step of the data, so that starts fall on those."""
    now = snapshot.now
    horizon = min(max(until - now, 4 * snapshot.step_seconds), MAX_HORIZON_SECONDS)
    first = max(horizon * FIRST_SLOT_SHARE, snapshot.step_seconds)
    steps = np.unique(np.concatenate([[np.inf], *map(_changes, signals(snapshot))]))
    edges = [now]
    while edges[-1] < now + horizon:
        last = edges[-1]
        width = first + SLOT_GROWTH * (last - now)
        near = steps[steps.searchsorted(last + width / 4) : steps.searchsorted(last + 1.5 * width)]
        edges.append(near[np.abs(near - last - width).argmin()] if len(near) else last + width)
    return np.array(edges)


def renewable_watts(snapshot: Snapshot, edges: Floats) -> Floats:
    """The expected supply. Past the forecast's end, each hour is taken to repeat the day before."""
    envelope = snapshot.envelope
    watts = snapshot.estimator.renewable_ahead(envelope, snapshot.readings.renewable_watts, edges)
    if envelope.renewable is None:
        return watts
    return np.where(
        edges[1:] > envelope.renewable.end, _repeated(envelope.renewable, edges, 0), watts
    )


def grid_cost(snapshot: Snapshot, edges: Floats) -> Floats:
    """What a unit of grid energy costs in each slot, scaled so that its usual size is 1."""
    tariff = _tariff(snapshot)
    if tariff is None or not tariff.values.any():
        return np.ones(len(edges) - 1)
    cost = _repeated(tariff, edges, float(tariff.values.mean()))
    return cost / float(np.abs(tariff.values).mean())


def _tariff(snapshot: Snapshot) -> Series | None:
    envelope = snapshot.envelope
    by_objective = {Objective.CARBON: envelope.carbon, Objective.COST: envelope.price}
    return by_objective.get(envelope.objective)


def _changes(series: Series) -> Floats:
    changes: Floats = series.edges[1:-1][np.diff(series.values) != 0]
    return changes


def _repeated(series: Series, edges: Floats, otherwise: float) -> Floats:
    known = np.clip((series.end - edges[:-1]) / np.diff(edges), 0, 1)
    return series.means(edges) + (1 - known) * series.means(edges - DAY_SECONDS, otherwise)
