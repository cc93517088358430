"""The power that a set of nodes may count on, and the admin's rules for spending it."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from policies.model.arrays import Floats
from policies.model.series import Series


class Objective(StrEnum):
    GRID_ENERGY = "GridEnergy"
    CARBON = "Carbon"
    COST = "Cost"


class Precedence(StrEnum):
    """Which of the grid limit and a due date holds when both cannot."""

    LIMIT = "Limit"
    DUE_DATE = "DueDate"


@dataclass(frozen=True, slots=True)
class Battery:
    capacity_wh: float
    max_watts: float
    efficiency: float = 1.0  # the share of a surplus that ends up stored
    reserve_wh: float = 0.0  # never planned on


@dataclass(frozen=True, slots=True)
class Thresholds:
    """Berral's lambda rule: bounds on the share of powered nodes that have work."""

    off_below: float = 0.3
    on_above: float = 0.6


@dataclass(frozen=True, slots=True)
class NodePower:
    min_on: int = 1
    spare: int = 0  # empty nodes kept on
    idle_after_seconds: float = 600.0
    max_draining: float = 0.1  # share of the nodes, rounded up
    max_cycles_per_day: float = 12  # for each node
    max_booting: float = 10  # at once, which bounds inrush current
    max_off_seconds: float = math.inf  # the operator then wakes a node; the simulator does not
    thresholds: Thresholds | None = None


@dataclass(frozen=True, slots=True)
class Prices:
    """What an hour of work is worth, in any currency."""

    cpu_hour: float = 0.03
    memory_gib_hour: float = 0.004


@dataclass(frozen=True, slots=True)
class Thermal:
    max_celsius: float = math.inf  # of a node's hottest chip
    # For the `thermal` policy: the degrees that an average node's being on, or switched, is worth.
    node_cost: float = 80.0
    switch_cost: float = 20.0


@dataclass(frozen=True, slots=True)
class Curtailment:
    """A lower grid limit for a while."""

    start: float
    end: float
    limit_watts: float
    name: str = ""
    evict_below_priority: int | None = None  # of jobs that have not consented; None: no job

    @property
    def key(self) -> tuple[float, str]:
        """The same however its end and limit are edited, and after being stored."""
        return round(self.start, 3), self.name


@dataclass(frozen=True, slots=True)
class Envelope:
    name: str | None  # None: the nodes that no envelope selects
    renewable: Series | None = None  # the forecast in watts; None if it is missing or expired
    grid_limit_watts: float = math.inf  # outside curtailments
    curtailments: tuple[Curtailment, ...] = ()
    demand_charge_per_kw: float = 0.0  # on the highest mean of a quarter hour in a billing period
    battery: Battery | None = None
    pue: float = 1.0
    carbon: Series | None = None  # grams of CO2 per kWh
    price: Series | None = None  # per kWh; may be negative
    objective: Objective = Objective.GRID_ENERGY
    precedence: Precedence = Precedence.LIMIT
    node_power: NodePower = NodePower()
    prices: Prices = Prices()
    thermal: Thermal = Thermal()

    def grid_limit_at(self, time: float) -> float:
        lower = (each.limit_watts for each in self.curtailments if each.start <= time < each.end)
        return min([self.grid_limit_watts, *lower])

    def grid_limits(self, edges: Floats) -> Floats:
        """The lowest grid limit between each pair of `edges`."""
        limits = np.full(len(edges) - 1, self.grid_limit_watts, dtype=float)
        for each in self.curtailments:
            during = (edges[:-1] < each.end) & (edges[1:] > each.start)
            limits[during] = np.minimum(limits[during], each.limit_watts)
        return limits
