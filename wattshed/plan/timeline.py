"""A plan as `-o json` prints it, and the window of time in which plans are drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import AwareDatetime, Field

from controller.api.base import Model
from controller.api.envelope import PowerPoint
from policies.model.arrays import Floats
from policies.model.envelope import Curtailment
from policies.model.series import Series
from simulator.report.axis import round_step

LEAST_WINDOW_SECONDS = 120.0


class PlannedJob(Model):
    pod: str
    state: Literal["Running", "Waiting"]  # at present; in Observe mode, as under Enforce
    starts_at: AwareDatetime | None = None  # None: no room was found for it
    ends_at: AwareDatetime | None = None  # None: not known, or not within the plan
    due_at: AwareDatetime | None = None
    late: bool = False
    node: str | None = None
    reason: str | None = None


class PlannedCurtailment(Model):
    name: str
    start: AwareDatetime = Field(alias="from")
    until: AwareDatetime
    limit_watts: float

    @property
    def window(self) -> Curtailment:
        times = self.start.timestamp(), self.until.timestamp()
        return Curtailment(*times, self.limit_watts, self.name)


class RehearsedCurtailment(Model):
    name: str
    start: AwareDatetime = Field(alias="from")
    met: bool
    peak_watts: float
    over_wh: float
    over_seconds: float
    obstacle: str | None = None


class Figures(Model):
    """Modelled, from now until the end of the rehearsal."""

    energy_kwh: float = Field(alias="energyKWh")
    grid_kwh: float = Field(alias="gridKWh")
    over_limit_kwh: float = Field(alias="overLimitKWh")
    peak_watts: float
    peak_grid_watts: float  # of a quarter hour
    cost: float | None = None
    curtailments: tuple[RehearsedCurtailment, ...] = ()
    jobs_late: int
    jobs_unfinished: int
    max_lateness_seconds: float
    service_qos: float
    value: float
    credits: float


class EnvelopePlan(Model):
    name: str  # the envelope's, or its file's
    envelope: str
    policy: str
    # With Pods it is one namespace's jobs, under that name. The last two are rehearsed.
    origin: Literal["Operator", "Pods", "InForce", "Candidate"]
    grid_limit_watts: float | None = None
    curtailments: tuple[PlannedCurtailment, ...] = ()  # those not over, of about a week
    month_peak_watts: float | None = None  # of the grid so far, if there is a demand charge
    has_battery: bool = False
    demand: tuple[PowerPoint, ...] = ()
    supply: tuple[PowerPoint, ...] = ()
    grid: tuple[PowerPoint, ...] = ()  # only of a rehearsal, as are the figures
    figures: Figures | None = None
    jobs: tuple[PlannedJob, ...] = ()
    notes: tuple[str, ...] = ()


class Plans(Model):
    time: AwareDatetime
    until: AwareDatetime
    warnings: tuple[str, ...] = ()
    plans: tuple[EnvelopePlan, ...]


class Power(NamedTuple):
    """Mean watts for each column of a window."""

    supply: Floats
    green: Floats
    battery: Floats
    grid: Floats

    @property
    def demand(self) -> Floats:
        return self.green + self.battery + self.grid

    @property
    def top(self) -> float:
        return float(max(self.supply.max(), self.demand.max()))


@dataclass(frozen=True)
class TimeGrid:
    start: float
    step: int
    columns: int

    @classmethod
    def of(cls, plans: Plans, most_columns: int) -> Self:
        """In columns of a round length, so that ticks fall between them."""
        now = plans.time.timestamp()
        end = max(plans.until.timestamp(), now + LEAST_WINDOW_SECONDS)
        step = round_step(end - now, most_columns - 2)
        start = now // step * step
        return cls(start, step, math.ceil((end - start) / step))

    @property
    def edges(self) -> Floats:
        return self.start + self.step * np.arange(self.columns + 1.0)

    def column(self, moment: datetime) -> float:
        """A whole number on the edge between two."""
        return (moment.timestamp() - self.start) / self.step

    def share(self, moment: datetime) -> float:
        """Below 0 before the window, and above 1 after it."""
        return self.column(moment) / self.columns

    def power(self, plan: EnvelopePlan) -> Power:
        supply, demand = self._means(plan.supply), self._means(plan.demand)
        green = np.minimum(supply, demand)
        if not plan.grid:
            return Power(supply, green, 0 * green, demand - green)
        grid = self._means(plan.grid)
        battery = np.maximum(demand - grid - green, 0.0) * plan.has_battery
        return Power(supply, demand - grid - battery, battery, grid)

    def _means(self, curve: Sequence[PowerPoint]) -> Floats:
        """Over the part of each column that the curve covers, as it begins and ends inside one."""
        if (series := series_from(curve)) is None:
            return np.zeros(self.columns)
        covered = np.diff(np.clip(self.edges, series.start, series.end)) / self.step
        return np.divide(
            series.means(self.edges), covered, np.zeros(self.columns), where=covered > 0
        )


def series_from(curve: Sequence[PowerPoint]) -> Series | None:
    watts = {point.time.timestamp(): point.watts for point in curve}
    return Series.from_points(list(watts), list(watts.values())) if len(watts) > 1 else None


def curve_of(edges: Floats, watts: Floats) -> tuple[PowerPoint, ...]:
    return tuple(
        PowerPoint(time=moment(time), watts=max(round(value), 0))
        for time, value in zip(edges.tolist(), watts.tolist(), strict=False)
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds), UTC)


def maybe_moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else moment(seconds)


def planned_curtailments(
    windows: Sequence[Curtailment], now: float
) -> tuple[PlannedCurtailment, ...]:
    return tuple(
        PlannedCurtailment.model_validate(
            {"from": moment(each.start), "until": moment(each.end)}
            | {"name": each.name, "limitWatts": each.limit_watts}
        )
        for each in sorted(windows, key=lambda each: each.key)
        if now < each.end
    )


def by_start(jobs: Sequence[PlannedJob]) -> tuple[PlannedJob, ...]:
    def turn(job: PlannedJob) -> tuple[float, str]:
        return job.starts_at.timestamp() if job.starts_at else math.inf, job.pod

    return tuple(sorted(jobs, key=turn))
