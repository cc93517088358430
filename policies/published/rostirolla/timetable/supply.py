"""The watts that a plan may count on in each slot."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from policies.model.arrays import Floats, Ints
from policies.model.envelope import Battery
from policies.model.snapshot import Snapshot
from policies.power.ledger import battery_watts

# How long the present departure from the forecast is expected to last: bad news longer than good.
SHORTFALL_SECONDS, SURPLUS_SECONDS = 3600.0, 600.0


@dataclass(frozen=True, eq=False)
class Supply:
    renewable: Floats
    grid_limit: Floats
    battery: Battery | None
    spendable_wh: float  # now, above the reserve; negative if the charge is under it

    @classmethod
    def ahead(cls, snapshot: Snapshot, edges: Floats) -> Self:
        envelope, charge = snapshot.envelope, snapshot.readings.battery_wh
        battery = None if charge is None else envelope.battery
        spendable = (charge or 0.0) - battery.reserve_wh if battery else 0.0
        return cls(_renewable(snapshot, edges), envelope.grid_limits(edges), battery, spendable)

    @cached_property
    def limited(self) -> bool:
        return bool(np.isfinite(self.grid_limit).any())

    def taking(self, slots: Ints | slice) -> Self:
        return replace(self, renewable=self.renewable[slots], grid_limit=self.grid_limit[slots])

    def allowed(self, draw: Floats, edges: Floats) -> Floats:
        """The envelope in each slot. The battery's part depends on what is drawn before."""
        watts = self.renewable + self.grid_limit
        if self.battery is None or not self.limited:
            return watts
        return watts + battery_watts(self.battery, self._least_charge(self.battery, draw, edges))

    def _least_charge(self, battery: Battery, draw: Floats, edges: Floats) -> Floats:
        """Spendable watt-hours. A battery serves any deficit before the grid does."""
        flow = np.clip(self.renewable - draw, -battery.max_watts, battery.max_watts)
        gains = np.where(flow > 0, flow * battery.efficiency, flow) * np.diff(edges) / 3600
        empty, full = -battery.reserve_wh, battery.capacity_wh - battery.reserve_wh
        charges = [self.spendable_wh]
        for gain in gains.tolist():
            charge = charges[-1] + gain
            charges.append(full if charge > full else empty if charge < empty else charge)
        levels = np.array(charges)
        least: Floats = np.minimum(levels[:-1], levels[1:])
        return least


def _renewable(snapshot: Snapshot, edges: Floats) -> Floats:
    envelope, measured = snapshot.envelope, snapshot.readings.renewable_watts
    watts = snapshot.estimator.renewable_ahead(envelope, measured, edges)
    forecast = envelope.renewable
    if forecast is None:
        return watts
    # A job may run past the forecast. It counts on the least that the forecast ever has.
    watts = np.where(
        edges[1:] > forecast.end + 1e-3, np.maximum(watts, forecast.values.min()), watts
    )
    if measured is not None:
        error = measured - watts[0]
        lasts = SHORTFALL_SECONDS if error < 0 else SURPLUS_SECONDS
        if error > 0:  # and no longer than the forecast stays as high as it is now
            error = error * np.logical_and.accumulate(watts >= watts[0] - 1e-6)
        watts = watts + error * np.exp((edges[0] - edges[:-1]) / lasts)
    return np.maximum(watts, 0.0)
