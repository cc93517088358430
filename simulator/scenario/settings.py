"""What scenario.yaml may say. Where a custom resource has the same field, it means the same."""

import math
from datetime import UTC, date, datetime
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from controller.api import contract
from controller.api import envelope as api
from controller.api.base import Duration, Model, TimeZone, Watts
from controller.api.contract import MAX_CURTAILMENTS
from controller.api.profile import Device, NodePowerProfileSpec, PowerCap, Transition
from policies.model import envelope
from simulator.scenario import model
from simulator.scenario.limits import MAX_AMOUNT, MAX_HOURS, MAX_NODES
from simulator.scenario.model import NodeGroup

Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
PROFILE_FIELDS = ("watts", "off_watts", "boot", "shutdown", "devices", "power_cap")
# The fields of nodePower that policies know under another name.
RENAMED = {
    "idle_after": "idle_after_seconds",
    "max_off": "max_off_seconds",
    "max_draining_percent": "max_draining",
}


class Group(Model):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(min_length=1, max_length=253)
    count: int = Field(default=1, ge=0, le=MAX_NODES)
    cpu: Amount = Field(gt=0)
    memory_gib: Amount = Field(alias="memoryGiB")
    max_pods: int = Field(default=110, ge=1)
    resources: dict[str, Amount] = Field(default_factory=dict)
    watts: tuple[Watts, ...] = Field(min_length=2, max_length=101)
    off_watts: Watts = 0
    boot: Transition | None = None
    shutdown: Transition | None = None
    devices: tuple[Device, ...] = Field(default=(), max_length=16)
    power_cap: PowerCap | None = None

    @field_validator("resources")
    @classmethod
    def _extended(cls, resources: dict[str, float]) -> dict[str, float]:
        if own := resources.keys() & {"cpu", "memory", "pods"}:
            raise ValueError(f"{min(own)} is not an extended resource")
        return resources

    def value(self) -> NodeGroup:
        power = {name: getattr(self, name) for name in PROFILE_FIELDS}
        profile = NodePowerProfileSpec(**power).power_profile()
        return NodeGroup(
            self.name, self.count, self.cpu, self.memory_gib, profile, self.resources, self.max_pods
        )


class Curtailment(contract.Curtailment):
    notice: Duration | None = None  # how long before each start a policy is told; absent: always


class Grid(Model):
    limit_watts: Watts | None = None
    curtailments: tuple[Curtailment, ...] = Field(default=(), max_length=MAX_CURTAILMENTS)
    demand_charge: contract.DemandCharge | None = None


class Battery(api.Battery):
    initial_wh: Watts = 0

    @model_validator(mode="after")
    def _within_capacity(self) -> Self:
        if max(self.initial_wh, self.reserve_wh) > self.capacity_wh:
            raise ValueError("initialWh and reserveWh must not exceed capacityWh")
        return self


class Room(Model):
    nodes_per_rack: int = Field(default=20, ge=1, le=100)
    supply_celsius: float = Field(default=18, ge=5, le=45)
    top_celsius: float = Field(default=4, ge=0, le=30)
    neighbour_celsius: float = Field(default=6, ge=0, le=30)
    noise_celsius: float = Field(default=0.5, ge=0, le=10)
    lag_seconds: float = Field(default=30, ge=0, le=3600)

    def value(self) -> model.Room:
        return model.Room(**dict(self))


class Settings(Model):
    name: str | None = Field(default=None, max_length=200)
    start: datetime
    hours: float = Field(gt=0, le=MAX_HOURS)
    time_zone: TimeZone = "UTC"
    pue: float = Field(default=1, ge=1, le=10)
    nodes: tuple[Group, ...] = Field(min_length=1)
    grid: Grid = Grid()
    battery: Battery | None = None
    node_power: api.NodePower = api.NodePower()
    prices: api.Prices = api.Prices()
    objective: envelope.Objective = envelope.Objective.GRID_ENERGY
    precedence: envelope.Precedence = envelope.Precedence.LIMIT
    room: Room | None = None
    thermal: api.Thermal = api.Thermal()
    jobs: str | None = None
    services: str | None = None
    usage: str | None = None
    supply: str | None = None

    def node_power_given(self) -> dict[str, Any]:
        names = {RENAMED.get(name, name) for name in self.node_power.model_fields_set}
        return {name: getattr(self.node_power.value(), name) for name in sorted(names)}

    def curtailments(self) -> tuple[model.Announced, ...]:
        start, zone = self.start.timestamp(), ZoneInfo(self.time_zone)
        end = start + self.hours * 3600
        return tuple(
            model.Announced(
                window, -math.inf if each.notice is None else window.start - each.notice
            )
            for each in self.grid.curtailments
            for window in each.windows(zone, start, end)
        )

    @model_validator(mode="after")
    def _curtailments_happen(self) -> Self:
        start = self.start.timestamp()
        windows = (each.window for each in self.curtailments())
        happen = {
            it.name for it in windows if start < it.end and it.start < start + self.hours * 3600
        }
        if never := {each.name for each in self.grid.curtailments} - happen:
            raise ValueError(f"the curtailment {min(never)} lies outside the scenario's hours")
        return self

    @field_validator("start", mode="before")
    @classmethod
    def _midnight(cls, start: object) -> object:
        return start.isoformat() if isinstance(start, date) else start

    @field_validator("start")
    @classmethod
    def _utc_unless_stated(cls, start: datetime) -> datetime:
        if not 1971 <= start.year <= 2200:
            raise ValueError("must lie between 1971 and 2200")
        return start if start.tzinfo else start.replace(tzinfo=UTC)

    @field_validator("thermal")
    @classmethod
    def _has_effect(cls, thermal: api.Thermal, known: ValidationInfo) -> api.Thermal:
        if thermal.max_celsius and not known.data.get("room"):
            raise ValueError("maxCelsius needs temperatures; add `room: {}` to simulate them")
        if thermal.switch_cost >= thermal.node_cost:
            raise ValueError("switchCost must be less than nodeCost")
        return thermal

    @field_validator("nodes")
    @classmethod
    def _distinct(cls, groups: tuple[Group, ...]) -> tuple[Group, ...]:
        if len({group.name for group in groups}) < len(groups):
            raise ValueError("two groups have the same name")
        if not 1 <= (total := sum(group.count for group in groups)) <= MAX_NODES:
            raise ValueError(f"there must be between 1 and {MAX_NODES:,} nodes, not {total:,}")
        return groups
