"""What a user can say about a file where the file itself is ambiguous. Each is also a flag."""

import math
from dataclasses import dataclass
from enum import StrEnum
from zoneinfo import ZoneInfo

from controller.api.sources import Panels, Turbine
from controller.errors import UserError
from controller.forecasts.units import EXAMPLES, Quantity, Unit, unit_in
from controller.tables.times import DateOrder, zone_named


class Gaps(StrEnum):
    HOLD = "hold"
    ZERO = "zero"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    quantity: Quantity = Quantity.POWER
    column: str | None = None
    where: tuple[str, ...] = ()  # each as COLUMN=VALUE
    unit: str | None = None
    cumulative: bool | None = None  # None: refuse values that look like a meter's readings
    timezone: str | None = None
    scale: float | None = None
    time_column: str | None = None
    dates: DateOrder | None = None
    year: int | None = None  # to lay a typical year on; None: this one
    decimal: str | None = None
    gaps: Gaps | None = None
    period_end: bool = False  # each time is the end of its period
    panels: Panels | None = None  # these two turn a file of weather into power
    turbine: Turbine | None = None

    def __post_init__(self) -> None:
        if self.scale is not None and not 0 < self.scale < math.inf:
            raise UserError("--scale must be a number above 0")

    def zone(self) -> ZoneInfo | None:
        return None if self.timezone is None else zone_named(self.timezone)

    def stated_unit(self) -> Unit | None:
        if self.unit is None:
            return None
        unit = unit_in(self.unit)
        if unit is None or unit.quantity != self.quantity:
            raise UserError(
                f"--unit {self.unit!r} is not a unit of --series {self.quantity}, "
                f"such as {EXAMPLES[self.quantity]}"
            )
        return unit
