"""A curtailment as it is typed: watts with a unit, and times by the site's clock."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from controller.api.base import WEEKDAYS, first_problem
from controller.api.contract import DAY, Curtailment
from controller.errors import UserError
from wattshed.options import seconds_of

UNIT_WATTS = {"w": 1.0, "kw": 1e3, "mw": 1e6}
DAY_SETS: dict[str, tuple[str, ...]] = {
    "daily": WEEKDAYS,
    "weekdays": WEEKDAYS[:5],
    "weekends": WEEKDAYS[5:],
}


@dataclass(frozen=True)
class Order:
    to: str
    start: str
    until: str | None
    length: str | None
    name: str | None
    repeat: str | None
    evict_below_priority: int | None

    def curtailment(self, now: datetime, zone: ZoneInfo) -> Curtailment:
        start, until = self._span(now.astimezone(zone).replace(microsecond=0), zone)
        days = _days(self.repeat) if self.repeat else None
        if until <= now and not days:
            raise UserError(f"--until: {until:%d %b %Y %H:%M} in {zone} has passed")
        fields = {
            "name": self.name or f"curtail-{start:%Y%m%d-%H%M}",
            "from": start,
            "until": until,
            "limitWatts": _watts(self.to),
            "repeatOn": days,
            "evictBelowPriority": self.evict_below_priority,
        }
        try:
            return Curtailment.model_validate(fields)
        except ValidationError as error:
            raise UserError(first_problem(error)) from None

    def _span(self, now: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
        """Times of day give the next such window that has not ended, which may have begun."""
        start = now if self.start == "now" else _moment("--from", self.start, zone)
        if (self.until is None) == (self.length is None):
            raise UserError("give either --until or --for")
        if self.length is not None:
            length = timedelta(seconds=seconds_of("--for", self.length))
            start = start if isinstance(start, datetime) else _next(start, now - length)
            return start, datetime.fromtimestamp(start.timestamp() + length.total_seconds(), zone)
        until = _moment("--until", self.until or "", zone)
        if isinstance(until, time):
            until = _next(until, start if isinstance(start, datetime) else now)
        if isinstance(start, time):
            start = _next(start, until - DAY)
        return start, until


def _next(clock: time, after: datetime) -> datetime:
    moment = datetime.combine(after.date(), clock, after.tzinfo)
    return moment if moment > after else moment + DAY


def _moment(flag: str, text: str, zone: ZoneInfo) -> time | datetime:
    try:
        if re.fullmatch(r"\d?\d:\d\d(:\d\d)?", text):
            return time.fromisoformat(text if text[2] == ":" else f"0{text}")
        moment = datetime.fromisoformat(text.upper())
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    except (ValueError, OverflowError):
        raise UserError(f"{flag}: {text!r} is not like 17:00 or 2027-07-12T17:00") from None


def _watts(text: str) -> float:
    given = re.fullmatch(r"(\d+(?:\.\d+)?) ?([km]?w)", text.strip().lower())
    if given is None and text != "0":
        raise UserError(f"--to: {text!r} is not a power with its unit, such as 3kW or 1500W")
    return float(given[1]) * UNIT_WATTS[given[2]] if given else 0.0


def _days(text: str) -> tuple[str, ...]:
    days = {*(DAY_SETS.get(text.lower()) or (it.strip()[:3].title() for it in text.split(",")))}
    if not days <= set(WEEKDAYS):
        raise UserError(f"--repeat: give {', '.join(DAY_SETS)}, or days such as Mon,Thu")
    return tuple(day for day in WEEKDAYS if day in days)
