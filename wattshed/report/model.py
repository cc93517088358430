"""A report, as `-o json` prints it. A figure that is not known is None, never 0."""

from datetime import date
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field


class Amounts(BaseModel):
    energy_kwh: float
    grid_kwh: float
    cost: float | None
    carbon_kg: float | None


class Figures(Amounts):
    """The fields are the columns of `-o csv`."""

    renewable_kwh: float
    battery_kwh: float
    green_share: float | None
    measured_kwh: float
    modelled_kwh: float
    unpriced_kwh: float  # grid energy that `cost` leaves out
    unrated_kwh: float  # and that `carbon_kg` does
    due_dates_met: int
    due_dates_missed: int


class Row(Figures):
    group: str


class DayRow(Figures):
    """Its cost is that of energy alone."""

    day: date
    peak_watts: float | None  # the highest of any one envelope
    counted_seconds: float  # summed over the envelopes, as is the gap
    gap_seconds: float


class Curtailment(BaseModel):
    day: date
    name: str
    met: bool | None
    over_kwh: float


class EnvelopeRow(Figures):
    name: str
    time_zone: str
    currency: str | None
    begins: AwareDatetime | None  # if its accounts begin within the period
    ends: AwareDatetime | None  # the last moment counted
    peak_watts: float | None
    peak_at: AwareDatetime | None
    demand_charge: float
    gap_seconds: float
    uncounted_nodes: int  # the most at one time that had neither a profile nor a meter
    curtailments: list[Curtailment]
    unread: list[str]


class Saving(BaseModel):
    baseline: str = "the same work, started on arrival, with all nodes on"
    basis: Literal["Modelled"] = "Modelled"
    total: Amounts
    power_off: Amounts
    sizing: Amounts
    shifting: Amounts
    needs_drivers: Amounts | None  # the part of the total that takes drivers which profiles lack


class Report(BaseModel):
    first_day: date
    last_day: date
    by: str
    idle_shared: bool
    currency: str | None
    mixed_currencies: bool  # costs are then given only for each envelope
    total: Figures
    demand_charge: float | None  # part of the total's cost
    gap_seconds: float
    rows: list[Row]
    days: list[DayRow]
    envelopes: list[EnvelopeRow]
    saved: Saving | None
    would_have_saved: Saving | None
    saving_figures: dict[str, float] = Field(exclude=True)  # as stored, summed over the period
