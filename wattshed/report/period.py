"""Which days a report covers."""

import calendar
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from controller.errors import UserError

DAY = timedelta(days=1)
MAX_DAYS = 700  # as many as a chart has points


class Period(NamedTuple):
    """Both days are included. None is left to the accounts: their first day, or today."""

    first: date | None = None
    last: date | None = None


def read_period(month: str | None, first: str | None, last: str | None) -> Period:
    if month is not None:
        if first is not None or last is not None:
            raise UserError("give --month, or --from and --until, but not both")
        start = _parsed("--month", month, "%Y-%m", "a month such as 2027-06")
        return Period(start, start.replace(day=calendar.monthrange(start.year, start.month)[1]))
    start_at, end_at = (
        None if text is None else _parsed(flag, text, "%Y-%m-%d", "a day such as 2027-06-30")
        for flag, text in (("--from", first), ("--until", last))
    )
    if start_at and end_at and end_at < start_at:
        raise UserError(f"--until {end_at} is before --from {start_at}")
    return Period(start_at, end_at)


def days_from(first: date, last: date) -> Iterator[date]:
    return (first + index * DAY for index in range((last - first).days + 1))


def midnight(day: date, zone: ZoneInfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def _parsed(flag: str, text: str, layout: str, wanted: str) -> date:
    try:
        day = datetime.strptime(text, layout).replace(tzinfo=UTC).date()
    except ValueError:
        raise UserError(f"{flag}: {text[:40]!r} is not {wanted}") from None
    if not 2000 <= day.year < 3000:
        raise UserError(f"{flag}: {text} is not between the years 2000 and 2999")
    return day
