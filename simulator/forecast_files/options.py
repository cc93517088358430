"""What a user can say about a file where the file itself is ambiguous. Each is also a flag."""

from dataclasses import dataclass
from enum import StrEnum
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from controller.api.sources import Panels, Turbine
from controller.errors import UserError
from controller.forecasts.units import EXAMPLES, Quantity, Unit, unit_in


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class Gaps(StrEnum):
    HOLD = "hold"
    ZERO = "zero"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    quantity: Quantity = Quantity.POWER
    column: str | None = None
    unit: str | None = None
    timezone: str | None = None
    scale: float | None = None
    time_column: str | None = None
    dates: DateOrder | None = None
    decimal: str | None = None
    gaps: Gaps | None = None
    period_end: bool = False  # each time is the end of its period
    panels: Panels | None = None  # these two turn a file of weather into power
    turbine: Turbine | None = None

    def zone(self) -> ZoneInfo | None:
        if self.timezone is None:
            return None
        try:
            return ZoneInfo("UTC" if self.timezone.lower() == "utc" else self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            problem = f"--timezone {self.timezone!r} is not a name such as UTC or Europe/Brussels"
            raise UserError(problem) from None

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
