"""What an admin writes in a PowerEnvelope, and the plain value that policies get from it."""

import math
from collections.abc import Iterable
from typing import ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, Field, field_validator

from controller.api.base import Duration, LabelSelector, Model, PerKWh, TimeZone, Watts
from controller.api.contract import Curtailments, DemandCharge, windows
from controller.api.sources import CarbonSources, CurtailmentSources, PriceSources, RenewableSources
from controller.api.tariff import TimeOfUse
from controller.api.telemetry import TelemetrySpec
from policies.model import envelope as plain
from policies.model.estimator import DAY_SECONDS
from policies.model.series import Series
from policies.presets import DEFAULT_POLICY, PRESETS

# A week in five-minute steps needs 2,016. Three series of this length stay well under the
# 1.5 MB at which the API server stops storing an object.
MAX_POINTS = 5000


class Point(Model):
    time: AwareDatetime
    """When this value starts to hold, in RFC 3339 form."""


class PowerPoint(Point):
    """Power from one time until the next point's."""

    watts: Watts
    """The mean power."""


class CarbonPoint(Point):
    """Carbon intensity from one time until the next point's."""

    grams_per_kwh: float = Field(alias="gramsPerKWh", ge=0, le=1e6)
    """Grams of CO2 for each kWh from the grid."""


class PricePoint(Point):
    """A price from one time until the next point's."""

    per_kwh: PerKWh = Field(alias="perKWh")
    """The price of a kWh from the grid, in any currency. It may be negative."""


def series_of(points: Iterable[tuple[AwareDatetime, float]]) -> Series | None:
    """Points in any order. Raises ValueError if they do not describe one curve."""
    values: dict[float, float] = {}
    for time, value in points:
        if values.setdefault(time.timestamp(), value) != value:
            raise ValueError(f"it has two different values for {time.isoformat()}")
    if len(values) == 1:
        raise ValueError("it needs two different times or more")
    times = sorted(values)
    return Series.from_points(times, [values[time] for time in times]) if times else None


class Renewable(Model):
    """The site's own solar, wind or other green power."""

    forecast: tuple[PowerPoint, ...] | None = Field(
        default=None, min_length=2, max_length=MAX_POINTS
    )
    """A value holds until the next one; the last holds for as long as the step before it."""
    sources: RenewableSources = ()
    """Services whose forecasts are added to each other and to `forecast`."""

    def series(self) -> Series | None:
        return series_of((point.time, point.watts) for point in self.forecast or ())


class Carbon(Model):
    """The grid's carbon intensity."""

    forecast: tuple[CarbonPoint, ...] | None = Field(
        default=None, min_length=2, max_length=MAX_POINTS
    )
    """A value holds until the next one; the last holds for as long as the step before it."""
    sources: CarbonSources = ()
    """Used where `forecast` says nothing; the first that covers a time counts."""

    def series(self) -> Series | None:
        return series_of((point.time, point.grams_per_kwh) for point in self.forecast or ())


class Price(Model):
    """The price of grid energy."""

    currency: str | None = Field(default=None, pattern=r"^[A-Z]{3}$")
    """Such as EUR, for `wattshed report`, which adds up no costs in different currencies."""
    forecast: tuple[PricePoint, ...] | None = Field(
        default=None, min_length=2, max_length=MAX_POINTS
    )
    """A value holds until the next one; the last holds for as long as the step before it."""
    sources: PriceSources = ()
    """Used where `forecast` says nothing; the first that covers a time counts."""
    time_of_use: TimeOfUse | None = None
    """Used where neither `forecast` nor a source says anything."""

    def series(self) -> Series | None:
        return series_of((point.time, point.per_kwh) for point in self.forecast or ())


class Grid(Model):
    """The site's connection to the grid."""

    limit_watts: Watts | None = None
    """The most that the site may draw from the grid. Absent: no limit. 0: off-grid."""
    curtailments: Curtailments = ()
    """Lower limits for a while, once or on set days."""
    curtailment_sources: CurtailmentSources = ()
    """Utilities' servers whose events are added to `curtailments`."""
    demand_charge: DemandCharge | None = None
    carbon: Carbon = Carbon()
    price: Price = Price()


class Battery(Model):
    """Storage that fills from surplus renewable power and is used before the grid."""

    cel_rules: ClassVar = {
        "self.reserveWh <= self.capacityWh": "reserveWh must not exceed capacityWh"
    }

    capacity_wh: float = Field(gt=0, le=1e12)
    """The energy that it holds when full."""
    max_watts: Watts
    """The most that it takes or gives."""
    efficiency: float = Field(default=1.0, gt=0, le=1)
    """The share of a surplus that ends up stored."""
    reserve_wh: float = Field(default=0.0, ge=0)
    """Charge that is never planned on, such as what a clean shutdown needs."""
    charge_wh: float | None = Field(default=None, ge=0, le=1e12)
    """The present charge, for a controller that keeps this field current. Telemetry overrides
    it. With neither, the battery counts as empty."""

    def value(self) -> plain.Battery:
        return plain.Battery(self.capacity_wh, self.max_watts, self.efficiency, self.reserve_wh)


class Thresholds(Model):
    """Switch by the share of powered nodes that have work (Berral's lambda rule), in the
    policies that support it, instead of by idleAfter."""

    cel_rules: ClassVar = {"self.offBelow < self.onAbove": "offBelow must be less than onAbove"}

    off_below: float = Field(default=0.3, ge=0, le=1)
    """Power an empty node off when the share is below this."""
    on_above: float = Field(default=0.6, ge=0, le=1)
    """Power a node on when the share is above this."""


