"""A tariff whose price depends on the time of day, the day of the week and the season."""

from datetime import date, datetime
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import BeforeValidator, Field

from controller.api.base import WEEKDAYS, Model, PerKWh, TimeZone, Weekday
from policies.model.arrays import Mask
from policies.model.series import Series

Month = Literal["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
MONTHS: tuple[Month, ...] = get_args(Month)
QUARTER_HOUR = 900  # clocks change at no other times


def _as_written(value: object) -> object:
    """What is text to kubectl without quotes may be a date to PyYAML, or 16:00 the number 960."""
    if isinstance(value, date):
        return value.isoformat()
    return f"{value // 60}:{value % 60:02}" if isinstance(value, int) and value >= 60 else value


TimeOfDay = Annotated[
    str, Field(pattern=r"^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$"), BeforeValidator(_as_written)
]
Date = Annotated[
    str,
    Field(pattern=r"^([0-9]{4}-)?(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$"),
    BeforeValidator(_as_written),
]


class Period(Model):
    """Hours that have a price of their own."""

    days: tuple[Weekday, ...] | None = Field(default=None, min_length=1, max_length=7)
    """The days on which it begins. Absent: every day."""
    months: tuple[Month, ...] | None = Field(default=None, min_length=1, max_length=12)
    """The months in which it begins. Absent: all year."""
    dates: tuple[Date, ...] | None = Field(default=None, min_length=1, max_length=100)
    """For holidays: the dates on which it begins, as 2027-03-26, or as 12-25 for every year."""
    start: TimeOfDay = Field(default="00:00", alias="from")
    """When it begins, by the clock on the wall."""
    until: TimeOfDay = "24:00"
    """When it ends. A time that is not after `from` is on the next day."""
    per_kwh: PerKWh = Field(alias="perKWh")
    """The price of a kWh meanwhile."""

    def covers(self, wall: np.ndarray) -> Mask:
        """For minutes on the local clock, as datetime64."""
        start, until = _minutes(self.start), _minutes(self.until)
        length = until - start if until > start else until - start + np.timedelta64(1, "D")
        begun_on = (wall - start).astype("datetime64[D]")
        covered: Mask = wall < begun_on + start + length
        if self.days:
            covered &= np.is_busday(begun_on, [day in self.days for day in WEEKDAYS])
        if self.months:
            month = begun_on.astype("datetime64[M]").astype(int) % 12
            covered &= np.isin(month, [MONTHS.index(name) for name in self.months])
        if self.dates:
            days = np.unique(begun_on)
            covered &= np.isin(begun_on, days[[str(day).endswith(self.dates) for day in days]])
        return covered


class TimeOfUse(Model):
    """A table of prices that repeats every week, and so never expires."""

    time_zone: TimeZone | None = None
    """Whose clock the periods follow. Absent: spec.timeZone."""
    per_kwh: PerKWh = Field(alias="perKWh")
    """The price of a kWh outside every period."""
    periods: tuple[Period, ...] = Field(default=(), max_length=100)
    """Where several overlap, the first counts."""

    def series(self, site_zone: ZoneInfo, start: int, end: int) -> Series:
        """The prices between two whole hours.

        Each minute is looked up by what the clock then shows. An hour that the clock skips
        therefore has no price, and one that it repeats has its price twice.
        """
        zone = ZoneInfo(self.time_zone) if self.time_zone else site_zone
        quarters = range(start, end, QUARTER_HOUR)
        shown = [datetime.fromtimestamp(time, zone).replace(tzinfo=None) for time in quarters]
        wall = (np.array(shown, "datetime64[m]")[:, None] + np.arange(15).astype("m8[m]")).ravel()
        prices = np.full(len(wall), self.per_kwh, dtype=float)
        for period in reversed(self.periods):
            prices[period.covers(wall)] = period.per_kwh
        changes = np.flatnonzero(np.diff(prices, prepend=np.nan))
        return Series(np.append(start + 60.0 * changes, end), prices[changes])


def _minutes(time_of_day: str) -> np.timedelta64:
    hours, minutes = time_of_day.split(":")
    return np.timedelta64(60 * int(hours) + int(minutes), "m")
