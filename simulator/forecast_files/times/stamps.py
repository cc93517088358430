"""Dates and times as they are spelled, before any time zone is applied."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise

from controller.forecasts.curves import EARLIEST, LATEST, YEARS
from simulator.forecast_files.options import DateOrder

EXCEL_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 - a spreadsheet's times have no zone
EXCEL_SERIALS = (32_874, 73_051)  # the same years as any other time
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
    r"(?P<day>\d\d?)\.?[- ](?P<name>[a-z]{3,9})\.?[- ](?P<year>\d{4}|\d\d)",
    r"(?P<name>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*\(?(?P<zone>z|utc|gmt|ces?t)?(?P<offset>[-+]\d\d?(?::?\d\d)?)?\)?)?"
)
_PVGIS = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d):(?P<hour>\d\d)(?P<minute>\d\d)(?P<zone>)"
_SPELLINGS = [re.compile(pattern) for pattern in (*(date + _CLOCK for date in _DATES), _PVGIS)]
_ZONE_HOURS = {"cet": 1, "cest": 2}
_INTERVAL = re.compile(r"\s+(?:-|\N{EN DASH}|to)\s+|\N{EN DASH}|(?<=[\dZ])/(?=\d{4}-)")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?(\s*[ap]m)?", re.IGNORECASE)
_BARE_INTERVAL = re.compile(r"(.*\b\d\d?:\d\d)-(\d\d?:\d\d)")


class AmbiguousDates(Exception):
    """The dates make as much sense with the day first as with the month first."""


def is_time_of_day(text: str) -> bool:
    return bool(_TIME_OF_DAY.fullmatch(split_interval(text)[0]))


def is_date(text: str) -> bool:
    start = split_interval(text)[0]
    return any(spelling.fullmatch(start.lower()) for spelling in _SPELLINGS)


def as_date(text: str) -> str:
    """A spreadsheet's count of whole days as a date that a time of day can follow."""
    serial = text.isdecimal() and len(text) == 5 and _from_number(text)
    return f"{serial:%Y-%m-%d}" if serial else text


def split_interval(text: str) -> tuple[str, str]:
    """The start, and the end or nothing. An end without a date gets the start's."""
    start, end, *_ = (*_INTERVAL.split(text, maxsplit=1), "")
    # Where a date precedes it, `06:00-07:00` is a time and its offset.
    if (match := _BARE_INTERVAL.fullmatch(text)) and _TIME_OF_DAY.fullmatch(match[1]):
        start, end = match[1], match[2]
    if _TIME_OF_DAY.fullmatch(end):
        end = _TIME_OF_DAY.sub(end, start, count=1)
    return start, end


def parse(text: str, order: DateOrder) -> datetime | None:
    """With a zone only if the text gives one. None unless it is a time in a plausible year."""
    text = text.lower()
    try:
        match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
        return _from_fields(match.groupdict(), order) if match else _from_number(text)
    except ValueError:
        return None


def _from_fields(fields: dict[str, str | None], order: DateOrder) -> datetime:
    def number(name: str) -> int:
        return int(fields.get(name) or 0)

    day, month, year, hour = number("day"), number("month"), number("year"), number("hour")
    if name := fields.get("name"):
        month = MONTHS.index(name[:3]) + 1
    elif "first" in fields:
        pair = number("first"), number("second")
        day, month = pair if order is DateOrder.DAY_FIRST else pair[::-1]
    if half := fields.get("half"):
        hour = hour % 12 + (12 if half == "pm" else 0)
    year += 2000 if len(fields["year"] or "") == 2 else 0
    seconds = float((fields.get("seconds") or "0").replace(",", "."))
    clock = timedelta(hours=hour, minutes=number("minute"), seconds=round(seconds))
    if year not in YEARS or clock > timedelta(hours=24) or max(number("minute"), seconds) >= 60:
        raise ValueError("out of range")
    return datetime(year, month, day, tzinfo=_zone(fields)) + clock


def _zone(fields: dict[str, str | None]) -> timezone | None:
    if offset := fields.get("offset"):
        digits = offset[1:].replace(":", "")
        hours, minutes = (digits, "0") if len(digits) <= 2 else (digits[:-2], digits[-2:])
        shift = timedelta(hours=int(hours), minutes=int(minutes))
        return timezone(-shift if offset[0] == "-" else shift)
    zone = fields.get("zone")
    return None if zone is None else timezone(timedelta(hours=_ZONE_HOURS.get(zone, 0)))


def _from_number(text: str) -> datetime | None:
    """Unix seconds or milliseconds, or a spreadsheet's count of days."""
    number = float(text.replace(",", "."))
    if EXCEL_SERIALS[0] <= number < EXCEL_SERIALS[1]:
        seconds = number * 86_400
        minute = round(seconds / 60) * 60  # four decimals of a day are good to five seconds
        return EXCEL_EPOCH + timedelta(0, minute if abs(minute - seconds) < 5 else round(seconds))
    for seconds in (number, number / 1000):
        if EARLIEST <= seconds < LATEST:
            return datetime.fromtimestamp(round(seconds), UTC)
    return None


def date_order(texts: Sequence[str]) -> DateOrder:
    """The order that the dates themselves show."""
    matches = list(filter(None, (_SPELLINGS[1].fullmatch(text.lower()) for text in texts)))
    pairs = [(int(match["first"]), int(match["second"])) for match in matches]
    if any(first > 12 for first, _ in pairs) or all(first == second for first, second in pairs):
        return DateOrder.DAY_FIRST
    if any(second > 12 for _, second in pairs):
        return DateOrder.MONTH_FIRST
    if matches[0]["mark"] == ".":  # no country writes the month first with dots
        return DateOrder.DAY_FIRST
    # Several rows a day over several dates: those are days in a row, not one day of each month.
    dates = sorted(set(pairs))
    if 1 < len(dates) < len(pairs):
        steps = {(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(dates)}
        if steps in ({(1, 0)}, {(0, 1)}):
            return DateOrder.DAY_FIRST if steps == {(1, 0)} else DateOrder.MONTH_FIRST
    raise AmbiguousDates
