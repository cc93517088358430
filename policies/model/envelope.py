"""The power that a set of nodes may count on, and the admin's rules for spending it."""

import math
from dataclasses import dataclass
from enum import StrEnum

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
class Envelope:
    name: str | None  # None: the nodes that no envelope selects
    renewable: Series | None = None  # the forecast in watts; None if it is missing or expired
    grid_limit_watts: float = math.inf
    battery: Battery | None = None
    pue: float = 1.0
    carbon: Series | None = None  # grams of CO2 per kWh
    price: Series | None = None  # per kWh; may be negative
    objective: Objective = Objective.GRID_ENERGY
    precedence: Precedence = Precedence.LIMIT
    node_power: NodePower = NodePower()
    prices: Prices = Prices()
    thermal: Thermal = Thermal()