class NodePower(Model):
    """When nodes are switched, and how much switching is allowed."""

    min_on: int = Field(default=1, ge=0, le=1_000_000)
    """Nodes that stay on however little there is to do."""
    spare: int = Field(default=0, ge=0, le=1_000_000)
    """Empty nodes that stay on, so that new pods need not wait for a boot."""
    idle_after: Duration = 600
    """How long a node must have been unneeded before it is powered off."""
    max_draining_percent: int = Field(default=10, ge=0, le=100)
    """The share of nodes that may drain at once, rounded up. 0 powers nothing off."""
    max_cycles_per_day: int = Field(default=12, ge=0, le=1000)
    """How often one node may be powered off in 24 hours."""
    max_booting: int = Field(default=10, ge=1, le=1_000_000)
    """Nodes that may boot at once, which bounds inrush current."""
    max_off: Duration = 7 * 86_400
    """A node that has been off for this long is woken for a while, so that its certificates are
    renewed and a dead BMC is found before it is needed. 0: never."""
    thresholds: Thresholds | None = None

    def value(self) -> plain.NodePower:
        return plain.NodePower(
            min_on=self.min_on,
            spare=self.spare,
            idle_after_seconds=self.idle_after,
            max_draining=self.max_draining_percent / 100,
            max_cycles_per_day=self.max_cycles_per_day,
            max_booting=self.max_booting,
            max_off_seconds=self.max_off or math.inf,
            thresholds=plain.Thresholds(**dict(self.thresholds)) if self.thresholds else None,
        )


class Prices(Model):
    """What work is worth, in any currency. Value decides what gives way when power is short."""

    cpu_hour: float = Field(default=0.03, ge=0, le=1e9)
    """The worth of one core for an hour."""
    memory_gib_hour: float = Field(default=0.004, alias="memoryGiBHour", ge=0, le=1e9)
    """The worth of one GiB of memory for an hour."""


class Thermal(Model):
    """What heat counts for. It has no effect without temperature sensors."""

    cel_rules: ClassVar = {  # the API server also tries this on the default, `{}`, as it stands
        "!has(self.nodeCost) || double(self.switchCost) < double(self.nodeCost)": (
            "switchCost must be less than nodeCost"
        )
    }

    max_celsius: float | None = Field(default=None, ge=30, le=125)
    """A ceiling on each node's hottest CPU or GPU, under every policy. A node that would pass it
    takes no more pods, and one that has passed it has its consenting pods throttled."""
    node_cost: float = Field(default=80.0, gt=0, le=1e6)
    """For the thermal policy: the degrees that keeping an average node on is worth."""
    switch_cost: float = Field(default=20.0, ge=0, le=1e6)
    """For the thermal policy: the degrees that powering an average node on or off is worth."""

    def value(self) -> plain.Thermal:
        return plain.Thermal(self.max_celsius or math.inf, self.node_cost, self.switch_cost)


class PowerEnvelopeSpec(Model):
    """The power that a set of nodes may count on, and the rules for spending it."""

    # The rule cannot be evaluated for an unknown zone, and that refuses it.
    cel_rules: ClassVar = {
        "!has(self.timeZone) || timestamp('2000-01-01T00:00:00Z').getHours(self.timeZone) >= 0": (
            "timeZone must be a time zone, such as Europe/Berlin"
        )
    }

    node_selector: LabelSelector | None = None
    """The nodes that share this power. Absent: every node. A node that two envelopes select
    belongs to the older one."""
    mode: Literal["Enforce", "Observe"] = "Enforce"
    """Observe decides and reports, but never holds, evicts, resizes or switches."""
    policy: str = Field(default=DEFAULT_POLICY, json_schema_extra={"enum": [*sorted(PRESETS)]})
    """How pods are started and placed, and nodes switched."""
    objective: plain.Objective = plain.Objective.GRID_ENERGY
    """What to use least of. Carbon needs grid.carbon, and Cost needs grid.price."""
    precedence: plain.Precedence = plain.Precedence.LIMIT
    """Which holds when the grid limit and a due date cannot both."""
    time_zone: TimeZone = "UTC"
    """The site's, such as Europe/Berlin. Repeating curtailments, the month of the demand charge and
    the days of the accounts follow it."""
    renewable: Renewable = Renewable()
    grid: Grid = Grid()
    battery: Battery | None = None
    pue: float = Field(default=1.0, ge=1, le=10)
    """The site's draw for each watt that its nodes draw, which covers cooling and losses."""
    node_power: NodePower = NodePower()
    prices: Prices = Prices()
    thermal: Thermal = Thermal()
    telemetry: TelemetrySpec = TelemetrySpec()

    @field_validator("policy")
    @classmethod
    def _known(cls, policy: str) -> str:
        if policy not in PRESETS:
            raise ValueError(f"there is no policy {policy!r}; choose from {', '.join(PRESETS)}")
        return policy

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def curtailments(self, now: float) -> tuple[plain.Curtailment, ...]:
        """The windows, with the repeats of yesterday and of the next week. It changes daily."""
        today = now - now % DAY_SECONDS
        return windows(
            self.grid.curtailments, self.zone, today - DAY_SECONDS, today + 8 * DAY_SECONDS
        )

    def envelope(self, name: str) -> plain.Envelope:
        """All but the three series and the curtailments, which may also be fetched or expire."""
        limit, battery, charge = self.grid.limit_watts, self.battery, self.grid.demand_charge
        return plain.Envelope(
            name=name,
            grid_limit_watts=math.inf if limit is None else limit,
            demand_charge_per_kw=charge.per_kw if charge else 0.0,
            battery=battery.value() if battery else None,
            pue=self.pue,
            objective=self.objective,
            precedence=self.precedence,
            node_power=self.node_power.value(),
            prices=plain.Prices(**dict(self.prices)),
            thermal=self.thermal.value(),
        )
