"""A scenario as plain values. Times are seconds from its start; earlier ones are history."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from policies.model.arrays import Floats, Ints
from policies.model.envelope import (
    Battery,
    Curtailment,
    Envelope,
    Objective,
    Precedence,
    Prices,
    Thermal,
)
from policies.model.node import PowerProfile
from policies.model.pod import Latency

STEP_SECONDS = 60
GIB = 2**30
DEFAULT_START = 1_798_761_600.0  # midnight UTC on 1 January 2027


@dataclass(frozen=True, slots=True)
class NodeGroup:
    """Identical nodes, named `<name>-0`, `<name>-1` and so on."""

    name: str
    count: int
    cpu: float
    memory_gib: float
    profile: PowerProfile
    extended: Mapping[str, float] = field(default_factory=dict)
    max_pods: int = 110


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    submit_s: float
    runtime_s: float  # at full speed; no policy sees it before the job ends
    cpu: float
    memory_gib: float = 0.0
    owner: str = ""
    due_s: float | None = None
    min_cpu: float | None = None  # None, or equal to `cpu`: it is never resized
    estimate_s: float | None = None
    phases: tuple[tuple[float, float], ...] = ()  # share of the run time, share of `cpu`
    interruptible: bool = False
    opted_in: bool = True  # if not, it declares nothing and another scheduler binds it
    priority: int = 0
    latency: Latency | None = None
    extended: Mapping[str, float] = field(default_factory=dict)
    device_share: float = 1.0  # of their busy watts, that its devices draw; no policy sees it
    # All of the above is for each of its pods, but the due date is for the last to end.
    completions: int = 1
    parallelism: int = 1
    gang: bool = False

    @property
    def waves(self) -> int:
        return math.ceil(self.completions / self.parallelism)

    def runs(self) -> list["Job"]:
        """One job for each of its completions, under the name of that pod."""
        if self.completions == 1:
            return [self]
        alone = replace(self, completions=1, parallelism=1)
        return [replace(alone, name=f"{self.name}[{index}]") for index in range(self.completions)]

    @property
    def peak_cpu(self) -> float:
        return self.cpu * max((share for _, share in self.phases), default=1.0)

    @property
    def mean_cpu(self) -> float:
        """The cores that it uses on average, at full speed."""
        return self.cpu * (
            sum(length * share for length, share in self.phases) if self.phases else 1
        )


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    cpu: float
    memory_gib: float = 0.0
    min_cpu: float | None = None
    priority: int = 0
    latency: Latency | None = None
    extended: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Usage:
    """The cores that each service wants: a row for each time, a column for each service."""

    times_s: Floats
    cores: Floats


@dataclass(frozen=True, eq=False)
class Supply:
    """What the site is offered. A row holds until the next; the last holds for ever."""

    times_s: Floats
    renewable_watts: Floats
    forecast_watts: Floats | None = None
    carbon_g_per_kwh: Floats | None = None
    forecast_carbon_g_per_kwh: Floats | None = None
    price_per_kwh: Floats | None = None
    forecast_price_per_kwh: Floats | None = None


@dataclass(frozen=True, slots=True)
class Room:
    """Racks, their air and their sensors. Nodes fill the racks in order, from the bottom up."""

    nodes_per_rack: int = 20
    supply_celsius: float = 18.0
    top_celsius: float = 4.0  # how much warmer the air is at the top of an idle rack
    neighbour_celsius: float = 6.0  # and halfway up, when all nodes nearby are at full power
    noise_celsius: float = 0.5
    lag_seconds: float = 30.0

    @property
    def cop(self) -> float:
        """The heat that cooling removes for each watt, by a usual curve for chilled water."""
        return 0.0068 * self.supply_celsius**2 + 0.0008 * self.supply_celsius + 0.458


GRID_ONLY = Supply(times_s=np.zeros(1), renewable_watts=np.zeros(1))


@dataclass(frozen=True, slots=True)
class Announced:
    window: Curtailment
    at: float  # when the site is told of it


@dataclass(frozen=True, eq=False)
class Scenario:
    hours: float
    nodes: tuple[NodeGroup, ...]
    jobs: tuple[Job, ...] = ()
    services: tuple[Service, ...] = ()
    usage: Usage | None = None  # None: every service wants all of its `cpu`
    supply: Supply = GRID_ONLY
    name: str = "scenario"
    start: float = DEFAULT_START  # Unix seconds
    pue: float = 1.0
    grid_limit_watts: float = math.inf
    curtailments: tuple[Announced, ...] = ()
    demand_charge_per_kw: float | None = None  # on the highest mean of a quarter hour
    battery: Battery | None = None
    battery_initial_wh: float = 0.0
    # The fields of NodePower that the scenario sets, such as {"min_on": 2}.
    node_power: Mapping[str, Any] = field(default_factory=dict)
    objective: Objective = Objective.GRID_ENERGY
    precedence: Precedence = Precedence.LIMIT
    prices: Prices = field(default_factory=Prices)
    thermal: Thermal = field(default_factory=Thermal)
    room: Room | None = None  # None: heat is not simulated

    @property
    def whole_pue(self) -> float:
        """With the room's cooling, as an admin would state it. Fans that speed up come on top."""
        return self.pue + (1 / self.room.cop if self.room else 0.0)

    @property
    def pays_for_peak(self) -> bool:
        """Whether the objective is a bill with a demand charge in it."""
        return self.objective is Objective.COST and bool(self.demand_charge_per_kw)

    @property
    def steps(self) -> int:
        return math.ceil(self.hours * 3600 / STEP_SECONDS - 1e-9)

    @property
    def end_s(self) -> float:
        return float(self.steps * STEP_SECONDS)

    @property
    def step_times_s(self) -> Floats:
        return np.arange(self.steps, dtype=float) * STEP_SECONDS

    @property
    def step_edges(self) -> Floats:
        """In Unix seconds, with the end of the last."""
        return np.linspace(self.start, self.start + self.end_s, self.steps + 1)

    def grid_limits(self) -> Floats:
        """For each step, with the curtailments."""
        windows = tuple(each.window for each in self.curtailments)
        limits = Envelope(None, grid_limit_watts=self.grid_limit_watts, curtailments=windows)
        return limits.grid_limits(self.step_edges)

    @property
    def wanted(self) -> Usage:
        """The services' usage, whether or not there is a table of it."""
        return self.usage or Usage(np.zeros(1), np.array([[each.cpu for each in self.services]]))

    def jobs_to_run(self) -> list[Job]:
        """Those submitted between the start and the end, by arrival."""
        within = [job for job in self.jobs if 0 <= job.submit_s < self.end_s]
        return sorted(within, key=lambda job: job.submit_s)

    def named_nodes(self) -> list[tuple[str, NodeGroup]]:
        return [
            (f"{group.name}-{index}", group) for group in self.nodes for index in range(group.count)
        ]


def rows_at(times_s: Floats, when_s: Floats) -> Ints:
    """The row of a table that holds at each moment. The first row also holds before its time."""
    return np.maximum(times_s.searchsorted(when_s, "right") - 1, 0)
