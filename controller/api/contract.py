"""What a site has agreed with its utility: curtailments, and a charge on its peak."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, Self
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, Field, model_validator

from controller.api.base import WEEKDAYS, Model, Watts, Weekday
from policies.model import envelope as plain

MAX_CURTAILMENTS = 100
DAY = timedelta(days=1)
ENDS_FIRST = "until must be after from"
OVERLAPS_ITSELF = "a window that repeats must last a day at most"
REPEATS_NEVER = "repeatUntil needs repeatOn"


class Curtailment(Model):
    """A lower grid limit for a while. Where several overlap, the lowest limit holds."""

    cel_rules: ClassVar = {
        "self.until > self.from": ENDS_FIRST,
        "!has(self.repeatOn) || self.until - self.from <= duration('24h')": OVERLAPS_ITSELF,
        "has(self.repeatOn) || !has(self.repeatUntil)": REPEATS_NEVER,
    }

    name: str = Field(pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$", max_length=63)
    """What the status, Events and metrics call it."""
    start: AwareDatetime = Field(alias="from")
    """When the draw must be under the limit, in RFC 3339 form."""
    until: AwareDatetime
    """When it ends. Load then returns in steps."""
    limit_watts: Watts
    """The most that the site may draw from the grid meanwhile."""
    repeat_on: tuple[Weekday, ...] | None = Field(default=None, min_length=1, max_length=7)
    """The days on which it begins, from the day of `from` on, at the same times by the clock of
    spec.timeZone. Absent: it happens once."""
    repeat_until: AwareDatetime | None = None
    """No repeat begins after this. Absent: it repeats for good."""
    evict_below_priority: int | None = Field(default=None, ge=-(2**31), lt=2**31)
    """As a last resort, jobs of a lower priority than this are evicted although they are not
    interruptible, and start again afterwards. Absent: none is."""

    @model_validator(mode="after")
    def _is_a_window(self) -> Self:
        if not (self.start.year > 1970 and self.until.year < 9999):
            raise ValueError("from and until must lie between the years 1971 and 9998")
        if self.until <= self.start:
            raise ValueError(ENDS_FIRST)
        if self.repeat_on and self.until - self.start > DAY:
            raise ValueError(OVERLAPS_ITSELF)
        if self.repeat_until and not self.repeat_on:
            raise ValueError(REPEATS_NEVER)
        return self

    def windows(self, zone: ZoneInfo, since: float, before: float) -> Iterator[plain.Curtailment]:
        """Its one window, or those of its repeats that reach into the time given."""
        spans = self._repeats(zone, since, before) if self.repeat_on else [(self.start, self.until)]
        for start, end in spans:
            times = start.timestamp(), end.timestamp()
            yield plain.Curtailment(*times, self.limit_watts, self.name, self.evict_below_priority)

    def _repeats(
        self, zone: ZoneInfo, since: float, before: float
    ) -> Iterator[tuple[datetime, datetime]]:
        # Sums of times in one zone keep to the clock on the wall, also when that is changed.
        first, last = self.start.astimezone(zone), self.until.astimezone(zone)
        before = min(before, self.repeat_until.timestamp()) if self.repeat_until else before
        days = max((datetime.fromtimestamp(since, zone) - last).days, 0)
        while (start := first + days * DAY).timestamp() <= before:
            end = last + days * DAY
            is_its_day = WEEKDAYS[start.weekday()] in (self.repeat_on or ())
            if is_its_day and end.timestamp() > max(since, start.timestamp()):
                yield start, end
            days += 1


Curtailments = Annotated[
    tuple[Curtailment, ...],
    Field(
        max_length=MAX_CURTAILMENTS,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    ),
]


def windows(
    curtailments: Iterable[Curtailment], zone: ZoneInfo, since: float, before: float
) -> tuple[plain.Curtailment, ...]:
    return tuple(window for each in curtailments for window in each.windows(zone, since, before))


class DemandCharge(Model):
    """A charge on the month's highest mean grid draw of a quarter hour."""

    per_kw: float = Field(alias="perKW", ge=0, le=1e9)
    """The price of each kW of that peak, in the currency of grid.price."""
