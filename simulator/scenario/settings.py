"""What scenario.yaml may say."""

from datetime import UTC, date, datetime
from typing import Annotated, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from controller.api.base import Duration, Model, Watts
from policies.model import envelope
from policies.model.node import DevicePower, PowerProfile
from simulator.scenario.limits import MAX_AMOUNT, MAX_HOURS, MAX_NODES
from simulator.scenario.model import NodeGroup

Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
Share = Annotated[float, Field(ge=0, le=1)]


class Transition(Model):
    seconds: float = Field(default=0, ge=0, le=86_400)
    watts: Watts = 0


class Device(Model):
    resource: str
    idle_watts: Watts
    busy_watts: Watts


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
    boot: Transition = Transition()
    shutdown: Transition = Transition()
    devices: tuple[Device, ...] = ()

    def value(self) -> NodeGroup:
        profile = PowerProfile(
            watts=self.watts,
            off_watts=self.off_watts,
            boot_seconds=self.boot.seconds,
            boot_watts=self.boot.watts,
            shutdown_seconds=self.shutdown.seconds,
            shutdown_watts=self.shutdown.watts,
            devices=tuple(DevicePower(**dict(each)) for each in self.devices),
        )
        return NodeGroup(
            self.name, self.count, self.cpu, self.memory_gib, profile, self.resources, self.max_pods
        )


class Grid(Model):
    limit_watts: Watts | None = None


class Battery(Model):
    capacity_wh: Watts
    max_watts: Watts
    efficiency: Share = Field(default=1, gt=0)
    initial_wh: Watts = 0
    reserve_wh: Watts = 0

    @model_validator(mode="after")
    def _within_capacity(self) -> Self:
        if max(self.initial_wh, self.reserve_wh) > self.capacity_wh:
            raise ValueError("initialWh and reserveWh must not exceed capacityWh")
        return self

    def value(self) -> envelope.Battery:
        return envelope.Battery(self.capacity_wh, self.max_watts, self.efficiency, self.reserve_wh)


class NodePower(Model):
    min_on: int = Field(default=1, ge=0)
    spare: int = Field(default=0, ge=0)
    idle_after: Duration = 600


class Settings(Model):
    name: str | None = Field(default=None, max_length=200)
    start: datetime
    hours: float = Field(gt=0, le=MAX_HOURS)
    pue: float = Field(default=1, ge=1, le=10)
    nodes: tuple[Group, ...] = Field(min_length=1)
    grid: Grid = Grid()
    battery: Battery | None = None
    node_power: NodePower = NodePower()
    objective: envelope.Objective = envelope.Objective.GRID_ENERGY
    precedence: envelope.Precedence = envelope.Precedence.LIMIT
    jobs: str | None = None
    services: str | None = None
    usage: str | None = None
    supply: str | None = None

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

    @field_validator("nodes")
    @classmethod
    def _distinct(cls, groups: tuple[Group, ...]) -> tuple[Group, ...]:
        if len({group.name for group in groups}) < len(groups):
            raise ValueError("two groups have the same name")
        if not 1 <= (total := sum(group.count for group in groups)) <= MAX_NODES:
            raise ValueError(f"there must be between 1 and {MAX_NODES:,} nodes, not {total:,}")
        return groups
